"""A second, naive implementation of the language: one node at a time, in the order written, by scipy.stats.

It shares only the parser with the engine, and it knows only what the generated models use.
"""

import operator
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

import mpmath as mp
import numpy as np
from scipy import special, stats

from pyjags_lite.syntax import ast, parse

FUNCTIONS = {
    "+": operator.add, "-": lambda a, b=None: -a if b is None else a - b, "*": operator.mul, "/": np.divide,
    "^": np.power, "pow": np.power, "%*%": np.matmul, ">": np.greater, "<": np.less, "==": np.equal,
    "equals": np.equal, "step": lambda x: x >= 0, "ifelse": np.where, ":": lambda a, b: np.arange(a, b + 1),
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "sin": np.sin, "round": np.round,
    "ilogit": special.expit, "phi": special.ndtr, "icloglog": lambda x: -np.expm1(-np.exp(x)),
    "sum": np.sum, "mean": np.mean, "prod": np.prod, "sd": lambda x: np.std(x, ddof=1), "sort": np.sort,
    "max": lambda *x: max(map(np.max, x)), "min": lambda *x: min(map(np.min, x)),
    "inprod": np.dot, "inverse": np.linalg.inv,
}  # fmt: skip
LINKS = {None: lambda x: x, "log": np.exp, "logit": special.expit, "probit": special.ndtr}
LINKS["cloglog"] = FUNCTIONS["icloglog"]

# SciPy's family, and its arguments from JAGS's.
SCALARS = {
    "dnorm": (stats.norm, lambda mu, tau: (mu, tau**-0.5)),
    "dlnorm": (stats.lognorm, lambda mu, tau: (tau**-0.5, 0, np.exp(mu))),
    "dt": (stats.t, lambda mu, tau, k: (k, mu, tau**-0.5)),
    "dlogis": (stats.logistic, lambda mu, tau: (mu, 1 / tau)),
    "ddexp": (stats.laplace, lambda mu, tau: (mu, 1 / tau)),
    "dexp": (stats.expon, lambda rate: (0, 1 / rate)),
    "dgamma": (stats.gamma, lambda shape, rate: (shape, 0, 1 / rate)),
    "dchisqr": (stats.chi2, lambda k: (k,)),
    "dweib": (stats.weibull_min, lambda shape, rate: (shape, 0, rate ** (-1 / shape))),
    "dpar": (stats.pareto, lambda alpha, least: (alpha, 0, least)),
    "dbeta": (stats.beta, lambda a, b: (a, b)),
    "dunif": (stats.uniform, lambda a, b: (a, b - a)),
    "dbern": (stats.bernoulli, lambda p: (p,)),
    "dbin": (stats.binom, lambda p, n: (int(n), p)),
    "dpois": (stats.poisson, lambda rate: (rate,)),
    "dnegbin": (stats.nbinom, lambda p, r: (r, p)),
    "dbetabin": (stats.betabinom, lambda a, b, n: (int(n), a, b)),
}
# Beyond this size, SciPy's differences of log gammas lose their digits, and these densities take over.
HUGE = 1e6
PRECISE = {
    "dbin": lambda x, p, n: mp.binomial(n, x) * p**x * (1 - p) ** (n - x),
    "dpois": lambda x, rate: rate**x * mp.exp(-rate) / mp.factorial(x),
    "dnegbin": lambda x, p, r: mp.binomial(x + r - 1, x) * p**r * (1 - p) ** x,
    "dbetabin": lambda x, a, b, n: mp.binomial(n, x) * mp.beta(x + a, n - x + b) / mp.beta(a, b),
    "dgamma": lambda x, shape, rate: (rate * x) ** shape * mp.exp(-rate * x) / (x * mp.gamma(shape)),
    "dt": lambda x, mu, tau, k: mp.sqrt(tau / k) / mp.beta(0.5, k / 2) / (1 + tau * (x - mu) ** 2 / k) ** ((k + 1) / 2),
}
ARRAYS = {
    "dmnorm": lambda mu, precision: stats.multivariate_normal(mu, np.linalg.inv(precision)),
    "dmnorm.vcov": stats.multivariate_normal,
    "dmt": lambda mu, precision, k: stats.multivariate_t(mu, np.linalg.inv(precision), df=k),
    "dwish": lambda rate, k: stats.wishart(float(k), np.linalg.inv(rate)),
    "ddirch": stats.dirichlet,
    "dmulti": lambda p, n: stats.multinomial(int(n), p / p.sum()),
}
OBSERVABLES = {
    "dinterval": lambda t, cuts: np.sum(t > cuts),
    "dround": lambda t, digits: np.round(t, int(digits)),
    "dsum": lambda *parts: reduce(operator.add, parts),
}


