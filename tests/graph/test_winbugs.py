"""What WinBUGS adds to JAGS gives its exact posterior, and is refused under dialect="jags"."""

import numpy as np
import pytest
from graph.exact import Case, check, grid, normal, weighted
from scipy.stats import expon, multivariate_normal, norm

from pyjags_lite import Model, ModelError
from pyjags_lite.files import load_data
from pyjags_lite.graph.dialect import load_graph

NA = np.nan
Y = np.array([1.0, -0.5, 2.0, 0.3])
PATH = {"adj": [2, 1, 3, 2, 4, 3], "num": [1, 2, 2, 1], "y": Y}
NEIGHBOURS = np.eye(4, k=1) + np.eye(4, k=-1)
LAPLACIAN = np.diag(NEIGHBOURS.sum(axis=0)) - NEIGHBOURS
SEEN = " for (i in 1:4) { y[i] ~ dnorm(s[i], 1) }"


def censoring():
    (r,) = grid((0, 15), points=3000)
    times = "r ~ dexp(1) for (i in 1:2) { t[i] ~ dexp(r) %s(c[i],) }"
    for kind in "CI":
        yield (
            f"{kind}(,) censors",
            Case(times % kind, {"t": [1, NA], "c": [0, 2]}, weighted(expon.pdf(r) * r * np.exp(-3 * r), r=r)),
        )
    seen = {"t": [1, NA], "c": [NA, 2]}
    yield "a value that was seen has no bound", Case(times % "C", seen, weighted(r * np.exp(-4 * r), r=r))
    m, b = grid((-7, 7), (0, 9), points=700)
    mass = norm.pdf(m) * norm.pdf(b, m) * norm.pdf(1, b)
    yield (
        "I(,) on a prior",
        Case("m ~ dnorm(0, 1) b ~ dnorm(m, 1) I(0,) y ~ dnorm(b, 1)", {"y": 1}, weighted(mass, m=m, b=b)),
    )
    a, b = grid((-6, 6), (-6, 6), points=900)
    ordered = weighted(norm.pdf(a) * norm.pdf(b) * (np.sign(b - a) + 1), a=a, b=b)
    yield "nodes that bound each other", Case("a ~ dnorm(0, 1) I(, b) b ~ dnorm(0, 1) I(a,)", {}, ordered)
    yield (
        "an unknown bound in a WinBUGS model",
        Case("a ~ dflat() y ~ dnorm(a, 1) b ~ dnorm(0, 1) I(a,)", {"y": 0}, ordered),
    )
    yield (
        "ordered flat thresholds",
        Case(
            "a ~ dflat() T(-1000, b) b ~ dflat() T(a, 1000) y[1] ~ dnorm(a, 1) y[2] ~ dnorm(b, 1)",
            {"y": [0, 0]},
            ordered,
        ),
    )
    (m,) = grid((-7, 7), points=2000)
    probit = "m ~ dnorm(0, 1) z[1:2] ~ dmnorm(c(m, m), P) I(lo[], hi[])"
    yield (
        "I(,) on a vector",
        Case(
            probit,
            {"P": np.eye(2), "lo": [0, -50], "hi": [50, 1]},
            weighted(norm.pdf(m) * norm.cdf(m) * norm.cdf(1 - m), m=m),
        ),
    )


