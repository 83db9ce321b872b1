"""From a model's text to its graph, reading it as JAGS or as WinBUGS would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DataFault, ModelError, Span
from ..files import Dataset, load_data
from ..syntax import ast, parse
from .build import Graph, build_graph, names_used
from .document import sort_lists
from .headings import column_names
from .meanings import calls_as_in_r, is_nimble
from .names import Dialect, OnlyInWinBUGS
from .words import others

_PLAIN = "since nothing in the model is particular to WinBUGS"
_OFFER = 'WinBUGS allows this. If it is meant, run the model with dialect="winbugs" (--dialect winbugs).'
_SHARED_NAMES = {
    True: "trunc rounds down, and dhyper takes (n, m, N, psi)",
    False: "trunc rounds towards 0, and dhyper takes (n1, n2, m1, psi)",
}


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
    reading = Dialect(dialect, as_winbugs=dialect == "winbugs")
    program = parse(text, name, "winbugs" if reading.as_winbugs else "jags")
    reading = replace(reading, nimble=dialect == "auto" and is_nimble(program))
    for span, what in program.from_nimble:
        reading.allow_nimble(span, what)
    for span in program.spaced_arrows:
        reading.allow(span, "a space inside <-", "Remove the space.")
    used = names_used(program)
    misspelt = dataset.misspelt(used)
    misspelt = {name: misspelt[name] for name in sorted(misspelt.keys() & column_names(program))} if misspelt else {}
    dataset = dataset.renamed(misspelt)
    document = sort_lists(program, dataset)
    if program.trailer and (document.data or document.inits):
        reading.allow(program.trailer, "a list after the model", "Move the data and initial values to their own files.")
    data = load_data([dataset, *document.data]).arrays(used)
    try:
        if dialect == "auto":
            graph, reason = _either_reading(program, data, rng, reading)
        else:
            graph, reason = build_graph(program, data, rng, reading), "as asked"
    except OnlyInWinBUGS as error:
        raise ModelError(error.message, error.span, f"{error.hint}\n{_OFFER}".strip()) from None
    notes = [*document.notes]
    if misspelt:
        notes.append(f"Took the column {', '.join(f'{column} as {name}' for name, column in misspelt.items())}.")
    return Loaded(graph, dataset, used, document.inits, notes + _notes(program, graph.names.dialect, reason))


def _either_reading(
    program: ast.Program, data: dict[str, np.ndarray], rng: np.random.Generator, reading: Dialect
) -> tuple[Graph, str]:
    """The graph, and why it was read as it was."""
    ranges = program.ambiguous_ranges

    def as_winbugs() -> Graph:
        source = (*ranges, *reading.intervals, *reading.shared)[0].source
        second = replace(reading, as_winbugs=True, changes=[])
        return build_graph(parse(source.text, source.name, "winbugs"), data, rng, second)

    def evidence() -> str:
        return f"since the model uses {reading.evidence[0]}"

    try:
        graph = build_graph(program, data, rng, reading)
    except ModelError as failure:
        if not (ranges or (reading.shared and reading.evidence)):
            raise
        try:
            graph = as_winbugs()
        except ModelError as error:
            # A failure at one of these ranges is the first reading's doing, so the second has found the real fault.
            at_range = (place := failure.span) and any(place.start < x.end and x.start < place.end for x in ranges)
            raise (error if reading.evidence or at_range else failure) from None
        if isinstance(failure, DataFault) and not reading.evidence:
            graph.names.dialect.changes.append(f"{ranges[0].text} is now read as in WinBUGS")
        return graph, evidence() if reading.evidence else "since the model does not compile otherwise"
    if reading.evidence and (ranges or reading.intervals):
        return as_winbugs(), evidence()
    if not (ranges or (reading.shared and reading.evidence)):
        return graph, _PLAIN
    try:
        other = as_winbugs()
    except ModelError:
        return graph, _PLAIN if ranges else "since the model does not compile otherwise"
    if not ranges:
        return other, evidence()
    if not (skipped := _observed_only_in(other, graph)):
        return graph, _PLAIN
    if also := _observed_only_in(graph, other):
        raise DataFault(
            f"{ranges[0].text} has two readings, and each skips observations that the other reads. JAGS takes 1:k-1 as "
            f"(1:k)-1, and skips {skipped[0]}.{others(skipped[1])} WinBUGS takes it as 1:(k-1), and skips {also[0]}."
            f"{others(also[1])}",
            ranges[0],
            "Add the brackets that you mean.",
        )
    other.names.dialect.changes.append(f"{ranges[0].text} is now read as in WinBUGS, so that {skipped[0]} is observed")
    return other, f"since JAGS's reading would skip the observed {skipped[0]}"


def _observed_only_in(graph: Graph, other: Graph) -> tuple[str, int] | None:
    """The first element that only `graph` observes, and the number of them in its variable."""
    for name, variable in graph.variables.items():
        only = variable.observed.reshape(variable.shape, order="F")
        if (twin := other.variables.get(name)) and len(twin.shape) == only.ndim:
            common = tuple(map(slice, np.minimum(variable.shape, twin.shape)))
            only[common] &= ~twin.observed.reshape(twin.shape, order="F")[common]
        if len(cells := np.flatnonzero(only.ravel(order="F"))):
            return variable.element(cells[0]), len(cells)
    return None


def _notes(program: ast.Program, reading: Dialect, reason: str) -> list[str]:
    notes, as_winbugs = [], reading.as_winbugs
    if program.spaced_arrows and reading.name == "auto":
        notes.append(_note(program.spaced_arrows, True, "since it has no other meaning there", "a < -b means a <- b"))
    if program.ambiguous_ranges:
        meaning = "1:k-1 means 1:(k-1)" if as_winbugs else "1:k-1 means (1:k)-1"
        notes.append(_note(program.ambiguous_ranges, as_winbugs, reason, meaning))
    if reading.intervals and reading.name == "auto":
        meaning = "it only restricts the value" if as_winbugs else "it truncates, as T(,) does"
        notes.append(_note(reading.intervals, as_winbugs, reason, meaning))
    if reading.shared and reading.name == "auto" and (as_winbugs or reading.evidence):
        notes.append(_note(reading.shared, as_winbugs, reason, _SHARED_NAMES[as_winbugs]))
    if reading.nimble and (calls := calls_as_in_r(program)):
        meaning = (
            "it takes the parameters that follow ~, such as a precision, where NIMBLE takes R's, such as an sd. "
            "For R's, name an argument, as in pnorm(x, 0, sd = 2)"
        )
        notes.append(_note([call.span for call in calls], False, "though the model is in NIMBLE's style", meaning))
    return notes


def _note(places: Sequence[Span], as_winbugs: bool, reason: str, meaning: str) -> str:
    first, *rest = dict.fromkeys(places)
    more, dialect = f" (and {len(rest)} more)" * bool(rest), "WinBUGS" if as_winbugs else "JAGS"
    return f"{first.text} on line {first.line}{more} is read as in {dialect}, {reason}: {meaning}."
