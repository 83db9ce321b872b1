"""Build a model's graph from its syntax tree and data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import networkx as nx
import numpy as np

from ..errors import ModelError
from ..kernels.emit import OccasionalProgram
from ..kernels.fuse import Fuser
from ..plates.order import CycleError, components, in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Linked, Stage, Step, addresses_of, touching
from ..syntax import ast
from . import (
    bounds,
    censoring,
    cycles,
    faults,
    functionals,
    indices,
    islands,
    poles,
    relations,
    stages,
    totals,
    transformations,
)
from .layout import Layout, inputs
from .names import Dialect, Names, OnlyInWinBUGS
from .nodes import Nodes, Role
from .usage import Usage, refuse_spare_columns
from .variables import Statement, Variable, statements_of

_SHOWN_ON_CYCLE = 12


@dataclass(frozen=True, eq=False)
class Graph:
    """`plates` are the stochastic nodes; the deterministic ones are the definitions of `space`.

    `informative` are the plates whose densities make up the posterior: the sampled ones, and the observed ones except
    where they have become bounds.
    """

    names: Names
    statements: list[Statement]
    plates: list[Nodes]
    informative: list[Nodes]
    censored: np.ndarray  # the addresses that those bounds are on
    dependence: nx.DiGraph  # between variables
    warnings: list[str]

    @property
    def space(self) -> Space:
        return self.names.space

    @property
    def variables(self) -> dict[str, Variable]:
        return self.names.variables

    def with_role(self, role: Role) -> list[Nodes]:
        return [nodes for nodes in self.plates if nodes.role is role]

    @cached_property
    def unknowns(self) -> np.ndarray:
        """The addresses of the sampled elements."""
        return np.concatenate(
            [np.zeros(0, dtype=np.int64), *(nodes.unknowns for nodes in self.with_role(Role.SAMPLED))]
        )

    @cached_property
    def terms(self) -> list[Stage]:
        """The log posterior, as written."""
        return [term for nodes in self.informative for term in nodes.terms]

    @cached_property
    def forward_draws(self) -> list[Stage]:
        return [Stage.storing(nodes.addresses.ravel(), nodes.draw()) for nodes in self.with_role(Role.FORWARD)]

    def locate(self, address: int) -> tuple[Variable, int] | None:
        return _locate(self.names, address)


def _locate(names: Names, address: int) -> tuple[Variable, int] | None:
    for variable in names.variables.values():
        if variable.placed and variable.size and 0 <= address - variable.addresses[0] < variable.size:
            return variable, int(address - variable.addresses[0])
    return None


def names_used(program: ast.Program) -> set[str]:
    statements = [*statements_of(program.data), *statements_of(program.model)]
    declared = {name.name for target in program.declarations for name in ast.names_in(*(target.subscripts or ()))}
    return declared.union(*({statement.name} | inputs(statement) for statement in statements))


def build_graph(
    program: ast.Program, data: Mapping[str, np.ndarray], rng: np.random.Generator, dialect: Dialect | None = None
) -> Graph:
    """`rng` serves the data block."""
    dialect, usage = dialect or Dialect(), Usage()
    if program.data:
        data = {**data, **_generated(_build(program.data, program.declarations, data, dialect, usage), rng)}
    return _build(program.model, program.declarations, data, dialect, usage)


def _generated(graph: Graph, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The data that a data block defines."""
    if sampled := graph.with_role(Role.SAMPLED):
        raise ModelError(
            f"{sampled[0].name(0)} cannot be drawn in the data block, which only samples forwards.",
            sampled[0].relation.span,
        )
    defined = [variable for variable in graph.variables.values() if variable.statements]
    program = Fuser(graph.space, graph.forward_draws, optimise=False).computing([x.addresses for x in defined])
    run, state = OccasionalProgram(program), graph.space.state()
    run(state, rng)
    return {x.name: state[x.addresses].reshape(() if x.scalar else x.shape, order="F") for x in defined}


