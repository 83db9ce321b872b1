import numpy as np
import pytest
from library.bench import MODES, Bench, call
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

from pyjags_lite.expr import const
from pyjags_lite.library import FUNCTIONS, LINKS, ShapeError, find_function, function_names
from pyjags_lite.library.matrices import CHOLESKY, INVERSE, LOGDET, MEXP
from pyjags_lite.library.sorting import SORT
from pyjags_lite.plates.tensor import Tensor

NAN, INF = np.nan, np.inf
X, Y, P = np.array([-2.5, -0.3, 0.4, 2.5, 7]), np.array([2, -0.3, 1.5, -2, 3]), np.array([1e-20, 0.2, 0.5, 0.9, 0.999])
V, M = np.array([2.0, 1, 2, 1, -3]), np.array([[1.0, 2, 3], [4, 5, 7]])
SPD, GENERAL = (
    np.array([[2, 0.6, -0.3], [0.6, 1.5, 0.4], [-0.3, 0.4, 1]]),
    np.array([[0, 2, 1], [1, 0, 3], [4, 1, 0.5]]),
)
TRIGONOMETRY = [prefix + name + h for prefix in ("", "arc") for name in ("sin", "cos", "tan") for h in ("", "h")]

TABLE = [
    ("+", (X, Y), X + Y),
    ("+", (X,), X),
    ("-", (X, Y), X - Y),
    ("-", (X,), -X),
    ("*", ([0, INF, 2], [INF, 0, 3]), [0, 0, 6]),
    ("/", (X, Y), X / Y),
    ("^", ([0, -8, -2, 2], [0, 1 / 3, 3, -2.5]), [1, NAN, -8, 2**-2.5]),
    ("%%", (X, Y), np.mod(X, Y)),
    ("%/%", (X, Y), X // Y),
    ("<", (X, Y), X < Y),
    ("<=", (X, Y), X <= Y),
    (">", ([NAN, 2, 1], 1), [NAN, 1, 0]),
    (">=", (X, Y), X >= Y),
    ("==", ([0.1 + 0.2, 0.3], 0.3), [0, 1]),
    ("!=", (X, Y), X != Y),
    ("&&", ([0, 2, -1, NAN], [1, 3, 0, 0]), [0, 1, 0, NAN]),
    ("||", ([0, 2, 0], [0, 0, -1]), [0, 1, 1]),
    ("!", ([0, 2, NAN],), [1, 0, NAN]),
    ("equals", ([0.1 + 0.2, 0.3001, NAN], 0.3), [1, 0, NAN]),
    ("step", ([-1e-300, 0, 2, NAN],), [0, 1, 1, NAN]),
    ("ifelse", ([2, 0, NAN], [1, NAN, 1], [NAN, 3, 3]), [1, 3, NAN]),
    ("abs", (X,), abs(X)),
    ("sqrt", ([-1, 0, 2],), [NAN, 0, 2**0.5]),
    ("exp", (X,), np.exp(X)),
    ("log", ([-1, 0, 2],), [NAN, -INF, np.log(2)]),
    ("round", (X,), [-2, 0, 0, 3, 7]),
    ("trunc", (X,), np.trunc(X)),
    ("loggam", ([-1.5, 0.3, 40],), [NAN, *special.gammaln([0.3, 40])]),
    ("logfact", ([0, 2.5, 40],), special.gammaln([1, 3.5, 41])),
    ("logit", ([*P, 0, 1, 2],), [*special.logit(P), -INF, INF, NAN]),
    ("probit", ([*P, 0, 1, 2],), [*special.ndtri(P), -INF, INF, NAN]),
    ("cloglog", (P,), np.log(-np.log1p(-P))),
    ("ilogit", ([-400, *X],), special.expit([-400, *X])),
    ("phi", ([-35, *X],), special.ndtr([-35, *X])),
    ("icloglog", ([-40, *X],), -np.expm1(-np.exp([-40, *X]))),
    *[(name, (x,), getattr(np, name)(x)) for name in TRIGONOMETRY for x in [P + (name == "arccosh")]],
    ("dround", ([2.5, 3.5, 2.567, 1250], [0, 0, 1, -2]), [2, 4, 2.6, 1200]),
    ("sum", (V, M, 3), 28),
    ("sum", (np.arange(1000),), 499500),
    ("prod", (V, 2), -24),
    ("max", (V, 0), 2),
    ("min", (V, M), -3),
    ("mean", (M,), M.mean()),
    ("sd", (M + 1e6,), M.std(ddof=1)),
    ("sort", (V,), np.sort(V)),
    ("sort", (np.cos(np.arange(77)),), np.sort(np.cos(np.arange(77)))),
    ("sort", ([2, NAN, 1],), [NAN] * 3),
    ("order", (V,), [5, 2, 4, 1, 3]),
    ("rank", (V,), [4, 2, 5, 3, 1]),
    ("rank", (V, 2), 3),
    ("ranked", (V, 4), 2),
    ("c", (M, 9), [1, 4, 2, 5, 3, 7, 9]),
    ("inprod", (V, X), V @ X),
    ("inprod2", (V, X), V @ X),
    ("%*%", (V, X), V @ X),
    ("%*%", (M, SPD), M @ SPD),
    ("%*%", (M, V[:3]), M @ V[:3]),
    ("%*%", (V[:2], M), V[:2] @ M),
    ("%*%", (V, X[None, :]), np.outer(V, X)),
    ("t", (M,), M.T),
    ("t", (V,), V[None, :]),
    ("inverse", (GENERAL,), linalg.inv(GENERAL)),
    ("inverse", (4,), [0.25]),
    ("inverse", (np.ones((2, 2)),), np.full((2, 2), NAN)),
    ("logdet", (SPD,), np.log(linalg.det(SPD))),
    ("logdet", (GENERAL,), NAN),
    ("logdet", (-np.eye(2),), NAN),
    ("mexp", (GENERAL,), linalg.expm(GENERAL)),
    ("mexp", (np.diag([-60.0, 2]),), np.diag(np.exp([-60, 2]))),
    ("interp.lin", ([-9, -2.5, 0, 0.4, 3, 7, 9], X, Y), np.interp([-9, -2.5, 0, 0.4, 3, 7, 9], X, Y)),
    ("interp.lin", (0, Y, X), NAN),
    ("dinterval", (0.4, X), 2),
    ("dsum", (V, X, Y), V + X + Y),
    ("dsum", (1, 2, 3.5), 6.5),
    ("dnorm", (X, 1, 4), stats.norm(1, 0.5).pdf(X)),
    ("dnorm", (0, 1, -4), [NAN]),
    ("logdensity.dexp", (X, 1, 4), stats.laplace(1, 0.25).logpdf(X)),
    ("logdensity.binom", ([-1, 2, 2.5, 9], 0.3, 5), [-INF, stats.binom(5, 0.3).logpmf(2), -INF, -INF]),
    ("ppois", ([-1, 2.5], 3), [0, stats.poisson(3).cdf(2)]),
    ("qgamma", ([0, 1, 2], 2, 3), [0, INF, NAN]),
    ("qbin", (stats.binom(9, 0.3).cdf(np.arange(7)), 0.3, 9), np.arange(7)),
    ("dbin", ([0, 5], [0, 1], 5), [1, 1]),
    ("dpois", ([0, 1], 0), [1, 0]),
    ("dnegbin", ([0, 1, 0], [0.5, 0.5, 1], [0, 0, 2]), [1, 0, 1]),
    ("dgamma", (0, [1, 2], 3), [3, 0]),
    ("dweib", (0, [1, 2], 3), [3, 0]),
    ("logdensity.mnorm", (V[:3], X[:3], SPD), stats.multivariate_normal(X[:3], linalg.inv(SPD)).logpdf(V[:3])),
    ("gammap", (2.5, [0, 1, 7, -1]), special.gammainc(2.5, [0, 1, 7, -1])),
    ("pdf.zipf", ([1, 4], 2.5), stats.zipf(2.5).pmf([1, 4])),
    ("dev.norm", (X, 1, 4), -2 * stats.norm(1, 0.5).logpdf(X)),
    ("cdf.hyper", (3, 10, 5, 15, 1), [stats.hypergeom(15, 10, 5).cdf(3)]),
    ("cdf.f", (3, 4, 5, 1, 4), [stats.f(4, 5, 1, 0.5).cdf(3)]),
    ("rel.gumbel", (X, 1, 0.4), stats.gumbel_r(1, 2.5).sf(X)),
    ("haz.weib", (2, 1.5, 0.3), [0.3 * 1.5 * 2**0.5]),
    ("cdf.triang", ([0, 1, 1], 0, [0, 0, 2], 2), [0, 0.75, 0.25]),
    ("iprobit", (X,), special.ndtr(X)),
    ("expit", (X,), special.expit(X)),
    ("lgamma", (P,), special.gammaln(P)),
    ("lfactorial", ([3, 4],), np.log([6, 24])),
    ("log1p", (P,), np.log1p(P)),
    ("cube", (X,), X**3),
    ("floor", (X,), np.floor(X)),
    ("ceiling", (X,), np.ceil(X)),
    ("pmin", (X, Y), np.minimum(X, Y)),
    ("pmax", (X, Y), np.maximum(X, Y)),
    ("var", (X,), X.var(ddof=1)),
    ("dconstraint", (2,), 1),
    ("stick_breaking", ([0.25],), [0.25, 0.75]),
    *(("stick_breaking", (np.full(n, 0.25),), [*(0.25 * 0.75 ** np.arange(n)), 0.75**n]) for n in (2, 3, 4, 9)),
    ("diag", (SPD,), SPD.diagonal()),
    ("diag", (X,), np.diag(X)),
    ("chol", (SPD,), linalg.cholesky(SPD)),
    ("from_cholesky", (GENERAL,), np.triu(GENERAL).T @ np.triu(GENERAL)),
    ("logdensity.interval", (2, 0.4, X), 0),
    ("logdensity.round", (2.5, 2.567, 1), -INF),
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "arguments", "expected"), TABLE, ids=[row[0] for row in TABLE])
def test_values(name, arguments, expected, mode):
    found = call(name, *arguments, mode=mode)
    assert found.shape == np.shape(expected)
    assert_allclose(found, np.asarray(expected, dtype=float), rtol=1e-10, atol=1e-14 * (name == "logfact"))


