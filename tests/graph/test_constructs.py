"""Each construct of the language gives its exact posterior, with the fast paths and without."""

import numpy as np
import pytest
from graph.exact import Case, check, counts, grid, normal, weighted
from scipy.stats import binom, expon, gamma, multinomial, norm, poisson

NA = np.nan
OMEGA = np.array([[2.0, -1.2], [-1.2, 1.5]])
MVN = {"m": [0.5, -0.5], "P": OMEGA}


def mvn(a, b, m=(0.5, -0.5)):
    a, b = a - m[0], b - m[1]
    return np.exp(-0.5 * (OMEGA[0, 0] * a * a + 2 * OMEGA[0, 1] * a * b + OMEGA[1, 1] * b * b))


def truncated_vectors():
    a, b = grid((0, 6), (0, 6))
    yield "dmnorm T", Case("x[1:2] ~ dmnorm(m, P) T(0,)", MVN, weighted(mvn(a, b), x_1=a, x_2=b))
    like = norm.pdf(0.3, a + b)
    yield (
        "dmnorm T with a child",
        Case(
            "x[1:2] ~ dmnorm(m, P) T(0,) y ~ dnorm(x[1] + x[2], 1)",
            MVN | {"y": 0.3},
            weighted(mvn(a, b) * like, x_1=a, x_2=b),
        ),
    )
    a, b = grid((0, 6), (-6, -1))
    yield (
        "dmnorm T by element",
        Case(
            "x[1:2] ~ dmnorm(m, P) T(lo, hi)", MVN | {"lo": [0, -6], "hi": [6, -1]}, weighted(mvn(a, b), x_1=a, x_2=b)
        ),
    )
    a, b = grid((0.2, 0.8), (0.2, 0.8), points=1500)
    c = 1 - a - b
    prior = ((c > 0.2 + 1e-9) + (c > 0.2 - 1e-9)) * b * c**2
    yield (
        "ddirch T with a child",
        Case("p[1:3] ~ ddirch(c(1, 2, 3)) T(0.2,) y ~ dcat(p)", {"y": 1}, weighted(prior * a, p_1=a, p_3=c)),
    )
    a, b, c = counts(7, 7, 7)
    mass = multinomial.pmf(np.c_[a, b, c], 6, [0.1, 0.3, 0.6]) * (np.min([a, b, c], axis=0) >= 1)
    yield "dmulti T", Case("x[1:3] ~ dmulti(c(1, 3, 6), 6) T(1,)", {}, weighted(mass, x_1=a, x_3=c))


def truncated_scalars():
    (u,) = grid((1, 5), points=4000)
    yield "dunif T", Case("u ~ dunif(1, 5) y ~ dunif(0, u) T(0.5,)", {"y": 1}, weighted(1 / (u - 0.5), u=u))
    (p,) = grid((0, 1), points=4000)
    yield (
        "dcat T",
        Case("p ~ dunif(0, 1) y ~ dcat(c(1, p, 1 - p * p)) T(2,)", {"y": 2}, weighted(p / (p + 1 - p * p), p=p)),
    )
    k = np.arange(1, 4)
    yield (
        "fractional bounds",
        Case("k ~ dpois(2) T(0.5, 3.5) y ~ dnorm(k, 1)", {"y": 1}, weighted(poisson.pmf(k, 2) * norm.pdf(1, k), k=k)),
    )
    a, b = grid((0, 1), (0, 6), points=1200)
    mass = np.clip((b - a) / 0.005 + 0.5, 0, 1) * norm.pdf(b) / norm.sf(a) * norm.pdf(0.2, b)
    yield (
        "unknown bound",
        Case("a ~ dunif(0, 1) b ~ dnorm(0, 1) T(a,) y ~ dnorm(b, 1)", {"y": 0.2}, weighted(mass, a=a, b=b)),
    )


