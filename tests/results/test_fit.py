import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from results.fake_run import FakeRun, counts, draws_of, fit_of, poisson_fit

from pyjags_lite import ConvergenceWarning, ModelError
from pyjags_lite.results import Fit


def normal(*shape, draws=500):
    return np.random.default_rng(len(shape)).normal(size=(3, draws, *shape))


A, B, GAPPY = normal(), normal(2, 3), normal(4) * [1, np.nan, 1, 1]
FIT = fit_of(a=A, B=B, **{"pi.i": GAPPY})
STUCK = np.arange(3.0)[:, None] + np.zeros(500)


def test_views_are_aligned_and_share_memory():
    sims = FIT.sims
    assert sims.names[:4] + sims.names[-2:] == ["a", "B[1,1]", "B[2,1]", "B[1,2]", "pi.i[3]", "pi.i[4]"]
    np.testing.assert_array_equal(sims.array[:, :, 3], B[:, :, 0, 1].T)
    np.testing.assert_array_equal(sims.matrix["B[1,2]"], B[:, :, 0, 1].ravel())
    for name, values in {"a": A, "B": B, "pi.i": GAPPY}.items():
        np.testing.assert_array_equal(sims.list[name], np.concatenate(values), strict=True)
    for view in (sims.array, sims.matrix.to_numpy(), sims.list["B"]):
        assert np.shares_memory(view, FIT.run.draws.values)
        assert not view.flags.writeable
    with pytest.raises(KeyError, match=r"Did you mean pi\.i"):
        sims.list["pi.j"]


def test_summaries_equal_numpy():
    matrix = FIT.sims.matrix
    expected = [matrix.mean(), matrix.std(), *matrix.quantile([0.025, 0.25, 0.5, 0.75, 0.975]).to_numpy()]
    np.testing.assert_allclose(FIT.summary.iloc[:, :7].T, expected)
    assert isinstance(FIT.mean["a"], float)
    np.testing.assert_allclose(FIT.mean["B"], B.mean(axis=(0, 1)))
    np.testing.assert_allclose(FIT.sd["pi.i"], GAPPY.std(axis=(0, 1), ddof=1))
    np.testing.assert_allclose(FIT.median["B"], np.median(B, axis=(0, 1)))


@pytest.mark.filterwarnings("error")
def test_draws_that_are_not_finite():
    fit = fit_of(a=np.where(A > 1, np.inf, A), b=np.where(A > 2, np.nan, A), c=A * 0 + 0.1, d=A * 1e200)
    assert fit.summary.loc["a", ["mean", "50%", "97.5%"]].tolist() == [np.inf, np.median(A), np.inf]
    assert np.isnan([fit.median["b"], fit.mean_hdi("b")["lower"][0]]).all()
    assert (fit.mean["c"], fit.sd["c"]) == (0.1, 0)
    assert fit.sd["d"] == pytest.approx(A.std(ddof=1) * 1e200)
    assert "inf" in str(fit)


def test_running_moments_join_the_others():
    fit = Fit(FakeRun(draws_of(a=A), running={"big": (np.array([1.0, 2.0]), np.array([4.0, 9.0]))}))
    assert (fit.mean["big"].tolist(), fit.sd["big"].tolist()) == ([1, 2], [2, 3])
    assert "running mean and sd were kept of big" in str(fit)


def test_tidy_table():
    table = FIT.median_qi("a", "pi.i[day]", width=0.9)
    assert list(table) == ["variable", "day", "value", "lower", "upper", "width"]
    assert table["variable"].tolist() == ["a", "pi.i", "pi.i", "pi.i"]
    assert table["day"][1:].tolist() == [1, 3, 4]
    np.testing.assert_allclose(table.iloc[2, 2:].tolist(), [*np.quantile(GAPPY[:, :, 2], [0.5, 0.05, 0.95]), 0.9])
    both = FIT.mean_qi("B[i,j]", width=[0.5, 0.8]).set_index(["width", "i", "j"])
    assert both.loc[(0.8, 2, 3), "value"] == pytest.approx(B[:, :, 1, 2].mean())


@pytest.mark.parametrize(
    ("node", "variables"),
    [("B[2, 2:3]", ["B[2,2]", "B[2,3]"]), ("B[,1]", ["B[1,1]", "B[2,1]"]), ("B[i,3]", ["B[i,3]"] * 2), ("a[1]", ["a"])],
)
def test_subsets(node, variables):
    assert FIT.median_qi(node)["variable"].tolist() == variables


def test_highest_density_interval_of_an_exponential():
    fit = fit_of(a=-np.log(np.linspace(1, 0, 3000, endpoint=False)).reshape(3, -1))
    np.testing.assert_allclose(fit.median_hdi("a").iloc[0, 1:4].tolist(), [np.log(2), 0, np.log(20)], atol=1e-3)


