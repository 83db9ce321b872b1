"""The pointwise log-likelihood, given latent states and with them summed out, against the reference's brute force."""

import math
import warnings
from collections import Counter, defaultdict
from itertools import product

import networkx as nx
import numpy as np
from scipy.special import logsumexp

from pyjags_lite import Model, ModelWarning
from pyjags_lite.scoring.factors import CannotSum

from .reference import Categorical, Observable, Reference, Scalar

_MOST_COMBINATIONS = 130  # of one unit's states, since each is a pass of the reference
_MOST_COUNT = 64  # to which a count with no upper limit is summed; the check is dropped if that is not far enough


def fit_at_truth(case, sampler):
    """A fit whose one draw is the values that the data came from."""
    inits = {name: np.full_like(case.truth[name], np.nan) for name in case.unknowns}
    for name, index in Reference(case.text)(case.truth).nodes:
        if name in inits:
            inits[name][np.ix_(*index)] = case.truth[name][np.ix_(*index)]
    inits = {name: np.where(np.isnan(case.data.get(name, np.nan)), value, np.nan) for name, value in inits.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        fit = Model(case.text, case.data, inits, n_chains=1, seed=1, sampler=sampler).sample(1, case.unknowns)
    fit.run.record.values[0, 0] = np.concatenate(
        [case.truth[x.name].ravel("F")[x.cells] for x in fit.run.draws.variables]
    )
    return fit


def _cell(key):
    return tuple(axis[0] for axis in key[1])


def _is_whole(node):
    return isinstance(node, Categorical) or (isinstance(node, Scalar) and node.whole)


def _joined(sets):
    graph = nx.Graph()
    for members in sets:
        nx.add_path(graph, list(members))
    return list(nx.connected_components(graph))


class PointwiseChecker:
    def __init__(self, case, sampler="auto"):
        self.case, self.reference, self.done = case, Reference(case.text), Counter()
        self.fit, self.truth = fit_at_truth(case, sampler), self.reference(case.truth)
        nodes, parents = self.truth.nodes, self.truth.parents
        self.given = {x for x in nodes if x[0] in case.data and not np.isnan(case.data[x[0]][np.ix_(*x[1])]).all()}
        self.functions = {x for x in self.given if isinstance(nodes[x], Observable)}
        self.informed = self.given | set(self.truth.intervals)
        for key in reversed(nodes):
            self.informed |= parents[key] if key in self.informed else set()
        self.parents_of_data = set().union(*(parents[x] for x in self.informed - self.functions))
        seen = {name for name, _ in self.given}
        # A bound on a node with children is part of its prior, unless its siblings or its parents say otherwise.
        self.censored = {
            x
            for x in self.truth.intervals.keys() - self.given
            if x not in self.parents_of_data or x[0] in seen or (x in self.truth.flags and parents[x] - self.given)
        }
        self.data = (self.given - self.functions) | self.censored

    def _score(self, state, key):
        with np.errstate(all="ignore"):
            value = state.log_density(key, integrated=key in self.censored)
        return value if value < math.inf else -math.inf

    def _prior(self, state, key):
        """What a node's density has beside its score."""
        with np.errstate(all="ignore"):
            value = state.log_density(key)
            if key in self.truth.intervals:
                low, high = state.intervals[key]
                value = value if low < state.values[key[0]][_cell(key)] <= high else -math.inf
                value -= self._score(state, key) if key in self.censored else 0.0
        return value if value < math.inf else -math.inf

    def _compare(self, conditional, expected):
        """`expected` has the log probability of each set of nodes. Returns the sets that are the engine's rows."""
        scores = self.fit.run.scoring.scores(conditional)
        found, rows = next(scores.blocks())[0, 0], defaultdict(set)
        for key in set().union(*expected):
            named = key if key[0] in scores.units.rows else self.truth.flags[key]
            rows[scores.units.rows[named[0]][_cell(named)]].add(key)
        assert sorted(rows) == list(range(len(found))), "the rows are not the observations"
        for part in _joined([*expected, *rows.values()]):
            ours = sum(found[row] for row, keys in rows.items() if keys <= part)
            theirs = sum(value for keys, value in expected.items() if keys <= part)
            what = f"{'conditional' if conditional else 'summed'} log-likelihood of {min(part)}"
            assert ours == theirs or abs(ours - theirs) <= 1e-7 * (1 + abs(theirs)), f"{what}: {ours} for {theirs}"
        return rows.values()

    def check_conditional(self):
        expected = {frozenset([key]): self._score(self.truth, key) for key in self.data}
        assert all(len(row) == 1 for row in self._compare(True, expected))
        np.testing.assert_allclose(self.fit.deviance, -2 * sum(expected.values()), 1e-7, 1e-7, err_msg="deviance")
        self.done.update(["pointwise"] + ["pointwise, censored"] * bool(self.censored))

    def check_parameters(self, names):
        """A discrete variable that is not summed out is the same to every row that reads it."""
        read = defaultdict(set)
        for key in self.data:
            unknown = {x for x in self.truth.parents[key] - self.given if _is_whole(self.truth.nodes[x])}
            for name in {x[0] for x in unknown} - set(names):
                read[key[0], name].add(frozenset(x for x in unknown if x[0] == name))
        assert all(len(ways) == 1 for ways in read.values()), "a latent state was taken for a parameter"

    def _values(self, key):
        node = self.truth.nodes[key]
        if isinstance(node, Categorical):
            return range(1, len(node.shares) + 1)
        fixed = node.family.support(*node.arguments)[1] if node.family.name in ("bernoulli", "binom") else math.inf
        trials_vary = node.family.name == "binom" and any(
            _is_whole(self.truth.nodes[x]) for x in self.truth.parents[key]
        )
        return range(int(min(math.inf if trials_vary else fixed, node.upper, _MOST_COUNT)) + 1)

    def check_summed(self, names):
        parents, childless = self.truth.parents, self.censored - self.parents_of_data
        states = {x for x in self.informed - childless if x[0] in names}
        free = states - self.given
        if not all(_is_whole(self.truth.nodes[x]) for x in free):
            return
        flags = {flag for key, flag in self.truth.flags.items() if key in self.censored}
        data = self.data | {x for x in self.functions - flags if parents[x] & free}
        priors = self.informed - self.given - childless
        # A node's score and its prior are told apart, since a censored one has both.
        scopes = {("data", x): (parents[x] | {x} - self.censored) & states for x in data}
        scopes |= {("prior", x): (parents[x] | {x}) & states for x in priors}
        pieces = _joined({factor} | scope & free for factor, scope in scopes.items())
        pieces = [x for x in pieces if any(kind == "data" for kind, _ in x)]
        members = [sorted(x & free) for x in pieces]
        if max(math.prod(len(self._values(x)) for x in own) for own in members) > _MOST_COMBINATIONS:
            return
        try:
            self.fit.run.scoring.scores(False)
        except CannotSum:
            apart = [sum(any(x[0] == name for x in own) for own in members) for name in names]
            assert 1 in apart, "states of several small units were not summed out"
            self.done["pointwise, tied"] += 1
            return
        if (expected := self._enumerated(pieces, members)) is None:
            return
        units = [{key for kind, key in x if kind == "data"} for x in _joined({x} | y for x, y in scopes.items())]
        assert all(any(row <= unit for unit in units) for row in self._compare(False, expected)), "a row is too large"
        self.done["pointwise, summed out"] += 1

    def _enumerated(self, pieces, members):
        """Each pass of the reference tries one combination of every piece's states."""
        combinations = [list(product(*map(self._values, own))) for own in members]
        terms = [[] for _ in pieces]
        for k in range(max(map(len, combinations))):
            values = {name: value.copy() for name, value in self.case.truth.items()}
            for own, tried in zip(members, combinations, strict=True):
                for key, value in zip(own, tried[min(k, len(tried) - 1)], strict=True):
                    values[key[0]][_cell(key)] = value
            state = self.reference(values)
            for piece, tried, found in zip(pieces, combinations, terms, strict=True):
                if k < len(tried):
                    prior = sum(self._prior(state, key) for kind, key in piece if kind == "prior")
                    found.append([prior + sum(self._score(state, key) for kind, key in piece if kind == "data"), prior])
        expected = {}
        for piece, own, tried, found in zip(pieces, members, combinations, map(np.array, terms), strict=True):
            # Only a continuous child keeps the priors from summing to 1.
            found[:, 1] = found[:, 1] if any(kind == "prior" and key not in own for kind, key in piece) else np.nan
            joint, prior = totals = logsumexp(found, axis=0)
            if (found[(np.array(tried) == _MOST_COUNT).any(axis=1)] > totals - 25).any() or joint == -math.inf:
                return None
            expected[frozenset(key for kind, key in piece if kind == "data")] = joint - np.nan_to_num(prior)
        return expected

    def check_all(self):
        names = self.fit.run.scoring.states
        if self.data:
            self.check_conditional()
        self.check_parameters(names)
        if names:
            self.check_summed(names)
        return self.done


def check_pointwise(case, sampler="auto"):
    return PointwiseChecker(case, sampler).check_all() if case.unknowns else Counter()
