"""Results in the shapes and under the names of rjags, R2jags and jagsUI.

An R object with attributes crosses as a dictionary of the arguments of R's `structure`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..draws import Draws, Saved
from ..engine.monitor import DEVIANCE
from ..results import Fit
from ..results.sims import shaped
from ..results.summary import describe
from . import chains
from .monitors import Monitor

_JAGSUI_NAMES = {"2.5%": "q2.5", "25%": "q25", "50%": "q50", "75%": "q75", "97.5%": "q97.5"}


def structure(value: Any, kind: str | list[str] | None = None, **attributes: Any) -> dict[str, Any]:
    return {".Data": value, **attributes, "class": kind}


def plain(values: Any) -> Any:
    """Without dimensions, unless it has two or more."""
    if isinstance(values, str):
        return values
    values = np.atleast_1d(values)
    return values if values.ndim > 1 else structure(values, dim=None)


def _table(values: np.ndarray, rows: list[str] | None, columns: list[str]) -> dict[str, Any]:
    return structure(values, dimnames=[rows, columns])


def mcmc_list(values: np.ndarray, names: list[str], first: int, thin: int) -> dict[str, Any]:
    """coda's object, from values shaped (chains, draws, columns)."""
    span = [float(first), float(first + thin * (values.shape[1] - 1)), float(thin)]
    return structure([structure(x, "mcmc", dimnames=[None, names], mcpar=span) for x in values], "mcmc.list")


def mcarray(monitor: Monitor, last: int) -> dict[str, Any]:
    values, span = monitor.array, [float(monitor.first), float(last), float(monitor.thin)]
    axes = [""] * (values.ndim - len(monitor.axes)) + monitor.axes
    return structure(
        values,
        "mcarray",
        dim=structure(list(values.shape), names=axes),
        varname=monitor.text,
        type=monitor.type,
        iterations=structure(span, names=["start", "end", "thin"]),
    )


def by_node(monitor: Monitor) -> dict[str, Any]:
    return structure(monitor.array, "mcarray", dim=None, names=monitor.names)


def _figures(fit: Fit) -> dict[str, np.ndarray]:
    """The columns of jagsUI's summary. `f` is the share of the draws that have the sign of the mean."""
    values = fit.run.draws.values
    figures = describe(values) | {"Rhat": fit.diagnostics.rhat, "n.eff": np.round(fit.diagnostics.ess)}
    positive, unknown = (values >= 0).mean(axis=(0, 1)), np.isnan(figures["mean"])
    figures["overlap0"] = np.where(unknown, np.nan, (figures["2.5%"] <= 0) & (figures["97.5%"] >= 0))
    figures["f"] = np.where(unknown, np.nan, np.where(figures["mean"] >= 0, positive, 1 - positive))
    return figures


def _stacked(draws: Draws) -> np.ndarray:
    return draws.values.reshape(draws.values.shape[0] * draws.values.shape[1], -1)


def jagsui_fields(fit: Fit, figures: dict[str, np.ndarray], asked: Sequence[str], untabled: Sequence[str]) -> Any:
    """The variables come in the order in which they were asked for, and one of a single element has no dimension."""
    draws, rows = fit.run.draws, _stacked(fit.run.draws)
    places = {name: k for k, name in enumerate(dict.fromkeys(x.partition("[")[0].strip() for x in asked))}
    parts = sorted(draws.columns(), key=lambda x: (x[0].name == DEVIANCE, places.get(x[0].name, len(places))))
    order = [k for _, part in parts for k in range(part.start, part.stop)]
    tabled = [k for saved, part in parts if saved.name not in untabled for k in range(part.start, part.stop)]

    def by_variable(values: np.ndarray) -> dict[str, Any]:
        return {
            saved.name: plain(values[..., part.start])
            if len(saved.cells) == 1
            else shaped(_trimmed(saved), values[..., part])
            for saved, part in parts
        }

    table = np.column_stack(list(figures.values()))[tabled]
    return {
        "sims.list": by_variable(rows),
        **{_JAGSUI_NAMES.get(name, name): by_variable(column) for name, column in figures.items()},
        "summary": _table(table, [draws.names[k] for k in tabled] or None, list(figures)),
        "samples": mcmc_list(
            draws.values[:, :, order], [draws.names[k] for k in order], draws.first_iteration, draws.thin
        ),
    }