def _build(
    block: Sequence[ast.Statement],
    declarations: Sequence[ast.Target],
    data: Mapping[str, np.ndarray],
    dialect: Dialect,
    usage: Usage,
) -> Graph:
    statements, declared = list(statements_of(block)), {target.name: target for target in declarations}
    defining = defaultdict(list)
    dependence = nx.DiGraph()
    for statement in statements:
        defining[statement.name].append(statement)
        dependence.add_nodes_from([statement.name, *sorted(inputs(statement))])
        dependence.add_edges_from((name, statement.name) for name in sorted(inputs(statement, sized=data)))
    dummies = functionals.dummies_of(statements)
    for name, uses in dummies.items():
        dialect.allow(uses[0].relation.span, "a D(,) or F() relation")
        dependence.add_node(name)
        dependence.add_edges_from((size, name) for use in uses for size in sorted(inputs(use, sized=data)))
    for name in [name for name in dependence if name in declared]:
        dependence.add_edges_from((size.name, name) for size in ast.names_in(*(declared[name].subscripts or ())))
    names = Names(Space(), pending=set(defining), offered=data, dialect=dialect, usage=usage)
    names.counters = {loop.counter for statement in statements for loop in statement.loops}
    for name in (name for name in dependence if name in data):
        given = data[name]
        names.variables[name] = Variable(
            names.space,
            name,
            given.shape or (1,),
            given.ravel(order="F"),
            defining.get(name, []),
            scalar=not given.ndim,
        )
    layout = Layout(names, declared, partial(relations.measure, names))
    plates: list[Nodes] = []
    for group in (group for generation in components(dependence) for group in generation):
        for name in (name for name in group if name in dummies):
            layout.place_dummy(name, dummies[name])
        if group[0] not in defining:
            if group[0] in data:
                layout.declared_shape(group[0])
            continue
        overlaps = layout.place({name: defining[name] for name in group if name in defining})
        members = [statement for name in group for statement in defining.get(name, [])]
        members = sorted(members, key=functionals.solves) if dummies else members
        start, names.hidden = len(names.space.definitions), []
        built = transformations.observe(names, overlaps, defining)
        new = [nodes for statement in members if statement not in built for nodes in relations.build(names, statement)]
        new += names.hidden
        if len(group) > 1 or dependence.has_edge(group[0], group[0]):
            new = _resolve_recursion(names, start, new)
        for statement in members:
            relations.check_constants(names, statement)
        plates += new
    names.hidden = None
    if names.dummies:
        functionals.check_dummies(names, plates)
    refuse_spare_columns(names.variables, usage, dependence)
    plates = totals.solve_nonlinear(names.space, stages.among_draws(names, plates))
    plates = [totals.solve_last_counts(nodes) for nodes in _assign_roles(names, plates)]
    plates = [part for nodes in plates for part in _apart_if_settled(nodes)]
    indices.check(names, plates)
    sampled = [nodes for nodes in plates if nodes.role is Role.SAMPLED]
    censored = [np.zeros(0, dtype=np.int64)]
    remaining = [censoring.absorb(nodes, sampled, censored) for nodes in plates if nodes.role is Role.OBSERVED]
    for nodes in plates:
        faults.check_fixed(names, nodes)
    warnings = poles.check(names, dependence)
    if names.dummies:
        functionals.retire_dummies(names)
    return Graph(
        names,
        statements,
        plates,
        sampled + [nodes for nodes in remaining if nodes],
        np.concatenate(censored),
        dependence,
        warnings,
    )


