"""Find the node whose density is impossible or undefined, and say why in the modeller's terms."""

from __future__ import annotations

import re

import numpy as np

from ..errors import ModelError
from ..expr import Expr, const, evaluate, load
from ..library.declare import Argument
from ..library.winbugs import FRACTIONAL
from ..plates.tensor import Tensor
from .causes import causes
from .names import Names, OnlyInWinBUGS
from .nodes import Nodes, Role, Rule, every
from .scope import Scope
from .words import number_words, others

_SHOWN = 8


def _shown(value: Argument, nodes: Nodes, row: int, state: np.ndarray | None) -> str | None:
    """A value in one row, unless it is unknown."""
    tensor = Tensor.of(nodes.space, value, nodes.rows).take(np.array([row])).settled()
    if state is None and not tensor.expr.constant:
        return None
    numbers = evaluate([tensor.expr], nodes.space.state(state), int(tensor.sizes[0]))[0]
    words = ", ".join(number_words(x).replace("missing (NA)", "undefined") for x in numbers[:_SHOWN])
    return words if len(numbers) == 1 else f"({words}{', ...' * (len(numbers) > _SHOWN)})"


def describe(names: Names, nodes: Nodes, rule: Rule | None, bad: np.ndarray, state: np.ndarray | None) -> ModelError:
    """The error for rows that break a rule, or with no rule, that have no density."""
    row, call, distribution = int(bad[0]), nodes.relation.distribution, nodes.distribution
    name, value = nodes.name(row), _shown(nodes.value, nodes, row, state)
    labels = [argument.span.text for argument in call.arguments] if distribution.observable else distribution.parameters
    label_of = dict(zip(distribution.parameters, labels, strict=False))
    given = dict(zip(labels, nodes.parameters, strict=False)) | {"lower bound": nodes.lower, "upper bound": nodes.upper}
    shown = {label: _shown(x, nodes, row, state) for label, x in given.items() if x is not None}
    stated = f"{name} {'is' if nodes.role is Role.OBSERVED else 'starts at'} {value}"
    span, arguments, hint = nodes.relation.span, list(call.arguments), ""
    wild = [x for x, label in label_of.items() if shown.get(label) in ("Inf", "-Inf", "undefined")]
    if rule is None and wild:
        rule = Rule(wild[0], False, "must be a finite number")
        hint = "Look for an infinite value in the data, a division by 0, or a logarithm or root of a number below 0."
    if rule is None and value in _edges(nodes, row, state):
        message = f"{stated}, at the very end of the range of {call.name}, where its density is 0 or infinite."
        hint = "If the value was rounded, treat it as censored. If it is exact, give such values a model of their own."
    elif rule is None:
        message = f"{stated}, which {call.name} cannot give."
    elif rule.subject is None:
        message = f"{stated}, but under {call.name} it {rule.words}."
    elif rule.subject:
        invalid = shown.pop(label_of[rule.subject])
        message = f"The {rule.subject} of {name} ~ {call.name} is {invalid}, but it {rule.words}."
        if not call.keywords and len(call.arguments) >= len(distribution.parameters):
            arguments = [call.arguments[list(distribution.parameters).index(rule.subject)]]
            span = arguments[0].span
        if len(distribution.parameters) > 1 and not call.keywords:
            hint = hint or f"The arguments are {call.name}({', '.join(distribution.parameters)})."
    else:
        words = rule.words.replace("must not have", "it has")
        message = f"The parameters of {name} ~ {call.name} are invalid: {words}."
    if known := [f"{label} = {words}" for label, words in shown.items() if words not in (None, label)]:
        message += f" Here {', '.join(known)}."
    scope = Scope(names, nodes.statement.rows)
    message += "".join(dict.fromkeys(causes(scope, argument, nodes.passes[row]) for argument in arguments))
    if not (rule and rule.subject is not None):
        hint = _coding_hint(nodes, value) or hint
    count = value if rule is None or rule.subject is None else _shown(given.get("n", 0.0), nodes, row, state)
    seen_count = distribution.name in FRACTIONAL and nodes.role is Role.OBSERVED and rule and "whole" in rule.words
    allowed = seen_count and re.fullmatch(r"\d+\.\d+", count or "")
    return (OnlyInWinBUGS if allowed else ModelError)(message + others(len(bad)), span, hint)


def _edges(nodes: Nodes, row: int, state: np.ndarray | None) -> list[str | None]:
    support = nodes.distribution.support
    ends = () if support.whole or support.rank else support.bounds(*nodes.parameters)
    return [_shown(end, nodes, row, state) for end in ends]


def _coding_hint(nodes: Nodes, value: str | None) -> str:
    support = nodes.distribution.support
    if value == "0" and support.whole and support.lower == 1:
        return "If these codes count from 0, add 1 to them."
    if value == "2" and support.whole and (support.lower, support.upper) == (0, 1):
        return "If these codes count from 1, subtract 1 from them."
    return "If that stands for a missing value, write NA." if value in ("-9", "-99", "-999", "-9999") else ""


def tests(nodes: Nodes) -> list[tuple[Rule | None, Expr]]:
    """Each rule and then the density itself, with an expression that is true in the rows that pass."""
    observed = nodes.role is Role.OBSERVED
    value = (
        None if nodes.role is Role.FORWARD else nodes.value if observed else nodes.shaped(load(nodes.addresses.ravel()))
    )
    found: list[tuple[Rule | None, Expr]] = [(rule, every(rule.holds)) for rule in nodes.rules(value)]
    return found if value is None else [*found, (None, abs(nodes.log_density(value)) < const(np.inf))]


def check_fixed(names: Names, nodes: Nodes) -> None:
    """Raise for a fault that no value of the unknowns could mend."""
    for rule in nodes.rules(nodes.value if nodes.role is Role.OBSERVED else None):
        holds = rule.holds.expr if isinstance(rule.holds, Tensor) else const(rule.holds)
        if holds.constant and (passed := every(rule.holds)).constant and not passed.is_(1):
            raise describe(names, nodes, rule, np.flatnonzero(np.broadcast_to(passed.data, nodes.rows) == 0), None)
    space = nodes.space
    if len(bad := np.flatnonzero((space.lower[nodes.addresses] > space.upper[nodes.addresses]).any(axis=1))):
        raise ModelError(
            f"{nodes.name(bad[0])} has no possible value: its bounds, and any censoring, leave nothing "
            f"between them.{others(len(bad))}",
            nodes.relation.span,
        )
