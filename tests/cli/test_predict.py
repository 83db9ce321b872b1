"""`add`, `predict`, `priors` and `run --prior-only` give what Python does."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from pyjags_lite import load
from pyjags_lite.cli import main

MODEL = """model { for (i in 1:n) { mu[i] <- b * x[i] + u[site[i]]; y[i] ~ dnorm(mu[i] + e[i], 1); e[i] ~ dnorm(0, 4) }
                   for (j in 1:G) { u[j] ~ dnorm(0, 1) }; b ~ dnorm(0, 1) }"""
RUN = "run m.bug d.csv --set n=4 --set G=3 --recode site --n-iter 400 --seed 1 --sampler baseline -m b,u"


def command(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(place := tmp_path_factory.mktemp("fit")):
        (place / "m.bug").write_text(MODEL)
        (place / "d.csv").write_text("x,y,site\n1,20,ash\n2,21,elm\n3,23,-oak\n4,22,ash\n")
        command(f"{RUN} --out results")
    return place


@pytest.fixture
def fit(folder):
    with chdir(folder):
        yield load("results/fit.npz")


def test_add(fit):
    assert "mu[4]" in command("add results mu,e[1] --save wider.npz --out added.csv")
    wider = load("wider.npz")
    assert wider.sims.matrix.equals(fit.add("mu", "e[1]").sims.matrix)
    table = pd.read_csv("added.csv", index_col=0)
    np.testing.assert_allclose(table["mean"], wider.summary["mean"][table.index])
    assert "already exists" in command("add results mu --save wider.npz", 1)


def test_predict_numbers_labels_as_the_fit_did(fit, folder):
    (folder / "new.csv").write_text("height,site\n0,elm\n1,birch\n2,-oak\n")
    command("predict results mu new.csv --column x=height --set G=4 --draws mu.csv --along x --plot mu.png")
    expected = fit.predict("mu", {"x": [0, 1, 2], "site": [3, 4, 1], "G": 4})
    np.testing.assert_allclose(pd.read_csv("mu.csv"), expected)
    assert (folder / "mu.png").stat().st_size > 5000


def test_a_refusal_names_the_options(fit):
    assert "Add --new e to draw afresh from the model, or --same e" in command("predict results y --set x=0", 1)
    assert "y[4]" in command("predict results y --set x=0 --same e")
    assert "y[4]" in command("predict results/fit.npz y")


def test_priors(fit, folder):
    command("priors results b mu[1] --out priors.csv --plot priors.svg")
    assert (pd.read_csv("priors.csv")["overlap"] < 0.1).all() and "overlap" in (folder / "priors.svg").read_text()


@pytest.mark.slow
def test_a_run_from_the_prior(fit):
    shown = command(f"{RUN} --prior-only --out prior")
    assert "from the prior" in shown and "No ~ variable" not in shown
    assert abs(load("prior/fit.npz").mean["b"]) < 0.2 < fit.mean["b"]
