"""The value that any cell of a model had at a run's kept iterations, whether or not it was saved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ModelError
from ..graph.nodes import Role
from ..kernels.emit import Kernel, steps_of
from ..native.cells import RowByRow
from ..plates.order import restrict
from ..plates.steps import Link, Program, Stage
from .compiled_model import CompiledModel
from .record import Record
from .replay import columns_of


class Evaluation:
    """Programs that are run for each draw, which gives values to the cells `inputs`."""

    def __init__(self, programs: Sequence[Program], inputs: np.ndarray, outputs: np.ndarray, state: np.ndarray) -> None:
        self._kernels, self._state = [Kernel(program) for program in programs if program], state
        self._is_copy = not self._kernels and np.array_equal(inputs, outputs)
        self._run = RowByRow([kernel.call for kernel in self._kernels], inputs, outputs)

    def __call__(self, given: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For rows of the inputs' values, rows of the outputs', which are good until it is next called."""
        return given if self._is_copy else self._run(given, self._state, rng)[1]


def read_by(program: Program) -> list[Link]:
    return [touched for step in steps_of(program) for touched in step.reads]


def recall(compiled: CompiledModel, record: Record, addresses: np.ndarray) -> tuple[np.ndarray, Evaluation]:
    """The cells to take from the run, and what gives the values at `addresses` from theirs.

    A forward node is the run's own if anything saved depends on it. The rest were never drawn. If one is needed they
    are all drawn, so that the same generator gives each the same values whatever is asked for.
    """
    with compiled.lock:
        space, posterior = compiled.space, compiled.posterior.natural
        saved = columns_of(compiled, record.variables) >= 0
        program = posterior.fuser_with().computing([lacking := addresses[~saved[addresses]]])
        forward = [*compiled.graph.with_role(Role.FORWARD), *posterior.integrated]
        stochastic = np.concatenate([posterior.unknowns, *(nodes.unknowns for nodes in forward)])
        needed, undrawn = space.marks(lacking, *read_by(program)), space.marks(*(x.unknowns for x in forward))
        undrawn[: len(saved)] &= ~saved
        draws: Program = []
        if (needed & undrawn).any():
            own = compiled.monitor(record.request.names + record.request.running).kernel
            steps = steps_of(own.program) if isinstance(own, Kernel) else []
            undrawn &= ~space.marks(*(touched for step in steps for touched in step.writes))[: len(undrawn)]
        if (needed & undrawn).any():
            parts = [(nodes, np.flatnonzero(undrawn[nodes.addresses].any(axis=1))) for nodes in forward]
            plates = [restrict(nodes, rows) for nodes, rows in parts if len(rows)]
            for nodes in (x for x in plates if not undrawn[x.unknowns].all()):
                raise ModelError(
                    f"The run drew only part of {nodes.variable.name}, and the rest cannot be drawn given those.",
                    hint=f"Run it again with all of {nodes.variable.name} among the nodes to save.",
                )
            stages = [Stage.storing(nodes.addresses.ravel(), nodes.draw()) for nodes in plates]
            draws = posterior.fuser_with(stages).computing([nodes.addresses.ravel() for nodes in plates])
            needed |= space.marks(*read_by(draws))[: len(needed)]
        inputs = np.union1d(addresses[saved[addresses]], stochastic[(needed & ~undrawn)[stochastic]])
        return inputs, Evaluation([draws, program], inputs, addresses, space.state())
