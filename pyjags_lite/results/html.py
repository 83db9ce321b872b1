"""A fit's summary as HTML, for notebooks and the report. All text is escaped here."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from . import wording

if TYPE_CHECKING:
    from .fit import Fit

# Translucent, to suit light and dark notebooks alike.
_GOOD, _BAD = "background:rgba(0,158,115,.14)", "background:rgba(213,94,0,.16)"


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def banner(fit: Fit) -> str:
    fine = fit.converged and not (fit.run.divergences or fit.run.cut_priors or any(fit.run.invalid.values()))
    return f'<p style="padding:.6em .9em;border-radius:4px;{_GOOD if fine else _BAD}">{escape(fit.verdict)}</p>'


def table(fit: Fit, columns: np.ndarray) -> str:
    """The summary of some columns, with the rows that have not converged tinted."""
    header, *rows = wording.table(fit, columns)
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "\n".join(
        (f'<tr style="{_BAD}">' if failing else "<tr>")
        + f'<th style="text-align:left">{escape(name)}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
        for (name, *cells), failing in zip(rows, fit.diagnostics.failing[columns], strict=True)
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>"


def overview(fit: Fit, limit: int) -> str:
    columns = wording.shown_columns(fit, limit)
    notes = paragraphs(wording.notes(fit, len(columns)))
    return f"<div>{paragraphs([wording.heading(fit)])}{table(fit, columns)}{notes}{banner(fit)}</div>"
