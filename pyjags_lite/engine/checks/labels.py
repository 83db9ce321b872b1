"""A note on labels that can be exchanged, as a mixture's can, from the search for modes or from the draws."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...samplers.modes.search import Modes
from .evidence import Evidence, some

_APART, _ALIKE = 3.0, 0.5  # standard deviations between two means
_MOST_MOVED = 200  # columns, among more of which some would match by chance


def _swapped(values: np.ndarray) -> np.ndarray:
    """The columns whose means and sds in the first chain are each other's in another."""
    means, sds = values.mean(axis=1), values.std(axis=1)
    for mean, sd in zip(means[1:], sds[1:], strict=True):
        moved = np.flatnonzero((abs(mean - means[0]) > _APART * np.maximum(sd, sds[0])) & (sd * sds[0] > 0))
        if len(moved) <= _MOST_MOVED:
            here, width = means[0, moved, None], sds[0, moved, None]
            takes = (abs(here - mean[moved]) < _ALIKE * width) & (abs(np.log(width / sd[moved])) < _ALIKE)
            while len(moved) and not (both := takes.any(axis=0) & takes.any(axis=1)).all():
                moved, takes = moved[both], takes[both][:, both]
            if len(moved):
                return moved
    return np.zeros(0, dtype=np.int64)


def _exchanged(evidence: Evidence, modes: Modes) -> list[str]:
    """The variables that change with the free coordinates that the search saw exchanged."""
    target, posterior = modes.target, evidence.compiled.posterior
    state = evidence.space.state(posterior.carry(evidence.lasts[0].copy()))
    target.unconstrain(state)
    target.constrain(state)
    before = state.copy()
    state[target.free[np.flatnonzero(modes.exchanged)]] += 0.5
    target.constrain(state)
    return list(dict.fromkeys(x.variable.name for x in posterior.plates if (state != before)[x.unknowns].any()))


def labels(evidence: Evidence) -> Iterator[str]:
    fix = "order them, for example with sort(), or save only what does not depend on the labels."
    if evidence.thinned.shape[1] > 1 and len(columns := _swapped(evidence.thinned)):
        yield f"The labels of {some([evidence.draws.names[k] for k in columns])} are switched between chains: {fix}"
    elif (modes := evidence.compiled.analysis.modes) and modes.exchanged.any():
        saved = {x.name for x in evidence.draws.variables}
        if names := [x for x in _exchanged(evidence, modes) if x in saved]:
            yield f"The labels of {some(names)} can switch without changing the fit: {fix}"