@pytest.mark.parametrize(
    ("node", "width", "message"),
    [
        ("pii", 0.9, "Did you mean pi.i"),
        ("B[1]", 0.9, "B has 2"),
        ("B[0,1]", 0.9, "outside 1:2"),
        ("B[1,i+1]", 0.9, "not a number, a range or a name"),
        ("B[i,i]", 0.9, "cannot be called i"),
        ("pi.i[value]", 0.9, "cannot be called value"),
        ("pi.i[2]", 0.9, "other elements"),
        ("B[1,", 0.9, "Cannot read"),
        ("a", 95, "between 0 and 1"),
    ],
)
def test_bad_requests(node, width, message):
    with pytest.raises(ModelError, match=message):
        FIT.median_qi(node, width=width)


@pytest.mark.parametrize(
    ("run", "converged", "words"),
    [
        (FakeRun(draws_of(a=A)), True, "Converged"),
        (FakeRun(draws_of(a=A * 0)), True, "No saved node varies"),
        (FakeRun(draws_of(a=A[:, :50])), False, "fit.update("),
        (FakeRun(draws_of(a=A[:1, :1])), False, "1 draw a chain"),
        (FakeRun(draws_of(a=A, z=STUCK)), False, "slowest z (R-hat inf"),
        (FakeRun(draws_of(a=A), divergences=7), True, "7 divergent transitions"),
        (FakeRun(draws_of(a=A), invalid={"y[2]": 1}), True, "y[2] (1 time)"),
    ],
)
def test_verdict(run, converged, words):
    fit = Fit(run)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit.warn_unless_converged()
        last_line = str(fit).splitlines()[-1]
    assert [warning.category for warning in caught] == [ConvergenceWarning] * (not converged)
    assert fit.converged is converged
    assert last_line == fit.verdict
    assert words in fit.verdict


@pytest.mark.filterwarnings("error")
def test_update_warns_only_if_the_original_would():
    fit = fit_of(z=STUCK)
    assert fit.update(10).sims.array.shape == (510, 3, 1)
    with pytest.warns(ConvergenceWarning):
        fit.warn_unless_converged()
    with pytest.warns(ConvergenceWarning) as caught:
        pickle.loads(pickle.dumps(fit)).update(10)
    assert caught[0].filename == __file__


def test_a_wide_fit_prints_briefly_and_shows_its_slowest_node():
    wide = normal(2000, draws=100)
    wide[0, :, 1234] += 5
    fit = fit_of(u=wide, **{f"s{k}": wide[:, :, k] for k in range(5)})
    starts = [line.split(" ")[0] for line in str(fit).splitlines()]
    assert len(starts) < 30
    assert {"u[1]", "u[1235]", "s4"} <= set(starts)
    assert len(fit.text(None).splitlines()) > 2005
    assert len(str(fit_of(**{f"s{k}": wide[:, :, k] for k in range(500)})).splitlines()) < 55


def test_acceptance_rates_are_shown():
    fit = Fit(FakeRun(draws_of(a=A, b=A), rates={"a": 0.44}))
    assert "44%" in str(fit)
    np.testing.assert_array_equal(fit.summary["acceptance"], [0.44, np.nan])


def test_predictions_are_made_once_and_checked_on_observed_cells():
    y = counts()
    y[3] = np.nan
    fit = poisson_fit(y)
    replicates = fit.predict("y")
    assert replicates.shape == (3000, 32)
    assert fit.predict("y") is replicates
    check = fit.ppc("y", np.max)
    largest = np.nanmax(replicates, axis=1)
    assert (check.at_least, check.at_most) == ((largest >= np.nanmax(y)).mean(), (largest <= np.nanmax(y)).mean())
    assert fit.ppc("y", np.max, yrep="mu").replicated.tolist() == fit.sims.list["mu"][:, -1].tolist()
    with pytest.raises(ModelError, match="rate is not an observed variable"):
        fit.predict("rate")
    with pytest.raises(ModelError, match="must be one number"):
        fit.ppc("y", np.sort)


def test_save_keeps_an_earlier_file(tmp_path):
    FIT.save(tmp_path / "fit")
    with pytest.raises(FileExistsError):
        FIT.save(tmp_path / "fit")
    FIT.save(tmp_path / "fit", overwrite=True)


def test_printing_and_arrays_import_nothing_heavy():
    script = (
        "import sys; from fake_run import poisson_fit; fit = poisson_fit(); str(fit); fit.mean;"
        "fit.sims.array, fit.sims.names, fit.sims.list['mu'];"
        "print(sorted({'pandas', 'matplotlib', 'arviz_stats', 'scipy.stats'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
