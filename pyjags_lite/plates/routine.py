"""Array functions that are not arithmetic on elements, such as sorting and inverting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..native.builder import Array, Value, loop
from ..native.driver import Driver, Fields
from ..native.jit import STATE, Call
from .tables import Cells


class Buffer(Array):
    """A staged array that knows its length. Matrices are column-major."""

    def __init__(self, start: Array, size: Value) -> None:
        super().__init__("f", start.ref)
        self.size = size


@dataclass(frozen=True, eq=False)
class Routine:
    """`body(result, work, *inputs)` is staged code that fills `result`, and may overwrite its inputs.

    `work` is an array of `room(*input sizes)` floats. `adjoint`, for a routine of one input, takes (input, output,
    gradient by the output) and gives the gradient by the input.
    """

    name: str
    body: Callable[..., None]
    room: Callable[..., int] = field(default=lambda *_: 0)
    adjoint: Routine | None = None
    random: bool = False
    cost: Callable[[int], float] = field(default=lambda size: 60 + 12 * size)  # rough cycles, from the input size
    blas: bool = False  # whether it, or its adjoint, calls BLAS or LAPACK

    def scratch(self, inputs: Sequence[Cells]) -> int:
        sizes = [int(cells.counts.max(initial=0)) for cells in inputs]
        return sum(sizes) + self.room(*sizes)

    def bind(self, inputs: Sequence[Cells], output: Cells, work: int) -> Call:
        """Code that runs the routine for the rows from its first argument up to its second."""
        fields = {"results": np.append(output.addresses, 0)[output.starts], "sizes": output.counts, "work": work}
        for k, cells in enumerate(inputs):
            fields |= {f"addresses{k}": cells.addresses, f"starts{k}": cells.starts, f"counts{k}": cells.counts}
        return self._driver(**{k: np.ascontiguousarray(v, np.int64) if k != "work" else v for k, v in fields.items()})

    @cached_property
    def _driver(self) -> Driver:
        def each_row(s: Fields, first: Value, end: Value) -> None:
            with loop(first, end) as row:
                inputs: list[Buffer] = []
                free = STATE + s.work
                while hasattr(s, f"starts{len(inputs)}"):
                    addresses, starts, counts = (
                        getattr(s, f"{x}{len(inputs)}") for x in ("addresses", "starts", "counts")
                    )
                    inputs.append(Buffer(free, counts[row]))
                    source = addresses + starts[row]
                    with loop(inputs[-1].size) as i:
                        free[i] = STATE[source[i]]
                    free += inputs[-1].size
                self.body(Buffer(STATE + s.results[row], s.sizes[row]), free, *inputs)

        return Driver(each_row)