def _resolve_recursion(names: Names, start: int, plates: list[Nodes]) -> list[Nodes]:
    """Among variables that feed each other, refuse a cycle of elements, and compute the elements that are constant."""
    space = names.space
    definitions = space.definitions[start:]
    unknown = [nodes for nodes in plates if nodes.role is not Role.OBSERVED]
    try:
        ordered = in_order([*definitions, *unknown], space.size)
    except CycleError as error:
        looser = [part for nodes in plates for part in bounds.loosened(nodes)]
        if names.dialect.name == "jags":
            raise _cycle(names, error.args[0]) from None
        if len(looser) == len(plates):
            looser = _without_cycles(names, definitions, plates, error.args[0])
        names.dialect.evidence.append("nodes that depend on each other")
        return _resolve_recursion(names, start, looser)
    written = space.marks(*(touched for step in definitions for touched in step.writes))
    varying = ~space.known[: space.size] & ~written
    spread(ordered, varying)
    if (fixed := np.flatnonzero(written & ~varying)).size:
        steps = [restrict(step, np.flatnonzero(~touching(step.writes, varying, step.rows))) for step in definitions]
        OccasionalProgram(in_order([step for step in steps if step.rows], space.size))(space.values)
        space.fix(fixed, space.values[fixed])
    return plates


def _without_cycles(names: Names, definitions: list[Step], plates: list[Nodes], addresses: list[int]) -> list[Nodes]:
    cyclic, rest = cycles.on_cycles(definitions, plates)
    if not cyclic:
        raise _cycle(names, addresses) from None
    if ordered := cycles.as_ordered(names.space, cyclic):
        return rest + ordered
    if not (smoother := cycles.as_smoother(names.space, cyclic)):
        raise _cycle(names, addresses, cycles.rewrite_hint(cyclic)) from None
    if not names.dialect.as_winbugs:
        error = _cycle(names, addresses, "Each ~ could be the node's distribution given all the others.")
        raise OnlyInWinBUGS(*error.args) from None
    return rest + smoother


def _cycle(names: Names, addresses: list[int], hint: str = "") -> ModelError:
    found = [place for address in addresses[: 4 * _SHOWN_ON_CYCLE] if (place := _locate(names, address))]
    path = [variable.element(cell) for variable, cell in found]
    shown = " -> ".join([*path[:_SHOWN_ON_CYCLE], *["..."] * (len(path) > _SHOWN_ON_CYCLE), path[0]])
    definer = found[0][0].definer(found[0][1])
    return ModelError(
        f"{path[0]} depends on itself: {shown}, where each is a parent of the next.",
        definer and definer[0].relation.span,
        f"Relations are definitions, not steps in time, so give each new value its own name or index. {hint}".strip(),
    )


def _assign_roles(names: Names, plates: list[Nodes]) -> list[Nodes]:
    """Unknowns with no evidence below them are drawn forwards."""
    space, needed = names.space, names.space.marks()
    unknown = [nodes for nodes in plates if nodes.role is not Role.OBSERVED]
    for nodes in plates:
        if nodes.role is Role.OBSERVED:
            for touched in nodes.reads:
                needed[addresses_of(touched)] = True
        else:
            evidence = nodes.variable.given[nodes.cells].any(axis=1) | (not nodes.drawable)
            if nodes.censored:
                evidence[:] = True
            needed[nodes.addresses[evidence[:, None] & ~islands.free(nodes)]] = True
    steps: list[Linked] = [*space.definitions, *unknown]
    spread(in_order(steps, space.size), needed, backwards=True)
    for nodes in unknown:
        islands.hold_idle(names.dialect, nodes, needed)
    result = []
    for nodes in plates:
        informed = needed[nodes.addresses].any(axis=1) | (nodes.role is Role.OBSERVED)
        if informed.any():
            result.append(restrict(nodes, np.flatnonzero(informed)))
        if not informed.all():
            result.append(replace(restrict(nodes, np.flatnonzero(~informed)), role=Role.FORWARD))
    return result


def _apart_if_settled(nodes: Nodes) -> list[Nodes]:
    """A node whose missing elements all follow from the rest has nothing to sample."""
    settled = ~nodes.free.any(axis=1) & (nodes.role is Role.SAMPLED)
    if not settled.any():
        return [nodes]
    rest = [] if settled.all() else [nodes.take(np.flatnonzero(~settled))]
    return [replace(nodes.take(np.flatnonzero(settled)), role=Role.OBSERVED), *rest]
