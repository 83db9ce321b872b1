"""Differential equations, integrals and roots, against SciPy's and against closed forms."""

import numpy as np
import pytest
from graph.exact import Case, check, grid, weighted
from graph.programs import gradient_error, values
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from pyjags_lite import Model, ModelError

TIMES = np.array([0, 0.5, 2, 2, 7, 15])
EPIDEMIC = """x[1:6, 1:2] <- ode.solution(start[], times[], D(C[1:2], t), 0, tol)
    D(C[1], t) <- -force * C[1]
    D(C[2], t) <- force * C[1] - k[2] * C[2]
    force <- k[1] * (1 + 0.3 * sin(t)) * interp.lin(t, days[], contact[]) * C[2]
    start[1] <- 1 - k[3]; start[2] <- k[3]
    for (j in 1:3) { k[j] ~ dexp(1) }
    for (i in 1:6) { y[i] ~ dnorm(x[i, 2] + 2 * x[i, 1], 50) }"""
DATA = {"times": TIMES, "tol": 1e-10, "y": np.ones(6), "days": [0, 5, 20], "contact": [1, 0.6, 0.9]}
RATES = [1.8, 0.4, 0.01]


def solved(rates, start, times):
    return (
        integrate.solve_ivp(rates, (0, times[-1]), start, "DOP853", dense_output=True, rtol=1e-13, atol=1e-15)
        .sol(times)
        .T
    )


@pytest.mark.parametrize(("tol", "accuracy"), [(1e-10, 1e-7), (0.1, 1e-4)])
def test_a_forced_epidemic(tol, accuracy):
    def rates(t, c):
        new = 1.8 * (1 + 0.3 * np.sin(t)) * np.interp(t, DATA["days"], DATA["contact"]) * c[0] * c[1]
        return [-new, new - 0.4 * c[1]]

    found = values(EPIDEMIC, DATA | {"tol": tol}, k=RATES)
    assert_allclose(found["x"], solved(rates, [0.99, 0.01], TIMES), rtol=accuracy)
    assert not found.keys() & {"C", "t", "force", "D(C)"}


DOSES = """for (i in 1:2) {
        x[i, 1:n[i], 1:2] <- ode.block(change[i, , ], times[1:n[i]], D(A[i, 1:2], t), opens[i, ], 1e-10)
        D(A[i, 1], t) <- piecewise(infusion[]) - k[i] * A[i, 1]
        D(A[i, 2], t) <- 0
        change[i, 1, 1] <- 5; change[i, 1, 2] <- 3 * k[i]
        change[i, 2, 1] <- A[i, 2] + t; change[i, 2, 2] <- -A[i, 2]
        opens[i, 1] <- 0; opens[i, 2] <- k[3]; opens[i, 3] <- k[3] + i
        for (j in 1:n[i]) { y[i, j] ~ dnorm(x[i, j, 1], 1) }
    }
    for (j in 1:3) { k[j] ~ dexp(1) }"""
DOSED = {"times": TIMES, "n": [6, 5], "infusion": [0, 2, 0], "y": np.ones((2, 6))}


def test_doses_in_blocks():
    found = values(DOSES, DOSED, k=[0.3, 0.7, 1.2])["x"]
    for i, (k, n) in enumerate([(0.3, 6), (0.7, 5)]):
        first, second = (np.maximum(TIMES - at, 0) for at in (1.2, 2.2 + i))
        exact = 5 * np.exp(-k * TIMES) + (3 * k + 1.2) * np.exp(-k * first) * (first > 0)
        exact += 2 / k * (np.exp(-k * second) - np.exp(-k * first))
        assert_allclose(found[i, :n], np.column_stack([exact, 3 * k * (first == 0)])[:n], rtol=1e-8, atol=1e-12)


def test_a_system_that_rests_until_a_step():
    text = "x[1:6] <- ode.solution(0, times[], D(c, t), 0, 1e-8); D(c, t) <- step(t - 1) - c"
    assert_allclose(values(text, {"times": TIMES})["x"], -np.expm1(-np.maximum(TIMES - 1, 0)), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "limits", "exact"),
    [
        ("exp(-x * x)", "-30, 2", np.sqrt(np.pi) * special.ndtr(2 * 2**0.5)),
        ("pow(x, -0.7)", "0, 2", 2**0.3 / 0.3),
        ("sin(x) / x", "40, 0", -special.sici(40)[0]),
        ("abs(x - 0.3) + step(x - 0.71)", "0, 1", 0.58),
        ("x", "1, 1", 0),
    ],
)
def test_integrals(formula, limits, exact):
    assert_allclose(values(f"a <- integral(F(x), {limits}, 1e-6); F(x) <- {formula}")["a"], exact, rtol=1e-6)


