"""Run BUGS and JAGS models from Python. Start with `jags`, or with `Model` to go step by step."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `pyjags-lite --help` does not wait for NumPy and LLVM.
_HOMES = {
    "jags": "api",
    "Model": "api",
    "Fit": "results",
    "read_data": "files",
    "ModelError": "errors",
    "ModelWarning": "errors",
    "ConvergenceWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