def bugs_output(fit: Fit, figures: dict[str, np.ndarray]) -> dict[str, Any]:
    """R2jags's `BUGSoutput`. A vector has only the elements that were saved, and a constant has an R-hat of 1."""
    draws, rows = fit.run.draws, _stacked(fit.run.draws)
    columns = {name: values for name, values in figures.items() if name not in ("overlap0", "f")}
    columns |= {name: np.where(figures["sd"] == 0, 1.0, figures[name]) for name in ("Rhat", "n.eff")}

    def by_variable(values: np.ndarray) -> dict[str, np.ndarray]:
        return {saved.name: shaped(_squeezed(saved), values[..., part]) for saved, part in draws.columns()}

    return {
        "n.keep": draws.values.shape[1],
        "n.sims": len(rows),
        "sims.array": structure(fit.sims.array, dimnames=[None, None, draws.names]),
        "sims.list": by_variable(rows),
        "sims.matrix": _table(rows, None, draws.names),
        "summary": _table(np.column_stack(list(columns.values())), draws.names, list(columns)),
        "mean": by_variable(figures["mean"]),
        "sd": by_variable(figures["sd"]),
        "median": by_variable(figures["50%"]),
        "root.short": [saved.name for saved in draws.variables],
        "last.values": [state(x) for x in chains.unknowns(fit.model)],
        "program": "jags",
    }


def _trimmed(saved: Saved) -> Saved:
    """With extents that end at the last saved element."""
    places = np.unravel_index(saved.cells, saved.shape, order="F")
    shape = tuple(int(x.max()) + 1 for x in places)
    return Saved(saved.name, shape, np.ravel_multi_index(places, shape, order="F"))


def _squeezed(saved: Saved) -> Saved:
    count = len(saved.cells)
    return saved if len(saved.shape) > 1 and count > 1 else Saved(saved.name, (count,), np.arange(count))


def state(values: dict[str, Any], internal: bool = False) -> dict[str, Any]:
    return {name: plain(x) for name, x in values.items() if internal or name not in (chains.NAME, chains.STATE)}


def fit_fields(fit: Fit, asked: Sequence[str], untabled: Sequence[str], n_adapt: int) -> dict[str, Any]:
    """Both packages' fields. Their counts of iterations leave out the `n_adapt` that came first."""
    draws, figures = fit.run.draws, _figures(fit)
    (n_chains, kept, _), burnin = draws.values.shape, float(fit.run.n_burnin - n_adapt)
    counts = {"n.chains": n_chains, "n.iter": burnin + kept * draws.thin, "n.burnin": burnin, "n.thin": draws.thin}
    has_dic = DEVIANCE in fit.sims.list
    criteria = {"pV": fit.pv, "pD": fit.pv, "DIC": fit.dic} if has_dic else {}
    bugs = counts | bugs_output(fit, figures) | {"isDIC": has_dic, "DICbyR": has_dic} | criteria
    names = list(asked) or [saved.name for saved in draws.variables]
    names += [DEVIANCE] * (has_dic and DEVIANCE not in names)
    return {
        **jagsui_fields(fit, figures, asked, untabled),
        **(criteria or {"DIC": False}),
        "BUGSoutput": structure(bugs, ["jagslite_bugs", "bugs"]),
        "parameters.to.save": names,
        "parameters": names,
        "n.iter": counts["n.iter"],
        "mcmc.info": counts | {"n.adapt": n_adapt, "n.samples": n_chains * kept, "sufficient.adapt": True},
        "calc.DIC": has_dic,
        "converged": bool(fit.converged),
        "seed": float(fit.seed),
    }
