"""Shorten the sum that a log density is, without changing its value.

Each term is split into its additive pieces. A piece's rows that have the same parents merge into one weighted row, and
a sum of squares over many rows of data shrinks to the few rows of its triangular factor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..expr import Expr, apply, const, take
from ..expr.algebra import ONE, Linear, collected, combination, factors, has_times, linear, product
from ..expr.rewrites import stabilise
from ..plates.steps import Stage
from ..plates.tables import expand, groups, starts_of
from .rows import equal_rows

_SAVING = 0.8  # a piece gets rows of its own if that leaves at most this share of them


@dataclass(frozen=True, eq=False)
class Term:
    """The sum over `rows` of each atom times its weight."""

    rows: int
    pieces: Linear

    @cached_property
    def value(self) -> Expr:
        return combination(self.pieces.items())

    @cached_property
    def stage(self) -> Stage:
        return Stage.summing(self.rows, self.value)

    def take(self, rows: np.ndarray) -> Term:
        return Term(len(rows), linear(take(self.value, rows)))


def only(terms: Sequence[Term], wanted: Callable[[Expr], bool]) -> list[Term]:
    """The pieces whose atoms are wanted."""
    kept = [Term(term.rows, {atom: weight for atom, weight in term.pieces.items() if wanted(atom)}) for term in terms]
    return [term for term in kept if term.pieces]


def split(value: Expr) -> Linear:
    """The pieces of a log density, with sums that cancel inside logarithms and rules worked out first."""
    pieces: list[tuple[Expr, Any]] = []
    for atom, weight in linear(value).items():
        simpler = atom
        if atom.op == "log":
            simpler = stabilise(apply("log", collected(atom.args[0])))
        elif atom.op in ("check", "require") and atom.args[0].op in ("lt", "le"):
            simpler = apply(atom.op, stabilise(apply(atom.args[0].op, *map(collected, atom.args[0].args))))
        pieces += [(atom, weight)] if simpler is atom else linear(combination([(simpler, weight)])).items()
    form: Linear = {}
    for atom, weight in pieces:
        form[atom] = form[atom] + weight if atom in form else weight
    return form


def shorten(rows: int, value: Expr, squares: bool = True) -> list[Term]:
    """Terms whose total is the sum of an expression over its rows."""
    terms: list[Term] = []
    merged: dict[bytes, tuple[int, list[tuple[Expr, Any]]]] = {}
    rest: Linear = {}
    pieces = split(value)
    for atom in list(pieces):
        weight = pieces.pop(atom)  # a long column is freed as soon as it has been summed
        weights = np.broadcast_to(weight, rows)
        if not atom.varies:
            first, totals = np.zeros(1, dtype=np.int64), weights.sum()
        else:
            used = None if weights.all() else np.flatnonzero(weights)
            which, first = equal_rows([atom], rows, used)
            if squares and (shrunk := _shrink_squares(atom, weights, len(first))):
                terms += [term for count, part in shrunk for term in shorten(count, part, squares=False)]
                continue
            if len(first) > _SAVING * rows or rows - len(first) < 3:
                rest[atom] = weight
                continue
            totals = np.bincount(which, weights if used is None else weights[used], len(first))
        merged.setdefault(first.tobytes(), (len(first), []))[1].append((take(atom, first), totals))
    terms += [Term(count, linear(combination(pieces))) for count, pieces in merged.values()]
    return [term for term in [*terms, Term(rows, rest)] if term.pieces]


def _shrink_squares(atom: Expr, weights: np.ndarray, rows_now: int) -> list[tuple[int, Expr]] | None:
    """A weighted sum of products of two linear forms, on fewer rows.

    Among rows with the same parents, the sum of (A f)(B f) depends on the data only through [A B]'[A B], so the rows
    of the QR factor of [A B] serve as well. Unlike sums of squares and products, they lose no precision.
    """
    parts = factors(atom)[1]
    sums = [part for part in parts if part.op in ("add", "sub") and part.varies]
    pair = next(([x, x] for x in sums if sums.count(x) > 1), sums[:2])
    if len(pair) < 2 or rows_now < 8:
        return None
    for part in pair:
        parts.remove(part)
    forms, rows, sign = [linear(part) for part in dict.fromkeys(pair)], len(weights), 1.0
    if len(forms) == 1 and not (weights.max() <= 0 or weights.min() >= 0):
        return None
    scales: list[Any] = [weights, 1.0]
    if len(forms) == 1:
        scales, sign = [np.sqrt(abs(weights))], 1.0 if weights.max() > 0 else -1.0
    # The constant column goes last, so that a square's final row is just the residual sum of squares.
    entries = sorted(((side, x) for side, form in enumerate(forms) for x in form), key=lambda entry: entry[1] is ONE)
    slots: dict[tuple[int, Expr], int] = {}
    place = {
        (side, x): slots.setdefault((side, const(forms[side][x])) if x is not ONE else (-1 - side, x), len(slots))
        for side, x in entries
    }
    which, first = equal_rows([*parts, *(x for _, x in entries)], rows)
    width, sizes = len(slots), np.bincount(which)
    residual = len(forms) == 1 and ONE in forms[0]
    if np.minimum(sizes, width - residual).sum() > 0.6 * rows_now:
        return None
    table = np.empty((rows, width), order="F")
    for (side, x), k in place.items():
        table[:, k] = forms[side][x] * scales[side]
    if not (abs(table) < 1e150).all():  # or the squares would overflow
        return None
    triangles = _triangular_factors(table, which, sizes)
    level, group = np.nonzero(triangles[:, : width - residual].any(axis=2).T)

    def shrunk_form(k: int) -> Expr:
        return combination((take(x, first[group]), triangles[group, level, place[k, x]]) for x in forms[k])

    exact = has_times(atom)
    shrunk = [
        (
            len(group),
            sign
            * product([*(take(x, first[group]) for x in parts), shrunk_form(0) * shrunk_form(len(forms) - 1)], exact),
        )
    ]
    if residual:
        shrunk.append(
            (len(first), const(sign * triangles[:, -1, -1] ** 2) * product([take(x, first) for x in parts], exact))
        )
    return [(count, value) for count, value in shrunk if count]


def _triangular_factors(table: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The R factor of each group's rows. Groups of similar size are padded with zeros and factored together."""
    width, order, starts = table.shape[1], np.argsort(which, kind="stable"), starts_of(sizes)
    triangles = np.zeros((len(sizes), width, width))
    for batch in groups(np.ceil(np.log2(sizes)).astype(np.int64)):
        member, place = expand(sizes[batch])
        stack = np.zeros((len(batch), max(int(sizes[batch].max()), width), width))
        stack[member, place] = table[order[starts[batch][member] + place]]
        triangles[batch] = np.linalg.qr(stack, mode="r")
    return triangles
