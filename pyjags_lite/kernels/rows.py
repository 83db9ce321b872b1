"""Find the rows in which expressions are the same, and the stages that differ only in their rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..expr import Expr, column, const, load, walk
from ..expr.node import rebuild
from ..plates.steps import Stage
from ..plates.tables import classify, number

_ROWS_WORTH_OWN_CODE = 16


def equal_rows(exprs: Sequence[Expr], rows: int, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group and each group's first row, where a group has equal data and the very same parents."""
    leaves = [node for node in walk(exprs, lambda node: node.varies) if node.varies and not node.args]
    leaves.sort(key=lambda leaf: -leaf.codes[1] if leaf.codes else 0)

    def codes(leaf: Expr) -> np.ndarray:
        if leaf.codes is None:
            numbers, count = number(leaf.data)
            leaf.codes = numbers.astype(np.int32), count
        return leaf.codes[0] if among is None else leaf.codes[0][among]

    which, first = classify(map(codes, leaves), rows if among is None else len(among))
    return which, first if among is None else among[first]


def _roots(stage: Stage) -> list[Expr]:
    return [x for out in stage.outputs for x in (out.target, out.value) if x is not None]


def _form(stage: Stage) -> Hashable:
    nodes = [node for node in walk(_roots(stage)) if not node.constant]
    place = {node: k for k, node in enumerate(nodes)}
    body = tuple((node.op, id(node.data) if node.op == "pick" else 0, *map(place.get, node.args)) for node in nodes)
    return (
        body,
        tuple(map(place.get, _roots(stage))),
        tuple((out.target is None, out.add, out.part) for out in stage.outputs),
    )


def _joined(stages: list[Stage]) -> Stage:
    def leaf(alike: Sequence[Expr]) -> Expr:
        data = np.concatenate([column(node, stage.rows) for node, stage in zip(alike, stages, strict=True)])
        if alike[0].constant:
            return const(data)
        return load(data, (min(x.lower for x in alike), max(x.upper for x in alike)), all(x.whole for x in alike))

    new: dict[Expr, Expr] = {}

    def joined(alike: Sequence[Expr]) -> Expr:
        return leaf(alike) if alike[0].constant else new[alike[0]]

    for alike in zip(*([node for node in walk(_roots(stage)) if not node.constant] for stage in stages), strict=True):
        args = [joined(arg) for arg in zip(*(node.args for node in alike), strict=True)]
        new[alike[0]] = leaf(alike) if alike[0].op == "load" else rebuild(alike[0], args)
    roots = iter([joined(alike) for alike in zip(*map(_roots, stages), strict=True)])
    outputs = [
        replace(out, target=None if out.target is None else next(roots), value=next(roots)) for out in stages[0].outputs
    ]
    return Stage(sum(stage.rows for stage in stages), tuple(outputs))


def join_alike(stages: Sequence[Stage], small: int = _ROWS_WORTH_OWN_CODE) -> list[Stage]:
    """One stage for independent small stages of one form, such as the priors of many coefficients."""
    alike: dict[Hashable, list[Stage]] = {}
    for stage in stages:
        alike.setdefault(_form(stage) if stage.rows < small else stage, []).append(stage)
    # Two scalars are quicker as they are, since they share what they compute with the rest of the program.
    return [
        x
        for same in alike.values()
        for x in (same if sum(s.rows for s in same) < 3 or len(same) < 2 else [_joined(same)])
    ]


def share_loops(stages: Sequence[Stage], most_nodes: int = 300) -> list[Stage]:
    """Run independent stages of equal length in one loop, where they can share what they compute."""
    bins: list[tuple[int, list[Stage], set[Expr]]] = []
    for stage in stages:
        nodes = set(walk(_roots(stage), lambda node: node.varies))
        rows = -stage.rows if any(out.value.random for out in stage.outputs) else stage.rows
        for length, members, seen in bins:
            if length == rows and (rows == 1 or len(seen | nodes) <= most_nodes):
                members.append(stage)
                seen |= nodes
                break
        else:
            bins.append((rows, [stage], nodes))
    return [Stage(abs(rows), tuple(out for stage in members for out in stage.outputs)) for rows, members, _ in bins]
