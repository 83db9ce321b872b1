"""Tell the data from the initial values, among the lists that follow a model in a WinBUGS document."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from ..files import Dataset, document_blocks
from ..syntax import ast
from .layout import inputs
from .variables import statements_of

# A heading starts its line, as in "Data", "# INITS for chain 2" or "Initial values:".
_HEADING = re.compile(r"(?im)^[^a-z\n]*+(?:(data)|inits?|initials?|starting values|chain)\b(?![ \t]*+=)")


@dataclass(frozen=True)
class Document:
    data: list[Dataset] = field(default_factory=list)
    inits: list[dict[str, np.ndarray]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def sort_lists(program: ast.Program, supplied: Dataset) -> Document:
    """A list is data if it has a name that the model reads and does not define. Otherwise its heading decides.

    With no heading, it is data if it gives the model its first observations: a stochastic node that nothing reads.
    """
    document = Document()
    if program.trailer is None:
        return document
    statements = [*statements_of(program.data), *statements_of(program.model)]
    read = set().union(*map(inputs, statements))
    defined = {statement.name for statement in statements}
    stochastic = {statement.name for statement in statements if isinstance(statement.relation, ast.Stochastic)}
    given, after = set(supplied.entries), program.trailer.start
    lines: dict[str, list[str]] = {"data": [], "initial values": []}
    for span, is_list, values in document_blocks(program.trailer):
        names = set(values.entries)
        headings = list(_HEADING.finditer(span.source.text[after : span.start]))
        if names & (read - defined):
            is_data = True
        elif headings:
            is_data = bool(headings[-1][1])
        else:
            is_data = not document.inits and (
                not is_list or bool(names & (stochastic - read) and not given & stochastic)
            )
        if is_data:
            document.data.append(values)
            given |= names
        else:
            document.inits.append(values.arrays())
        lines["data" if is_data else "initial values"].append(str(span.line))
        after = span.end
    taken = [f"{kind} from line{'s' * (len(at) > 1)} {', '.join(at)}" for kind, at in lines.items() if at]
    if taken:
        document.notes.append(f"After the model, took {' and '.join(taken)}.")
    return document