def partly_observed():
    mu, b = grid((-6, 6), (-8, 8))
    mass = norm.pdf(mu) * mvn(1.5, b, (mu, mu))
    yield (
        "dmnorm in part",
        Case(
            "mu ~ dnorm(0, 1) y[1:2] ~ dmnorm(c(mu, mu), P)", {"P": OMEGA, "y": [1.5, NA]}, weighted(mass, mu=mu, y_2=b)
        ),
    )
    rows = {"P": OMEGA, "y": [[1.5, NA], [NA, NA], [0, 1], [NA, -1]]}
    mass = mass * mvn(0, 1, (mu, mu)) * norm.pdf(-1, mu, np.linalg.inv(OMEGA)[1, 1] ** 0.5)
    yield (
        "dmnorm rows with different gaps",
        Case("mu ~ dnorm(0, 1) for (i in 1:4) { y[i,] ~ dmnorm(c(mu, mu), P) }", rows, weighted(mass, mu=mu, y_1_2=b)),
    )
    k = np.arange(8)
    yield (
        "dmulti in part",
        Case("y[1:3] ~ dmulti(c(2, 3, 5), 10)", {"y": [3, NA, NA]}, weighted(binom.pmf(k, 7, 3 / 8), y_2=k, y_3=7 - k)),
    )
    yield (
        "dmulti with one gap",
        Case(
            "p[1:3] ~ ddirch(c(1, 1, 1)) y ~ dmulti(p, 10)",
            {"y": [3, NA, 2]},
            {"y[2]": (5, 25), "p[2]": (6 / 13, 42 / 182)},
        ),
    )
    yield (
        "ddirch in part",
        Case("p[1:3] ~ ddirch(c(1, 2, 3)) y ~ dcat(p)", {"p": [0.4, NA, NA], "y": 2}, {"p[2]": (0.3, 0.36 * 12 / 42)}),
    )
    yield (
        "dwish in part",
        Case(
            "W[1:2,1:2] ~ dwish(R, 5)",
            {"R": np.eye(2), "W": [[2, 1], [NA, NA]]},
            {"W[2,1]": (1, 1), "W[2,2]": (4.5, 8 + 4.5**2)},
        ),
    )
    mirrored = "k ~ dunif(3, 4) W[1:2,1:2] ~ dwish(R, k)"
    yield "dwish with one triangle", Case(mirrored, {"R": np.eye(2), "W": [[2, 1], [NA, 3]]}, {"W[2,1]": (1, 1)})


def unknown_totals():
    n = np.arange(5, 80)
    yield (
        "unseen cell",
        Case(
            "n ~ dpois(10) y[1:3] ~ dmulti(c(2, 3, 5), n)",
            {"y": [3, 2, NA]},
            weighted(poisson.pmf(n - 5, 5), n=n, y_3=n - 5),
        ),
    )
    yield (
        "total that the counts give",
        Case("l ~ dgamma(2, 1) n ~ dpois(l) y ~ dmulti(c(2, 3, 5), n)", {"y": [3, 2, 1]}, {"n": (6, 36), "l": (4, 18)}),
    )
    a, b = counts(30, 30)
    mass = poisson.pmf(a, 1.5) * poisson.pmf(b, 4.5) * binom.pmf(2, a, 0.6)
    yield (
        "latent counts",
        Case("n ~ dpois(6) x[1:2] ~ dmulti(c(1, 3), n) y ~ dbin(0.6, x[1])", {"y": 2}, weighted(mass, n=a + b, x_1=a)),
    )
    n = np.arange(7, 31)
    rounded = "u ~ dunif(4.5, 30.5) n <- round(u) x[1:3] ~ dmulti(c(1, 1, 1), n)"
    yield "rounded total", Case(rounded, {"x": [3, 4, NA]}, weighted(binom.pmf(7, n, 2 / 3), n=n, x_3=n - 7))
    k, a = counts(3, 7)
    n = np.array([2, 3, 6])[k]
    chosen = "k ~ dcat(c(1, 1, 1)) x[1:3] ~ dmulti(c(1, 2, 0), n[k]) y ~ dpois(x[1] + 1)"
    mass = binom.pmf(a, n, 1 / 3) * poisson.pmf(2, a + 1)
    yield "chosen total", Case(chosen, {"y": 2, "n": [2, 3, 6]}, weighted(mass, k=k + 1, x_1=a, x_2=n - a))
    p, n = np.meshgrid(grid((0, 1))[0], 7)
    yield (
        "size from the response",
        Case("p ~ dunif(0, 1) n <- a + y y ~ dbin(p, n)", {"a": 4, "y": 3}, weighted(binom.pmf(3, n, p), p=p)),
    )


