from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyjags_lite import jags


@pytest.fixture
def fit(command):
    fit = jags(Path("m.bug"), Path("d.R"), seed=1, n_iter=600, warn=False)
    fit.save("fit.npz")
    return fit


def test_ranks_and_differences(command, fit):
    assert "sucra" in command("ranks fit.npz a --best highest --labels =x,y -o r.csv --plot r.svg").output
    table = pd.read_csv("r.csv", index_col=0)
    assert list(table.index) == ["'=x", "y"] and "<svg" in Path("r.svg").read_text()
    np.testing.assert_allclose(table, fit.ranks("a", "highest"))
    assert "already exists" in command("differences fit.npz a -o r.csv", 1).output
    command("differences fit.npz a --exp -o r.csv --overwrite")
    np.testing.assert_allclose(pd.read_csv("r.csv", index_col=[0, 1]), fit.differences("a", exp=True))
    assert "ends in .csv" in command("ranks fit.npz a -o fit.npz --overwrite", 2).output
    assert "no saved fit" in command("ranks fits.npz a", 1).output


def test_checks_of_fit_and_of_priors(command, fit):
    check = fit.ppc("y", discrepancy="deviance")
    assert repr(check) in command("ppc fit.npz y --discrepancy deviance -o p.csv --plot p.svg").output
    np.testing.assert_allclose(pd.read_csv("p.csv")["replicated"], check.replicated)
    assert "y[4]" in command("residuals fit.npz y -o r.csv --plot r.svg").output
    np.testing.assert_allclose(pd.read_csv("r.csv")["residual"], fit.residuals("y"))
    assert f"{fit.pd('plug-in'):.3f}" in command("dic . -o l.csv --plot l.svg").output
    np.testing.assert_allclose(pd.read_csv("l.csv", index_col=0), fit.leverage())
    command("sensitivity fit.npz a[2] --priors a -o s.csv")
    np.testing.assert_allclose(pd.read_csv("s.csv")["prior"], fit.prior_sensitivity("a[2]")["prior"])
    assert all(Path(f"{name}.svg").stat().st_size for name in "prl")
    assert "not an observed variable" in command("residuals fit.npz a", 1).output


def test_evidence(command, fit):
    exact = stats.multivariate_normal(cov=np.eye(4) + 100 * np.kron(np.eye(2), np.ones((2, 2)))).logpdf([1, 2, 7, 8])
    command("evidence fit.npz -o e.csv")
    found = pd.read_csv("e.csv").iloc[0]
    assert abs(found["log_evidence"] - exact) < 4 * found["se"] < 0.05
    fit.update(100).save("longer.npz")
    assert "log_bayes_factor" in command("compare fit.npz longer.npz --criterion evidence").output
    assert "at least two" in command("compare fit.npz", 1).output
