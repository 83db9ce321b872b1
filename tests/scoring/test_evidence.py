"""Marginal likelihoods against closed forms, sums and quadrature."""

import warnings
from itertools import product

import numpy as np
import pytest
from scipy import integrate, special, stats
from scoring.fitting import fitted

from pyjags_lite import ModelError, ModelWarning, compare
from pyjags_lite.api import evidence
from pyjags_lite.diagnostics.bridge import Proposal, bridge

Y = np.array([0.9, -0.3, 1.4, 0.5])
EACH = "for (i in 1:length(y))"
CASES = {}


def case(body, data, quick=False):
    def register(exact):
        CASES[exact.__name__] = pytest.param(
            body, data, exact, id=exact.__name__, marks=() if quick else pytest.mark.slow
        )

    return register


def quad(density, low, high):
    return np.log(integrate.quad(density, low, high, epsabs=0)[0])


def normal(y, covariance, mean=0.0):
    return stats.multivariate_normal(np.zeros(len(y)) + mean, covariance).logpdf(y)


def likelihood(m):
    return stats.norm.pdf(Y, m).prod()


@case(f"{EACH} {{ y[i] ~ dnorm(m, tau) }}; m ~ dnorm(0, tau / 4); tau ~ dgamma(3, 2); new ~ dnorm(m, 1)", {"y": Y})
def normal_gamma():
    return stats.multivariate_t(np.zeros(4), (np.eye(4) + 4) * 2 / 3, 6).logpdf(Y)


@case(f"{EACH} {{ y[i] ~ dnorm(m, 1) T(-1, ) }}; m ~ dnorm(-1, 1) T(0, 2)", {"y": Y}, quick=True)
def truncation():
    return quad(lambda m: likelihood(m) / stats.norm.sf(-1, m) ** 4 * stats.truncnorm.pdf(m, 1, 3, -1), 0, 2)


@case("y ~ dbin(p, 10); p ~ dbeta(0.3, 2) T(, 0.5)", {"y": 0})
def piled_up_and_truncated():
    return special.betaln(0.3, 12) - special.betaln(0.3, 2) + stats.beta.logcdf(0.5, 0.3, [12, 2]) @ [1, -1]


@case(f"{EACH} {{ y[i] ~ dunif(0, top) }}; top ~ dpar(2, 1)", {"y": abs(Y)})
def bounded_by_the_data():
    return np.log(2 / 6) - 6 * np.log(1.4)


@case("y ~ dnorm(b, 1); a ~ dunif(0, 2); b ~ dunif(a, 3)", {"y": 1})
def moving_bounds():
    return quad(lambda a: (stats.norm.cdf(2) - stats.norm.cdf(a - 1)) / (3 - a) / 2, 0, 2)


@case("y ~ dmulti(p, 9); p ~ ddirch(alpha)", {"y": [5, 0, 1, 3], "alpha": [1, 0, 2, 1.5]})
def simplex():
    return stats.dirichlet_multinomial.logpmf([5, 1, 3], [1, 2, 1.5], 9)


@case("y ~ dbin(p[1] * q, 4); p ~ ddirch(c(1, 0)); q ~ dbeta(1, 1)", {"y": 1})
def a_simplex_of_one():
    return -np.log(5)


@case(
    "for (i in 1:2) { y[i,] ~ dmnorm(c(0, 0), P) }; P ~ dwish(R, 4)", {"y": Y.reshape(2, 2), "R": np.eye(2) + 0.5}, True
)
def wishart():
    rows, scale = Y.reshape(2, 2), np.eye(2) + 0.5
    logs = [
        special.multigammaln(k / 2, 2) - k / 2 * np.linalg.slogdet(x)[1]
        for k, x in ((6, scale + rows.T @ rows), (4, scale))
    ]
    return logs[0] - logs[1] - 2 * np.log(np.pi)


def in_order():
    """Two means with standard normal priors, the first below the second, and an observation of each."""
    return normal(Y[:2], 2 * np.eye(2)) + stats.norm.logcdf((Y[1] - Y[0]) / 2) + np.log(2)


