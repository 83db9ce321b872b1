"""Find priors that an invalid argument cuts off, such as a normal prior on a precision.

The test draws from the prior, and so does not depend on which values a sampler happens to propose.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from ...expr import Expr, const, is_nan, is_whole, load, rewrite, walk, where
from ...graph.nodes import Nodes, Role, every
from ...kernels.emit import OccasionalProgram
from ...kernels.fuse import Fuser
from ...plates.space import Space
from ...plates.steps import Output, Recursion, Stage, touching
from ...plates.tensor import Tensor
from ...posterior.density import unknowns_of
from ..compiled_model import CompiledModel
from .evidence import Evidence, some

_ROUNDING = 1e-9  # by which 1 - sum(p) may fall below 0 in a valid model
_EXTREME = 1e6  # a vague prior's draws beyond this, or its inverse, would fail by overflow alone
_LEAST_SHARE = 0.04  # of the prior, that must be lost
# A first look takes up to so many draws, within so many steps of NumPy. Five times as many follow if any is invalid.
_FIRST_DRAWS, _FIRST_STEPS = (5, 24), 150

_PARTIAL = {"log", "sqrt", "lgamma", "log1p", "pow", "asin", "acos", "atanh", "acosh", "pick"}
_FOUND = WeakKeyDictionary[CompiledModel, dict[bool, list[str]]]()  # an automatic run asks at every extension
Test = tuple[int, Expr]  # rows, and what is true in those that fail


def _below(left: Expr | float, right: Expr | float) -> Expr:
    """Whether one finite number is below another by more than rounding. It is a constant 0 if their ranges say no."""
    left, right = const(left), const(right)
    if left.lower >= right.upper - _ROUNDING:
        return const(0.0)
    return right - left > _ROUNDING * (1.0 + abs(left) + abs(right))


def _known(space: Space, value: Expr) -> Expr:
    """The same, with the ranges of cells that were not yet known when a recursion was written down."""
    return rewrite(value, lambda node: space.load(node.data) if node.op == "load" else node)


def _outside_domains(space: Space, rows: int, value: Expr) -> Iterator[Test]:
    """Tests of the functions and subscripts in an expression."""
    for node in walk([value]):
        if node.op not in _PARTIAL or node.random:
            continue
        match node.op, [_known(space, x) for x in node.args]:
            case "log" | "sqrt" | "lgamma", [x]:
                yield rows, _below(x, 0.0)
            case "log1p", [x]:
                yield rows, _below(x, -1.0)
            case "pow", [x, power] if not power.whole:
                yield rows, _below(x, 0.0)
            case "asin" | "acos" | "atanh", [x]:
                yield rows, _below(1.0, abs(x))
            case "acosh", [x]:
                yield rows, _below(x, 1.0)
            case "pick", [offset, _, count]:
                yield rows, 1.0 - (offset >= 0.0) * (offset < count) * is_whole(offset)


def _flat(nodes: Nodes, value: Expr | Tensor) -> Test:
    if isinstance(value, Tensor):
        value = value.separate()
        return int(value.sizes.sum()), value.expr
    return nodes.rows, const(value)


def _from_matrices(evidence: Evidence, matrix: Tensor) -> bool:
    """Whether a matrix reads only others that their priors keep positive definite, though proposals do not."""
    plates = (x for x in evidence.posterior.plates if x.distribution.support.structure == "positive definite")
    return bool(np.isin(evidence.parents(*matrix.reads()), unknowns_of(plates)).all())


def _broken_rules(evidence: Evidence, nodes: Nodes, rejected: bool) -> Iterator[Test]:
    """Tests of the parameters. Those with no measure of how far they fail are made only if proposals were rejected."""
    failures = []
    for rule in nodes.rules():
        match rule.holds.expr if isinstance(rule.holds, Tensor) else const(rule.holds):
            case Expr("le" | "lt", [low, high]) if not (low.is_(-math.inf) or high.is_(math.inf)):
                known = [_known(nodes.space, x) for x in (high, low)]
                if not _below(*known).constant and (flat := _flat(nodes, rule.holds))[1].op in ("le", "lt"):
                    yield flat[0], _below(*flat[1].args[::-1])
            case _ if rejected and not isinstance(rule.holds, Tensor):
                failures.append(1.0 - const(rule.holds))
    # A matrix that is not positive definite breaks no rule, but has no density.
    matrices = [
        x for x, kind in zip(nodes.parameters, nodes.distribution.parameters.values(), strict=False) if kind.rank == 2
    ]
    if rejected and not all(_from_matrices(evidence, x) for x in matrices):
        failures.append(is_nan(nodes.log_density()))
    for fails in failures:
        yield nodes.rows, math.prod((every(1.0 - (abs(x) > _EXTREME**2)) for x in nodes.parameters), start=fails)


def _to_redraw(evidence: Evidence) -> list[Nodes]:
    """The plates that can be drawn whole. A long series of hidden states would take too long, and is left as it is."""
    plates = [x for x in evidence.posterior.plates if x.drawable and x.free.all()]
    discrete = [x for x in plates if x.distribution.support.whole]
    long = any(touching(x.reads, evidence.space.marks(x.unknowns), x.rows).sum() > _FIRST_STEPS for x in discrete)
    return [x for x in plates if not (long and x in discrete)]


def _redrawn(nodes: Nodes, usual: np.ndarray) -> Stage:
    """Draws from the prior, with the `usual` cells in place of those that are undefined or extreme."""
    value = nodes.draw()
    fine = abs(value) < _EXTREME
    if nodes.shape is None and not nodes.distribution.support.whole:
        fine *= abs(value) > 1.0 / _EXTREME
    return Stage.storing(nodes.addresses.ravel(), where(fine, value, load(usual)))


def cut_priors(evidence: Evidence, rejected: bool) -> list[str]:
    """Which priors lose mass, in words. `rejected` is whether any sampler met an undefined density."""
    found = _FOUND.setdefault(evidence.compiled, {})
    if rejected not in found:
        found[rejected] = _probed(evidence, rejected)
    return found[rejected]


def _probed(evidence: Evidence, rejected: bool) -> list[str]:
    posterior, space = evidence.posterior, evidence.space
    plates = [x for x in posterior.graph.informative if x.reads]
    rules = {nodes: [x for x in _broken_rules(evidence, nodes, rejected) if not x[1].constant] for nodes in plates}
    formulas = [(x.rows, x.outputs[0].value) for x in space.definitions if isinstance(x, Stage)]
    formulas += [(nodes.rows, x) for nodes in plates for x in nodes.parameters if isinstance(x, Expr)]
    domains = [x for formula in formulas for x in _outside_domains(space, *formula) if not x[1].constant]
    if not domains and not any(rules.values()):
        return []

    # For each plate: whether a rule is broken, its log density, which may be undefined, and whether it cannot happen.
    cells, outside = space.allocate(3 * len(plates)).reshape(3, -1), space.allocate(1)
    tests = [(outside[0], x) for x in domains]
    for nodes, (broken, undefined, impossible) in zip(plates, cells.T, strict=True):
        tests += [(broken, x) for x in rules[nodes]]
        if domains:
            tests.append((undefined, (nodes.rows, nodes.log_density())))
        if nodes.role is Role.OBSERVED and (nodes.distribution.support.whole or nodes.is_condition):
            held = [every(x.holds) for x in nodes.rules(nodes.value) if x.subject is None]
            held += [1.0 - (nodes.log_density() <= -math.inf)] if nodes.distribution.observable else []
            tests += [(impossible, (nodes.rows, 1.0 - x)) for x in held]
    stages = [Stage(rows, (Output(load(int(cell)), const(x), add=True),)) for cell, (rows, x) in tests]
    usual = {x: space.allocate(x.addresses.size) for x in _to_redraw(evidence)}
    draws = [_redrawn(*each) for each in usual.items()]
    steps = Fuser(space, draws, optimise=False).arrange(stages)
    program, state = OccasionalProgram(steps), space.state(evidence.lasts[0].copy())
    first = int(
        np.clip(_FIRST_STEPS / sum(len(x.runs) if isinstance(x, Recursion) else 1 for x in steps), *_FIRST_DRAWS)
    )
    for nodes, kept in usual.items():
        state[kept] = state[nodes.addresses.ravel()]

    lost, rng = np.zeros(len(plates)), np.random.default_rng(0)  # part of the method, so every run agrees
    for count in range(most := 5 * first):
        if count == first and not lost.any():
            return []
        state[cells], state[outside] = 0.0, 0.0
        program(state, rng)
        (broken, _, impossible), undefined = state[cells] > 0, np.isnan(state[cells[1]])
        # After data that cannot happen, such as more removed than there were, a running total means nothing.
        lost += (broken | (undefined & (state[outside] > 0))) & ~impossible.any()
    if lost.max() < max(2, _LEAST_SHARE * most):
        return []
    nodes = plates[int(np.argmax(lost))]
    parents = evidence.parents(*nodes.reads)
    names = some(list(dict.fromkeys(x.variable.name for x in posterior.plates if np.isin(x.unknowns, parents).any())))
    return [
        f"Invalid arguments cut off about {round(20 * lost.max() / most) * 5}% of the prior, at"
        f" {nodes.variable.name} ~ {nodes.relation.distribution.span.text}, which depends on {names}:"
        " choose priors that allow only valid values, for example with T(0, )."
    ]
