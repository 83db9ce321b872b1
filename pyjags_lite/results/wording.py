"""A fit in words and formatted figures, shared by the terminal, the notebook and the report."""

from __future__ import annotations

from math import ceil, floor, isfinite, isnan, log10
from typing import TYPE_CHECKING

import numpy as np

from ..diagnostics import MIN_DRAWS, MIN_ESS
from ..errors import ModelError
from .selection import listed
from .summary import describe

if TYPE_CHECKING:
    from .fit import Fit

SHOWN_ROWS = 40
_NAMED_NODES = 3
_LEAST_OF_A_VARIABLE = 3
_HOPELESS_SHORTFALL = 50


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def heading(fit: Fit) -> str:
    run = fit.run
    chains, draws, _ = run.draws.values.shape
    return (
        f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"
        f" (burn-in {run.n_burnin:,}, thin {run.draws.thin:,}, seed {run.seed})"
    )


def verdict(fit: Fit) -> str:
    """One line: whether the chains have converged, what else went wrong, and what to do."""
    sentences = [_convergence(fit)]
    if fit.model and fit.model.prior_only:
        sentences.append("No node is observed, so these draws are from the prior.")
    if fit.run.divergences:
        sentences.append(
            f"{counted(fit.run.divergences, 'divergent transition')} may bias the draws:"
            " try tighter priors on scales, or a non-centred form."
        )
    if fit.run.cut_priors:
        sentences += fit.run.cut_priors
    elif invalid := [f"{node} ({counted(count, 'time')})" for node, count in fit.run.invalid.items() if count]:
        sentences.append(
            f"Invalid parameters rejected a proposal, or left a draw NaN, at {listed(invalid, _NAMED_NODES)}:"
            " check that the priors allow only valid values."
        )
    return " ".join([*sentences, *_undefined(fit), *(f"Note: {note}" for note in fit.run.notes)])


def _undefined(fit: Fit) -> list[str]:
    """A sentence on the saved nodes that are NaN in some draws, which makes their summaries NaN too."""
    draws = fit.run.draws
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(np.isnan(draws.values.sum(axis=(0, 1))))
    shares = {k: share for k in suspects if (share := np.isnan(draws.values[:, :, k]).mean())}
    shares = {k: x for k, x in shares.items() if draws.names[k].partition("[")[0] not in fit.run.invalid}
    named = [f"{draws.names[k]} ({ceil(100 * shares[k])}%)" for k in sorted(shares, key=lambda k: -shares[k])]
    fix = "look for 0 / 0, a root or logarithm of a number below 0, or a subscript out of range."
    return [f"Some draws are NaN, of {listed(named, _NAMED_NODES)}: {fix}"] if named else []


def _convergence(fit: Fit) -> str:
    found, draws = fit.diagnostics, fit.run.draws
    kept = draws.values.shape[1]
    if fit.run.dead_ends:
        return f"Not converged: {fit.run.dead_ends[0]}"
    if not found.judged.any():
        return "No saved node varies, so there is no convergence to judge."
    if kept < MIN_DRAWS:
        return f"Not converged: {counted(kept, 'draw')} a chain cannot show convergence. Raise n_iter, or leave it out."
    if found.converged:
        return f"Converged: the largest R-hat is {found.max_rhat:.3f} and the smallest ESS is {_size(found.min_ess)}."
    failing = int(found.failing.sum())
    slowest = ", ".join(
        f"{draws.names[k]} (R-hat {_rhat(found.rhat[k])}, ESS {_size(found.ess[k])})"
        for k in found.worst(min(failing, _NAMED_NODES))
    )
    shortfall = found.shortfall.max()
    if shortfall > _HOPELESS_SHORTFALL and kept >= MIN_ESS:
        advice = "The chains disagree or barely move: look in their traces for several modes or unidentified nodes."
    else:
        more = kept * draws.thin * (1.5 * min(shortfall, MIN_ESS) - 1)
        unit = 10 ** floor(log10(more))
        advice = f"Run longer, for example with fit.update({ceil(more / unit) * unit}) or a larger n_iter."
    return (
        f"Not converged: {failing:,} of {counted(int(found.judged.sum()), 'node')} short of"
        f" R-hat <= {found.targets.rhat:g} and ESS >= {found.targets.ess:g}; slowest {slowest}."
        f" {fit.run.gave_up or advice}"
    )


