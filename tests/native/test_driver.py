"""Drivers read an object's attributes through slots, and records are shared by Python and machine code."""

import numpy as np
import pytest

from pyjags_lite.native.builder import loop
from pyjags_lite.native.driver import Driver, Number, Record
from pyjags_lite.native.jit import STATE


class Counts(Record):
    calls: Number
    factor: Number = 2.0


class Scaling:
    def __init__(self, cells):
        self.cells, self.counts = np.array(cells), Counts()


def test_one_piece_of_code_serves_every_object_of_a_class():
    written = []

    @Driver
    def scale(s):
        written.append(s)
        with loop(s.cells.size) as k:
            STATE[s.cells[k]] *= s.counts.factor
        s.counts.calls += 1

    state, first, second = np.ones(4), Scaling([0]), Scaling([0, 1, 3])
    calls = scale(first), scale(second)
    second.counts.factor = 5.0
    for call in (*calls, calls[0]):
        call(state)
    assert state.tolist() == [20, 5, 1, 5] and (first.counts.calls, second.counts.calls, len(written)) == (2, 1, 1)


def test_a_misspelt_attribute_fails_when_the_code_is_written():
    with pytest.raises(AttributeError, match="cels"):
        Driver(lambda s: s.cels[0])(Scaling([0]))