PAIR = "for (i in 1:2) { y[i] ~ dnorm(m[i], 1) }"
for name, prior, more in [
    ("dinterval", "m[1] ~ dnorm(0, 1); m[2] ~ dnorm(0, 1); one ~ dinterval(m[2] - m[1], 0)", {"one": 1}),
    ("dconstraint", "m[1] ~ dnorm(0, 1); m[2] ~ dnorm(0, 1); one ~ dconstraint(m[1] < m[2])", {"one": 1}),
    ("winbugs_bounds", "m[1] ~ dnorm(0, 1) I(, m[2]); m[2] ~ dnorm(0, 1) I(m[1], )", {}),
    ("sort", "for (k in 1:2) { u[k] ~ dnorm(0, 1) }; m <- sort(u)", {}),
]:
    in_order.__name__ = f"ordered_by_{name}"
    case(f"{PAIR}; {prior}", {"y": Y[:2]} | more, quick=name == "dinterval")(in_order)


@case(f"{EACH} {{ y[i] ~ dnorm(m, 1) }}; m ~ dnorm(0, 1); one ~ dinterval(m, 0.5)", {"y": Y, "one": 1})
def a_bound_from_dinterval():
    return quad(lambda m: likelihood(m) * stats.truncnorm.pdf(m, 0.5, np.inf), 0.5, 10)


@case(f"{PAIR}; m[1:2] ~ dmnorm(c(0, 0), P) T(low, )", {"y": Y[:2], "P": np.eye(2), "low": [0, 0]})
def truncated_vector():
    return normal(Y[:2], 2 * np.eye(2)) + (stats.norm.logcdf(Y[:2] / 2**0.5) + np.log(2)).sum()


@case(
    "for (i in 1:3) { t[i] ~ dexp(a); c[i] ~ dinterval(t[i], 2) }; a ~ dgamma(2, 3)",
    {"t": [1, np.nan, 0.5], "c": [0, 1, 0]},
)
def censoring():
    return special.gammaln(4) + 2 * np.log(3) - 4 * np.log(6.5)


@case("y ~ dnorm(t, 1); t ~ dnorm(m, 1); c ~ dinterval(t, 1); m ~ dnorm(0, 1)", {"y": 0.5, "c": 1})
def a_censored_parent():
    return quad(lambda t: stats.norm.pdf(t, 0, 2**0.5) * stats.norm.pdf(0.5, t), 1, 12)


VISITS = np.array([0, 2, 0, 1, 3, 0])


@case(
    f"{EACH} {{ z[i] ~ dbern(psi); y[i] ~ dbin(z[i] * p, 3) }}; psi ~ dbeta(1, 1); p ~ dbeta(2, 2)", {"y": VISITS}, True
)
def occupancy():
    terms = [special.comb(3, k) * special.beta(4 + k, 4 - k) * special.beta(8, 5 + 3 * k) for k in range(4)]
    return np.log(sum(terms) * special.comb(3, VISITS).prod() / special.beta(2, 2))


@case(f"{EACH} {{ N[i] ~ dpois(a); y[i] ~ dbin(0.4, N[i]) }}; a ~ dgamma(2, 1)", {"y": VISITS})
def unbounded_counts():
    return quad(lambda a: stats.poisson.pmf(VISITS, 0.4 * a).prod() * stats.gamma.pdf(a, 2), 0, 30)


@case(f"{EACH} {{ z[i] ~ dbern(0.3); y[i] ~ dnorm(z[i], 1) }}", {"y": Y})
def nothing_but_states():
    return np.log(0.7 * stats.norm.pdf(Y) + 0.3 * stats.norm.pdf(Y, 1)).sum()


@case(f"{EACH} {{ z[i] ~ dbern(0.3); u[i] ~ dnorm(2 * z[i], 1); y[i] ~ dnorm(u[i], 1) }}", {"y": Y})
def a_mixture_of_effects():
    return np.log(0.7 * stats.norm.pdf(Y, 0, 2**0.5) + 0.3 * stats.norm.pdf(Y, 2, 2**0.5)).sum()


@case(
    f"z[1] ~ dbern(0.5); for (t in 2:4) {{ z[t] ~ dbern(0.2 + 0.6 * z[t - 1]) }}; "
    f"{EACH} {{ y[i] ~ dnorm(m + z[i], 1) }}; m ~ dnorm(0, 1)",
    {"y": Y},
)
def one_hidden_chain():
    paths = np.array(list(product([0, 1], repeat=4)))
    priors = 0.5 * np.where(np.diff(paths) == 0, 0.8, 0.2).prod(axis=1)
    return special.logsumexp([normal(Y, np.eye(4) + 1, z) for z in paths], b=priors)