class Scalar:
    def __init__(self, name, parameters, lower, upper):
        self.family, convert = SCALARS[name]
        self.arguments, self.whole = convert(*parameters), isinstance(self.family, stats.rv_discrete)
        self.lower, self.upper = lower - self.whole, upper
        self.parameters, self.precise = parameters, PRECISE.get(name) if max(parameters) > HUGE else None

    def mass(self, lower=-np.inf, upper=np.inf):
        """Above one value and up to another, within any truncation."""
        ends = [max(lower, self.lower), min(upper, self.upper)]
        if ends == [-np.inf, np.inf]:
            return 1.0
        below, above = self.family.cdf(ends, *self.arguments), self.family.sf(ends, *self.arguments)
        return max(below[1] - below[0] if below[1] < above[0] else above[0] - above[1], 0.0)

    def log_density(self, x):
        if not self.lower < x <= self.upper:
            return -np.inf
        if self.precise:
            with mp.workdps(50):
                return float(mp.log(self.precise(*map(mp.mpf, [x, *self.parameters])))) - np.log(self.mass())
        return (self.family.logpmf if self.whole else self.family.logpdf)(x, *self.arguments) - np.log(self.mass())

    def draw(self, rng):
        if self.precise and self.mass() == 1:
            return self.family.rvs(*self.arguments, random_state=rng)
        share = self.family.cdf(self.lower, *self.arguments) if self.lower > -np.inf else 0.0
        return self.family.ppf(share + rng.random() * self.mass(), *self.arguments)


class Categorical:
    def __init__(self, weights):
        self.shares = weights / weights.sum()

    def log_density(self, x):
        return np.log(self.shares[int(x) - 1])

    def draw(self, rng):
        return rng.choice(len(self.shares), p=self.shares) + 1


class Array:
    def __init__(self, frozen):
        self.frozen = frozen

    def log_density(self, x):
        return (self.frozen.logpdf if hasattr(self.frozen, "logpdf") else self.frozen.logpmf)(x)

    def draw(self, rng):
        return np.squeeze(self.frozen.rvs(random_state=rng))


@dataclass
class Observable:
    value: float

    def log_density(self, x):
        return 0.0 if np.allclose(x, self.value) else -np.inf

    def draw(self, rng):
        return self.value


