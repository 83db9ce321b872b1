"""SciPy's routines are called only if they are declared as the generated code calls them."""

import pytest

from pyjags_lite import ModelError
from pyjags_lite.native import external, jit
from pyjags_lite.native.jit import STATE


def factorise():
    external.lapack("dpotrf", "L", 2, STATE, 2)


@pytest.mark.parametrize(
    "declared",
    [
        b"void (char *, int64_t *, double *, int64_t *, int64_t *)",
        b"void (char *, int *, float *, int *, int *)",
        b"void (char *, int *, double *, int *, int *, size_t)",
        b"int (char *, int *, double *, int *, int *)",
    ],
)
def test_another_signature_is_refused(monkeypatch, declared):
    assert "call void" in jit.module_text(factorise)
    monkeypatch.setattr(external, "_capsule_name", lambda _: declared)
    with pytest.raises(ModelError, match="declares dpotrf as"):
        jit.module_text(factorise)