@case(f"{EACH} {{ y[i] ~ dnorm(m * step(i - k), 1) }}; k ~ dcat(c(1, 2, 3, 4)); m ~ dnorm(0, 1)", {"y": Y}, quick=True)
def a_change_point():
    shifts = np.triu(np.ones((4, 4)))
    return special.logsumexp([normal(Y, np.eye(4) + np.outer(x, x)) for x in shifts], b=np.arange(1, 5) / 10)


@case("y ~ dbin(p, N); N ~ dpois(500); p ~ dbeta(2, 2)", {"y": 200})
def a_large_count():
    return quad(lambda p: stats.poisson.pmf(200, 500 * p) * stats.beta.pdf(p, 2, 2), 0.1, 0.8)


@case("x[1:3] ~ dmulti(c(1, 1, 2), 6); for (i in 1:3) { y[i] ~ dnorm(x[i], 1) }", {"y": [1, 2, 2.5]})
def a_vector_of_counts():
    counts = np.array([x for x in product(range(7), repeat=3) if sum(x) == 6])
    weights = stats.multinomial.pmf(counts, 6, [0.25, 0.25, 0.5])
    return special.logsumexp(stats.norm.logpdf([1, 2, 2.5], counts).sum(axis=1), b=weights)


CLUSTERS = np.array([-6.1, -5.2, -6.6, 0.3, 5.5, 6.4])


def mixture(count):
    def exact():
        terms = []
        for labels in product(range(count), repeat=6):
            sizes = np.bincount(labels, minlength=count)
            prior = special.gammaln(count) - special.gammaln(count + 6) + special.gammaln(1 + sizes).sum()
            terms.append(prior + normal(CLUSTERS, np.eye(6) + 25 * np.equal.outer(labels, labels)))
        return special.logsumexp(terms)

    exact.__name__ = f"{count}_labels_that_can_switch"
    return exact


for count, labels in [
    (2, "b[i] ~ dbern(p); z[i] <- b[i] + 1 }; p ~ dbeta(1, 1)"),
    (3, "z[i] ~ dcat(p) }; p ~ ddirch(rep(1, 3))"),
]:
    body = f"for (k in 1:{count}) {{ m[k] ~ dnorm(0, 0.04) }}; {EACH} {{ y[i] ~ dnorm(m[z[i]], 1); {labels}"
    case(body, {"y": CLUSTERS})(mixture(count))


@case(
    f"m1 ~ dnorm(0, 0.04); m2 ~ dnorm(0, 0.04); other ~ dnorm(0, 0.04); p ~ dbeta(1, 1); idle ~ dnorm(other, 1); "
    f"{EACH} {{ b[i] ~ dbern(p); y[i] ~ dnorm(ifelse(b[i], m1, m2), 1) }}",
    {"y": CLUSTERS, "idle": 3},
)
def labels_that_are_named_apart():
    return mixture(2)() + stats.norm.logpdf(3, 0, 26**0.5)


@case("y ~ dnorm(a * a, 4); a ~ dnorm(0, 0.1)", {"y": 16}, quick=True)
def a_sign_that_can_switch():
    return np.log(2) + quad(lambda a: stats.norm.pdf(16, a * a, 0.5) * stats.norm.pdf(a, 0, 10**0.5), 3, 5)


GROUPS = np.random.default_rng(1).normal(0, 1.2, 300)


@case(f"{EACH} {{ y[i] ~ dnorm(u[i], 1); u[i] ~ dnorm(0, s^-2) }}; s ~ dunif(0, 3)", {"y": GROUPS})
def many_effects():
    return quad(lambda s: np.exp(480 + stats.norm.logpdf(GROUPS, 0, np.hypot(1, s)).sum()) / 3, 0, 3) - 480


@case(
    f"x[1] ~ dnorm(0, 25); for (t in 2:300) {{ x[t] ~ dnorm(x[t - 1], 25) }}; {EACH} {{ y[i] ~ dnorm(x[i], 1) }}",
    {"y": GROUPS},
)
def a_long_series():
    return normal(GROUPS, np.eye(300) + np.minimum.outer(*[np.arange(1, 301)] * 2) / 25)


