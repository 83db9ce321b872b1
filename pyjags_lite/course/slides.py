"""Both lectures, reproduced in a folder."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import ModelError
from ..files.disk import read_bytes, writing
from ..resources import LECTURES
from .lecture import Cell, drawing, run_lecture
from .page import PAGE, write_page

_RECORD = ".slides.sha256"  # what was written here, so that a later run can tell its own files from the user's


def write_slides(out: Path, perth: Path | None, offline: bool) -> list[str]:
    """Write the page, its figures and its tables to `out`, and return lines for the terminal."""
    if out.exists() and not out.is_dir():
        raise ModelError(f"{out} is a file, and the slides need a folder.")
    _refuse_others(out, [PAGE])
    first: dict[str, Any] = {"perth_file": perth, "offline": offline}
    with drawing(), TemporaryDirectory() as folder:
        parts = run_lecture(LECTURES / "lecture1.py", first) + run_lecture(LECTURES / "lecture2.py", {})
        weather = first["perth"]
        about_perth = [x.name for x in parts if isinstance(x, Cell) and x.name.startswith("perth")]
        write_page(parts, dict.fromkeys(about_perth if weather.simulated else [], weather.source), Path(folder))
        files = {file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())}
    _publish(files, out)
    figures, tables = (sum(name.endswith(suffix) for name in files) for suffix in (".png", ".csv"))
    advice = ["To use the real ones, give --perth FILE with weather_perth as CSV."] * weather.simulated
    return [weather.source, *advice, f"Wrote {out / PAGE}, with {figures} figures and {tables} tables beside it."]


def _line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"


def _recorded(out: Path) -> set[str]:
    record = out / _RECORD
    return set(read_bytes(record).decode(errors="replace").splitlines()) if record.exists() else set()


def _refuse_others(out: Path, names: list[str]) -> None:
    ours, paths = _recorded(out), [out / name for name in names]
    others = [
        path.name
        for path in paths
        if path.is_symlink() or path.is_dir() or (path.exists() and _line(path.name, read_bytes(path)) not in ours)
    ]
    if others:
        raise ModelError(
            f"The slides would replace {', '.join(others)} in {out}, which they did not write or which changed since.",
            hint="Nothing was written. Choose another folder, or move what is in the way.",
        )


def _publish(files: dict[str, bytes], out: Path) -> None:
    _refuse_others(out, list(files))
    # The record comes first and keeps its old lines, so that an interrupted run leaves only files that it knows.
    lines = _recorded(out) | {_line(name, content) for name, content in files.items()}
    for name, content in {_RECORD: "".join(f"{line}\n" for line in sorted(lines)).encode(), **files}.items():
        with writing(out / name) as file:
            file.buffer.write(content)