def choices():
    x = np.array([1.5, -0.25])
    yield (
        "dpick with a child",
        Case("x ~ dpick(0.3, 1.5, -0.25) y ~ dnorm(x, 1)", {"y": 1}, weighted([0.3, 0.7] * norm.pdf(1, x), x=x)),
    )
    a, first = np.meshgrid(grid((-7, 7))[0], [1, 0])
    x = np.where(first, a, 2)
    yield (
        "dpick of unknowns",
        Case(
            "a ~ dnorm(0, 1) x ~ dpick(0.3, a, 2) y ~ dnorm(x, 1)",
            {"y": 0},
            weighted(norm.pdf(a) * np.where(first, 0.3, 0.7) * norm.pdf(0, x), x=x, a=a),
        ),
    )
    x, w = counts(2, 2, 2, 2), np.array([1, 2, 3, 4])
    mass = (w[:, None] ** x).prod(axis=0) * norm.pdf(4, w @ x)
    yield (
        "dsample with a child",
        Case(
            "x[1:4] ~ dsample(w, 2) y ~ dnorm(inprod(x, w), 1)",
            {"w": w, "y": 4},
            weighted(mass * (x.sum(axis=0) == 2), x_1=x[0], x_4=x[3]),
        ),
    )
    k = x.sum(axis=0)
    mass = mass * binom.pmf(k, 4, 0.5) / np.array([1, 10, 35, 50, 24])[k]
    yield (
        "dsample of an unknown size",
        Case(
            "k ~ dbin(0.5, 4) x[1:4] ~ dsample(w, k) y ~ dnorm(inprod(x, w), 1)",
            {"w": w, "y": 4},
            weighted(mass, k=k, x_1=x[0]),
        ),
    )


