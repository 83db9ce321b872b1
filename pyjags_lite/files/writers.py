"""CODA files, R dumps and CSV. Each replaces an existing file, and only once the new one is complete."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ..draws import Draws
from .disk import PathLike, reported, writing
from .folder import move_up, new_folder

_FORMULA_STARTS = ("=", "+", "-", "@")


@contextmanager
def _as_one_set(stem: PathLike, endings: str) -> Iterator[str]:
    """A stem to write under. Its files replace all that are `stem` and one of these endings, or none does."""
    first = Path(f"{stem}.txt")
    start = first.name.removesuffix(".txt")
    subfolder = new_folder(first.with_name(f".{start}-partial"))
    try:
        yield str(subfolder / first.name).removesuffix(".txt")
        with reported(first.parent):
            named = re.compile(rf"{re.escape(start)}(?:{endings})\.txt")
            move_up(subfolder, [x for x in first.parent.iterdir() if named.fullmatch(x.name) and x.is_file()])
    finally:
        with suppress(OSError):  # a subfolder is left only if it holds earlier files that could not move back
            for file in list(subfolder.glob("*.txt")):
                file.unlink()
            subfolder.rmdir()


def write_coda(draws: Draws | Sequence[Draws], stem: PathLike = "CODA", pooled: bool = False) -> list[Path]:
    """Write `<stem>index.txt` and `<stem>chain1.txt` and so on, as JAGS does, and return their paths.

    Give several `Draws` when monitors differ in start or thinning. `pooled` draws have one chain, numbered 0.
    The files of any further chains that the stem had are removed.
    """
    monitors = [draws] if isinstance(draws, Draws) else draws
    endings = [f"index{'0' * pooled}.txt"]
    with _as_one_set(stem, "index0|chain0" if pooled else r"index|chain[1-9]\d*") as new:
        with writing(new + endings[0]) as index:
            last = 0
            for monitor in monitors:
                for name in monitor.names:
                    first, last = last + 1, last + monitor.values.shape[1]
                    index.write(f"{name} {first} {last}\n")
        for chain in range(len(monitors[0].values) if monitors else 0):
            endings.append(f"chain{0 if pooled else chain + 1}.txt")
            with writing(new + endings[-1]) as file:
                for monitor in monitors:
                    iterations = monitor.first_iteration + monitor.thin * np.arange(monitor.values.shape[1])
                    lines = "".join(f"{iteration}  %.6g\n" for iteration in iterations.tolist())
                    for column in monitor.values[chain].T:
                        file.write(_as_r(lines % tuple(column.tolist())))
    return [Path(f"{stem}{ending}") for ending in endings]


def write_coda_table(
    names: Sequence[str], values: np.ndarray, stem: PathLike = "CODA", pooled: bool = False
) -> list[Path]:
    """Write mean or variance monitors, (chains, names), to `<stem>table1.txt` and so on; `table0` if `pooled`."""
    endings = [f"table{0 if pooled else chain + 1}.txt" for chain in range(len(values))]
    with _as_one_set(stem, "table0" if pooled else r"table[1-9]\d*") as new:
        for ending, row in zip(endings, values.tolist(), strict=True):
            with writing(new + ending) as file:
                file.writelines(f"{name} {_as_r(f'{value:.6g}')}\n" for name, value in zip(names, row, strict=True))
    return [Path(f"{stem}{ending}") for ending in endings]


def write_dump(values: Mapping[str, np.ndarray | float | str], path: PathLike) -> None:
    """Write an R dump that R and JAGS's terminal both read, with every digit kept."""
    with writing(path) as file:
        for name, value in values.items():
            file.write(f"{_r_string(name)} <-\n{_r_string(value) if isinstance(value, str) else _r_array(value)}\n")


def write_list_dump(name: str, arrays: Mapping[str, tuple[np.ndarray, Sequence[str]]], path: PathLike) -> None:
    """Write an R dump of one list of arrays, each given with the names of its last axes."""
    items = []
    for key, (array, axes) in arrays.items():
        labels = ", ".join(map(_r_string, [""] * (array.ndim - len(axes)) + list(axes)))
        extents = f"structure(c({', '.join(f'{n}L' for n in array.shape)}), .Names = c({labels}))"
        items.append(f"{_r_string(key)} = structure({_r_array(array.ravel(order='F'))}, .Dim = {extents})")
    with writing(path) as file:
        file.write(f"{_r_string(name)} <-\nlist(" + ",\n".join(items) + ")\n")


def write_csv(path: PathLike, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table with NA for missing values. Text that a spreadsheet would run as a formula gets a leading '."""
    with writing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_csv_cell, header))
        writer.writerows(map(_csv_cell, row.tolist() if isinstance(row, np.ndarray) else row) for row in rows)


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str):
        text = cell.replace("\r\n", "\n").replace("\r", "\n")
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return "NA" if cell is None or cell != cell else cell


def _as_r(numbers: str) -> str:
    return numbers.replace("nan", "NA").replace("inf", "Inf")


def _r_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _r_array(value: np.ndarray | float) -> str:
    array = np.asarray(value, dtype=np.float64)
    cells = _as_r(", ".join(repr(number).removesuffix(".0") for number in array.ravel(order="F").tolist()))
    if array.ndim == 0:
        return cells
    vector = f"c({cells})" if array.size else "numeric(0)"
    return vector if array.ndim == 1 else f"structure({vector}, .Dim = c({', '.join(f'{n}L' for n in array.shape)}))"
