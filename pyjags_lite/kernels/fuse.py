"""Make programs from a model's definitions: inline what is cheap, and store the rest in order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..expr import Expr, column, const, equal, references, rewrite, take, walk, where
from ..expr.rewrites import stabilise
from ..plates.order import generations, in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Invoke, Link, Program, Recursion, Stage, Step, addresses_of, members
from ..plates.tables import classify, groups
from .hoist import Hoister
from .patterns import regularised
from .rows import join_alike, share_loops
from .terms import Term, shorten

_STORED, _CONSTANT = -1, -2
_MOST_PARTS = 12  # into which one stage is split, when its rows have parents of different forms
_LONG_PREDICTOR = 2000  # further nodes, for a parent that is read just once
_FEW_OPTIONS = 5
_TINY = 4  # nodes, which are no more code than reading their result
_MOST_NODES = 700  # that inlining may add to one stage


class Fuser:
    """`overrides` define cells that the model leaves stochastic, and those that are `kept` are never inlined.

    Without `optimise`, everything stays as written. Set `brief` for programs that are only run, to store a sum's terms
    where inlining would repeat their code.
    """

    def __init__(
        self, space: Space, overrides: Sequence[Stage] = (), optimise: bool = True, kept: Sequence[Stage] = ()
    ) -> None:
        self.space, self.optimise, self.brief, self._overrides = space, optimise, False, [*overrides, *kept]
        self._kept = range(len(overrides), len(self._overrides))
        self._owner = self._part = self._row = np.zeros(0, dtype=np.int32)
        self._parts: list[Step] = []
        self._sizes: list[int] = []  # of each part's expression, or 0 if it must be stored
        self._done: set[int] = set()
        self._open: set[int] = set()
        self._recursive: set[int] = set()
        self._catch_up()
        for k, stage in enumerate(self._overrides):
            self._owner[addresses_of(stage.writes[0])] = k

    def _catch_up(self) -> None:
        """Cover the cells that were added to the space since."""
        if len(self._owner) < self.space.size:
            owners = self.space.owner[len(self._owner) : self.space.size]
            self._owner = np.append(self._owner, np.where(owners < 0, -1, owners + len(self._overrides)))
            self._part, self._row = (
                np.append(x, np.full(len(owners), -1, dtype=np.int32)) for x in (self._part, self._row)
            )

    def _definition(self, k: int) -> Step:
        return self._overrides[k] if k < len(self._overrides) else self.space.definitions[k - len(self._overrides)]

    @staticmethod
    def _among(table: np.ndarray, links: Iterable[Link]) -> list[int]:
        found: set[int] = set()
        for touched in links:
            if isinstance(touched, int):
                found.add(int(table[touched]))
            else:
                found.update((np.flatnonzero(np.bincount(table[addresses_of(touched)] + 1)) - 1).tolist())
        return sorted(found - {-1})

    def _prepare(self, links: Iterable[Link]) -> None:
        """Fuse the definitions behind these links, parents first. One that leads back to itself stays stored."""
        self._catch_up()
        stack = [(k, False) for k in self._among(self._owner, links)]
        while stack:
            k, ready = stack.pop()
            if ready:
                self._fuse(k)
                self._open.remove(k)
                self._done.add(k)
            elif k in self._open:
                self._recursive.add(k)
            elif k not in self._done:
                self._open.add(k)
                stack += [(k, True), *((j, False) for j in self._among(self._owner, self._definition(k).reads))]

    def _fuse(self, k: int) -> None:
        step = self._definition(k)
        if isinstance(step, Invoke):
            self._part[step.output.flat()[1]] = len(self._parts)
            self._parts.append(step)
            self._sizes.append(0)
            return
        assert step.outputs[0].target is not None
        addresses = column(step.outputs[0].target, step.rows)
        free = np.flatnonzero(~self.space.known[addresses])
        if not len(free):
            return
        whole = restrict(step, free).outputs[0].value
        as_written = self.brief and self._repeats_terms(whole)
        kept = k in self._kept or k - len(self._overrides) in self.space.kept
        for rows, value in [(np.arange(len(free)), whole)] if as_written else self.inline(whole, len(free)):
            stored = k in self._recursive or kept or value.random
            self._part[addresses[free[rows]]], self._row[addresses[free[rows]]] = len(self._parts), np.arange(len(rows))
            self._parts.append(Stage.storing(addresses[free[rows]], value))
            self._sizes.append(0 if stored else len(walk([value])))

    def _repeats_terms(self, value: Expr) -> bool:
        """Whether it only adds up cells, several of one long form. Two terms are left to the stable form of a share."""
        terms = [node for node in walk([value]) if node.op not in ("add", "const")]
        if len(terms) <= 2 or any(node.op != "load" for node in terms):
            return False
        uses = Counter(part for node in terms for part in self._among(self._part, [node.data]))
        return any(count > 1 and self._sizes[part] > _TINY for part, count in uses.items())

    def _labels(self, leaf: Expr) -> np.ndarray:
        """For each row of a load, the part to inline, or else whether the cell is stored or constant."""
        addresses = np.atleast_1d(leaf.data)
        part = self._part[addresses]
        part = np.where(np.array([*self._sizes, 0])[part] > 0, part, _STORED)
        return np.where(self.space.known[addresses], _CONSTANT, part)

    def inline(self, value: Expr, rows: int) -> list[tuple[np.ndarray, Expr]]:
        """An expression with its deterministic parents written in, for each group of rows whose parents are alike."""
        if not self.optimise:
            return [(np.arange(rows), value)]
        if any(leaf.op == "pick" for leaf in references(value)):
            value = rewrite(value, lambda node: self._spelled_out(node) if node.op == "pick" else node)
        loads = [leaf for leaf in references(value) if leaf.op == "load"]
        self._prepare(leaf.data for leaf in loads)
        kinds, count = np.zeros(rows, dtype=np.int64), 1
        for leaf in loads:
            labels = self._labels(leaf)
            if labels.min() < labels.max() and (labels.max() >= 0 or _worth_splitting(leaf, labels)):
                finer, first = classify([kinds, labels], rows)
                kinds, count = (finer, len(first)) if len(first) <= _MOST_PARTS else (kinds, count)
        if count == 1:
            return self._inline_alike(value, np.arange(rows))
        return [part for group in groups(kinds) for part in self._inline_alike(take(value, group), group)]

    def inlined(self, stage: Stage) -> list[Stage]:
        """`inline` for a stage with one output."""
        (out,) = stage.outputs
        return [
            Stage(
                len(rows), (replace(out, target=None if out.target is None else take(out.target, rows), value=value),)
            )
            for rows, value in self.inline(out.value, stage.rows)
        ]

    def _spelled_out(self, pick: Expr) -> Expr:
        """A choice among a few deterministic nodes as a chain of tests, so that they can be inlined."""
        offset, start, count = pick.args
        self._catch_up()
        if count.varies or count.data > _FEW_OPTIONS or (self._owner[pick.data] < 0).all():
            return pick
        chosen = const(math.nan)
        for k in range(int(count.data)):
            chosen = where(equal(offset, k), self.space.load(pick.data[np.int64(start.data) + k]), chosen)
        return chosen

    def _inline_alike(self, value: Expr, rows: np.ndarray) -> list[tuple[np.ndarray, Expr]]:
        labels = {leaf: self._labels(leaf) for leaf in references(value) if leaf.op == "load"}
        parts = {leaf: int(x[0]) for leaf, x in labels.items() if x[0] >= 0 and x.min() == x.max()}
        budget, chosen = _MOST_NODES, set()
        for part, uses in sorted(Counter(parts.values()).items(), key=lambda item: item[1] * self._sizes[item[0]]):
            # Many rows of one plate read by one row are a reduction, whose terms are best computed in their own loop.
            if (uses <= 8 or self._sizes[part] <= _TINY) and uses * self._sizes[part] <= budget + _LONG_PREDICTOR * (
                uses == 1
            ):
                budget -= uses * self._sizes[part]
                chosen.add(part)
        revealed = False

        def rule(node: Expr) -> Expr:
            nonlocal revealed
            if node.op != "load":
                return stabilise(node)
            revealed |= node not in labels  # a stochastic index has turned out to be fixed
            if parts.get(node) not in chosen:
                return self.space.load(node.data)
            part = self._parts[parts[node]]
            assert isinstance(part, Stage)
            return take(part.outputs[0].value, np.atleast_1d(self._row[node.data]))

        result = rewrite(value, rule)
        if revealed:
            return [(rows[some], part) for some, part in self.inline(result, len(rows))]
        return [(rows, result)]

    def terms(self, stages: Iterable[Stage]) -> list[Term]:
        """The fused and shortened form of stages that sum."""
        if not self.optimise:
            return [Term(stage.rows, {stage.outputs[0].value: 1.0}) for stage in stages]
        parts = [part for stage in stages for part in self.inline(stage.outputs[0].value, stage.rows)]
        return [term for rows, value in parts for term in shorten(len(rows), value)]

    def stored(self, links: Sequence[Link]) -> list[Step]:
        """The steps, in no order, that compute what these links read."""
        self._prepare(links)
        found = self._among(self._part, links)
        for k in found:
            self._prepare(self._parts[k].reads)
            found += [j for j in self._among(self._part, self._parts[k].reads) if j not in found]
        needed = spread(
            in_order([self._parts[k] for k in found], self.space.size), self.space.marks(*links), backwards=True
        )
        return [restrict(step, rows) for step, rows in needed]

    def arrange(
        self, steps: Sequence[Step], sums: Sequence[Stage] = (), links: Sequence[Link] = (), whole: bool = True
    ) -> Program:
        """A program of the steps and then the sums, with all that they and `links` read computed first.

        Stages share loops only if the program will be run `whole`.
        """
        everything = [*self.stored([*links, *(x for step in (*steps, *sums) for x in step.reads)]), *steps]
        if not self.optimise:
            return [*in_order(everything, self.space.size), *sums]
        hoist = Hoister(self.space, scalars=not whole)
        sums = [hoist(regularised(stage) if whole else stage) for stage in join_alike(sums)]
        hoisted: list[Step] = []
        for generation in generations(everything, self.space.size):
            hoisted += [hoist(stage) for stage in join_alike([x for x in generation if isinstance(x, Stage)])]
            for item in (x for x in generation if not isinstance(x, Stage)):
                narrow = isinstance(item, Recursion) and sum(step.rows for step in item.steps) < 3 * len(item.runs)
                for step in members(item):
                    written = self.space.marks(*(x for each in members(item) for x in each.writes)) if narrow else None
                    hoisted.append(hoist(step, written) if isinstance(step, Stage) else step)
        hoisted = [*hoist.stages, *hoisted]
        if not whole:
            return [*in_order(hoisted, self.space.size), *sums]
        program: Program = []
        for generation in generations(hoisted, self.space.size):
            program += share_loops([x for x in generation if isinstance(x, Stage)])
            program += [x for x in generation if not isinstance(x, Stage)]
        totals = [
            Stage.summing(x.rows, sum((out.value for out in x.outputs[1:]), x.outputs[0].value))
            for x in share_loops(sums)
        ]
        return [*program, *totals]

    def computing(self, links: Sequence[Link]) -> Program:
        """A program that brings these cells up to date."""
        return self.arrange([], [], links)


def _worth_splitting(leaf: Expr, labels: np.ndarray) -> bool:
    """Whether a partly observed parent's known rows deserve a stage of their own."""
    return leaf.whole or (len(labels) >= 64 and np.mean(labels == _CONSTANT) > 0.5)
