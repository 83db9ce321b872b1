"""Give a node of its own to each few-valued function of latent nodes, such as whether an animal has entered yet.

`prod(1 - z[1:t])` reads t nodes, but is also the product of the one before it and `1 - z[t]`. As a node that is tied to
those two by a constraint, it is summed out like any other, and no table grows with t.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...expr import NOWHERE, Expr, apply, column, const, equal, load, references, require, substitute, take, walk
from ...expr.algebra import combination
from ...kernels.terms import Term, split
from ...plates.steps import Recursion, Stage, addresses_of, touching
from ...plates.tables import classify, groups
from ...posterior.density import Posterior

_ASSOCIATIVE = {"add": "add", "mul": "mul", "times": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_CLOSED = {*_ASSOCIATIVE, "sub", "neg", "abs"}  # over the whole numbers
_IDENTITY = {"add": 0.0, "mul": 1.0, "max": -np.inf, "min": np.inf}
_MOST_VALUES = 16  # of a derived node, whose tables grow as the square of this
_MOST_READ = 3  # nodes by a piece of the density that is left as it is
_MOST_RUNS = 200  # of a recursion, each of which is worked through on its own


def _operands(node: Expr, op: str) -> list[Expr]:
    return [x for arg in node.args for x in _operands(arg, op)] if _ASSOCIATIVE.get(node.op) == op else [node]


class Derived:
    """`terms` are the posterior's, reading the new `nodes` where they can, and then the constraints that define those.

    Only the `latent` nodes and constants go into a derived node.
    """

    def __init__(self, posterior: Posterior, latent: np.ndarray) -> None:
        self._space = space = posterior.space
        self._known: dict[tuple[object, ...], int] = {}
        self._made: list[tuple[np.ndarray, list[np.ndarray]]] = []  # some new nodes, and what each is made from
        self._constraints: list[Term] = []
        self._latent = space.marks(latent)
        # Each cell's node, or NOWHERE if it has none.
        self._node = np.where(self._latent | space.known[: space.size], np.arange(space.size), NOWHERE)
        self._below = posterior.downstream(latent)
        for stage in self._stored(posterior):
            if len(rows := np.flatnonzero(touching(stage.reads, self._below, stage.rows))):
                (out,) = stage.take(rows).outputs
                assert out.target is not None
                self._node[column(out.target, len(rows))] = self._derive(out.value, len(rows))
        self.terms = [*(x for term in posterior.terms for x in self._rewritten(term)), *self._constraints]
        self.nodes = np.concatenate([latent[:0], *(nodes for nodes, _ in self._made)])

    def mark_sources(self, marked: np.ndarray) -> None:
        """Mark what the marked nodes are derived from."""
        for nodes, sources in reversed(self._made):
            for addresses in sources:
                marked[addresses[marked[nodes]]] = True

    def _stored(self, posterior: Posterior) -> Iterator[Stage]:
        """Parents first, but for the partial sums of long reductions, which belong to no one site or animal."""
        space = self._space
        for item in posterior.ordered:
            steps = [item]
            if isinstance(item, Recursion):
                runs = item.runs.tolist() if len(item.runs) <= _MOST_RUNS else []
                steps = [item.steps[k].take(np.arange(first, end)) for k, first, end in runs]
            for step in steps:
                if isinstance(step, Stage) and space.owner[addresses_of(step.writes[0])[0]] not in space.kept:
                    yield step

    def _derive(self, value: Expr, rows: int) -> np.ndarray:
        """For each row the node that has this value, or NOWHERE."""
        if value.op == "load":
            return self._node[column(value, rows)]
        leaves = references(value)
        if value.random or not all(x.op == "load" and self._node[x.data].any() for x in leaves):
            return np.full(rows, NOWHERE)
        op = _ASSOCIATIVE.get(value.op)
        operands = _operands(value, op) if op else []
        if op and len(leaves) > 1 and not any(x.constant for x in operands):
            # One at a time from the left, so that a longer stretch of a series builds on a shorter one.
            found = self._derive(operands[0], rows)
            for operand in operands[1:]:
                following, space = self._derive(operand, rows), self._space
                some = np.flatnonzero(~space.known[following] | (space.values[following] != _IDENTITY.get(op)))
                found[some] = self._node_for(apply(op, load(-1), load(-2)), [found[some], following[some]])
            return found
        inner = leaves if len(leaves) < 2 else list(dict.fromkeys(x for x in value.args if not x.constant))
        form = substitute(value, {x: load(-1 - k) for k, x in enumerate(inner)})
        return self._node_for(form, [self._derive(x, rows) for x in inner]) if inner else np.full(rows, NOWHERE)

    def _node_for(self, form: Expr, sources: list[np.ndarray]) -> np.ndarray:
        """The same for a function of the nodes at `sources`, for which `form` has the addresses -1, -2 and so on."""
        found = np.full(len(sources[0]), NOWHERE)
        if not len(rows := np.flatnonzero(np.all(sources, axis=0))):
            return found
        form, sources, space = take(form, rows), [x[rows] for x in sources], self._space
        lowest, highest = space.lower[np.array(sources)], space.upper[np.array(sources)]
        with np.errstate(over="ignore"):
            spans = (highest - lowest).max(axis=1) + 1
        if not spans.prod() <= _MOST_VALUES**2:
            return found
        values = []
        for steps in product(*map(range, spans.astype(int))):
            given = np.minimum(lowest + np.array(steps)[:, None], highest)
            values.append(column(substitute(form, {load(-1 - k): const(x) for k, x in enumerate(given)}), len(rows)))
        least, most = np.min(values, axis=0), np.max(values, axis=0)
        with np.errstate(invalid="ignore"):
            usable = np.flatnonzero((np.floor(values) == values).all(axis=0) & (most - least < _MOST_VALUES))
        # A form with columns of data is told apart from all others by its row.
        keys = zip(*(x[usable].tolist() for x in sources), *([usable.tolist()] * form.varies), strict=True)
        keys_of_rows = [(form, *key) for key in keys]
        new = {key: row for key, row in zip(keys_of_rows, usable.tolist(), strict=True) if key not in self._known}
        if new:
            cells, at = space.allocate(len(new)), np.array(list(new.values()))
            space.bound(cells, least[at], most[at], True)
            self._known.update(zip(new, cells.tolist(), strict=True))
            self._made.append((cells, [x[at] for x in sources]))
            value = substitute(take(form, at), {load(-1 - k): space.load(x[at]) for k, x in enumerate(sources)})
            if len(open_ := np.flatnonzero(least[at] < most[at])):
                self._constraints.append(Term(len(open_), split(take(require(equal(space.load(cells), value)), open_))))
        found[rows[usable]] = [self._known[key] for key in keys_of_rows]
        return found

    def _rewritten(self, term: Term) -> list[Term]:
        kept, found = {}, []
        for atom, weight in term.pieces.items():
            leaves = [x for x in references(atom) if x.op == "load" and self._below[x.data].any()]
            stored = [x for x in leaves if (self._below[x.data] & ~self._latent[x.data]).any()]
            parts = self._functions_in(atom) if stored or len(leaves) > _MOST_READ else []
            nodes = {x: self._derive(x, term.rows) for x in parts if x.args or x in stored}
            if not any(x.any() for x in nodes.values()):
                kept[atom] = weight
                continue
            value = combination([(atom, weight)])
            for rows in groups(classify([x != NOWHERE for x in nodes.values()], term.rows)[0]):
                stand_ins = {x: load(at, (x.lower, x.upper), x.whole) for x, at in nodes.items() if at[rows[0]]}
                found.append(Term(len(rows), split(take(substitute(value, stand_ins), rows))))
        return [x for x in [Term(term.rows, kept) if found else term, *found] if x.pieces]

    def _functions_in(self, atom: Expr) -> list[Expr]:
        """Its largest parts that are whole numbers and read only nodes."""
        pure: dict[Expr, bool] = {}
        whole: dict[Expr, bool] = {}  # the cells of a recursion are defined before their parents are known to be
        for node in walk([atom]):
            whole[node] = node.whole or node.op == "load" or (node.op in _CLOSED and all(map(whole.get, node.args)))
            own = self._node[node.data].any() if node.op == "load" else node.op != "pick"
            pure[node] = bool(own) and all(pure[arg] for arg in node.args)

        def wanted(node: Expr) -> bool:
            return pure[node] and (node.op == "load" or (whole[node] and len(references(node)) > 1))

        return [node for node in walk([atom], lambda node: not wanted(node)) if wanted(node)]