def test_the_table_is_complete():
    tested_apart = {"rep", "min.bound", "max.bound", "asRow", "asCol"}
    assert {f.name for f in FUNCTIONS.values()} - {row[0] for row in TABLE} == tested_apart


@pytest.mark.parametrize(("times", "expected"), [(2, [4, 5, 6, 4, 5, 6]), ([2, 0, 1], [4, 4, 6])])
def test_rep(times, expected):
    bench = Bench()
    found = find_function("rep").formula(bench.tensor([4, 5, 6]), bench.tensor(times, fixed=True))
    assert_array_equal(bench.run(found)[0], expected)


@pytest.mark.parametrize(("name", "arguments"), [("/", (1, 0)), ("^", (0, -1)), ("loggam", (0,)), ("logfact", (-1,))])
def test_constants_at_a_pole_are_undefined(name, arguments):
    assert np.isnan(call(name, *arguments, mode="constant"))


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("inprod", (V, M), "length 5.*2 x 3"),
        ("%*%", (M, M), "2 x 3.*2 x 3"),
        ("%*%", (M, V), "2 x 3.*length 5"),
        ("inverse", (M,), "square.*2 x 3"),
        ("sd", (1,), "two elements"),
        ("rep", (V, [1, 2]), "length 5.*length 2"),
        ("rep", (V, -1), "0 or more"),
        ("rep", (V, 1e12), "limit"),
        ("dsum", (V, M), "length 5.*2 x 3"),
        ("dinterval", (V, X), "scalar"),
        ("logdensity.mnorm", (V, X[:3], SPD), "length 5.*length 3"),
        ("logdensity.mnorm", (V, X, SPD), "length 5.*3 x 3"),
    ],
)
def test_misfits_name_both_shapes(name, arguments, words):
    with pytest.raises(ShapeError, match=words):
        call(name, *arguments, mode="constant")


