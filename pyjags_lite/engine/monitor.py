"""What is saved at each kept iteration, and the code that brings it up to date."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..draws import Saved
from ..errors import ModelError, did_you_mean
from ..expr import const, is_nan, load
from ..graph.build import Graph
from ..graph.nodes import Role
from ..graph.references import check_range, check_rank
from ..graph.scope import Scope
from ..graph.subscripts import Axis, select
from ..graph.variables import Rows
from ..kernels.emit import Kernel, steps_of
from ..native.jit import Call
from ..plates.steps import Output, Stage, addresses_of
from ..posterior.density import Posterior
from ..scoring.observations import Scored, censoring, observations, scored
from ..syntax import ast, parse_target

DEVIANCE = "deviance"
JAGS_DEVIANCE = "JAGS's deviance"  # asks for a deviance without the censored nodes; its column is called deviance too


class _JagsDeviance(Saved):
    pass


def default_names(graph: Graph) -> list[str]:
    """Every variable with a `~` relation and no observed element."""
    drawn = [x.name for x in graph.statements if isinstance(x.relation, ast.Stochastic) and x.rows.count]
    return [name for name in dict.fromkeys(drawn) if not graph.variables[name].given.any()]


def choose(graph: Graph, names: Sequence[str]) -> tuple[Saved, ...]:
    """The cells that monitors such as "b" and "b[2,1:3]" name, in JAGS's order."""
    cells: dict[str, list[np.ndarray]] = {}
    for text in names:
        target = parse_target(DEVIANCE if text == JAGS_DEVIANCE else text)
        variable = graph.variables.get(target.name)
        if variable is None and target.name == DEVIANCE and target.subscripts is None:
            if not graph.with_role(Role.OBSERVED) and not has_deviance(graph):
                raise ModelError("The deviance cannot be saved, because the model has no observed node.")
            cells[DEVIANCE] = [np.array([0])]
            continue
        if variable is None:
            hint = did_you_mean(target.name, [*graph.variables, DEVIANCE])
            raise ModelError(f"{target.name} cannot be saved, because the model has no such variable.", hint=hint)
        scope, axes = Scope(graph.names, Rows()), []
        if target.subscripts is not None:
            check_rank(variable, len(target.subscripts), target.span)
        for k, extent in enumerate(variable.shape):
            subscript = target.subscripts[k] if target.subscripts else None
            axes.append(
                scope.axis(subscript, "An index to save") if subscript else Axis(np.array([1]), np.array([extent]))
            )
            if subscript:
                check_range(scope, variable, k, axes[-1], subscript, target.span)
        chosen = select(variable.shape, axes, np.array([0]))[0]
        chosen = chosen[(variable.given | variable.related)[chosen]]
        if not len(chosen):
            raise ModelError(f"{text} cannot be saved, because nothing defines it.", target.span)
        cells.setdefault(target.name, []).append(chosen)
    shapes = {name: variable.shape for name, variable in graph.variables.items() if not variable.scalar}
    kinds = {DEVIANCE: _JagsDeviance} if JAGS_DEVIANCE in names else {}
    return tuple(kinds.get(x, Saved)(x, shapes.get(x, ()), np.unique(np.concatenate(cells[x]))) for x in sorted(cells))


def has_deviance(graph: Graph) -> bool:
    return bool(observations(graph) or censoring(graph).censored)


class Compiled(Protocol):
    @property
    def call(self) -> Call: ...


@dataclass(frozen=True, eq=False)
class Monitor:
    """After `kernel` has run, the columns are at `addresses`. It reads the unknowns that `reads` marks.

    `failures` are the cells in which it counts, for each variable, forward draws with invalid parameters.
    """

    variables: tuple[Saved, ...]
    addresses: np.ndarray
    kernel: Compiled | None
    reads: np.ndarray
    failures: dict[str, int]

    @staticmethod
    def of_variables(posterior: Posterior, variables: tuple[Saved, ...]) -> Monitor:
        graph, space = posterior.graph, posterior.space
        columns, stages = [], []
        for saved in variables:
            if saved.name in graph.variables:
                columns.append(graph.variables[saved.name].addresses[saved.cells])
                continue
            columns.append(space.allocate(1))
            plates = map(Scored.of, observations(graph)) if isinstance(saved, _JagsDeviance) else scored(graph)
            observed = [Stage.summing(x.rows, -2.0 * x.log_probability) for x in plates]
            terms = posterior.fuser_with([*graph.forward_draws, *posterior.deferred]).terms(observed)
            stages = [Stage.storing(columns[-1], 0.0)]
            stages += [Stage(term.rows, (Output(load(columns[-1]), term.value, add=True),)) for term in terms]
        return Monitor.of_cells(posterior, variables, np.concatenate([np.zeros(0, dtype=np.int64), *columns]), stages)

    @staticmethod
    def of_cells(
        posterior: Posterior, variables: tuple[Saved, ...], addresses: np.ndarray, stages: Sequence[Stage] = ()
    ) -> Monitor:
        """A monitor of any cells, which `stages` or the model's own relations compute."""
        graph, space = posterior.graph, posterior.space
        fuser = posterior.fuser_with([*graph.forward_draws, *posterior.deferred])
        fuser.brief = True
        program = fuser.arrange(stages, [], [addresses])
        steps, failures = steps_of(program), dict[str, int]()
        drawn = space.marks(*(touched for step in steps for touched in step.writes))
        for nodes in graph.with_role(Role.FORWARD):
            cells = nodes.addresses[drawn[nodes.addresses[:, 0]], 0]
            if len(cells) and nodes.reads:
                counter = failures.setdefault(nodes.variable.name, int(space.allocate(1)[0]))
                program.append(Stage(len(cells), (Output(load(counter), const(is_nan(load(cells))), add=True),)))
        reads = space.marks(addresses, *(addresses_of(touched) for step in steps for touched in step.reads))
        return Monitor(variables, addresses, Kernel(program) if program else None, reads, failures)
