"""The relaxed posterior: the same model over real numbers in place of some counts, from which moves are proposed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...expr import HUGE, Expr, const, load, pick, walk
from ...expr.node import ANYTHING, rebuild
from ...graph.nodes import Nodes, Role
from ...graph.totals import SUMS
from ...kernels.fuse import Fuser
from ...plates.order import CycleError, RowGraph, in_order, restrict
from ...plates.steps import Linked, Stage, addresses_of, touching
from ...posterior.density import Posterior, unknowns_of
from .coordinates import coordinates_for
from .families import FAMILIES, amount
from .structure import Sum, following, sums_of, with_ranges


class Relaxed(Posterior):
    """Every node that follows from the `counts` has a twin, which follows from the real `coordinates` instead.

    Whole coordinates and whole counts match one to one: `entry` sets the former from the latter, and `exit` the latter
    from the former. The coordinates are in order, parents first. Where the two match, the sum of the terms `correction`
    is the true log density less this one.
    """

    correction: list[Stage]

    def __init__(self, posterior: Posterior, plates: list[Nodes]) -> None:
        vars(self).update(vars(posterior._copy()))
        self.counts, self._exact = unknowns_of(plates), posterior
        self._twinned = following(posterior, self.counts)
        sizes = [x.parameters[1] for x in self.graph.informative if x.distribution.name == "dbin"]
        self._sizes = self.space.marks(*(x.data for x in sizes if x.op == "load"))
        sums = sums_of(posterior, plates)
        observed = [x for x in sums if x.totals is None]
        # A count may have been replaced by a sum whose other terms are standardised by it.
        for chosen, standardised in ((sums, True), (observed, True), (observed, False)):
            with suppress(CycleError):
                self._rewrite(plates, chosen, standardised)
                break
        self._gather()

    def _rewrite(self, plates: list[Nodes], sums: list[Sum], standardised: bool) -> None:
        space, coordinates = self.space, coordinates_for(plates, sums)
        self._twin, cells = np.arange(len(self._twinned)), np.flatnonzero(self._twinned)
        self._twin[cells] = space.allocate(len(cells))
        space.bound(self._twin[cells[space.whole[cells]]], -HUGE, HUGE, False)
        sources = np.concatenate([self.counts[:0], *(x.cells for x in coordinates)])
        self._twin[sources] = unknowns_of(x.plate for x in coordinates)
        self.entry = Stage.storing(self._twin[sources], load(sources))
        self.exit = Stage.storing(self.counts, load(self._twin[self.counts]))
        self._twin_steps = self._steps(sources, sums)
        stand_ins = [
            x.standardised(self.graph, self._with_twins(x.nodes), self._real(x.rest), self._twinned)
            if standardised
            else x.plain()
            for x in coordinates
        ]
        steps: list[Linked] = [*stand_ins, *self._twin_steps]
        self.coordinates = self._twin[sources][np.argsort(RowGraph(steps).levels()[: len(sources)], kind="stable")]
        self.terms_of, self.correction = {}, []
        for nodes, terms in self._exact.terms_of.items():
            self._add(nodes, terms)
        self.terms_of |= {plate: [] for plate in stand_ins}

    def _steps(self, sources: np.ndarray, sums: list[Sum]) -> list[Stage]:
        """What defines the twins that are not coordinates."""
        steps, defined = [], self._padded(self._twinned)
        defined[sources] = False
        for step in self.space.definitions:
            if isinstance(step, Stage) and len(rows := np.flatnonzero(defined[addresses_of(step.writes[0])])):
                step = restrict(step, rows)
                steps.append(Stage.storing(self._twin[addresses_of(step.writes[0])], self._real(step.outputs[0].value)))
        for each in sums:
            total = const(0.0) if each.totals is None else self.space.load(self._twin[each.totals])
            steps.append(Stage.storing(self._twin[each.counts], each.sign * (total - self._real(each.rest))))
        return steps

    def _add(self, nodes: Nodes, terms: list[Stage]) -> None:
        """Put in a plate's terms. Those that are left out here are in the density by which moves are accepted."""
        twinned = self._padded(self._twinned)
        own = touching(nodes.writes, twinned, nodes.rows) & (nodes.role is Role.SAMPLED)
        changed = own | touching(nodes.reads, twinned, nodes.rows)
        if not changed.any():
            self.terms_of[nodes] = terms
            return
        if not changed.all():
            same = nodes.take(np.flatnonzero(~changed))
            self.terms_of[same] = same.terms
        for relaxed in (False, True):
            if len(rows := np.flatnonzero(changed & (own == relaxed))):
                some = restrict(nodes, rows)
                key = replace(some, role=Role.OBSERVED) if relaxed else self._with_twins(some)
                self.terms_of[key] = own_terms = self._terms(some, relaxed)
                self.correction += [*some.terms, *(Stage.summing(x.rows, -x.outputs[0].value) for x in own_terms)]

    def _padded(self, marks: np.ndarray) -> np.ndarray:
        return np.pad(marks, (0, self.space.size - len(marks)))

    def _terms(self, nodes: Nodes, relaxed: bool) -> list[Stage]:
        if (family := FAMILIES.get(nodes.distribution.name)) and not nodes.bounded:
            value = self._real(nodes.value)
            return [Stage.summing(nodes.rows, family.log_density(value, *self._with_twins(nodes).parameters))]
        if relaxed or nodes.distribution.name in SUMS:
            return []
        return [Stage.summing(x.rows, self._real(x.outputs[0].value)) for x in nodes.terms]

    def _with_twins(self, nodes: Nodes) -> Nodes:
        """The nodes with their scalar arguments read from the twins."""
        domains = [*nodes.distribution.parameters.values(), *[None] * len(nodes.parameters)]
        parameters = [
            self._real(x, bool(domain and not domain.whole and domain.lower == 0)) if isinstance(x, Expr) else x
            for x, domain in zip(nodes.parameters, domains, strict=False)
        ]
        lower, upper = (self._real(x) if isinstance(x, Expr) else x for x in (nodes.lower, nodes.upper))
        return replace(nodes, parameters=tuple(parameters), lower=lower, upper=upper)

    def _real(self, root: Expr, as_rate: bool = False) -> Expr:
        """An expression of the twins. A count that cannot be negative stays so where it enters a real number."""
        new: dict[Expr, Expr] = {}
        root, marks = with_ranges(self.space, root), self._padded(self._twinned)
        twin, sizes = np.append(self._twin, np.arange(len(self._twin), len(marks))), self._padded(self._sizes)

        def scaling(node: Expr) -> Expr:
            size = node.op == "load" and sizes[node.data].any()
            softened = node.whole and new[node] is not node and (node.lower >= 0 or size)
            return amount(new[node]) if softened else new[node]

        for node in walk([root]):
            twinned = node.op in ("load", "pick") and marks[node.data].any()
            if twinned and node.op == "load":
                new[node] = self.space.load(twin[node.data])
            elif twinned:
                new[node] = pick(twin[node.data], new[node.args[0]], node.args[1], node.args[2], ANYTHING, False)
            else:
                plain = node.whole or node.op in ("add", "sub")
                new[node] = rebuild(node, [new[x] if plain else scaling(x) for x in node.args])
        return scaling(root) if as_rate else new[root]

    def fuser_with(self, stages: Sequence[Stage] = (), optimise: bool = True) -> Fuser:
        """The maps of whole plates are stored, since many terms read each, and in an order of their own."""
        inlined = [*(x.values for x in self.carried), *self._twin_steps, *(x for x in stages if x.rows == 1)]
        return Fuser(self.space, inlined, optimise and self.optimise, [x for x in stages if x.rows > 1])

    def _definitions(self) -> Sequence:
        steps = [*self.space.definitions, *(x.values for x in self.carried), *self._twin_steps]
        return in_order(steps, self.space.size)
