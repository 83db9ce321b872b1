"""WAIC and PSIS-LOO from a pointwise log-likelihood."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..diagnostics import MIN_DRAWS, by_blocks
from ..diagnostics.convergence import split_chains
from ..diagnostics.mixing import dot, effective_size
from ..diagnostics.pareto import smoothed_tails, tail_lengths
from ..draws import Draws
from ..errors import ModelError, ModelWarning
from .rows import Rows
from .selection import listed
from .summary import pooled

if TYPE_CHECKING:
    import pandas as pd

_MAX_WAIC_PENALTY = 0.4  # Vehtari, Gelman and Gabry (2017)
_MIN_LOO_DRAWS = 100
_MIN_TAIL_VALUES = 5
_NEGLIGIBLE_GAP = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Criterion:
    """An estimate of the expected log predictive density (elpd), with each row's share of it.

    `nodes` name the rows, and `unit` says what they are.
    """

    name: Literal["waic", "loo"]
    nodes: list[str]
    elpd_i: np.ndarray
    p_i: np.ndarray
    warning: str
    pareto_k: np.ndarray | None = None
    unit: str = "observed nodes"

    @property
    def elpd(self) -> float:
        """Higher is better."""
        return float(self.elpd_i.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        return total_error(self.elpd_i)

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.p_i.sum())

    @property
    def ic(self) -> float:
        """-2 elpd: WAIC or LOOIC, on the scale of the deviance and DIC, where lower is better."""
        return -2 * self.elpd

    @property
    def pointwise(self) -> pd.DataFrame:
        """A row for each unit."""
        import pandas as pd

        shape = {} if self.pareto_k is None else {"pareto_k": self.pareto_k}
        return pd.DataFrame({"elpd": self.elpd_i, "p": self.p_i} | shape, index=self.nodes)

    def __repr__(self) -> str:
        rows = [
            (f"elpd_{self.name}", self.elpd, self.se),
            (f"p_{self.name}", self.p, total_error(self.p_i)),
            ("waic" if self.name == "waic" else "looic", self.ic, 2 * self.se),
        ]
        head = f"{len(self.nodes):,} {self.unit}\n{'':9} {'estimate':>10} {'se':>8}"
        lines = [f"{label:9} {value:10.1f} {error:8.1f}" for label, value, error in rows]
        return "\n".join(filter(None, [head, *lines, self.warning]))


def estimate(name: str, rows: Rows) -> Criterion:
    """The criterion "waic" or "loo" of these rows, with any doubt about them added to its warning."""
    found, doubt = waic(rows.blocks()) if name == "waic" else loo(rows.whole()), rows.scores.units.doubt
    doubt = doubt and f"{'WAIC' if name == 'waic' else 'PSIS-LOO'} is not reliable: {doubt}."
    return replace(found, unit=rows.unit, warning=" ".join(filter(None, [doubt, found.warning])))


def waic(blocks: Iterable[Draws]) -> Criterion:
    """Watanabe's criterion, with the sample variance of each log-likelihood as its penalty, as in R's loo.

    The pointwise log-likelihood comes a few draws at a time, so that all of it is never in memory.
    """

    def of_block(block: np.ndarray) -> list[np.ndarray]:
        rows = pooled(block)
        return [_log_mean_exp(rows), rows.mean(axis=1), rows.var(axis=1)]

    count, mean, squares, total = 0, np.zeros(1), np.zeros(1), np.full(1, -np.inf)
    for log_likelihood in blocks:
        values = _checked(log_likelihood, "WAIC", 1)
        new, (fitted, centre, variance) = values.shape[0] * values.shape[1], by_blocks(of_block, values)
        squares = squares + new * variance + (centre - mean) ** 2 * count * new / (count + new)
        mean, total = mean + (centre - mean) * new / (count + new), np.logaddexp(total, fitted + np.log(new))
        count += new
    if count < 2:
        raise ModelError(f"WAIC needs at least 2 draws, and this fit has {count}.")
    fitted, penalty = total - np.log(count), squares / (count - 1)
    doubt = _doubt(log_likelihood, "p_waic", penalty, _MAX_WAIC_PENALTY)
    warning = doubt and f"WAIC may be unreliable: {doubt}. Try fit.loo()."
    return Criterion("waic", log_likelihood.names, fitted - penalty, penalty, warning)


def loo(log_likelihood: Draws) -> Criterion:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2024)."""

    values = _checked(log_likelihood, "PSIS-LOO", _MIN_LOO_DRAWS)
    elpd, penalty, shape = by_blocks(_left_out, values)
    limit = min(0.7, 1 - 1 / np.log10(values.shape[0] * values.shape[1]))
    doubt = _doubt(log_likelihood, "Pareto k", shape, limit)
    advice = "These observations sway the fit: check them, try a more robust model, or refit without each."
    warning = doubt and f"PSIS-LOO may be unreliable: {doubt}. {advice}"
    return Criterion("loo", log_likelihood.names, elpd, penalty, warning, shape)


