"""Names and ranges to which JAGS, WinBUGS and NIMBLE give different meanings."""

import numpy as np
import pytest
from graph.exact import Case, check, normal, weighted
from scipy import stats

from pyjags_lite import ModelError
from pyjags_lite.files import load_data
from pyjags_lite.graph.dialect import load_graph


def load(body, data=None, dialect="auto"):
    return load_graph(f"model {{ {body} }}", "", load_data(data), np.random.default_rng(0), dialect)


def value(loaded, name):
    return loaded.graph.space.values[loaded.graph.variables[name].addresses].item()


@pytest.mark.parametrize(
    ("more", "dialect", "whole", "notes"),
    [
        ("", "auto", -2, 0),
        ("", "jags", -2, 0),
        ("", "winbugs", -3, 0),
        ("m ~ dflat() T(0, 1)", "auto", -3, 1),
        ("m ~ dflat() T(0, 1); z ~ dnorm(0, sd = 1)", "auto", -2, 0),
    ],
)
def test_trunc_is_read_by_the_dialect(more, dialect, whole, notes):
    loaded = load(f"a <- trunc(-2.5); {more}", dialect=dialect)
    assert value(loaded, "a") == whole and len(loaded.notes) == notes


def test_winbugs_distributions_have_their_own_parameters():
    loaded = load(
        "h ~ dhyper(7, 5, 11, 2); f ~ df(3, 8, 1, 4)"
        "a <- density(h, 3); b <- cumulative(h, 3); c <- density(f, 2); d <- cumulative(f, 2)"
    )
    h, f = stats.nchypergeom_fisher(11, 7, 5, 2), stats.f(3, 8, loc=1, scale=0.5)
    assert [value(loaded, x) for x in "abcd"] == pytest.approx([h.pmf(3), h.cdf(3), f.pdf(2), f.cdf(2)])


def test_winbugs_distributions_are_drawn_with_their_own_parameters():
    h, f = stats.nchypergeom_fisher(11, 7, 5, 2), stats.f(3, 30, loc=1, scale=0.5)
    moments = weighted(h.pmf(np.arange(6)), h=np.arange(6)) | normal(f=(f.mean(), f.var()))
    check(Case("h ~ dhyper(7, 5, 11, 2); f ~ df(3, 30, 1, 4)", {}, moments, "winbugs"), "auto")


@pytest.mark.parametrize(("margins", "seen", "reading"), [("7, 5, 11", 2, "WinBUGS"), ("7, 5, 4", 2, "JAGS")])
def test_dhyper_beside_winbugs_features_is_read_as_it_can_be(margins, seen, reading):
    (note,) = load(f"m ~ dflat(); h ~ dhyper({margins}, exp(m))", {"h": seen}).notes
    assert f"read as in {reading}" in note


def test_nimbles_density_functions_are_pointed_out():
    (note,) = load("s ~ dnorm(0, sd = 1); p <- pnorm(s, 0, 2) + pnorm(s, 0, 1) + pnorm(s, 0, sd = 2)").notes
    assert note.startswith("pnorm(s, 0, 2) on line 1 is read as in JAGS")
    assert load("p <- plogis(1) + pnorm(1, 0, 2)").notes


def test_an_arrow_may_have_a_space_where_nothing_can_be_compared():
    text = "a < -3\n b[1]< - a < -1\n log(c) < -0\n d <- b[1] < -a\n e <- exp(a) < -1"
    loaded = load(text)
    assert [value(loaded, name) for name in "abcde"] == [3, 0, 1, 0, 0]
    assert loaded.notes[0].startswith("< - on line 1 (and 2 more) is read as in WinBUGS")
    with pytest.raises(ModelError, match="Remove the space"):
        load(text, dialect="jags")


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("centred", [0, 1])
def test_an_island_is_free_unless_it_has_no_data(centred, sampler):
    """Areas 1 and 2 are neighbours, 3 is an island, and 4 is an island without data."""
    y = np.array([1.0, -1.0, 3.0])
    covariance = np.linalg.inv(np.eye(3) + np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 0]]))
    covariance -= centred * np.outer(covariance.sum(0), covariance.sum(0)) / covariance.sum()
    moments = normal(**{f"s_{k + 1}": ((covariance @ y)[k], covariance[k, k]) for k in range(3)}) | {"s[4]": (0, 0)}
    body = f"s[1:4] ~ dcar_normal(adj[], num = num[], tau = 1, zero_mean = {centred})"
    data = {"adj": [2, 1], "num": [1, 1, 0, 0], "y": [*y, np.nan]}
    check(Case(body + " for (i in 1:4) { y[i] ~ dnorm(s[i], 1) }", data, moments), sampler)


@pytest.mark.parametrize(
    ("loop", "relations", "observed", "reading"),
    [
        ("1:a+b", "y[i] ~ dnorm(0, 1)", [0, 1, 2, 3, 4], "WinBUGS"),
        ("1:a*b-1", "y[i] ~ dnorm(0, 1)", [0, 1, 2, 3, 4], "WinBUGS"),
        ("1:a+b", "z[i] ~ dnorm(0, 1); y[i] ~ dnorm(z[i], 1)", [0, 1, 2, 3, 4], "WinBUGS"),
        ("1:5-1", "y[i + 1] ~ dnorm(0, 1)", [0, 1, 2, 3, 4], "JAGS"),
        ("1:4+1", "y[i] ~ dnorm(y[i - 1], 1)", [1, 2, 3, 4], "JAGS"),
    ],
)
def test_a_range_is_read_so_that_no_observation_is_skipped(loop, relations, observed, reading):
    loaded = load(f"for (i in {loop}) {{ {relations} }}", {"a": 2, "b": 3, "y": np.ones(5)})
    assert np.flatnonzero(loaded.graph.variables["y"].observed).tolist() == observed
    assert f"read as in {reading}" in loaded.notes[0]


def test_a_range_that_skips_observations_either_way_is_refused():
    body = "for (i in 1:4+1) { y[i] ~ dnorm(0, 1) } for (i in 1:3-1) { z[i + 1] ~ dnorm(0, 1) }"
    with pytest.raises(ModelError, match=r"JAGS.*skips y\[1\].*WinBUGS.*skips z\[1\]"):
        load(body, {"y": np.ones(5), "z": np.ones(3)})