def functions():
    logs = np.log([2.0, 5, 9])
    fitted = normal(m=(logs.mean(), 1 / 3))
    yield (
        "data transformation",
        Case("m ~ dnorm(0, 1e-9) for (i in 1:3) { z[i] ~ dnorm(m, 1) z[i] <- log(y[i]) }", {"y": np.exp(logs)}, fitted),
    )
    steps = (
        "m ~ dnorm(0, 1e-9) for (i in 1:3) { w[i] <- sqrt(y[i]) z[i] <- 2 * log(w[i]) } "
        "for (i in 1:4) { z[i] ~ dnorm(m + z[1] * (i > 3), 1) }"
    )
    yield (
        "transformation in steps, and a prediction",
        Case(steps, {"y": np.exp(logs)}, fitted | normal(z_4=(logs.mean() + logs[0], 4 / 3))),
    )
    yield (
        "zeros trick",
        Case("m ~ dunif(-9, 9) z <- 0 z ~ dpois(0.5 * pow(m - 1, 2) + 9)", {}, normal(m=(1, 1)), "winbugs"),
    )
    yield "dloglik", Case("m ~ dflat() z <- 0 z ~ dloglik(-2 * pow(m - 1, 2))", {}, normal(m=(1, 0.25)))
    (m,) = grid((-7, 7), points=2000)
    mass = norm.pdf(m) * norm.pdf(1, m) * norm.pdf(2, m, 0.5) / norm.sf(0, m, 0.5)
    laws = (
        "m ~ dnorm(0, 1) y[1] ~ dnorm(m, 1) y[2] ~ dnorm(m, 4) T(0,) "
        "for (i in 1:2) { f[i] <- density(y[i], 1.5) F[i] <- cumulative(y[i], y[i]) } D <- deviance(y[1], y[1])"
    )
    kept = norm.sf(0, m, 0.5)
    values = {
        "f_1": norm.pdf(1.5, m),
        "f_2": norm.pdf(1.5, m, 0.5) / kept,
        "F_1": norm.cdf(1, m),
        "F_2": 1 - norm.sf(2, m, 0.5) / kept,
    }
    yield "cumulative and density", Case(laws, {"y": [1, 2]}, weighted(mass, D=-2 * norm.logpdf(1, m), **values))
    ranks = (
        "m ~ dnorm(0, 1) v[1] <- m v[2] <- 0 v[3] <- 9 "
        "y ~ dnorm(ranked(v[], 2) + inprod2(v[2:3], v[2:3]) - 81, 1) r <- rank(v[], 1)"
    )
    yield "ranked and rank", Case(ranks, {"y": 1}, weighted(norm.pdf(m) * norm.pdf(1, m.clip(0)), m=m, r=1 + (m > 0)))


def field(covariance, mean=0.0):
    """The first and third effect, given Y with unit noise."""
    gain = covariance @ np.linalg.inv(covariance + np.eye(4))
    centre, spread = mean + gain @ (Y - mean), np.diag(gain)
    return normal(s_1=(centre[0], spread[0]), s_3=(centre[2], spread[2]))


def evidence(covariances):
    return np.array([multivariate_normal.pdf(Y, cov=covariance + np.eye(4)) for covariance in covariances])


def spatial():
    ones, intrinsic = {"w": np.ones(6)}, np.linalg.pinv(LAPLACIAN)
    yield "car.normal", Case("s[1:4] ~ car.normal(adj[], w[], num[], 2)" + SEEN, PATH | ones, field(intrinsic / 2))
    (tau,) = grid((0, 14), points=300)
    mass = tau * np.exp(-tau) * evidence(intrinsic / t for t in tau)
    yield (
        "car.normal's precision",
        Case(
            "tau ~ dgamma(2, 1) s[1:4] ~ car.normal(adj[], w[], num[], tau)" + SEEN,
            PATH | ones,
            weighted(mass, tau=tau),
        ),
    )
    island = {"adj": [2, 1, 3, 2], "num": [1, 2, 1, 0], "w": np.ones(4), "y": Y}
    three = np.pad(np.linalg.pinv([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]), (0, 1))
    yield (
        "car.normal with an island",
        Case("s[1:4] ~ car.normal(adj[], w[], num[], 1)" + SEEN, island, field(three) | {"s[4]": (0, 0)}),
    )
    yield (
        "dcar_normal",
        Case("s[1:4] ~ dcar_normal(adj[1:6], w[1:6], num[1:4], 2)" + SEEN, PATH | ones, field(intrinsic / 2 + 1e6)),
    )
    yield (
        "dcar_normal with zero_mean",
        Case(
            "s[1:4] ~ dcar_normal(adj[1:6], w[1:6], num[1:4], 2, zero_mean = 1)" + SEEN,
            PATH | ones,
            field(intrinsic / 2),
        ),
    )
    a, b = grid((-5, 5), (-5, 5), points=600)
    c = -a - b
    mass = np.exp(-2 * abs(a - b) - 2 * abs(b - c)) * norm.pdf(Y[0], a) * norm.pdf(Y[1], b) * norm.pdf(Y[2], c)
    yield "car.l1", Case("s[1:4] ~ car.l1(adj[], w[], num[], 2)" + SEEN, island, weighted(mass, s_1=a, s_3=c))
    (g,) = grid((-1, 1), points=300)
    proper = PATH | {"C": [1, 0.5, 0.5, 0.5, 0.5, 1], "M": [1, 0.5, 0.5, 1], "mu": np.zeros(4)}
    text = (
        "g ~ dunif(min.bound(C[], adj[], num[], M[]), max.bound(C[], adj[], num[], M[])) "
        "s[1:4] ~ car.proper(mu[], C[], adj[], num[], M[], 2, g)"
    )
    yield (
        "car.proper",
        Case(
            text + SEEN,
            proper,
            weighted(evidence(np.linalg.inv(2 * (np.diag(PATH["num"]) - x * NEIGHBOURS)) for x in g), g=g),
        ),
    )
    omega = np.array([[2, -1], [-1, 1.5]])
    text = "v[1:2,1:4] ~ mv.car(adj[], w[], num[], P[,]) for (i in 1:4) { s[i] <- v[1,i] + v[2,i] }"
    yield "mv.car", Case(text + SEEN, PATH | ones | {"P": omega}, field(intrinsic * np.linalg.inv(omega).sum()))
    places, (phi,) = np.array([0, 1, 3, 3.5]), grid((0.2, 3), points=100)
    mass = evidence(np.exp(-x * abs(places - places[:, None])) / 0.5 for x in phi)
    text = "phi ~ dunif(0.2, 3) s[1:4] ~ spatial.exp(mu[], x[], mu[], 0.5, phi, 1)"
    yield "spatial.exp", Case(text + SEEN, {"y": Y, "mu": np.zeros(4), "x": places}, weighted(mass, phi=phi))


