"""Exact checks of the updates that move linked counts, for `Checker`."""

import copy
import math
from types import SimpleNamespace

import numpy as np

from pyjags_lite.native.driver import Driver
from pyjags_lite.samplers.counts.abreast import Abreast
from pyjags_lite.samplers.counts.lattice import Passage
from pyjags_lite.samplers.single_site.blankets import refresh, run


def _assert_same(found, expected, what, size=0.0):
    found, expected = (x if x < math.inf else -math.inf for x in (found, expected))
    assert found == expected or abs(found - expected) < 1e-7 * (1 + abs(size)), f"{what}: {found} for {expected}"


@Driver
def _blanket(s, move):
    refresh(s.blankets)
    return run(s.blankets, s.blankets.runs, s.blankets.first[move], s.blankets.first[move + 1])


def check_relaxed_counts(checker, update):
    """The relaxed density is free, but its three forms must agree, and the test must be on the density as written."""
    relaxed, rng, _ = update.relaxed, checker.rng, update.mover()
    passage, score = Passage(relaxed, update.blankets).call, _blanket(blankets=update.blankets)
    density, written = relaxed.kernel.call, checker.density(checker.truth)

    def corrected(state):
        correction = update.correction.call(checker.fresh(state))
        return correction + density(checker.fresh(state)) if correction > -math.inf else -math.inf

    update.entry.call(state := checker.fresh(checker.truth))
    _assert_same(corrected(state), written, "true density", written)
    state[relaxed.counts] = np.nan  # nothing relaxed may read them
    update.exit.call(back := checker.fresh(state))
    np.testing.assert_array_equal(back[relaxed.counts], checker.truth[relaxed.counts], "entry and exit")

    state = checker.fresh(state)
    assert math.isfinite(passage(state, rng, 0)), "no passage to real numbers"
    assert (state[relaxed.coordinates] % 1 != 0).all()
    here = density(checker.fresh(state))
    for move in rng.permutation(len(relaxed.coordinates))[:8].tolist():
        moved = state.copy()
        moved[relaxed.coordinates[move]] += rng.uniform(-0.4, 0.4)
        if relaxed.space.lower[at := relaxed.coordinates[move]] < moved[at] < relaxed.space.upper[at]:
            change = score(checker.fresh(moved), None, move) - score(checker.fresh(state), None, move)
            _assert_same(change, density(checker.fresh(moved)) - here, f"blanket of coordinate {move}", here)

    if math.isfinite(passage(back := checker.fresh(state), rng, 1)):
        update.exit.call(back)
        assert (back[relaxed.counts] % 1 == 0).all()
        lower, upper = relaxed.space.lower[relaxed.counts], relaxed.space.upper[relaxed.counts]
        inside = ((lower <= back[relaxed.counts]) & (back[relaxed.counts] <= upper)).all()
        expected = checker.density(back) if inside else -math.inf
        _assert_same(corrected(back), expected, "true density", written)

    real = copy.copy(checker)
    real.truth, real._compiled_density = state, density
    real.check_joint(SimpleNamespace(mover=list, target=update.target, left_out=update.left_out, left_aside=()))
    checker.done["relaxed counts"] += 1


def check_totals(checker, update):
    """Each move's cone gives the change in the density as written, at the counts that the totals imply."""
    totals, _ = update.totals, (update.mover(), update.totals.kernel)
    score, space = _blanket(blankets=update.sweep.blankets), totals.space
    update.entry.call(state := checker.fresh(checker.truth))
    before, cells = checker.density(checker.truth), update.sweep.counted
    for move in checker.rng.permutation(len(cells))[:12].tolist():
        moved = checker.fresh(state)
        moved[cells[move]] += checker.rng.choice([-2, -1, 1, 2])
        if not space.lower[cells[move]] <= moved[cells[move]] <= space.upper[cells[move]]:
            continue
        change = score(moved.copy(), None, move) - score(checker.fresh(state), None, move)
        update.exit.call(moved)
        update.entry.call(again := checker.fresh(moved))
        reached = (again[totals.coordinates] == moved[totals.coordinates]).all()  # unless a step left its range
        _assert_same(change, checker.density(moved) - before if reached else -math.inf, f"total {move}", before)
    if isinstance(update.abreast, Abreast):
        _check_abreast(checker, update, state)
    checker.done["running totals"] += 1


def _check_abreast(checker, update, state):
    """When a whole colour steps, each count's rows change by what its step alone would do to the density."""
    counts, density = update.abreast, update.totals.kernel.call
    here = density(checker.fresh(state))
    counts.kernel.call(before := checker.fresh(state))
    for colour in np.split(np.arange(len(counts.addresses)), counts.first[1:-1]):
        together, cells = checker.fresh(state), counts.addresses[colour]
        steps = checker.rng.choice([-1, 1], len(colour))
        together[cells] = np.clip(together[cells] + steps, counts.lower[colour], counts.upper[colour])
        counts.kernel.call(together)
        for k, cell in zip(colour[:6], cells, strict=False):
            alone, rows = (
                checker.fresh(state),
                counts.values[counts.rows[counts.first_row[k] : counts.first_row[k + 1]]],
            )
            alone[cell] = together[cell]
            with np.errstate(invalid="ignore"):
                _assert_same((together[rows] - before[rows]).sum(), density(alone) - here, f"rows of count {k}", here)
    checker.done["counts abreast"] += 1
