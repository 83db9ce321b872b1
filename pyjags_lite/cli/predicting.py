"""`pyjags-lite add`, `predict` and `priors`."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..draws import Draws
from ..errors import ModelError
from ..files import Dataset, load_data, read_text, write_csv
from ..results import Fit, Sims
from ..results.selection import select_columns
from ..results.summary import describe
from .answers import Answer, figure_in, opened
from .out_folder import CODES, CODES_HEADER
from .terminal import note

_SAID = re.compile(r'\b(new|same)=("[^"]*"|\[[^\]]*\])')
_MOST_PANELS = 12


def _check_new(path: Path | None) -> None:
    if path and path.exists():
        raise ModelError(f"{path} already exists.", hint="Choose another name.")


def _summary(draws: Draws, columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(describe(draws.values, columns), pd.Index([draws.names[k] for k in columns], name="node"))


def add_nodes(answer: Answer, path: Path, nodes: list[str], save: Path | None) -> None:
    _check_new(save)
    fit = opened(path).add(*nodes)
    if save:
        fit.save(save)
    answer.table(_summary(fit.run.draws, select_columns(fit.run.draws, nodes)))


def predict_node(answer: Answer, path: Path, node: str, data: Sequence[Path], numbers: Sequence[tuple[str, Any]],
                 columns: Sequence[tuple[str, str]], new: list[str], same: list[str], along: str | None,
                 draws: Path | None) -> None:  # fmt: skip
    _check_new(draws)
    fit, files = opened(path), load_data(list(data)).renamed(dict(columns))
    files = _recoded(files, (path if path.is_dir() else path.parent) / CODES)
    dataset = Dataset((files.entries | load_data(dict(numbers)).entries).values())
    try:
        predicted = fit.predictions(node, dataset if dataset.entries else None, new=new, same=same)
    except ModelError as error:
        raise ModelError(error.message, error.span, _SAID.sub(_as_option, error.hint)) from None
    answer.table(_summary(predicted, np.arange(predicted.values.shape[2])))
    if draws:
        write_csv(draws, predicted.names, predicted.values.reshape(-1, predicted.values.shape[2]))
    if answer.plot:
        _draw(answer, fit, predicted, _covariate(fit, dataset, along, predicted), along or "element")


def _as_option(said: re.Match[str]) -> str:
    return f"--{said[1]} " + ",".join(re.findall(r'"([^"]*)"', said[2]))


def _recoded(dataset: Dataset, path: Path) -> Dataset:
    """With the numbers that the fit's labels were given, and the next ones for new labels."""
    header, *rows = csv.reader(io.StringIO(read_text(path))) if path.is_file() else [[]]
    fitted: dict[str, dict[str, int]] = {}
    for name, code, label in (x for x in rows if header == list(CODES_HEADER) and len(x) == 3 and x[1].isdecimal()):
        fitted.setdefault(name, {})[re.sub(r"^'(?=\s*[=+@-])", "", label)] = int(code)
    for name, codes in fitted.items():
        if name.casefold() in map(str.casefold, dataset.entries):
            dataset, own = dataset.renamed({name: name}).recoded(name)
            added = [label for label in own if label not in codes]
            codes |= {label: code for code, label in enumerate(added, max(codes.values()) + 1)}
            entry, numbers = dataset.entries[name], np.array([np.nan, *(codes[label] for label in own)])
            assert entry.values is not None
            dataset.entries[name] = replace(entry, values=numbers[np.nan_to_num(entry.values).astype(int)])
            more = f" Its {len(added):,} new labels take it up to {max(codes.values()):,}." * bool(added)
            note(f"{name} is numbered as in {path}.{more}")
    return dataset


def _covariate(fit: Fit, dataset: Dataset, name: str | None, predicted: Draws) -> np.ndarray:
    (saved,) = predicted.variables
    if name is None:
        return saved.cells + 1
    dataset = Dataset((load_data(fit.model.data).entries | dataset.entries).values())
    values = dataset.arrays([name := dataset.heading(name)])[name].ravel(order="F")
    if len(values) != np.prod(saved.shape):
        raise ModelError(
            f"{name} has {len(values):,} values, but {saved.name} has {np.prod(saved.shape, dtype=int):,}."
        )
    return values[saved.cells]


def _draw(answer: Answer, fit: Fit, predicted: Draws, x: np.ndarray, label: str) -> None:
    from ..results import plots

    draws, name = Sims(predicted).matrix.to_numpy(), predicted.variables[0].name
    answer.figure(lambda ax: plots.ribbon(fit, draws, x, ax=ax).set(xlabel=label, ylabel=name), (6.4, 4))


def show_priors(answer: Answer, path: Path, nodes: list[str]) -> None:
    from ..results import priors

    fit = opened(path)
    fit = fit.add(*nodes) if nodes else fit
    columns = priors.columns_of(fit, nodes)
    if len(columns) > _MOST_PANELS:
        note(f"These are the first {_MOST_PANELS} of {len(columns):,} nodes. Name others to see them.")
    columns = columns[:_MOST_PANELS]
    table, contrasts = _summary(fit.run.draws, columns)[["mean", "sd"]], priors.contrasts(fit, columns)
    answer.table(table.assign(overlap=[each.overlap for each in contrasts]))
    if answer.plot:
        down = ceil(len(columns) / (across := min(len(columns), 3)))
        with figure_in(answer.plot, (3.8 * across, 2.3 * down + 0.6)) as figure:
            for k, (name, contrast) in enumerate(zip(table.index, contrasts, strict=True), 1):
                contrast.draw(ax := figure.add_subplot(down, across, k, title=name))
            figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
