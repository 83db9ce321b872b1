"""The lectures as one HTML page that fetches nothing, with each figure and table also a file of its own."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from ..files import write_csv
from .lecture import Cell, Prose

PAGE = "index.html"
_TITLE = "Bayesian GLMs and the Metropolis algorithm"
_DOTS_AN_INCH, _WIDE_INCHES = 130, 9
_STYLE = """
body{font:17px/1.55 system-ui,sans-serif;color:#222;background:#fff;max-width:82em;margin:2em auto;padding:0 1.2em}
h1{margin:0}h2{margin:2.2em 0 .4em;padding:.5em .7em;background:#0072b2;color:#fff;border-radius:4px}
h3{margin:2em 0 .3em;font-size:1.35em;border-bottom:2px solid #0072b2}h4{margin:1.8em 0 .2em;font-size:1.1em}
p{max-width:50em;margin:.5em 0}a{color:#0072b2}nav a{display:block}nav .h3{margin-left:1.5em}
code{font-size:.9em;background:#f2f2f2;padding:0 .2em;border-radius:3px}
.cell{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:1em 1.6em;align-items:start;margin:1em 0}
.cell.wide{grid-template-columns:minmax(0,1fr)}@media(max-width:70em){.cell{grid-template-columns:minmax(0,1fr)}}
pre{font-size:12.5px;line-height:1.45;margin:0 0 .8em;padding:.8em 1em;white-space:pre-wrap;overflow-wrap:anywhere}
.code pre{background:#f6f7f9;border-radius:4px;margin:0}.result>pre{border-left:3px solid #ccc;padding:.2em 1em}
figure{margin:0 0 .8em;overflow-x:auto}figcaption{font-size:.75em}img{display:block;max-width:100%}
table{border-collapse:collapse;font-size:.85em;font-variant-numeric:tabular-nums}
th,td{padding:.25em .55em;text-align:right;border-bottom:1px solid #e5e5e5}td,tbody th{white-space:nowrap}
thead th{border-bottom:2px solid #999;vertical-align:bottom}tbody th{text-align:left}.slide{background:#eaf3f9}
.note{background:#fff3d6;border-left:4px solid #e69f00;padding:.3em .8em;margin:0 0 .8em;font-size:.8em}
@media print{.cell{break-inside:avoid}h2{break-before:page}nav,figcaption{display:none}}
"""


def write_page(parts: list[Prose | Cell], notes: Mapping[str, str], folder: Path) -> None:
    """`notes` go beside the results of the cells that they name."""
    blocks = [_prose(x.text) if isinstance(x, Prose) else _cell(x, notes.get(x.name, ""), folder) for x in parts]
    body = "\n".join(blocks)
    headings = re.findall(r'<(h[23]) id="(.*?)">(.*?)</', body)
    contents = "".join(f'<a class="{level}" href="#{anchor}">{text}</a>' for level, anchor, text in headings)
    page = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width,initial-scale=1"><title>{_TITLE}</title>'
        f"<style>{HtmlFormatter(style='friendly', nobackground=True).get_style_defs('.code')}{_STYLE}</style></head>"
        f"<body><h1>{_TITLE}</h1><p>Each result was made by the code beside it, run in order from the top of its "
        f"lecture.</p><nav>{contents}</nav>\n{body}\n</body></html>\n"
    )
    (folder / PAGE).write_text(page, encoding="utf-8")


def _prose(text: str) -> str:
    """Headings, paragraphs and `code`: all the Markdown that the lectures use."""
    blocks = []
    for block in text.split("\n\n"):
        words = re.sub(r"`(.*?)`", r"<code>\1</code>", escape(" ".join(block.lstrip("#").split())))
        if depth := len(block) - len(block.lstrip("#")):
            anchor = f' id="{"-".join(re.findall("[a-z0-9]+", words.lower()))}"' * (depth < 3)
            blocks.append(f"<h{depth + 1}{anchor}>{words}</h{depth + 1}>")
        else:
            blocks.append(f"<p>{words}</p>")
    return "\n".join(blocks)


def _cell(cell: Cell, note: str, folder: Path) -> str:
    results = [f'<p class="note">{escape(note)}</p>'] * bool(note)
    results += [_figure(figure, folder / _numbered(cell.name, k, "png")) for k, figure in enumerate(cell.figures)]
    tables = 0
    for shown in cell.printed:
        if isinstance(shown, pd.DataFrame):
            results.append(_table(shown, folder / _numbered(cell.name, tables, "csv")))
            tables += 1
        elif str(shown) != note:
            results.append(f"<pre>{escape(str(shown).strip())}</pre>")
    wide = not results or any(figure.get_figwidth() > _WIDE_INCHES for figure in cell.figures)
    code = highlight(cell.code, PythonLexer(), HtmlFormatter(cssclass="code"))
    return (
        f'<div class="cell{" wide" * wide}" id="{cell.name}">{code}<div class="result">{"".join(results)}</div></div>'
    )


def _numbered(name: str, k: int, suffix: str) -> str:
    return f"{name}-{k + 1}.{suffix}" if k else f"{name}.{suffix}"


def _captioned(content: str, file: Path) -> str:
    return f'<figure>{content}<figcaption><a href="{file.name}">{file.name}</a></figcaption></figure>'


def _figure(figure: Figure, file: Path) -> str:
    figure.savefig(file, dpi=_DOTS_AN_INCH)
    drawn = (ax for ax in figure.axes if ax.get_xlabel() and ax.get_ylabel())
    description = "; ".join(dict.fromkeys(f"{ax.get_ylabel()} against {ax.get_xlabel()}" for ax in drawn))
    source = f"data:image/png;base64,{b64encode(file.read_bytes()).decode()}"
    return _captioned(
        f'<img alt="{escape(description)}" width="{figure.get_figwidth() * 100:.0f}" src="{source}">', file
    )


def _table(table: pd.DataFrame, file: Path) -> str:
    labelled = table.index.name is not None or not isinstance(table.index, pd.RangeIndex)
    table = table.reset_index(names=table.index.name or "variable") if labelled else table
    rows = list(table.itertuples(index=False, name=None))
    write_csv(file, table.columns, rows)

    def line(cells: Any, tags: list[str]) -> str:
        marks = [' class="slide"' * name.startswith("slide") for name in table.columns]
        parts = zip(tags, marks, _rounded(cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{mark}>{escape(cell)}</{tag}>' for tag, mark, cell in parts)}</tr>"

    tags = ["th"] * labelled + ["td"] * (table.shape[1] - labelled)
    head, body = line(table.columns, ["th"] * len(tags)), "".join(line(row, tags) for row in rows)
    return _captioned(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>", file)


def _rounded(row: Sequence[Any]) -> list[str]:
    """Three figures, which in a row of ratios just above 1 are those after the 1."""
    numbers = [cell for cell in row if isinstance(cell, float)]
    near_one = numbers and 1 < min(numbers) <= max(numbers) < 1.1
    form = "#.3g" if not near_one else ".5f" if min(numbers) < 1.01 else ".4f"
    return [format(cell, form).rstrip(".") if isinstance(cell, float) else str(cell) for cell in row]
