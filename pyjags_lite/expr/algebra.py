"""Read expressions as sums and products, and differentiate them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from .node import PRIMITIVES, Expr, const, walk
from .primitives import times
from .transcendental import softplus

ONE = const(1.0)
Linear = dict[Expr, Any]  # each atom's coefficient, a number or a column; the constant term is ONE's


def _scaled(node: Expr) -> list[tuple[Expr, Any]] | None:
    """A node as a combination of its arguments with constant coefficients, if it is one."""
    match node:
        case Expr("add", [a, b]):
            return [(a, 1.0), (b, 1.0)]
        case Expr("sub", [a, b]):
            return [(a, 1.0), (b, -1.0)]
        case Expr("neg", [a]):
            return [(a, -1.0)]
        case Expr("mul" | "times", [a, b]) if (a.constant and a.finite) or (b.constant and b.finite):
            return [(b, a.data)] if a.constant else [(a, b.data)]
        case Expr("div", [a, b]) if b.constant and b.finite and np.all(b.data):
            return [(a, 1.0 / b.data)]
    return None


def factors(node: Expr) -> tuple[Any, list[Expr]]:
    """A product's constant factor and its other factors."""
    found: list[Expr] = []
    scale, stack = 1.0, [node]
    while stack:
        node = stack.pop()
        if len(parts := _scaled(node) or []) == 1:
            scale = scale * parts[0][1]
            stack.append(parts[0][0])
        elif node.op in ("mul", "times") and len(found) + len(stack) < 8 and not any(x.constant for x in node.args):
            stack += node.args[::-1]
        else:
            found.append(node)
    return scale, found


def product(parts: list[Expr], exact: bool) -> Expr:
    """`exact` makes 0 times infinity 0."""
    return reduce(times if exact else mul, parts) if parts else ONE


def linear(root: Expr) -> Linear:
    """Collect like terms. Those that cancel are left out."""
    weights: Linear = {root: 1.0}
    atoms: Linear = {}

    def collect(table: Linear, node: Expr, weight: Any) -> None:
        table[node] = table[node] + weight if node in table else weight

    with np.errstate(all="ignore"):
        for node in reversed(walk([root], lambda node: _scaled(node) is not None)):
            if (weight := weights.pop(node, None)) is None:
                continue
            if parts := _scaled(node):
                for part, scale in parts:
                    collect(weights, part, weight if isinstance(scale, float) and scale == 1 else weight * scale)
            elif node.constant:
                collect(
                    atoms, ONE, weight * node.data if node.finite else np.where(weight == 0, 0.0, weight * node.data)
                )
            elif node.op == "softplus" and node.args[0].op == "neg" and node.args[0].finite:
                collect(atoms, softplus(inner := node.args[0].args[0]), weight)
                for atom, scale in linear(inner).items():
                    collect(atoms, atom, -weight * scale)
            elif node.op in ("mul", "times"):
                scale, parts_left = factors(node)
                collect(atoms, product(parts_left, has_times(node)), weight * scale)
            else:
                collect(atoms, node, weight)
    return {atom: weight for atom, weight in reversed(atoms.items()) if np.any(weight)}


def has_times(node: Expr) -> bool:
    return any(x.op == "times" for x in walk([node], lambda x: x.op in ("mul", "times", "neg", "div")))


def combination(form: Iterable[tuple[Expr, Any]]) -> Expr:
    """The inverse of `linear`."""
    return reduce(add, [times(const(weight), atom) for atom, weight in form], const(0.0))


def collected(node: Expr) -> Expr:
    """A sum with like terms collected, if that leaves fewer of them."""
    if node.op not in ("add", "sub"):
        return node
    form = linear(node)
    written = [x for x in walk([node], lambda x: _scaled(x) is not None) if _scaled(x) is None and not x.constant]
    return combination(form.items()) if len(form) - (ONE in form) < len(written) else node


def dependents(roots: Iterable[Expr], source: Callable[[Expr], bool]) -> set[Expr]:
    """The nodes that depend on a reference for which `source` is true."""
    found: set[Expr] = set()
    for node in walk(roots):
        if (node.op in ("load", "pick") and source(node)) or any(arg in found for arg in node.args):
            found.add(node)
    return found


def adjoints(
    seeds: Iterable[tuple[Expr, Any]],
    active: set[Expr],
    stop: Callable[[Expr], bool] = lambda _: False,
    guarded: bool = False,
) -> dict[Expr, Expr]:
    """Reverse-mode derivatives of the seeded sum, by each active reference and by each node where `stop` is true.

    `guarded` keeps a value that does not count, such as a branch not taken, from spoiling the result with NaN.
    """
    pending: dict[Expr, Expr] = {}
    for root, seed in seeds:
        if root in active:
            pending[root] = pending[root] + seed if root in pending else const(seed)

    def inner(node: Expr) -> bool:
        return node in active and node.op in PRIMITIVES and not stop(node)

    found, order = {}, walk(list(pending), inner)
    guarded |= any(node.op in ("where", "branch", "max", "min", "times") for node in order)
    for node in reversed(order):
        if node not in pending:
            continue
        adjoint = pending.pop(node)
        if not inner(node):
            found[node] = adjoint
        elif partials := PRIMITIVES[node.op].partials:
            for arg, partial in zip(node.args, partials(node, *node.args), strict=True):
                if arg in active and not (partial := const(partial)).is_(0):
                    step = times(adjoint, partial) if guarded and not partial.finite else adjoint * partial
                    pending[arg] = pending[arg] + step if arg in pending else step
    return found