def cuts():
    above = "t ~ dnorm(0, 1) z ~ dnorm(t, 1) "
    yield (
        "cut",
        Case(
            above + "u <- cut(t) p ~ dnorm(0, 1) y ~ dnorm(u + p, 3)",
            {"z": 2, "y": 5},
            normal(t=(1, 0.5), u=(1, 0.5), p=(3, 0.25 + 0.5 * 0.75**2)),
        ),
    )
    yield (
        "cut with only predictions below",
        Case(above + "p ~ dnorm(cut(t), 1)", {"z": 2}, normal(t=(1, 0.5), p=(1, 1.5))),
    )
    yield "cut with only data below", Case(above + "y ~ dnorm(cut(t), 100)", {"z": 2, "y": 9}, normal(t=(1, 0.5)))
    # One sweep for each draw above would lag far behind: p and q are nearly interchangeable.
    slow = (
        above
        + "p ~ dt(0, 1, 1e6) q ~ dt(0, 1, 1e6) y ~ dnorm(p + q, 9) w ~ dnorm(p - q + 8 * cut(t), 0.1) d <- (p - q) * t"
    )
    yield "cut above a slow chain", Case(slow, {"z": 2, "y": 0, "w": 8}, {"d": (-2 / 3, 2.5 + 16 / 9 * 1.25)})
    t, p = grid((0, 1), (0, 1), points=600)
    inner = (t * p) ** 3 * (1 - t * p) ** 7
    mass = t**2 * (1 - t) * inner / inner.sum(axis=1, keepdims=True)
    yield (
        "cut of a probability",
        Case(
            "t ~ dunif(0, 1) z ~ dbin(t, 3) p ~ dunif(0, 1) y ~ dbin(cut(t) * p, 10)",
            {"z": 2, "y": 3},
            weighted(mass, t=t, p=p),
        ),
    )
    chained = above + "p ~ dnorm(cut(t), 1) y ~ dnorm(p, 1) q ~ dnorm(cut(p) + cut(t), 1) w ~ dnorm(q, 1)"
    yield (
        "cuts in a row",
        Case(chained, {"z": 2, "y": 3, "w": 1}, normal(p=(2, 0.625), q=(2, 0.5 + (0.5 + 2.25 * 0.5) / 4))),
    )
    moving = "t ~ dunif(0, 20) p ~ dunif(cut(t), cut(t) + 1) y ~ dnorm(p, 1e-9) d <- p - t"
    yield "cut that moves the support", Case(moving, {"y": 0}, {"d": (0.5, 1 / 3), "t": (10, 400 / 3)})
    both = "t[1:2] ~ ddirch(c(1, 2)) k ~ dcat(cut(t[])) p ~ dnorm(cut(k), 1) y ~ dnorm(p, 1)"
    yield "cut of a vector and a category", Case(both, {"y": 4}, {"k": (5 / 3, 3), "p": (17 / 6, 0.5 + 6.25 / 3 + 6)})