@pytest.mark.parametrize("link", LINKS)
def test_links_are_inverses(link):
    assert_allclose(LINKS[link](const(call(link, P))).data, P)


def test_every_listed_name_is_found():
    assert all(find_function(name).arity[0] >= 1 for name in function_names())
    assert find_function("pnorm").arity == (3, 3) and find_function("pmnorm") is None


@pytest.mark.parametrize(
    ("name", "expected"), [("sum", np.sum), ("mean", np.mean), ("max", np.max), ("sd", stats.tstd)]
)
def test_ragged_rows_that_share_values(name, expected):
    bench, which = Bench("machine", 4), np.array([1, 0, 1, 1])
    ragged = Tensor(bench.space, bench.column(X), np.array([[2], [3]]), which)
    assert_allclose(bench.run(find_function(name).formula(ragged)), [expected([X[:2], X[2:]][k]) for k in which])


def _routine(routine, *arrays, shape=None):
    bench = Bench()
    first, *others = map(bench.tensor, arrays)
    return bench.run(first.invoke(routine, *others, shape=shape))[0]


def _definite(n):
    factor = np.random.default_rng(n).normal(size=(n, n))
    return factor @ factor.T / n + np.eye(n)


@pytest.mark.parametrize("n", [1, 2, 16, 17, 40])
def test_matrices_by_hand_and_by_lapack(n):
    definite, general = _definite(n), np.random.default_rng(0).normal(size=(n, n))
    assert_allclose(_routine(CHOLESKY, definite), np.linalg.cholesky(definite), atol=1e-12)
    assert_allclose(_routine(LOGDET, definite, shape=(1,)), np.linalg.slogdet(definite)[1])
    assert_allclose(_routine(INVERSE, general) @ general, np.eye(n), atol=1e-10)
    assert_allclose(_routine(MEXP, general), linalg.expm(general), rtol=1e-9)
    inverse = _routine(INVERSE, definite)
    assert_array_equal(inverse, inverse.T)
    assert np.isnan(_routine(LOGDET, definite - 9 * np.eye(n), shape=(1,)))
    for bad in (NAN, INF):
        definite[0, 0] = bad
        assert all(np.isnan(_routine(routine, definite)).all() for routine in (CHOLESKY, INVERSE, MEXP))


@pytest.mark.parametrize(
    ("routine", "at"), [(LOGDET, SPD), (LOGDET, _definite(20)), (INVERSE, GENERAL), (MEXP, GENERAL), (SORT, Y)]
)
def test_adjoints_against_differences(routine, at):
    rng, shape = np.random.default_rng(0), (1,) if routine is LOGDET else at.shape
    slope, step = rng.normal(size=shape), 1e-6 * rng.normal(size=at.shape)
    step = step + step.T if routine is LOGDET else step
    output, above, below = (_routine(routine, at + sign * step, shape=shape) for sign in (0, 1, -1))
    gradient = _routine(routine.adjoint, at, output, slope)
    assert_allclose((gradient * step).sum(), (slope * (above - below)).sum() / 2, rtol=1e-6)