def estimate(body, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # labels that switch do not converge
        return fitted(
            body, data, **{"n_iter": 2500, "n_burnin": 500, "sampler": "auto"} | options
        ).marginal_likelihood()


@pytest.mark.parametrize(("body", "data", "exact"), CASES.values())
def test_closed_forms(body, data, exact):
    found = estimate(body, data)
    assert abs(found.log - exact()) <= 4 * found.se + 1e-9 and found.se < 0.1


def test_the_standard_error_is_the_spread_of_repeated_estimates():
    rng, errors = np.random.default_rng(1), []
    for _ in range(60):
        scores = rng.normal(size=(2, 400, 3))
        for k in range(1, 400):
            scores[:, k] = 0.6 * scores[:, k - 1] + 0.8 * scores[:, k]
        draws = np.log(-np.log(special.ndtr(scores)))
        found = bridge(Proposal(draws[:, :200], 3), draws[:, 200:], lambda x: (x - np.exp(x)).sum(axis=1), rng)
        errors.append(found.log / found.se)
    assert abs(np.mean(errors)) < 0.5 and 0.7 < np.std(errors) < 1.35


@pytest.mark.parametrize(
    ("body", "data", "words"),
    [
        ("y ~ dnorm(m, 1); m ~ dflat()", {}, "prior of m is improper"),
        ("y ~ dnorm(u[1], 1); u ~ drw1(1, 1:3)", {}, "only up to a constant"),
        ("y ~ dnorm(cut(m), 1); w ~ dnorm(m, 1); m ~ dnorm(0, 1)", {"w": 1}, r"cut\(\)"),
        ("y ~ dsum(a, b); a ~ dnorm(0, 1); b ~ dnorm(0, 1)", {}, "exact total"),
        ("y ~ dnorm(0, tau); tau ~ dnorm(1, 1)", {}, "cut off"),
        ("m ~ dnorm(y, 1)", {}, "no observed node"),
        ("y ~ dnorm(m, 1); m ~ dnorm(0, 1); c ~ dinterval(m, 6)", {"c": 1}, "too few to normalise"),
        ("y ~ dpois(1 + a); a ~ dgamma(0.001, 1)", {}, "closer to a bound"),
    ],
)
@pytest.mark.slow
def test_refusals(body, data, words):
    with pytest.raises(ModelError, match=words):
        estimate(body, {"y": 1} | data, n_iter=700)


@pytest.mark.slow
def test_too_few_draws_for_the_unknowns_are_refused_or_doubted(monkeypatch):
    body = f"{EACH} {{ y[i] ~ dpois(u[i]); u[i] ~ dgamma(0.5, 1) }}"
    with pytest.raises(ModelError, match="too far from normal"):
        estimate(body, {"y": np.zeros(1500)}, n_iter=610)
    with pytest.raises(ModelError, match="at least 200 draws"):
        estimate(body, {"y": np.zeros(2)}, n_iter=550)
    monkeypatch.setattr(evidence, "AMPLE_OVERLAP", 1e4)
    assert "rests on only" in estimate(body, {"y": np.zeros(2)}).warning


def test_bayes_factors():
    def fit(prior, y=Y, n_iter=1100):
        return fitted(f"{EACH} {{ y[i] ~ dnorm(m, 1) }}; m ~ {prior}", {"y": y}, n_iter=n_iter)

    fits = {"wide": fit("dnorm(0, 0.01)"), "narrow": fit("dnorm(0, 1)")}
    table, exact = compare(fits, criterion="evidence"), normal(Y, np.eye(4) + 100) - normal(Y, np.eye(4) + 1)
    assert list(table.index) == ["narrow", "wide"] and table["reliable"].all()
    assert abs(table.loc["wide", "log_bayes_factor"] - exact) < 4 * table.loc["wide", "se_diff"] < 0.05
    assert table.loc["wide", "probability"] == pytest.approx(special.expit(exact), rel=0.05)
    with pytest.raises(ModelError, match="flat: There is no marginal likelihood"):
        compare(fits | {"flat": fit("dflat()")}, "evidence")
    with pytest.raises(ModelError, match="do not observe the same y"):
        compare(fits | {"other": fit("dnorm(0, 1)", Y + 1)}, "evidence")
    with pytest.warns(ModelWarning, match="has not converged"):
        fit("dnorm(0, 1)", n_iter=210).marginal_likelihood()
