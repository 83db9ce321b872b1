import numpy as np
import pytest
from matplotlib.figure import Figure
from results.fake_run import fit_of
from scipy import stats

from pyjags_lite import ModelError, jags
from pyjags_lite.results import plots, ranking


def test_ranks_and_differences_are_those_written_into_the_model():
    code = """model { d[1] <- 0; for (k in 2:4) { d[k] ~ dnorm(0.2 * k - 0.5, 4) }
                      r <- rank(d); or <- exp(d[4] - d[2]) }"""
    fit = jags(code, {}, ["d", "r", "or"], seed=1, n_iter=400, warn=False)
    written = np.array([(fit.sims.list["r"] == k).mean(axis=0) for k in (1, 2, 3, 4)]).T
    table = fit.ranks("d")
    np.testing.assert_allclose(table[[1, 2, 3, 4]], written, atol=1e-12)
    np.testing.assert_allclose(table["mean"], fit.mean["r"])
    np.testing.assert_allclose(table["sucra"], written.cumsum(axis=1)[:, :-1].mean(axis=1))
    np.testing.assert_allclose(fit.ranks("d", "highest")[[4, 3, 2, 1]], written, atol=1e-12)
    pairs = fit.differences("d", exp=True, labels=["a", "b", "c", "d"])
    assert len(pairs) == 6
    expected = [*fit.summary.loc["or", ["mean", "sd", "50%", "2.5%", "97.5%"]], (fit.sims.list["or"] > 1).mean()]
    np.testing.assert_allclose(pairs.loc["d", "b"], expected)
    against = fit.differences("d", versus="d[3]")
    np.testing.assert_allclose(against["mean"], np.delete(fit.mean["d"], 2) - fit.mean["d"][2])


def test_ties_share_their_ranks():
    values = np.random.default_rng(1).integers(0, 3, (2, 50, 5)).astype(float)
    table = fit_of(n=values).ranks("n")
    np.testing.assert_allclose(table["mean"], stats.rankdata(values, axis=2).mean(axis=(0, 1)))
    np.testing.assert_allclose(table[[1, 2, 3, 4, 5]].sum(axis=0), 1)
    np.testing.assert_allclose(fit_of(n=np.ones((1, 3, 4))).ranks("n")[[1, 2, 3, 4]], 0.25)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.ranks("d[2]"), "one saved element"),
        (lambda fit: fit.ranks("d", "top"), "'lowest' or 'highest'"),
        (lambda fit: fit.ranks("d", labels=["a", "a", "b"]), "3 different names"),
        (lambda fit: fit.ranks("gap"), r"gap\[2\] cannot be compared"),
        (lambda fit: fit.ranks("many"), "can be ranked"),
        (lambda fit: fit.differences(f"many[1:{ranking.MOST_PAIRED + 1}]"), "can all be paired"),
        (lambda fit: fit.differences("d", versus="d[4]"), "versus must be one of"),
    ],
)
def test_refusals(call, words):
    gap = np.array([[[1.0, 2.0], [1.0, np.nan]]])
    with pytest.raises(ModelError, match=words):
        call(fit_of(d=np.ones((1, 2, 3)), gap=gap, many=np.ones((1, 2, ranking.MOST_RANKED + 1))))


def test_the_rankogram_puts_the_best_first():
    fit = fit_of(d=np.random.default_rng(1).normal([1, -1, 0], 0.3, (2, 50, 3)))
    ax = plots.rankogram(fit, "d", labels=["a", "b", "c"], ax=Figure().subplots())
    assert [x.get_text() for x in ax.get_yticklabels()] == ["b", "c", "a"]
