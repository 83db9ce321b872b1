"""From a model's text to its graph, reading it as JAGS or as WinBUGS would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ModelError, Span
from ..files import Dataset, load_data
from ..syntax import ast, parse
from .build import Graph, build_graph, names_used
from .document import sort_lists
from .headings import column_names
from .names import Dialect


@dataclass(frozen=True, eq=False)
class Loaded:
    """`used` are the names that the model reads, `inits` come from a WinBUGS document, and `notes` are for the user."""

    graph: Graph
    dataset: Dataset  # under the model's names
    used: set[str]
    inits: list[dict[str, np.ndarray]]
    notes: list[str]


def load_graph(text: str, name: str, dataset: Dataset, rng: np.random.Generator, dialect: str = "auto") -> Loaded:
    """`name` is the file name that errors show, and `rng` serves the data block."""
    reading = Dialect(dialect)
    program = parse(text, name, "winbugs" if dialect == "winbugs" else "jags")
    used = names_used(program)
    misspelt = dataset.misspelt(used)
    misspelt = {name: misspelt[name] for name in sorted(misspelt.keys() & column_names(program))} if misspelt else {}
    dataset = dataset.renamed(misspelt)
    document = sort_lists(program, dataset)
    if program.trailer and (document.data or document.inits):
        reading.allow(program.trailer, "a list after the model", "Move the data and initial values to their own files.")
    data = load_data([dataset, *document.data]).arrays(used)
    as_winbugs, reason = dialect == "winbugs", "as asked"
    if dialect == "auto":
        graph, as_winbugs, reason = _either_reading(program, data, rng, reading)
    else:
        graph = build_graph(program, data, rng, reading)
    notes = [*document.notes]
    if misspelt:
        notes.append(f"Took the column {', '.join(f'{column} as {name}' for name, column in misspelt.items())}.")
    if program.ambiguous_ranges:
        meaning = "1:k-1 means 1:(k-1)" if as_winbugs else "1:k-1 means (1:k)-1"
        notes.append(_note(program.ambiguous_ranges, as_winbugs, reason, meaning))
    if reading.intervals and dialect == "auto":
        meaning = "it only restricts the value" if as_winbugs else "it truncates, as T(,) does"
        notes.append(_note(list(dict.fromkeys(reading.intervals)), as_winbugs, reason, meaning))
    return Loaded(graph, dataset, used, document.inits, notes)


def _either_reading(
    program: ast.Program, data: dict[str, np.ndarray], rng: np.random.Generator, reading: Dialect
) -> tuple[Graph, bool, str]:
    """The graph, whether it was read as in WinBUGS, and why."""
    failure = None
    try:
        graph = build_graph(program, data, rng, reading)
        if not (reading.evidence and (program.ambiguous_ranges or reading.intervals)):
            return graph, False, "since nothing in the model is particular to WinBUGS"
    except ModelError as error:
        if not program.ambiguous_ranges:
            raise
        failure = error
    try:
        source = (*program.ambiguous_ranges, *reading.intervals)[0].source
        graph = build_graph(parse(source.text, source.name, "winbugs"), data, rng, replace(reading, censors=True))
    except ModelError as error:
        # A failure at one of these ranges is the first reading's doing, so the second has found the real fault.
        place = failure.span if failure else None
        at_range = place and any(place.start < x.end and x.start < place.end for x in program.ambiguous_ranges)
        raise (error if failure is None or reading.evidence or at_range else failure) from None
    if reading.evidence:
        return graph, True, f"since the model uses {reading.evidence[0]}"
    return graph, True, "since the model does not compile otherwise"


def _note(places: Sequence[Span], as_winbugs: bool, reason: str, meaning: str) -> str:
    first, more = places[0], f" (and {len(places) - 1} more)" * (len(places) > 1)
    dialect = "WinBUGS" if as_winbugs else "JAGS"
    return f"{first.text} on line {first.line}{more} is read as in {dialect}, {reason}: {meaning}."
