"""A fit as one HTML file that needs nothing else: no script, font or image is fetched."""

from __future__ import annotations

from base64 import b64encode
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ..diagnostics import MIN_DRAWS
from ..errors import ModelError
from . import check_plots, html, panels, plots, wording
from .discrepancy import goodness_of_fit

if TYPE_CHECKING:
    import networkx as nx

    from .fit import Fit

_TABLE_ROWS = 60
_FOLDED_ROWS = 2000
_PLOTTED_NODES = 6
_PLOTTED_ARRAYS = 4
_UNSORTED_NODES = 200
_CHECKED, _FEWEST_CHECKED, MOST_CHECKED = 3, 3, 100_000  # variables, and the values in each
_DOTS_AN_INCH = 120
_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:64em;margin:2em auto;padding:0 1em}
h1{margin-bottom:0;overflow-wrap:anywhere}h2{margin-top:1.8em;border-bottom:1px solid #ddd;font-size:1.25em}
.wide{overflow-x:auto}table{border-collapse:collapse;font-size:.9em;font-variant-numeric:tabular-nums;width:100%}
th,td{padding:.2em .7em;text-align:right;white-space:nowrap;border-bottom:1px solid #eee}
thead th{border-bottom:2px solid #999}tbody th{font:1em ui-monospace,monospace}
img{display:block;max-width:100%;margin:1em auto}summary{cursor:pointer;color:#0072b2}
pre{background:#f6f6f6;padding:1em;overflow-x:auto;font-size:.9em}
"""


def report(fit: Fit, title: str, code: str, graph: nx.DiGraph | None) -> str:
    title = title.encode(errors="replace").decode()  # a file's name need not be Unicode
    sections = {"Summary": _summary(fit)}
    if fit.run.draws.values.shape[1] >= MIN_DRAWS:
        sections |= {"Convergence": _convergence(fit), "Intervals": _intervals(fit)}
        sections["Goodness of fit"] = _goodness(fit)
    sections["Model"] = (f"<pre>{escape(code)}</pre>" if code else "") + (_graph(graph) if graph else "")
    body = "\n".join(f"<h2>{name}</h2>\n{content}" for name, content in sections.items() if content)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>\n<h1>{escape(title)}</h1>"
        f"{html.paragraphs([wording.heading(fit)])}{html.banner(fit)}\n{body}\n</body></html>\n"
    )


def image(figure: Figure, description: str) -> str:
    """An `img` element that holds the figure as a PNG."""
    png = BytesIO()
    figure.savefig(png, format="png", dpi=_DOTS_AN_INCH)
    source = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" width="{figure.get_figwidth() * 96:.0f}" src="{source}">'


def _summary(fit: Fit) -> str:
    shown, total = wording.shown_columns(fit, _TABLE_ROWS), len(fit.sims.names)
    page = f'<div class="wide">{html.table(fit, shown)}</div>{html.paragraphs(wording.notes(fit, len(shown)))}'
    if len(shown) == total:
        return page
    if total <= _FOLDED_ROWS:
        more, label = np.arange(total), f"All {total:,} nodes"
    else:
        more = fit.diagnostics.worst(_FOLDED_ROWS)
        label = f"The {len(more):,} slowest nodes, slowest first"
    return f'{page}<details><summary>{label}</summary><div class="wide">{html.table(fit, more)}</div></details>'


def _convergence(fit: Fit) -> str:
    found, draws = fit.diagnostics, fit.run.draws
    columns = _plotted(fit)
    if not len(columns):
        return ""
    figure = Figure((11, 1.9 * len(columns)), layout="constrained")
    rows = figure.subplots(len(columns), 4, squeeze=False, width_ratios=[1.7, 1, 1, 1])
    for (trace, density, autocorrelation, rank), column in zip(rows, columns, strict=True):
        chains = draws.values[:, :, column]
        panels.trace(trace, chains, draws.first_iteration, draws.thin)
        panels.density(density, chains)
        panels.autocorrelation(autocorrelation, chains, 40)
        panels.rank(rank, chains)
        density.set_yticks([])
        density.locator_params(axis="x", nbins=3)
        trace.set_title(draws.names[column], loc="left", weight="bold", y=1)
    for ax in rows[:-1].flat:
        ax.set_xlabel("")
    guide = (
        "Each colour is a chain. When all is well, the traces overlap in one level band, the densities agree,"
        " the autocorrelation falls quickly to zero, and each chain's ranks are flat along the dashed line."
    )
    page = html.paragraphs([guide]) + image(figure, "Trace, density, autocorrelation and rank plots")
    if len(columns) == found.judged.sum():
        return page
    figure = Figure((8, 3.2), layout="constrained")
    plots.convergence(fit, ax=figure.subplots())
    guide = (
        f"Those are {len(columns)} of the {found.judged.sum():,} nodes that vary, the slowest among them. Below, each"
        f" node is a point, and should lie under R-hat = {fit.run.targets.rhat:g}"
        f" and to the right of ESS = {fit.run.targets.ess:g}."
    )
    return page + html.paragraphs([guide]) + image(figure, "R-hat against effective sample size")


def _plotted(fit: Fit) -> np.ndarray:
    """The slowest few columns if they fail, then the slowest of each variable, then the slowest of the rest."""
    found = fit.diagnostics
    shortfall, slowest = found.shortfall, found.worst(_PLOTTED_NODES).tolist()
    leaders = [part.start + shortfall[part].argmax() for saved, part in fit.run.draws.columns() if len(saved.cells)]
    ranked = [k for k in slowest[: _PLOTTED_NODES // 2] if found.failing[k]] + slowest[:1] + leaders + slowest
    return np.sort([k for k in dict.fromkeys(ranked) if found.judged[k]][:_PLOTTED_NODES])


def _intervals(fit: Fit) -> str:
    arrays = [saved for saved in fit.run.draws.variables if len(saved.cells) > 1]
    if not (shown := arrays[:_PLOTTED_ARRAYS]):
        return ""
    across, down = min(2, len(shown)), (len(shown) + 1) // 2
    lengths = [len(saved.cells) if len(saved.cells) <= plots.MOST_LABELS else 15 for saved in shown]
    figure = Figure((5.5 * across, (1.2 + 0.18 * max(lengths)) * down), layout="constrained")
    for k, saved in enumerate(shown, 1):
        crowded = len(saved.cells) > _UNSORTED_NODES
        ax = plots.caterpillar(fit, saved.name, sort=crowded, ax=figure.add_subplot(down, across, k))
        ax.set_title(saved.name + ", in order of median" * crowded, weight="bold")
    note = [f"The first {len(shown)} of {len(arrays)} arrays."] if len(shown) < len(arrays) else []
    return html.paragraphs(note) + image(figure, "Medians and intervals of " + ", ".join(saved.name for saved in shown))


def _goodness(fit: Fit) -> str:
    """Of the observed variables with the most data. A report must be quick, so it leaves slow checks to the user."""
    try:
        observed = fit.observed if fit.model and not fit.model.prior_only else {}
    except ModelError:  # a loaded model that can no longer be built
        return ""
    sizes = {name: int(np.count_nonzero(~np.isnan(values))) for name, values in observed.items()}
    names = sorted((x for x in sizes if sizes[x] >= _FEWEST_CHECKED), key=lambda name: -sizes[name])[:_CHECKED]
    guide = (
        "When the model fits, the replicates are as discrepant as the data, so the cloud straddles the line and p is"
        " far from 0 and 1. The residuals follow their line, and show no trend against the expected values."
        " Effects or latent states that follow each observation closely make them narrower, which is no fault."
    )
    return html.paragraphs([guide] if names else []) + "".join(_checked(fit, name, sizes[name]) for name in names)


def _checked(fit: Fit, name: str, size: int) -> str:
    variable, notes = fit.run.scoring.observed(name), []
    if len(values := np.unique(variable.data[~np.isnan(variable.data)])) == 1:
        return html.paragraphs([f"Every {name} is {values[0]:g}, as in the zeros trick, so it is not checked."])
    if size > MOST_CHECKED or not variable.at_hand:
        why = "has too many values" if size > MOST_CHECKED else "depends on nodes that were not saved"
        return html.paragraphs([f"{name} {why}, so checking it takes a while. Ask for its ppc and its residuals."])
    check = None
    for discrepancy in ("freeman-tukey" if variable.counts else "chi-square", "deviance"):
        try:
            check = goodness_of_fit(variable, discrepancy, thinned=True)
            notes = [repr(check), *["A discrepancy of single 0s and 1s detects little."] * (set(values) == {0, 1})]
            break
        except ModelError as error:
            notes = [error.message]
    figure = Figure((11 if check else 7.5, 3.7), layout="constrained")
    axes = figure.subplots(1, 3 if check else 2)
    try:
        check_plots.residuals(fit, name, ax=axes[-2:])
    except ModelError as error:
        return html.paragraphs(dict.fromkeys([*notes, error.message]))
    if check:
        check_plots.scatter(check, axes[0])
    return html.paragraphs(notes) + image(figure, f"Predictive check and residuals of {name}")


def _graph(graph: nx.DiGraph) -> str:
    figure = Figure()
    plots.draw_graph(graph, figure)
    return image(figure, "The model's graph")
