"""How much each posterior moves when the prior, or the likelihood, is raised to a power (Kallioinen et al. 2024)."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ..diagnostics import by_blocks
from ..errors import ModelError
from .selection import select_columns

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit

_POWERS, _THRESHOLD = (0.99, 1.01), 0.05  # the paper's
_FEWEST_DRAWS = 100


def prior_sensitivity(fit: Fit, nodes: Sequence[str], priors: Sequence[str] | str | None) -> pd.DataFrame:
    import pandas as pd

    draws = fit.run.draws
    if (count := draws.values.shape[0] * draws.values.shape[1]) < _FEWEST_DRAWS:
        raise ModelError(f"Power-scaling needs at least {_FEWEST_DRAWS} draws, and this fit has {count}.")
    if not (nodes := nodes or [name for name in fit.sims.list if name != "deviance"]):
        raise ModelError("This fit has no saved nodes to check.")
    columns = select_columns(draws, nodes)
    if not fit.run.scoring.scores(True).units.count:
        raise ModelError("Power-scaling weighs the prior against the data, and this model has no observed node.")
    log_prior, scaled = fit.run.scoring.log_prior([priors] if isinstance(priors, str) else priors)
    parts = {"prior": log_prior, "likelihood": -fit.deviance / 2}
    table = pd.DataFrame(
        {name: _sensitivity(draws.values, columns, name, density) for name, density in parts.items()},
        pd.Index([draws.names[k] for k in columns], name="node"),
    )
    strong, informed = table["prior"] >= _THRESHOLD, table["likelihood"] >= _THRESHOLD
    findings = ["prior-data conflict", "strong prior, weak likelihood"]
    table["diagnosis"] = np.select([strong & informed, strong], findings, "")
    table.attrs["priors"] = scaled
    return table


def _sensitivity(values: np.ndarray, columns: np.ndarray, name: str, log_density: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    if not np.isfinite(log_density).all():
        raise ModelError(f"The {name} cannot be scaled, because its density is not finite in every draw.")
    if not np.ptp(log_density):  # a flat prior is the same at any power
        return np.zeros(len(columns))
    weights = [_weights(log_density, power) for power in _POWERS]

    def of_block(block: np.ndarray) -> list[np.ndarray]:
        found, span = np.zeros(len(block)), np.ptp(block, axis=(1, 2))
        if (varies := np.isfinite(span) & (span > 0)).any():
            some = block[varies]
            lower, upper = (np.broadcast_to(x, some.shape) for x in weights)
            found[varies] = array_stats.power_scale_sense(some, lower, upper, *_POWERS)
        return [np.where(np.isfinite(span), found, np.nan)]

    return by_blocks(of_block, values, columns)[0]


def _weights(log_density: np.ndarray, power: float) -> np.ndarray:
    """Smoothed, unless the density takes too few values to have a tail."""
    from arviz_stats.base import array_stats

    logs = (power - 1) * log_density
    with np.errstate(all="ignore"), suppress(ValueError):
        if np.isfinite(smoothed := array_stats.power_scale_lw(log_density, power, axis=(0, 1))).all():
            logs = smoothed
    return np.exp(logs - logs.max())
