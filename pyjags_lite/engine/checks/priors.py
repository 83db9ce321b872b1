"""Notes on priors that fight the data: a posterior piled on a bound, and a prior far from the likelihood."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...expr import const, evaluate
from ...graph.nodes import Nodes
from ...plates.steps import Stage
from .evidence import Evidence

# A pile's mean distance from the bound: as a share of the prior's width, and in standard deviations, where a density
# that is highest at the bound has at most 1.32. The second of each pair is for a node with only a few values to go by.
_NEAR, _STEEP = (0.12, 0.02), (1.4, 3.0)
_NEARLY_ZERO = 0.011  # a bound such as 0.001 stands for 0, where a standard deviation may rightly pile up
# Conflicts are squared distances between prior and likelihood, in standard deviations of their difference.
_CONFLICT, _LEAST_CONFLICT = 16.0, 8.0
_IN_TAIL, _FAR_IN_TAIL = 6.0, 50.0  # by which the prior's log density is lower where the data point
_FELT, _MOST_TRIED = 0.05, 6  # a prior whose log density falls less than this over the draws has had no say


def _columns(evidence: Evidence, nodes: Nodes, *values: object) -> list[np.ndarray]:
    return evaluate([const(x) for x in values], evidence.lasts[0], nodes.rows)


def _sets_a_spread(evidence: Evidence, address: int) -> bool:
    plates = [x for x in evidence.posterior.graph.informative if x.shape is None and x.distribution.spread]
    precisions = [Stage.summing(x.rows, const(x.distribution.spread(*x.parameters)[1])) for x in plates]  # type: ignore[misc]
    return address in evidence.parents(*(link for x in precisions for link in x.reads))


def piles(evidence: Evidence) -> Iterator[str]:
    """Bounds that a prior chose, unlike the 0 of a variance or the 1 of a probability, with the draws against them."""
    for nodes in evidence.roots():
        support, spread = nodes.distribution.support, nodes.distribution.spread
        if not (nodes.bounded or callable(support.lower) or callable(support.upper)):
            continue
        low, high = _columns(evidence, nodes, *nodes.ends())
        values, few = evidence.values(nodes.unknowns).reshape(-1, nodes.rows), not evidence.saved(nodes.unknowns).all()
        width = high - low
        if spread and support.lower == -np.inf:
            width = np.minimum(width, 4 * _columns(evidence, nodes, spread(*nodes.parameters)[1])[0] ** -0.5)
        width = np.where(np.isfinite(width), width, abs(values).mean(axis=0))
        for end, side in ((high, "upper"), (low, "lower")):
            gap = abs(values - end).mean(axis=0)
            piled = (gap < _NEAR[few] * width) & (gap < _STEEP[few] * values.std(axis=0))
            for row in np.flatnonzero(piled & (abs(end) > _NEARLY_ZERO * np.minimum(width, 1.0)))[:1]:
                unit = abs(abs(end[row]) - 1) < _NEARLY_ZERO and max(-low[row], high[row]) <= 1
                scale = low[row] >= 0 and gap[row] < _NEAR[1] and _sets_a_spread(evidence, nodes.unknowns[row])
                if scale or not unit:
                    yield (
                        f"{nodes.name(row)} is piled against the {side} bound of its prior, {end[row]:g}:"
                        " widen the prior, unless the bound is meant."
                    )


def _fall(nodes: Nodes, values: np.ndarray) -> np.ndarray:
    """How much lower one node's log prior is than at its middle: for a positive node, on the kinder of two scales."""
    both = np.append(values, evaluate([const(nodes.distribution.typical(*nodes.parameters))], values, 1)[0])
    density = evaluate([nodes.log_density(const(both))], values, len(both))[0]
    fall = density[-1] - density[:-1]
    if nodes.distribution.support.lower == 0:
        logs = np.log(both / (1 - both) if nodes.distribution.support.upper == 1 else both)
        jacobian = -abs(logs) if nodes.distribution.support.upper == 1 else logs
        return np.minimum(fall, fall + jacobian[-1] - jacobian[:-1])
    return fall


def _conflict(evidence: Evidence, node: Nodes, state: np.ndarray, step: float) -> tuple[float, float]:
    """The conflict given the other unknowns, and where the data point, from a parabola through the log-likelihood."""
    address, space = node.unknowns[0], evidence.space
    here = state[address]
    step = min(step, (here - space.lower[address]) / 2, (space.upper[address] - here) / 2)
    points = here + step * np.array([-1.0, 0.0, 1.0])
    prior = evaluate([node.log_density(const(points))], state, 3)[0]
    below, level, above = np.array([evidence.density(state, address, x) for x in points]) - prior
    slope, curvature = (above - below) / 2, 2 * level - above - below
    move = slope / curvature if curvature > 1e-12 * (1 + abs(level)) else 0.0
    return 2 * _fall(node, points[1:2])[0] + slope * move - 1, here + step * move


def conflicts(evidence: Evidence) -> Iterator[str]:
    """Priors that are far from the likelihood. The posterior may still look like the prior, if an sd has swollen."""
    felt: list[tuple[float, Nodes]] = []
    for nodes in evidence.roots():
        if nodes.distribution.spread:
            values = np.array([x[nodes.unknowns] for x in (*evidence.firsts, *evidence.lasts)])
            centre, precision = _columns(evidence, nodes, *nodes.distribution.spread(*nodes.parameters))
            scaled = values if nodes.distribution.support.lower == -np.inf else np.log(values)
            for row in np.argsort(-((scaled - centre) ** 2 * precision).mean(axis=0))[:_MOST_TRIED]:
                node = nodes.take(np.array([row])) if nodes.rows > 1 else nodes
                felt.append((float(_fall(node, values[:, row]).mean()), node))
    for _, node in sorted((x for x in felt if x[0] > _FELT), key=lambda x: -x[0])[:_MOST_TRIED]:
        step, found = evidence.values(node.unknowns).std() / 2, []
        for state in (*evidence.lasts[:3], *evidence.firsts[:3]):
            found.append(_conflict(evidence, node, state, step))
            if not (mean := np.mean(found, axis=0))[0] > _LEAST_CONFLICT / 2:
                break
        conflict, peak = mean
        fall = _fall(node, np.array([peak]))[0]
        if (conflict > _CONFLICT and fall > _IN_TAIL) or (conflict > _LEAST_CONFLICT and fall > _FAR_IN_TAIL):
            hint = ""
            if node.distribution.name == "dnorm":
                sd = _columns(evidence, node, node.parameters[1])[0][0] ** -0.5
                hint = f" (dnorm takes a precision, so its sd is {sd:.3g})"
            yield (
                f"The prior of {node.name(0)}, {node.relation.distribution.span.text}, is far from the data, which"
                f" point to about {float(f'{peak:.2g}'):g}: widen or move it{hint}."
            )