def test_roots():
    text = "for (i in 1:3) { r[i] <- solution(F(x[i]), 5, -5, 1e-6); F(x[i]) <- exp(x[i]) + x[i] - c[i] }"
    exact = [optimize.brentq(lambda x, c=c: np.exp(x) + x - c, -5, 5, xtol=1e-15) for c in (-2, 1, 9)]
    assert_allclose(values(text, {"c": [-2, 1, 9]})["r"], exact, rtol=1e-12, atol=1e-15)


SEEN = "; y ~ dnorm(a, 1); for (j in 1:3) { k[j] ~ dexp(1) }"


@pytest.mark.parametrize(
    ("text", "data"),
    [
        (EPIDEMIC, DATA),
        (DOSES, DOSED),
        ("a <- ode.solution(2, k[1], D(c, t), k[3], 1e-10); D(c, t) <- t - k[2] * c * c" + SEEN, {"y": 3}),
        ("a <- integral(F(x), k[3], k[1], 1e-8); F(x) <- pow(x, k[2]) + k[1]" + SEEN, {"y": 1}),
        ("a <- solution(F(x), 0, 9, 1e-8); F(x) <- k[1] * x * x - exp(-k[2] * x)" + SEEN, {"y": 3}),
    ],
    ids=["epidemic", "blocks", "times", "integral", "root"],
)
def test_gradients(text, data):
    assert gradient_error(text, data, k=[1.8, 0.4, 0.3]) < 1e-4


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
def test_the_posterior_is_exact(sampler):
    (k,), y = grid((0, 3), points=2000), np.array([1.9, 1.3, 0.9])
    text = """x[1:3] <- ode.solution(2, times[], D(c, t), 0, 1e-6); D(c, t) <- -k * c * c; k ~ dunif(0, 3)
        for (i in 1:3) { y[i] ~ dnorm(x[i], 25) }"""
    mass = stats.norm.pdf(y, 2 / (1 + 2 * k[:, None] * TIMES[:3]), 0.2).prod(axis=1)
    check(Case(text, {"times": TIMES[:3], "y": y}, weighted(mass, k=k)), sampler, iterations=2500)


@pytest.mark.filterwarnings("ignore")
def test_a_failed_solve_rejects_the_proposal_and_is_counted():
    """The solution is infinite by time 1 if k is 1 or more."""
    text = "x <- ode.solution(1, 1, D(c, t), 0, 1e-6); D(c, t) <- k * c * c; k ~ dunif(0, 2); y ~ dnorm(1 / x, 1)"
    fit = Model(f"model {{ {text} }}", {"y": 0}, n_chains=1, seed=1, sampler="baseline").sample(150, ["k"])
    assert 0.9 < fit.sims.list["k"].max() < 1.0001
    assert sum(fit.run.invalid.values()) > 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x <- ode.solution(1, 1, D(c, t), 0, 1e-6); D(c, t) <- 1e9 * (cos(t) - c)", "100,000 steps"),
        ("x[1:2] <- ode.solution(1, c(2, 1), D(z, t), 0, 1e-6); D(z, t) <- 1", "rising order"),
        ("x <- ode.solution(c(1, 2), 1, D(z, t), 0, 1e-6); D(z, t) <- 1", "each of the 1 equations"),
        ("x <- ode.solution(1, 1, 1, 0, 1e-6)", "written like D"),
        ("x <- ode.solution(1, 1, D(c, t), 0, 1e-6); D(c, t) <- 1; t <- 3", "cannot also be data"),
        ("a <- integral(F(x), 0, 1, 1e-6); F(x) <- 1 / x", "not finite"),
        ("a <- solution(F(x), 0, 1, 1e-6); F(x) <- x + 1", "opposite signs"),
        ("a <- solution(F(x), 0, 1, 1e-6); F(x) <- 1 / (x - 0.3)", "continuous"),
        ("a <- integral(F(x), 0, 1, 1e-6); F(x) <- x; y ~ dnorm(2 * x, 1)", "only while its equation is solved"),
        ("a <- integral(F(x), 0, 1, 1e-6); F(x) <- x * z; F(z) <- z", "another D"),
        ("a <- integral(F(x), 0, 1, 1e-6); F(x) <- sum(sort(c(x, 1)))", "not arithmetic"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(ModelError, match=words):
        values(text)
