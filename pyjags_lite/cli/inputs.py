"""From the files and options that `run` and `check` share to the arguments of `Model`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from ..errors import ModelError
from ..files import Dataset, load_data, load_inits, read_text
from ..graph.names import Undefined
from .terminal import note
from .values import split_names

_MONITOR_COMMENT = re.compile(r"#[ \t]*monitor[ \t]*#([^#\n]*)")
_RUNJAGS_CRITERIA = {"dic", "ped", "pd", "full.pd", "popt"}  # which runjags takes in the same list
_SHOWN_CODES, _SHOWN_COLUMNS = 200, 12


@dataclass(frozen=True)
class Inputs:
    model: Path
    data: Sequence[Path]
    numbers: Sequence[tuple[str, Any]]
    columns: Sequence[tuple[str, str]]
    recode: Sequence[str]
    ignore: Sequence[str]
    inits: Sequence[Path]
    sampler: Sequence[str]
    dialect: str

    @staticmethod
    def taken_from(options: dict[str, Any]) -> Inputs:
        return Inputs(**{name: options.pop(name) for name in Inputs.__annotations__})

    @cached_property
    def text(self) -> str:
        return read_text(self.model)

    @cached_property
    def monitors(self) -> list[str]:
        """Those that the model's `#monitor#` comments name."""
        names = (name for comment in _MONITOR_COMMENT.findall(self.text) for name in split_names(comment))
        return [name for name in names if name.lower() not in _RUNJAGS_CRITERIA]

    @cached_property
    def _labelled(self) -> tuple[Dataset, dict[str, dict[str, int]]]:
        files = self._without_ignored([load_data(path) for path in self.data])
        dataset, codes = files.renamed(dict(self.columns)), {}
        renamed = {files.heading(column): name for name, column in self.columns}
        either = Dataset((files.entries | dataset.entries).values())
        for name in dict.fromkeys(x if x in dataset.entries else renamed[x] for x in _headings(self.recode, either)):
            dataset, codes[name] = dataset.recoded(name)
            shown = [f"{code} = {label!r}" for label, code in list(codes[name].items())[:_SHOWN_CODES]]
            note(f"Codes of {name}: {', '.join(shown)}{', ...' * (len(codes[name]) > _SHOWN_CODES)}")
        return Dataset((dataset.entries | load_data(dict(self.numbers)).entries).values()), codes

    def _without_ignored(self, files: list[Dataset]) -> Dataset:
        """Where a table and another file have the same name, it is the table's column that goes."""
        merged, given = load_data(files), [x for file in files for x in file.entries.values()]
        if not self.ignore:
            return merged
        ignored = set(_headings(self.ignore, merged)) - {merged.heading(column) for _, column in self.columns}
        columns = {x.name for x in given if x.is_column}
        return Dataset(x for x in given if x.name not in ignored or (x.name in columns and not x.is_column))

    @property
    def codes(self) -> dict[str, dict[str, int]]:
        return self._labelled[1]

    def arguments(self, n_chains: int | None = None) -> dict[str, Any]:
        sets = [each for path in self.inits for each in load_inits(path)]
        if (several := len(sets) > 1) and n_chains not in (None, len(sets)):
            raise click.UsageError(f"There are {len(sets)} --inits sets for {n_chains} chains. Give one, or one each.")
        methods = {name.strip(): method.strip() for name, _, method in (x.rpartition("=") for x in self.sampler)}
        if "" in methods and len(self.sampler) > 1:
            raise click.UsageError("Give --sampler one METHOD for everything, or a NAME=METHOD for each variable.")
        return {
            "model": self.model,
            "data": self._labelled[0],
            "inits": sets if several else next(iter(sets), None),
            "n_chains": len(sets) if several else n_chains or 3,
            "sampler": methods.get("", methods) or "auto",
            "dialect": self.dialect,
        }

    @contextmanager
    def hinting(self) -> Iterator[None]:
        """Say which options would supply a name that the data lack."""
        try:
            yield
        except Undefined as error:
            assert error.span
            name, entries = error.span.text, self._labelled[0].entries.values()
            columns = [x for x in entries if x.is_column and x.values is not None]
            hint = f"If it is a number, add --set {name}=VALUE."
            if columns and columns[0].values is not None:
                listed = ", ".join(x.name for x in columns[:_SHOWN_COLUMNS]) + ", ..." * (len(columns) > _SHOWN_COLUMNS)
                hint += f" If it is a column, add --column {name}=COLUMN."
                hint += f" The table has {len(columns[0].values):,} rows of {listed}."
            raise ModelError(error.message, error.span, f"{error.hint}\n{hint}") from None


def _headings(options: Sequence[str], dataset: Dataset) -> Iterator[str]:
    """The columns that these options list. Commas and spaces part the names, unless a heading has them."""
    known = {name.casefold() for name in dataset.entries}
    for text in options:
        for part in [text] if text.casefold() in known else map(str.strip, text.split(",")):
            yield from map(dataset.heading, [part] if part.casefold() in known else split_names(part))
