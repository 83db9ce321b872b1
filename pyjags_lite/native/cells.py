"""Copy values between arrays and cells of the state, in machine code."""

from __future__ import annotations

import numpy as np

from .builder import Value, loop
from .driver import Driver, Fields, Floats, Integers
from .jit import STATE, Call, Calls


def gather(values: Floats, addresses: Integers) -> None:
    """Staged: copy cells out of the state."""
    with loop(addresses.size) as k:
        values[k] = STATE[addresses[k]]


def scatter(values: Floats, addresses: Integers) -> None:
    """Staged: copy values into cells of the state."""
    with loop(addresses.size) as k:
        STATE[addresses[k]] = values[k]


@Driver
def _each_row(s: Fields, rows: Value, argument: Value) -> None:
    with loop(rows) as row:
        scatter(s.given + row * s.inputs.size, s.inputs)
        result = s.found + row * (1 + s.outputs.size)
        with s.calls.each() as call:
            result[0] = call(argument)
        gather(result + 1, s.outputs)


class RowByRow:
    """Runs some calls for each row of values that the cells `inputs` are given, and collects the cells `outputs`."""

    def __init__(self, calls: list[Call], inputs: np.ndarray, outputs: np.ndarray) -> None:
        self._calls, self._inputs, self._outputs = Calls(calls), inputs, outputs
        self._given: Floats = np.zeros(0)

    def __call__(
        self, given: np.ndarray, state: np.ndarray, rng: np.random.Generator | None = None, argument: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last call's results and the outputs, which are good until it is next called."""
        if not len(self._given) >= len(given) > 0:
            self._given, self._found = np.empty(given.shape), np.empty((len(given), 1 + len(self._outputs)))
            cells = {"inputs": self._inputs, "outputs": self._outputs}
            self._call = _each_row(calls=self._calls, given=self._given, found=self._found, **cells)
        self._given[: len(given)] = given
        self._call(state, rng, len(given), argument)
        return self._found[: len(given), 0], self._found[: len(given), 1:]