def _left_out(block: np.ndarray) -> list[np.ndarray]:
    """The elpd, the penalty and the Pareto k of each row of a block of log-likelihoods."""
    top = block.max(axis=(1, 2))
    likelihood = block - top[:, None, None]
    np.exp(likelihood, out=likelihood)  # in place, here and below, since fresh memory costs more than the arithmetic
    fitted, rows = top + np.log(likelihood.mean(axis=(1, 2))), pooled(block)
    draws = rows.shape[1]
    # Capped, so that the tail that is smoothed is never shorter than the one examined for ties.
    efficiency = np.minimum(np.nan_to_num(_effective_draws(likelihood) / draws, nan=1.0), 1)
    lengths = tail_lengths(draws, efficiency)
    reach = lengths.max() + 1
    rows.partition(reach)
    rows[:, :reach].sort()
    least, weights = rows[:, 0], np.subtract(rows[:, :1], rows, out=pooled(likelihood))
    np.exp(weights, out=weights)
    total, tail = weights.sum(axis=1), weights[:, :reach]
    smooth, shape = smoothed_tails(tail, lengths)
    # Each weight times its likelihood is 1, but for what smoothing has changed.
    products = draws + np.where(smooth == tail, 0, smooth / tail - 1).sum(axis=1)
    smoothed = least + np.log(products / (total + (smooth - tail).sum(axis=1)))
    # Under discrete unknowns, or none, the largest weights take few values and have no Pareto tail to fit.
    values = (np.diff(rows[:, : int(min(draws / 5, 3 * np.sqrt(draws)))]) > _NEGLIGIBLE_GAP).sum(axis=1)
    usable = (values >= _MIN_TAIL_VALUES) & np.isfinite(smoothed + shape)
    # Those get plain importance sampling, with a k of 0 if many draws share the weight and of Inf if few do.
    shared = total**2 / dot(weights, weights) >= min(_MIN_LOO_DRAWS, draws / 2)
    elpd = np.where(usable, smoothed, least - np.log(total / draws))
    return [elpd, fitted - elpd, np.where(usable, shape, np.where(shared, 0, np.inf))]


def _effective_draws(block: np.ndarray) -> np.ndarray:
    """`ess_mean` of numbers up to 1, without its copies."""
    return effective_size(split_chains(block)) if block.shape[2] >= MIN_DRAWS else np.full(len(block), np.nan)


def heeded(criterion: Criterion) -> Criterion:
    """Emit the criterion's warning, if it has one, at the line that called the `Fit` method."""
    if criterion.warning:
        warnings.warn(criterion.warning, ModelWarning, stacklevel=3)
    return criterion


def _checked(log_likelihood: Draws, criterion: str, least: int) -> np.ndarray:
    values = log_likelihood.values
    chains, draws, nodes = values.shape
    if not nodes:
        raise ModelError(f"{criterion} needs observed nodes, and this model has none.")
    if chains * draws < least:
        raise ModelError(f"{criterion} needs at least {least} draws, and this fit has {chains * draws}.")
    with np.errstate(all="ignore"):
        finite = np.isfinite(values.sum(axis=(0, 1)))
    if not finite.all():
        names = listed([log_likelihood.names[k] for k in np.flatnonzero(~finite)], 5)
        raise ModelError(f"{criterion} is undefined: the log-likelihood of {names} is not finite in every draw.")
    return values


def _doubt(log_likelihood: Draws, label: str, figures: np.ndarray, limit: float) -> str:
    """Names the nodes whose figure passes the limit, worst first; empty if none does."""
    doubtful = np.flatnonzero(figures > limit)
    nodes = [f"{log_likelihood.names[k]} ({figures[k]:.2f})" for k in doubtful[np.argsort(-figures[doubtful])]]
    return f"{label} is above {limit:.2g} for {listed(nodes, 5)}" if nodes else ""


def _log_mean_exp(rows: np.ndarray) -> np.ndarray:
    top = rows.max(axis=1)
    return top + np.log(np.exp(rows - top[:, None]).mean(axis=1))


def total_error(terms: np.ndarray) -> float:
    return float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else np.nan
