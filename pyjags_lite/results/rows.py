"""What a criterion leaves out in turn: the model's own units, the user's groups, or the units that fits share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np

from ..draws import Draws
from ..errors import ModelError, did_you_mean
from ..scoring.factors import CannotSum, components
from ..scoring.scores import Scores, Scoring
from ..scoring.units import Units, added
from .selection import listed

By = Mapping[str, Any]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Labelled(Draws):
    labels: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        return list(self.labels)


@dataclass(frozen=True, eq=False)
class Rows:
    """A fit's pointwise log-likelihood. `group` gives the row of each of its units, if `by` has grouped them."""

    scoring: Scoring
    scores: Scores
    group: np.ndarray | None = None
    labels: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return self._named(Draws(np.zeros(0), ())).names

    @property
    def elements(self) -> dict[str, np.ndarray]:
        """The row of each element of each observed variable, in column-major order, or -1."""
        group = np.append(np.arange(self.scores.units.count) if self.group is None else self.group, -1)
        return {name: group[rows.ravel(order="F")] for name, rows in self.scores.units.rows.items()}

    @property
    def count(self) -> int:
        return self.scores.units.count if self.group is None else len(self.labels)

    def given_states(self, error: CannotSum, by: By | None) -> Rows:
        return _given_states(self.scoring, error, by)

    def _values(self) -> Iterator[np.ndarray]:
        return (x if self.group is None else added(x, self.group) for x in self.scores.blocks())

    def _named(self, draws: Draws) -> Draws:
        if self.group is None:
            return replace(draws, variables=self.scores.units.variables)
        return _Labelled(draws.values, (), labels=self.labels)

    def blocks(self) -> Iterator[Draws]:
        return (self._named(Draws(values, ())) for values in self._values())

    def whole(self) -> Draws:
        return self._named(self.scoring.gathered(self._values(), self.count))

    @property
    def unit(self) -> str:
        """What the rows are, to follow their number."""
        states = self.scores.units.states
        rows = "groups" if self.group is not None else "independent units" if states else "observed nodes"
        if states:
            shared = "" if self.group is not None else ", each the observations that share latent states"
            return f"{rows}{shared}, with {listed(states)} summed out"
        return rows + (f", conditional on {listed(self.scoring.states)}" if self.scoring.states else "")


def with_rows(scoring: Scoring, conditional: bool, by: By | None, use: Callable[[Rows], T]) -> T:
    """`use` the rows asked for or, if the states cannot be summed out, rows that are conditional on them and say so."""
    if not isinstance(conditional, bool | np.bool_):
        raise ModelError(f"conditional must be True or False, not {conditional!r}.")
    try:
        return use(_rows(scoring, scoring.scores(conditional), by))
    except CannotSum as error:
        return use(_given_states(scoring, error, by))


def _given_states(scoring: Scoring, error: CannotSum, by: By | None) -> Rows:
    scores = scoring.scores(True)
    why = f"the latent states {listed(scoring.states)} cannot be summed out, because {error.message}"
    doubt = "; ".join(filter(None, [f"{why}, so it is conditional on them", scores.units.doubt]))
    return _rows(scoring, replace(scores, units=replace(scores.units, doubt=doubt)), by)


def _rows(scoring: Scoring, scores: Scores, by: By | None) -> Rows:
    return Rows(scoring, scores) if by is None else Rows(scoring, scores, *_groups(scores.units, by))


def _groups(units: Units, by: By) -> tuple[np.ndarray, list[str]]:
    """Each unit's group, and the groups' names. A unit that `by` does not reach is a group of its own."""
    import pandas as pd

    if not isinstance(by, Mapping) or not by:
        raise ModelError('by must map an observed variable to the labels of its groups, as in by={"y": site}.')
    rows, labels = (np.concatenate(x) for x in zip(*(_labels(units, *item) for item in by.items()), strict=True))
    codes, distinct = pd.factorize(labels)
    group, names = np.full(units.count, -1), Draws(np.zeros(0), units.variables).names
    group[rows] = codes
    if len(split := rows[group[rows] != codes]):
        hint = "Give groups that hold whole units" + ", or pass conditional=True" * bool(units.states)
        message = f"by puts the observations of {names[split[0]]}, which are scored together, in different groups."
        raise ModelError(message, hint=f"{hint}.")
    alone = np.flatnonzero(group < 0)
    group[alone] = len(distinct) + np.arange(len(alone))
    return group, [*map(str, distinct), *(names[k] for k in alone)]


def _labels(units: Units, name: str, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """The unit and the label of each scored element of a variable."""
    import pandas as pd

    if name not in units.rows:
        hint = did_you_mean(str(name), units.rows) or f"This model observes: {listed(units.rows) or 'nothing'}."
        raise ModelError(f"by names {name}, which is not an observed variable.", hint=hint)
    rows, labels = units.rows[name], np.asarray(given, dtype=object)
    if labels.shape not in (rows.shape, rows.shape[:1]):
        wanted = " or ".join(dict.fromkeys(map(str, (rows.shape, rows.shape[:1]))))
        raise ModelError(f"The labels of {name} have shape {labels.shape}, and need shape {wanted}.")
    labels = np.broadcast_to(labels.T, rows.T.shape)[rows.T >= 0]
    if pd.isna(labels).any():
        raise ModelError(f"Some observations of {name} have a missing label in by.")
    return rows.T[rows.T >= 0], labels


def shared_groups(fits: Mapping[str, Rows], ignored: set[str]) -> dict[str, np.ndarray]:
    """For each row of each fit, its number among the smallest groups that hold whole rows of every fit."""
    elements = {fit: rows.elements for fit, rows in fits.items()}
    (first, expected), *others = elements.items()
    names = sorted({name for each in elements.values() for name in each} - ignored)
    for name, (fit, found) in product(names, others):
        if name not in expected or name not in found or not np.array_equal(expected[name] >= 0, found[name] >= 0):
            hint = "Information criteria compare models only on the same observations, under the same names."
            raise ModelError(f"{first} and {fit} do not score the same elements of {name}.", hint=hint)
    starts, none = np.cumsum([0, *(rows.count for rows in fits.values())]), np.zeros(0, dtype=np.int64)
    scored = [np.concatenate([none, *(each[name][each[name] >= 0] for name in names)]) for each in elements.values()]
    links = np.column_stack(scored) + starts[:-1]
    group = components(links, int(starts[-1]))
    # A row of nothing but states that follow from the other data has probability 1, and can join any group.
    group[~np.isin(group, group[links])] = group[links[:1, :1]].sum()
    distinct, group = np.unique(group, return_inverse=True)
    if len(distinct) == 1 < min(rows.count for rows in fits.values()):
        hint = "Pass conditional=True to compare them observation by observation, given their latent states."
        raise ModelError(f"The units of {listed(fits)} overlap, so they have no independent rows in common.", hint=hint)
    return dict(zip(fits, np.split(group, starts[1:-1]), strict=True))
