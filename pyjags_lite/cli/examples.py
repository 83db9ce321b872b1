"""`pyjags-lite examples`: the bundled models, for those who have no checkout."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import click

from ..errors import ModelError, did_you_mean
from ..resources import MODELS
from .terminal import command_line, table


def _descriptions() -> dict[str, str]:
    """From the table in the folder's README."""
    return dict(re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", (MODELS / "README.md").read_text(encoding="utf-8")))


def list_examples() -> None:
    table(["name", "model"], _descriptions().items())
    click.echo("\nTo copy one here with its data: pyjags-lite examples fabric")


def copy_examples(names: Sequence[str], out: Path) -> None:
    known = _descriptions()
    names = list(known) if "all" in names else names
    for name in (name for name in names if name not in known):
        hint = did_you_mean(name, known) or "pyjags-lite examples lists them."
        raise ModelError(f"There is no example called {name}.", hint=hint)
    copies = {out / file.name: file.read_bytes() for name in names for file in MODELS.glob(f"{name}.*")}
    for path in (path for path, content in copies.items() if path.exists() and path.read_bytes() != content):
        raise ModelError(f"{path} already exists, and differs from the example.", hint="Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in copies.items():
        path.write_bytes(content)
    click.echo(f"Copied {len(copies)} file{'s' * (len(copies) > 1)}. Now run:")
    for name in names:
        words = ["pyjags-lite", "run", str(out / f"{name}.bug")]
        if (data := out / f"{name}.csv") in copies:
            words += [str(data), "--set", f"n={len(copies[data].splitlines()) - 1}"]
        else:
            files = (out / f"{name}.{ending}" for ending in ("json", "R"))
            words.append(next((str(file) for file in files if file in copies), "YOUR_DATA"))
        click.echo(f"  {command_line(words)}")
