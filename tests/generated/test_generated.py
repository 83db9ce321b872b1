"""Models that nobody chose. benchmarks/differential.py runs many more of them."""

from dataclasses import replace

import pytest
from generated.exact import Checker
from generated.extremes import ExtremeWriter
from generated.models import cases, numbered_case
from generated.pointwise import check_pointwise
from generated.posteriors import LIMIT, discrepancy, sampled
from generated.simulation import written_case
from hypothesis import HealthCheck, given, settings

from pyjags_lite.expr import PRIMITIVES, rewrites
from pyjags_lite.scoring import summation

LOGISTIC = "b ~ dnorm(0, 1); for (i in 1:3) { logit(p[i]) <- b * i; y[i] ~ dbin(p[i], 3) }"


@settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(cases)
def test_every_optimised_form_equals_the_density_as_written(case):
    Checker(case).check_all()


@pytest.mark.parametrize("number", range(12))
def test_densities_hold_at_the_extremes(number):
    Checker(numbered_case(number, ExtremeWriter)).check_all()


def test_wide_bounds_hold_inside_a_series():
    text = "v[1] ~ dnorm(0, 1); for (t in 2:4) { v[t] ~ dnorm(v[t - 1], 0.02) T(-6, 6) }; y ~ dt(v[4], 0.01, 4)"
    case = written_case(text, {})
    assert discrepancy(sampled(case, "nuts", 8000), sampled(case, "baseline", 8000))[0] < LIMIT


def test_default_posteriors_agree_with_the_baselines():
    chosen = [case for case in map(numbered_case, range(6)) if case.unknowns]
    gaps = [discrepancy(sampled(case, "auto", 4000), sampled(case, "baseline", 4000)) for case in chosen]
    assert sum(gap is not None for gap in gaps) > len(gaps) / 2, "too few mixed well enough to be compared"
    assert max(filter(None, gaps))[0] < LIMIT


def test_a_slightly_different_posterior_is_caught():
    case = written_case(LOGISTIC, {})
    other = replace(case, text=case.text.replace("dnorm(0, 1)", "dnorm(0.5, 1)"))
    assert discrepancy(sampled(case, "auto", 4000), sampled(other, "auto", 4000))[0] > LIMIT


def test_a_wrong_rewrite_is_caught(monkeypatch):
    right = rewrites._logarithm
    monkeypatch.setattr(rewrites, "_logarithm", lambda x: 1.0001 * right(x) if x.op == "ilogit" else right(x))
    with pytest.raises(AssertionError, match="fused terms"):
        Checker(written_case(LOGISTIC, {})).check_all()


def test_a_count_that_is_cut_short_is_caught(monkeypatch):
    case = written_case("r ~ dunif(9, 10); for (i in 1:2) { z[i] ~ dpois(r); y[i] ~ dbin(0.1, z[i]) }", {})
    assert check_pointwise(case)["pointwise, summed out"]
    monkeypatch.setattr(summation, "NEGLIGIBLE", 1e3)
    with pytest.raises(AssertionError, match="summed log-likelihood"):
        check_pointwise(case)


def test_a_wrong_derivative_is_caught(monkeypatch):
    monkeypatch.setitem(PRIMITIVES, "softplus", replace(PRIMITIVES["softplus"], partials=lambda y, _: (y,)))
    with pytest.raises(AssertionError, match="gradient"):
        Checker(written_case(LOGISTIC, {})).check_all()
