"""The unknowns' values at a run's kept iterations: from its draws if they were saved, and else by running it again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from .batch import run_batches
from .compiled_model import CompiledModel
from .record import Record, Tape
from .snapshot import Snapshot, StaleTuning, restore


def columns_of(compiled: CompiledModel, kept: Sequence[Saved]) -> np.ndarray:
    """For each address, its column among these draws, or -1."""
    variables, first = compiled.graph.variables, 0
    with compiled.lock:
        column = np.full(compiled.space.size, -1)
        for saved in kept:
            if saved.name in variables and variables[saved.name].placed:
                column[variables[saved.name].addresses[saved.cells]] = first + np.arange(len(saved.cells))
            first += len(saved.cells)
    return column


def unknowns_in_blocks(
    compiled: CompiledModel,
    record: Record,
    starts: Sequence[Snapshot] | None,
    rows: int,
    addresses: np.ndarray,
    block: int,
) -> Iterator[np.ndarray]:
    """Arrays shaped (chains, up to `block` draws, addresses), which together cover the first `rows` draws."""
    column = columns_of(compiled, record.variables)
    if (column[addresses] >= 0).all():
        for row in range(0, rows, block):
            yield record.values[:, row : min(row + block, rows), column[addresses]]
        return
    lacking = addresses[column[addresses] < 0]
    names = dict.fromkeys(x.variable.name for x in compiled.graph.plates if np.isin(x.unknowns, lacking).any())
    refusal = ModelError(
        f"This needs the draws of {', '.join(names)}, which were not saved, and the run cannot be repeated here "
        "because another version or kind of processor made it.",
        hint=f"Ask where the fit was made, or run it again with {', '.join(names)} among the nodes to save.",
    )
    if starts is None:
        raise refusal
    try:
        chains = [restore(compiled, start) for start in starts]
    except StaleTuning:
        raise refusal from None
    # The run's own kernel draws the forward nodes again too, so every saved column can be checked.
    own, thin, pace = record.request.monitor(compiled, record.moments[0].copy()), record.request.thin, 1
    reads = own.reads.copy()
    reads[addresses] = True
    monitor = replace(own, addresses=np.concatenate([own.addresses, addresses]), reads=reads)
    for row in range(0, rows, block):
        count, origin = min(block, rows - row), record.origin + row * thin
        values = np.empty((len(chains), count, len(monitor.addresses)))
        for chain, out in zip(chains, values, strict=True):
            tape = Tape(monitor, out, thin, origin, record.finer)
            while chain.iteration < origin + count * thin:
                pace = run_batches(chain, origin + count * thin, tape, pace, 1.0)
        if not np.array_equal(values[:, :, : len(own.addresses)], record.values[:, row : row + count], equal_nan=True):
            raise refusal
        yield values[:, :, len(own.addresses) :]