CASES = {name: case for group in (censoring, functions, spatial, cuts) for name, case in group()}


@pytest.mark.filterwarnings("ignore:.*is read as in WinBUGS")
@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_exact(name, sampler):
    check(CASES[name], sampler, iterations=4000)


@pytest.mark.parametrize("name", CASES)
def test_jags_dialect_refuses_it(name):
    with pytest.raises(ModelError, match=r"dialect|depends on itself"):
        load(f"model {{ {CASES[name].model} }}", CASES[name].data, "jags")


def test_spatial_effects_do_not_start_level():
    model = Model("model { s[1:4] ~ car.l1(adj[], w[], num[], 1)" + SEEN + " }", PATH | {"w": np.ones(6)}, seed=1)
    for state in model.state():
        assert np.ptp(state["s"]) > 0 and abs(state["s"].sum()) < 1e-12


def load(text, data=None, dialect="auto"):
    return load_graph(text, "", load_data(data), np.random.default_rng(0), dialect)


@pytest.mark.parametrize(
    ("more", "dialect", "subscript", "total", "note"),
    [
        ("", "auto", "2:k+1", 12, "as in JAGS"),
        ("", "jags", "2:k+1", 12, "as in JAGS"),
        ("", "winbugs", "2:k+1", 14, "as in WinBUGS"),
        ("m ~ dflat() T(0, 1)", "auto", "2:k+1", 14, "since the model uses the distribution dflat"),
        ("", "auto", "1:k-1", 3, "does not compile otherwise"),
    ],
)
def test_a_range_is_read_by_the_dialect(more, dialect, subscript, total, note):
    loaded = load(f"model {{ s <- sum(x[{subscript}]) {more} }}", {"x": [1, 2, 4, 8], "k": 3}, dialect)
    assert loaded.graph.space.values[loaded.graph.variables["s"].addresses] == total
    assert len(loaded.notes) == 1 and note in loaded.notes[0]


def test_a_plain_range_needs_no_note():
    assert load("model { s <- sum(x[1:(k-1)]) }", {"x": [1, 2], "k": 3}).notes == []


def test_the_fault_beyond_a_winbugs_range_is_the_one_shown():
    with pytest.raises(ModelError, match="zeta is not in the data"):
        load("model { s <- sum(x[1:k-1]) t <- s + zeta }", {"x": [1, 2], "k": 3})


@pytest.mark.parametrize(
    ("trailer", "data", "starts"),
    [
        ("Data\nlist(n = 2, y = c(1, 3))\nInits\nlist(m = 0)\nlist(m = 5)", None, [0, 5]),
        ("list(m = 4)\nlist(n = 2, y = c(1, 3))", None, [4]),
        ("list(n = 2)\nlist(y = c(1, 3))\nlist(m = 4)", None, [4]),
        ("list(n = 2)\ny[]\n1\n3\nEND\nlist(m = 4)", None, [4]),
        ("# inits\nlist(m = 4)\n# data\nlist(y = c(1, 3))", {"n": 2}, [4]),
        ("list(m = 4)", {"n": 2, "y": [1, 3]}, [4]),
    ],
)
def test_a_document_gives_its_data_and_initial_values(trailer, data, starts):
    loaded = load("A study\nmodel { m ~ dnorm(0, 1) for (i in 1:n) { y[i] ~ dnorm(m, 1) } }\n" + trailer, data)
    assert loaded.graph.variables["y"].data.tolist() == [1, 3] and loaded.graph.variables["m"].data is None
    assert [inits["m"] for inits in loaded.inits] == starts


def test_an_unknown_on_both_sides_of_a_cut_is_named():
    with pytest.raises(ModelError, match="tied through tau"):
        Model("model { tau ~ dexp(1) t ~ dnorm(0, 1) z ~ dnorm(t, tau) y ~ dnorm(cut(t), tau) }", {"z": 1, "y": 2})
