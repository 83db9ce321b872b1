"""Guided walks of many counts abreast, which vector instructions make several times cheaper than one at a time.

Counts of one colour share no row of the density, so they are independent given the rest (Gonzalez et al. 2011). They
all step at once, one pass gives every row's new value, and each count is accepted on its own rows.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy

from ...kernels.emit import Kernel
from ...native.builder import Value, Variable, loop, select, when
from ...native.cells import gather
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.jit import STATE
from ...plates.steps import Stage, addresses_of, link
from ...posterior.density import Posterior
from ..discrete.factors import hidden_by
from ..single_site.sweep import guided_step, guided_width, shuffle_ways
from ..update import Declined, Mover, accepts

_MOST_COLOURS = 12  # each takes a pass over all the rows, so more would cost as much as single moves


class Abreast:
    """Count k is at `addresses[k]`, and is read by the `rows` from `first_row[k]`. Colour c starts at `first[c]`."""

    def __init__(
        self, posterior: Posterior, addresses: np.ndarray, reads: scipy.sparse.csr_array, colours: np.ndarray
    ) -> None:
        self._posterior, order = posterior, np.argsort(colours, kind="stable")
        self.addresses: Integers = addresses[order]
        self.first: Integers = np.searchsorted(colours[order], np.arange(colours.max() + 2))
        self.first_row: Integers = reads[order].indptr.astype(np.int64)
        self.rows: Integers = reads[order].indices.astype(np.int64)
        self.lower: Floats = posterior.space.lower[self.addresses]
        self.upper: Floats = posterior.space.upper[self.addresses]
        self.values: Integers = posterior.space.allocate(reads.shape[1])

    @cached_property
    def kernel(self) -> Kernel:
        """Puts each row of the density into the cells `values`."""
        terms = self._posterior.conditional(self._posterior.space.marks(self.addresses))
        cells = np.split(self.values, np.cumsum([x.rows for x in terms])[:-1])
        steps = [Stage.storing(own, x.value) for own, x in zip(cells, terms, strict=True)]
        return Kernel(self._posterior.fuser.arrange(steps))


def abreast(posterior: Posterior, addresses: np.ndarray) -> Abreast | Declined:
    space = posterior.space
    if hidden_by(posterior, posterior.terms)[addresses].any():
        return Declined("some counts are read by way of a stored node or an index")
    place, pairs, done = np.full(space.size, -1), [np.zeros((2, 0), dtype=np.int64)], 0
    place[addresses] = np.arange(len(addresses))
    for term in posterior.conditional(space.marks(addresses)):
        for leaf in (x for x in term.stage.references if x.op == "load"):
            counts = np.broadcast_to(place[addresses_of(link(leaf, term.rows))], term.rows)
            pairs.append(np.stack([counts, done + np.arange(term.rows)])[:, counts >= 0])
        done += term.rows
    both = np.unique(np.hstack(pairs), axis=1)
    reads = scipy.sparse.csr_array((np.ones(both.shape[1]), tuple(both)), (len(addresses), done))
    if (colours := _colours(reads)) is None:
        return Declined("too many counts meet in the same rows")
    return Abreast(posterior, addresses, reads, colours)


def _colours(reads: scipy.sparse.csr_array) -> np.ndarray | None:
    """Greedily, so that no row is read by two of a colour. A row's used colours are the bits of a number."""
    used, colours, rows = [0] * reads.shape[1], [], reads.indices.tolist()
    for start, end in zip(reads.indptr[:-1].tolist(), reads.indptr[1:].tolist(), strict=True):
        taken = 0
        for row in rows[start:end]:
            taken |= used[row]
        if (lowest := ~taken & (taken + 1)) >> _MOST_COLOURS:
            return None
        for row in rows[start:end]:
            used[row] |= lowest
        colours.append(lowest.bit_length() - 1)
    return np.array(colours)


class AbreastWalk(Mover):
    def __init__(self, counts: Abreast) -> None:
        self.counts, passes = counts, len(counts.first)
        self.evaluate: Function = counts.kernel.call
        self.width: Floats = np.full(len(counts.addresses), 3.0)
        self.tuned: Floats = np.zeros(1)  # sweeps
        self.before: Floats = np.zeros(len(counts.addresses))
        self.kept: Floats = np.zeros(len(counts.values))  # each row's value at the accepted counts
        self.cost: Number = passes * counts.kernel.cost + 60.0 * len(counts.addresses) + 4.0 * len(counts.rows)
        super().__init__(_sweep(self), width=self.width, tuned=self.tuned)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        shuffle_ways(self.width, np.arange(len(self.width)), rng)


@Driver
def _sweep(s: AbreastWalk, tuning: Value) -> Number:
    counts, values = s.counts, STATE + s.counts.values[0]
    s.evaluate()
    gather(s.kept, counts.values)
    with loop(counts.first.size - 1) as colour:
        with loop(counts.first[colour], counts.first[colour + 1]) as k:
            s.before[k] = now = STATE[counts.addresses[k]]
            there = now + guided_step(s.width[k])
            STATE[counts.addresses[k]] = select((there >= counts.lower[k]) & (there <= counts.upper[k]), there, now)
        s.evaluate()
        with loop(counts.first[colour], counts.first[colour + 1]) as k:
            gain = Variable(0.0)
            with loop(counts.first_row[k], counts.first_row[k + 1]) as j:
                gain.value += values[counts.rows[j]] - s.kept[counts.rows[j]]
            accepted = accepts(gain.value) & (STATE[counts.addresses[k]] != s.before[k])
            with when(accepted), loop(counts.first_row[k], counts.first_row[k + 1]) as j:
                s.kept[counts.rows[j]] = values[counts.rows[j]]
            with when(~accepted):
                STATE[counts.addresses[k]] = s.before[k]
            s.width[k] = guided_width(s.width[k], accepted, tuning, s.tuned[0])
    s.tuned[0] += tuning
    return s.cost
