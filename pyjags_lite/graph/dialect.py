"""From a model's text to its graph, reading it as JAGS or as WinBUGS would."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import ModelError, Span
from ..files import Dataset, load_data
from ..syntax import ast, parse
from .build import Graph, build_graph, names_used
from .document import sort_lists
from .names import Dialect


@dataclass(frozen=True, eq=False)
class Loaded:
    """`used` are the names that the model reads, `inits` come from a WinBUGS document, and `notes` are for the user."""

    graph: Graph
    used: set[str]
    inits: list[dict[str, np.ndarray]]
    notes: list[str]


def load_graph(text: str, name: str, dataset: Dataset, rng: np.random.Generator, dialect: str = "auto") -> Loaded:
    """`name` is the file name that errors show, and `rng` serves the data block."""
    reading = Dialect(dialect)
    program = parse(text, name, "winbugs" if dialect == "winbugs" else "jags")
    used, document = names_used(program), sort_lists(program, dataset)
    if program.trailer and (document.data or document.inits):
        reading.allow(program.trailer, "a list after the model", "Move the data and initial values to their own files.")
    data = load_data([dataset, *document.data]).arrays(used)
    notes = document.notes
    if not program.ambiguous_ranges:
        return Loaded(build_graph(program, data, rng, reading), used, document.inits, notes)
    if dialect == "auto":
        graph, as_winbugs, reason = _either_reading(program, data, rng, reading)
    else:
        graph, as_winbugs, reason = build_graph(program, data, rng, reading), dialect == "winbugs", "as asked"
    return Loaded(graph, used, document.inits, [*notes, _range_note(program.ambiguous_ranges, as_winbugs, reason)])


def _either_reading(
    program: ast.Program, data: dict[str, np.ndarray], rng: np.random.Generator, reading: Dialect
) -> tuple[Graph, bool, str]:
    """The graph, whether its ranges were read as in WinBUGS, and why."""
    failure, source = None, program.ambiguous_ranges[0].source
    try:
        graph = build_graph(program, data, rng, reading)
        if not reading.evidence:
            return graph, False, "since nothing in the model is particular to WinBUGS"
    except ModelError as error:
        failure = error
    try:
        graph = build_graph(parse(source.text, source.name, "winbugs"), data, rng, reading)
    except ModelError as error:
        # A failure at one of these ranges is the first reading's doing, so the second has found the real fault.
        place = failure.span if failure else None
        at_range = place and any(place.start < x.end and x.start < place.end for x in program.ambiguous_ranges)
        raise (error if failure is None or reading.evidence or at_range else failure) from None
    if reading.evidence:
        return graph, True, f"since the model uses {reading.evidence[0]}"
    return graph, True, "since the model does not compile otherwise"


def _range_note(ranges: tuple[Span, ...], as_winbugs: bool, reason: str) -> str:
    first, more = ranges[0], f" (and {len(ranges) - 1} more)" * (len(ranges) > 1)
    rule = "WinBUGS, with the colon last" if as_winbugs else "JAGS, with the colon first"
    example = "1:(k-1)" if as_winbugs else "(1:k)-1"
    return f"{first.text} on line {first.line}{more} is read as in {rule}, {reason}: 1:k-1 means {example}."
