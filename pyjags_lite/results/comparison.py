"""A table that ranks fits of the same observations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ModelError, warn_user
from ..scoring.factors import CannotSum
from . import criteria
from .rows import By, Rows, shared_groups, with_rows
from .selection import listed

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit


def compare(
    fits: Mapping[str, Fit] | Sequence[Fit], criterion: str = "loo", *, conditional: bool = False, by: By | None = None
) -> pd.DataFrame:
    """Fits of the same observations, best first, by "loo", "waic", "dic" or "evidence", which gives Bayes factors.

    The options are those of `Fit.loo`. Where the fits' units differ, all are scored on the smallest groups that hold
    whole units of each.
    """
    import pandas as pd

    named = dict(fits) if isinstance(fits, Mapping) else {f"model {k}": fit for k, fit in enumerate(fits, 1)}
    if criterion not in ("loo", "waic", "dic", "evidence"):
        raise ModelError(f"The criterion must be 'loo', 'waic', 'dic' or 'evidence', not {criterion!r}.")
    if len(named) < 2:
        raise ModelError("A comparison needs at least two fits.")
    if criterion == "dic":
        return _by_dic(named, by)
    if criterion == "evidence":
        if conditional or by is not None:
            raise ModelError("The marginal likelihood is of all the data, so it takes neither conditional nor by.")
        return _by_evidence(named)
    results, places = _on_shared_rows(named, criterion, conditional, by)
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    shares = {name: np.bincount(places[name], results[name].elpd_i) for name in ranked}
    rows = []
    for name in ranked:
        result, difference = results[name], shares[name] - shares[ranked[0]]
        if result.warning:
            warn_user(f"{name}: {result.warning}")
        figures = [result.elpd, result.se, result.p, result.ic, difference.sum(), criteria.total_error(difference)]
        rows.append([*figures, not result.warning])
    table = pd.DataFrame(rows, ranked, ["elpd", "se", "p", "ic", "elpd_diff", "se_diff", "reliable"])
    table.attrs["rows"] = {name: f"{len(results[name].nodes):,} {results[name].unit}" for name in ranked}
    return table


def _by_dic(fits: Mapping[str, Fit], by: By | None) -> pd.DataFrame:
    import pandas as pd

    if by is not None:
        raise ModelError("DIC has no rows to group.", hint='Use by= with "loo" or "waic".')
    _check_same_data(fits, summed=False)
    if latent := [name for name, fit in fits.items() if fit.run.scoring.states]:
        warn_user(
            f"DIC is conditional on the latent states of {listed(latent)}, so it depends on how a model is written."
            ' Compare by "loo", which sums them out.'
        )
    table = pd.DataFrame({name: {"dic": fit.dic, "pv": fit.pv} for name, fit in fits.items()}).T.sort_values("dic")
    return table.assign(dic_diff=table["dic"] - table["dic"].min())


def _by_evidence(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Bayes factors against the best, and each model's probability if all were equally likely beforehand."""
    import pandas as pd

    _check_same_data(fits, summed=True)
    found = {}
    for name, fit in fits.items():
        try:
            found[name] = fit._evidence()
        except ModelError as error:
            raise ModelError(f"{name}: {error.message}", error.span, error.hint) from None
        if found[name].warning:
            warn_user(f"{name}: {found[name].warning}")
    ranked = sorted(found, key=lambda name: -found[name].log)
    log, se = np.array([(found[name].log, found[name].se) for name in ranked]).T
    figures = {
        "log_evidence": log,
        "se": se,
        "log_bayes_factor": log - log[0],
        "se_diff": np.append(0, np.hypot(se[1:], se[0])),
        "probability": np.exp(log - np.logaddexp.reduce(log)),
        "reliable": [not found[name].warning for name in ranked],
    }
    return pd.DataFrame(figures, ranked)


def _on_shared_rows(
    fits: Mapping[str, Fit], criterion: str, conditional: bool, by: By | None
) -> tuple[dict[str, criteria.Criterion], dict[str, np.ndarray]]:
    """Each fit's criterion, and the place of each of its rows in an order that all the fits share."""
    ignored = _check_same_data(fits, summed=not conditional)
    rows = {name: with_rows(fit.run.scoring, conditional, by, lambda own: own) for name, fit in fits.items()}
    while True:
        places, results = shared_groups(rows, ignored), {}
        try:
            for name, fit in fits.items():
                results[name] = _estimate(fit, rows[name], places[name], criterion)
                if len(results[name].nodes) < len(places[name]):
                    places[name] = np.arange(len(results[name].nodes))
            return results, places
        except CannotSum as error:  # a count has turned out to range too widely, which changes that fit's rows
            rows[name] = rows[name].given_states(error, by)


def _estimate(fit: Fit, rows: Rows, places: np.ndarray, criterion: str) -> criteria.Criterion:
    if places.max(initial=-1) + 1 < len(places):
        names = rows.names
        labels = [names[k] for k in np.unique(places, return_index=True)[1]]
        rows = replace(rows, group=places if rows.group is None else places[rows.group], labels=labels)
    return fit._criterion(criterion, rows)


def _check_same_data(fits: Mapping[str, Fit], summed: bool) -> set[str]:
    """Returns the latent states that only some fits are given, and that add nothing to the other data."""
    ranges = {name: _ranges(fit) for name, fit in fits.items()}
    (first, expected), *others = ranges.items()
    ignored = set()
    for name, found in others:
        for variable in sorted({*expected, *found}):
            if _agree(expected.get(variable), found.get(variable)):
                continue
            if summed and all(_implied(fit, variable) for key, fit in fits.items() if variable in ranges[key]):
                ignored.add(variable)
                continue
            hint = "Information criteria compare models only on the same observations, under the same names."
            raise ModelError(f"{first} and {name} do not observe the same {variable}.", hint=hint)
    return ignored


def _implied(fit: Fit, variable: str) -> bool:
    try:
        return fit.run.scoring.implied(variable)
    except CannotSum:
        return False


def _ranges(fit: Fit) -> dict[str, np.ndarray]:
    """For each observed variable, two rows: the least and the greatest value of each element, or NaN with no data."""
    found = fit.run.scoring.indirect()
    for name, values in fit.observed.items():
        seen = np.ravel(values, order="F")
        found[name] = np.where(np.isnan(seen), found.get(name, np.full((2, 1), np.nan)), seen)
    return found


def _agree(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    """An open end matches any limit, since one model's support may end where another's limit is."""
    if one is None or other is None or one.shape != other.shape or (np.isnan(one) != np.isnan(other)).any():
        return False
    both_censored = (one[0] < one[1]) & (other[0] < other[1])
    open_ended = (np.isinf(one) | np.isinf(other)) & both_censored
    opposite = (np.isinf(one) != np.isinf(other)).all(axis=0) & (np.isinf(one).sum(axis=0) == 1)
    return bool((np.isnan(one) | (one == other) | open_ended).all() and not opposite.any())