@dataclass
class Pass:
    """One pass through a model. Nodes are known by (variable, 0-based index).

    A censored node is above one end of its `intervals` and up to the other, as its `flags` say if it has one. `parents`
    are the stochastic nodes that each node reads, through any deterministic ones.
    """

    values: dict
    rng: np.random.Generator | None
    nodes: dict = field(default_factory=dict)
    intervals: dict = field(default_factory=dict)
    flags: dict = field(default_factory=dict)
    parents: dict = field(default_factory=dict)
    _sources: dict = field(default_factory=dict)
    _read: set = field(default_factory=set)

    def log_density(self, key, integrated=False):
        node = self.nodes[key]
        if integrated:
            return np.log(node.mass(*self.intervals[key]) / node.mass())
        return node.log_density(np.squeeze(self.values[key[0]][np.ix_(*key[1])])[()])

    def _index(self, name, subscripts):
        if subscripts is None:
            return tuple(tuple(range(n)) for n in self.values[name].shape) if name in self.values else ((0,),)
        return tuple(
            tuple(range(self.values[name].shape[k]) if x is None else np.ravel(self._value(x)).astype(int) - 1)
            for k, x in enumerate(subscripts)
        )

    def _value(self, node):
        match node:
            case ast.Number(value):
                return np.float64(value)
            case ast.Name(name):
                self._note_read(name, self._index(name, None))
                return np.squeeze(self.values[name])[()]
            case ast.Index(ast.Name(name), subscripts):
                self._note_read(name, index := self._index(name, subscripts))
                return np.squeeze(self.values[name][np.ix_(*index)])[()]
            case ast.Call(name, arguments):
                return np.asarray(FUNCTIONS[name](*map(self._value, arguments)), float)[()]
            case ast.Chain(first, rest):
                return reduce(lambda a, step: FUNCTIONS[step[0]](a, self._value(step[1])), rest, self._value(first))

    def _note_read(self, name, index):
        if name in self._sources:
            self._read.update(*(self._sources[name].get(cell, ()) for cell in product(*index)))

    def _note_written(self, name, index, sources):
        self._sources.setdefault(name, {}).update(dict.fromkeys(product(*index), sources))

    def _cells(self, target):
        """The target's index, with its array grown to hold it."""
        index = self._index(target.name, target.subscripts)
        array = self.values.get(target.name, np.zeros((0,) * len(index)))
        short = [(0, max(0, max(axis) + 1 - n)) for axis, n in zip(index, array.shape, strict=True)]
        self.values[target.name] = np.pad(array, short, constant_values=np.nan) if np.any(short) else array
        return index

    def _distribution(self, relation, key):
        name, parameters = relation.distribution.name, list(map(self._value, relation.distribution.arguments))
        if name in SCALARS:
            ends = (relation.bounds.lower, relation.bounds.upper) if relation.bounds else (None, None)
            lower, upper = (
                x * np.inf if end is None else self._value(end) for x, end in zip((-1, 1), ends, strict=True)
            )
            if not relation.bounds or relation.bounds.kind == "T":
                return Scalar(name, parameters, lower, upper)
            node = Scalar(name, parameters, -np.inf, np.inf)
            self.intervals[key] = lower - node.whole, upper
            return node
        if name in OBSERVABLES:
            return Observable(OBSERVABLES[name](*parameters))
        return Categorical(*parameters) if name == "dcat" else Array(ARRAYS[name](*parameters))

    def _note_interval(self, call, flag, seen):
        watched, second = call.arguments[0], self._value(call.arguments[1])
        name, subscripts = (
            (watched.base.name, watched.subscripts) if isinstance(watched, ast.Index) else (watched.name, None)
        )
        if (key := (name, self._index(name, subscripts))) in self.nodes and np.isfinite(seen):
            self.flags[key] = flag
            if call.name == "dinterval":
                self.intervals[key] = [-np.inf, *np.ravel(second), np.inf][int(seen) : int(seen) + 2]
            elif self.nodes[key].whole:
                counts = [n for n in range(int(seen) - 50, int(seen) + 51) if round(n, int(second)) == seen]
                self.intervals[key] = counts[0] - 1, counts[-1]
            else:
                self.intervals[key] = seen - 0.5 * 10**-second, seen + 0.5 * 10**-second

    def run(self, statements):
        for statement in statements:
            if isinstance(statement, ast.Loop):
                for count in np.ravel(self._value(statement.values)):
                    self.values[statement.counter] = count
                    self.run(statement.body)
                self.values.pop(statement.counter, None)
                continue
            name, index = statement.target.name, self._cells(statement.target)
            array, cells, self._read = self.values[name], np.ix_(*index), set()
            if isinstance(statement, ast.Deterministic):
                array[cells] = np.reshape(LINKS[statement.link](self._value(statement.value)), array[cells].shape)
                self._note_written(name, index, self._read)
                continue
            node = self.nodes[name, index] = self._distribution(statement, (name, index))
            self.parents[name, index] = set(self._read)
            self._note_written(name, index, {(name, index)})
            if self.rng and np.isnan(array[cells]).any():
                drawn = np.reshape(node.draw(self.rng), array[cells].shape)
                array[cells] = np.where(np.isnan(array[cells]), drawn, array[cells])
            if statement.distribution.name in ("dinterval", "dround"):
                self._note_interval(statement.distribution, (name, index), array[cells].item())


class Reference:
    def __init__(self, text):
        self._statements = parse(text).model

    def __call__(self, values, rng=None):
        """Compute the deterministic nodes. With `rng`, draw each stochastic one that has no value from its prior."""
        result = Pass({name: np.array(value, float, ndmin=1) for name, value in values.items()}, rng)
        with np.errstate(all="ignore"):
            result.run(self._statements)
        return result
