import shlex

import pytest
from click.testing import CliRunner

from pyjags_lite.cli import main

MODEL = """model {
  for (i in 1:n) { y[i] ~ dnorm(a[g[i]], 1) }
  for (j in 1:2) { a[j] ~ dnorm(0, 0.01) }
  d <- a[2] - a[1]
}
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line in a folder that holds m.bug and its data, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.bug").write_text(MODEL)
    (tmp_path / "d.csv").write_text("y,g\n1,1\n2,1\n7,2\n8,2\n")
    (tmp_path / "d.R").write_text("y <- c(1, 2, 7, 8)\ng <- c(1, 1, 2, 2)\nn <- 4\n")

    def invoke(line, status=0, **options):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return invoke