def notes(fit: Fit, shown: int) -> list[str]:
    """The lines between a table of `shown` elements and the verdict."""
    lines = []
    if shown < (total := fit.run.draws.values.shape[2]):
        lines.append(f"Showing {shown:,} of {total:,} nodes: the first of each variable and the slowest to converge.")
    if fit.run.running:
        lines.append(f"Only the running mean and sd were kept of {listed(fit.run.running)}: see fit.mean and fit.sd.")
    if "deviance" in fit.sims.list:
        lines.append(_dic(fit))
    return lines


def _dic(fit: Fit) -> str:
    try:
        line = f"DIC = {fit.deviance.mean() + fit.pv:.1f}, with pV = var(deviance) / 2 = {fit.pv:.1f}"
        states, left_out = fit.run.scoring.states, fit.run.scoring.left_out
    except ModelError as error:  # an old fit's draws print even if its deviance cannot be worked out again
        return f"DIC is not available. {error.message}"
    line += f", conditional on the latent states {listed(states)}" if states else ""
    return line + (f", leaving out the data on {listed(left_out)}" if left_out else "")


def shown_columns(fit: Fit, limit: int | None) -> np.ndarray:
    """At most about `limit` columns: the slowest, and an equal share from the start of each variable."""
    draws = fit.run.draws
    total = draws.values.shape[2]
    if limit is None or total <= limit:
        return np.arange(total)
    sizes = np.array([len(saved.cells) for saved in draws.variables])
    room = max(0, limit - _NAMED_NODES)
    share = max((k for k in range(1, room + 1) if np.minimum(sizes, k).sum() <= room), default=1)
    # A long array shows only its start, which leaves short ones room to show whole.
    counts = np.where(sizes <= share, sizes, min(share, max(_LEAST_OF_A_VARIABLE, limit // 8)))
    first = [np.arange(part.start, part.start + n) for (_, part), n in zip(draws.columns(), counts, strict=True)]
    return np.union1d(np.concatenate(first)[:room], fit.diagnostics.worst(min(limit, _NAMED_NODES)))


def table(fit: Fit, columns: np.ndarray) -> list[list[str]]:
    """A header, and then a row of text for each column of draws."""
    draws, found, rates = fit.run.draws, fit.diagnostics, fit.acceptance
    figures = describe(draws.values, columns)
    rows = [["", *figures, "R-hat", "ESS"] + ["accept"] * bool(rates)]
    for column, values in zip(columns.tolist(), np.transpose(list(figures.values())).tolist(), strict=True):
        name = draws.names[column]
        rate = [f"{rates[name]:.0%}" if name in rates else ""] * bool(rates)
        rows.append([name, *_figures(values), _rhat(found.rhat[column]), _size(found.ess[column]), *rate])
    return rows


def text(fit: Fit, limit: int | None) -> str:
    columns = shown_columns(fit, limit)
    rows = table(fit, columns)
    first, *widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]
    for k in np.flatnonzero(np.diff(columns) > 1)[::-1]:
        lines.insert(k + 2, "...")
    if columns.max(initial=-1) + 1 < len(fit.sims.names):
        lines.append("...")
    return "\n".join([heading(fit), "", *lines, "", *notes(fit, len(columns)), fit.verdict])


def _figures(values: list[float]) -> list[str]:
    """A node's mean, sd and quantiles, all to three or four significant digits of its spread."""
    _, sd, low, *_, high = values
    spread = min(sd, high - low) or sd
    if not (isfinite(spread) and spread > 0):
        return ["NA" if isnan(value) else f"{value:.6g}" for value in values]
    decimals = 2 - floor(log10(spread / 2))
    fixed = f"z.{max(0, decimals)}f" if decimals <= 8 else ".4g"
    return [format(value, fixed if abs(value) < 1e9 else ".4g") for value in values]


def _rhat(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}" if value < 100 else f"{value:.3g}"


def _size(value: float) -> str:
    return "" if isnan(value) else str(floor(value))