def sums():
    a = np.arange(8)
    pair = "a ~ dpois(2) b ~ dpois(5) "
    yield "dsum with a constant", Case(pair + "s ~ dsum(a, b, 3)", {"s": 10}, weighted(binom.pmf(a, 7, 2 / 7), a=a))
    a, b, c = counts(14, 14, 14)
    prior = poisson.pmf(a, 2) * poisson.pmf(b, 5) * poisson.pmf(c, 1)
    yield (
        "sum with a scaled part",
        Case(pair + "s ~ sum(a, 2 * b)", {"s": 11}, weighted(prior * (a + 2 * b == 11), a=a, b=b)),
    )
    yield "dsum with a difference", Case(pair + "s ~ dsum(a, -b)", {"s": -2}, weighted(prior * (a - b == -2), a=a))
    yield (
        "two coins for one",
        Case(
            pair + "c ~ dpois(1) s ~ dsum(2 * a, 3 * b, 5 * c)",
            {"s": 5},
            weighted(prior * (2 * a + 3 * b + 5 * c == 5), a=a),
        ),
    )
    yield (
        "dsum of a squared count",
        Case(pair + "s ~ dsum(a, b * b)", {"s": 6}, weighted(prior * (a + b * b == 6), a=a, b=b)),
    )
    yield (
        "dsum of mixed types",
        Case(
            "a ~ dpois(2) x ~ dgamma(2, 1) s ~ dsum(a, x)",
            {"s": 4.3},
            weighted(poisson.pmf(a, 2) * gamma.pdf(4.3 - a, 2), a=a, x=4.3 - a),
        ),
    )
    yield (
        "dsum of scaled normals",
        Case("a ~ dnorm(0, 1) b ~ dnorm(0, 1) s ~ dsum(a, 2 * b, 1)", {"s": 6}, normal(a=(1, 0.8), b=(2, 0.2))),
    )
    (b,) = grid((-7, np.log(2)), points=4000)
    yield (
        "dsum of a transformed part",
        Case(
            "a ~ dexp(1) b ~ dnorm(0, 1) s ~ dsum(a, exp(b))",
            {"s": 2},
            weighted(norm.pdf(b) * expon.pdf(2 - np.exp(b)), b=b, a=2 - np.exp(b)),
        ),
    )
    yield (
        "dsum of one unknown",
        Case("m ~ dnorm(0, 1) a ~ dnorm(m, 1) s ~ dsum(a, 1)", {"s": 3}, normal(m=(1, 0.5), a=(2, 0))),
    )
    yield (
        "dsum of vectors",
        Case(
            "for (i in 1:2) { a[i] ~ dpois(i) b[i] ~ dpois(3) } s[1:2] ~ dsum(a, b)",
            {"s": [4, 5]},
            {"a[1]": (1, 1.75), "a[2]": (2, 5.2)},
        ),
    )
    a, b = counts(6, 6)
    top = np.array([a, b, 5 - a - b])
    table, rates = np.array([top, np.array([[2], [3], [4]]) - top]), np.array([[1, 2, 3], [4, 1, 1]])
    cells = (
        "for (i in 1:2) { for (j in 1:3) { x[i,j] ~ dpois(l[i,j]) } r[i] ~ sum(x[i,]) } "
        "for (j in 1:3) { k[j] ~ dsum(x[1,j], x[2,j]) }"
    )
    yield (
        "two-way totals",
        Case(
            cells,
            {"l": rates, "r": [5, 4], "k": [2, 3, 4]},
            weighted(poisson.pmf(table, rates[..., None]).prod(axis=(0, 1)), x_1_1=a, x_1_2=b),
        ),
    )
    w, ways = np.arange(20) % 7 + 1, np.eye(1, 61)[0]
    for weight in w[:-1]:
        ways = np.convolve(ways, np.where(np.arange(61) % weight, 0, poisson.pmf(np.arange(61) // weight, 1)))[:61]
    a, weighed = np.arange(11), "for (i in 1:20) { a[i] ~ dpois(1) } s ~ sum(w * a)"
    yield (
        "many unequal weights",
        Case(weighed, {"w": w, "s": 60}, weighted(poisson.pmf(a, 1) * ways[60 - 6 * a], a_20=a)),
    )
    a = np.arange(5)
    ecological = "x[1:2] ~ dmulti(c(1, 2), 4) z[1:2] ~ dmulti(c(3, 1), 5) s[1:2] ~ dsum(x, z)"
    yield (
        "dsum of multinomials",
        Case(ecological, {"s": [5, 4]}, weighted(binom.pmf(a, 4, 1 / 3) * binom.pmf(5 - a, 5, 0.75), x_1=a)),
    )


def coarse_data():
    (m,) = grid((-7, 7), points=2000)
    yield (
        "dinterval",
        Case(
            "m ~ dnorm(0, 1) t ~ dnorm(m, 1) k ~ dinterval(t, c(0, 1))",
            {"k": 1},
            weighted(norm.pdf(m) * (norm.cdf(1, m) - norm.cdf(0, m)), m=m),
        ),
    )
    yield (
        "dinterval with an unknown cut",
        Case(
            "m ~ dnorm(0, 1) t ~ dnorm(1, 1) k ~ dinterval(t, m)", {"k": 1}, weighted(norm.pdf(m) * norm.sf(m, 1), m=m)
        ),
    )
    yield (
        "dround of a product",
        Case(
            "m ~ dnorm(0, 1) t ~ dnorm(m, 1) k ~ dround(2 * t, 0)",
            {"k": 3},
            weighted(norm.pdf(m) * (norm.cdf(1.75, m) - norm.cdf(1.25, m)), m=m),
        ),
    )
    yield (
        "ifelse guards a logarithm",
        Case(
            "m ~ dnorm(0, 1) y ~ dnorm(ifelse(m > 0, log(m + 1), 0), 1)",
            {"y": 1},
            weighted(norm.pdf(m) * norm.pdf(1, np.log1p(m.clip(0))), m=m),
        ),
    )
    yield (
        "invalid proposals",
        Case(
            "m ~ dnorm(1, 1) y ~ dnorm(0, m)",
            {"y": 1},
            weighted(norm.pdf(m, 1) * np.sqrt(m.clip(0)) * np.exp(-m / 2), m=m),
        ),
    )


def stochastic_indices():
    v, k = np.array([1.0, 3, -2, 0.5]), np.arange(1, 5)
    pick = "k ~ dcat(c(1, 1, 1, 1)) "
    for name, text, means in (
        ("sum", "sum(v[1:k])", np.cumsum(v)),
        ("prod", "prod(v[k:4])", np.cumprod(v[::-1])[::-1]),
        ("mean", "mean(v[1:k])", np.cumsum(v) / k),
        ("max", "max(v[k:4])", [3, 3, 0.5, 0.5]),
        ("length", "length(v[2:k])", k - 1),
        ("sum of a product", "sum(v[1:k] * v[1:k]) / 5", np.cumsum(v * v) / 5),
        ("inprod", "inprod(v[1:k], v[1:k]) / 5", np.cumsum(v * v) / 5),
    ):
        yield (
            f"{name} over a stochastic range",
            Case(pick + f"y ~ dnorm({text}, 1)", {"v": v, "y": 2}, weighted(norm.pdf(2, means), k=k)),
        )
    yield (
        "dcat over a stochastic range",
        Case(pick + "y ~ dcat(w[1:k])", {"w": k, "y": 2}, weighted((k >= 2) * 2 / np.cumsum(k), k=k)),
    )
    a, b = counts(4, 4)
    both = "for (i in 1:2) { k[i] ~ dcat(c(1, 2, 3, 4)) } "
    yield (
        "stochastic vector index",
        Case(
            both + "y ~ dnorm(sum(v[k]), 1)",
            {"v": v, "y": 2},
            weighted((a + 1) * (b + 1) * norm.pdf(2, v[a] + v[b]), k_1=a + 1),
        ),
    )
    M = np.outer(v, k) / 2
    yield (
        "two stochastic indices",
        Case(
            both + "y ~ dnorm(M[k[1], k[2]], 1)",
            {"M": M, "y": 2},
            weighted((a + 1) * (b + 1) * norm.pdf(2, M[a, b]), k_1=a + 1, k_2=b + 1),
        ),
    )
    yield (
        "stochastic rows of a matrix",
        Case(
            both + "y ~ dnorm(sum(M[k, 1:2]), 1)",
            {"M": M, "y": 2},
            weighted((a + 1) * (b + 1) * norm.pdf(2, M[a, :2].sum(1) + M[b, :2].sum(1)), k_1=a + 1),
        ),
    )
    yield (
        "unbounded index",
        Case("k ~ dpois(2) y ~ dnorm(v[k], 1)", {"v": v, "y": 2}, weighted(poisson.pmf(k, 2) * norm.pdf(2, v), k=k)),
    )
    yield (
        "index into unknowns",
        Case(
            "k ~ dbern(0.5) m[1] <- 0 m[2] ~ dnorm(0, 1) y ~ dnorm(m[k + 1], 1)",
            {"y": 2},
            weighted([norm.pdf(2), norm.pdf(2, 0, 2**0.5)], k=np.arange(2)),
        ),
    )


def loops():
    y = {"y": [1.0, 2, 3, 100]}
    prior, three = "m ~ dnorm(0, 1) ", normal(m=(1.5, 0.25))
    yield (
        "bound from a constant node",
        Case(prior + "k <- length(y) - 1 for (i in 1:k) { y[i] ~ dnorm(m, 1) }", y, three),
    )
    yield (
        "bound from the length of a node",
        Case(prior + "for (j in 1:3) { e[j] <- m } for (i in 1:length(e)) { y[i] ~ dnorm(e[i], 1) }", y, three),
    )
    yield (
        "bound from an observed node",
        Case(prior + "n ~ dpois(3) for (i in 1:(2 * n / 2)) { y[i] ~ dnorm(m, 1) }", y | {"n": 3}, three),
    )
    yield (
        "bound from a recursion",
        Case(
            prior
            + "e[1] <- 0 for (g in 1:2) { e[g + 1] <- e[g] + n[g] "
            + "for (i in (e[g] + 1):e[g + 1]) { y[i] ~ dnorm(m, 1) } }",
            y | {"n": [1, 2]},
            three,
        ),
    )
    yield "loop over a vector", Case(prior + "for (i in c(3, 1, 2)) y[i] ~ dnorm(m, 1)", y, three)
    yield (
        "empty loops",
        Case(
            prior
            + "for (i in 1:3) { y[i] ~ dnorm(m + sum(y[3:2]), 1) "
            + "for (j in 2:1) { u[i,j] ~ dnorm(v[j], w) } } for (i in 1:0) { }",
            y,
            three,
        ),
    )
    yield (
        "indices on the left from a node",
        Case(prior + "for (i in 1:3) { k[i] <- 4 - i y[k[i]] ~ dnorm(m, 1) }", y, three),
    )
    yield (
        "array with a gap",
        Case(
            "b[3] ~ dnorm(0, 1) b[1] <- 0 for (i in 1:3) { y[i] ~ dnorm(b[1] + b[3], 1) }", y, normal(b_3=(1.5, 0.25))
        ),
    )
    yield (
        "recursion",
        Case(
            prior + "f[1] <- m for (i in 2:3) { f[i] <- f[i - 1] } for (i in 1:3) { y[i] ~ dnorm(f[i], 1) }", y, three
        ),
    )
    ragged = "for (i in 1:2) { p[i,1:n[i]] ~ ddirch(a[1:n[i]]) y[i,1:n[i]] ~ dmulti(p[i,1:n[i]], sum(y[i,1:n[i]])) }"
    yield (
        "ragged dmulti",
        Case(
            ragged,
            {"n": [2, 3], "a": [1, 1, 1], "y": [[3, 1, NA], [0, 2, 4]]},
            {"p[1,1]": (4 / 6, 20 / 42), "p[2,3]": (5 / 9, 30 / 90)},
        ),
    )
    ragged = (
        prior + "for (j in 1:3) { mu[j] <- m } for (i in 1:3) { y[i,1:n[i]] ~ dmnorm(mu[1:n[i]], P[1:n[i],1:n[i]]) }"
    )
    yield (
        "ragged dmnorm",
        Case(
            ragged,
            {"n": [1, 3, 2], "P": np.eye(3), "y": [[1, NA, NA], [2, 3, 4], [4, NA, NA]]},
            normal(m=(14 / 6, 1 / 6), y_3_2=(14 / 6, 7 / 6)),
        ),
    )
    yield (
        "zero in a Dirichlet",
        Case("p[1:3] ~ ddirch(c(1, 0, 2)) y ~ dcat(p)", {"y": 1}, {"p[1]": (0.5, 0.3), "p[2]": (0, 0)}),
    )


GROUPS = (
    truncated_vectors,
    truncated_scalars,
    partly_observed,
    unknown_totals,
    choices,
    sums,
    coarse_data,
    stochastic_indices,
    loops,
)
CASES = {name: case for group in GROUPS for name, case in group()}


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_exact(name, sampler):
    check(CASES[name], sampler)
