"""Run a lecture's script cell by cell, and keep what each prints and draws.

The scripts are in the percent format that editors open as notebooks: `# %% name` starts code, `# %% [markdown]` prose.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import pyplot
from matplotlib.figure import Figure

from ..results.panels import COLOURS

_LOOK = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "font.size": 11,
    "axes.titlesize": 12,
}


@dataclass(frozen=True)
class Prose:
    text: str


@dataclass(frozen=True)
class Cell:
    name: str
    code: str
    printed: list[Any] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


@contextmanager
def drawing() -> Iterator[None]:
    """Figures open no window and ignore the user's own style."""
    backend = matplotlib.get_backend()
    pyplot.switch_backend("agg")
    try:
        with pyplot.style.context(["default", _LOOK]):
            yield
    finally:
        pyplot.switch_backend(backend)


def run_lecture(script: Path, namespace: dict[str, Any]) -> list[Prose | Cell]:
    """`script` is one of the package's own. Its tagged cells are skipped: `namespace` holds their parameters."""
    parts: list[Prose | Cell] = []
    _, *pieces = re.split(r"^# %% (.*)\n", script.read_text(encoding="utf-8"), flags=re.MULTILINE)
    for name, text in zip(pieces[::2], pieces[1::2], strict=True):
        if name == "[markdown]":
            parts.append(Prose(re.sub(r"^# ?", "", text, flags=re.MULTILINE).strip()))
        elif not name.startswith("tags="):
            cell, earlier = Cell(name, text.replace("  # fmt: skip", "").strip()), set(pyplot.get_fignums())
            namespace["print"] = cell.printed.append
            exec(compile(cell.code, f"{script.name}, {name}", "exec"), namespace)
            for number in sorted(set(pyplot.get_fignums()) - earlier):
                cell.figures.append(pyplot.figure(number))
                pyplot.close(number)
            parts.append(cell)
    return parts
