"""Linear equations that unknowns must satisfy, and the directions in which they can move without breaking one."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction

import networkx as nx
import numpy as np

from ..graph.nodes import Nodes, Role
from ..graph.totals import SUMS, Equation, as_equations, count_equations, shortfall
from ..plates.space import Space
from .density import Posterior

Direction = dict[int, float]  # address -> step
_ALL_PAIRS_UP_TO, _MOST_TRADES = 12, 200


def equations(posterior: Posterior, own: bool = True) -> list[Equation]:
    """Those of observed sums and of counts with a total, and with `own`, those of simplexes and zero-sum effects."""
    found: list[Equation] = []
    for nodes in posterior.graph.informative:
        structure = nodes.distribution.support.structure
        if own and nodes.role is Role.SAMPLED and structure in ("simplex", "zero sum"):
            found += _own_totals(nodes, 1.0 if structure == "simplex" else 0.0)
        elif nodes.distribution.name in SUMS or structure == "fixed total":
            found += _totals(nodes)
    return [equation for equation in found if equation.coefficients]


def tied_by(space: Space, found: list[Equation]) -> np.ndarray:
    """Marks on the unknowns in these equations."""
    return space.marks(np.array([address for equation in found for address in equation.coefficients], dtype=np.int64))


def summed_groups(nodes: Nodes) -> np.ndarray:
    """The addresses that have a fixed sum, a row a group. A matrix of spatial effects has one for each variable."""
    assert nodes.shape
    return nodes.addresses.reshape(nodes.rows, nodes.shape[-1], -1).transpose(0, 2, 1).reshape(-1, nodes.shape[-1])


def _own_totals(nodes: Nodes, total: float) -> list[Equation]:
    known, values = nodes.space.known, nodes.space.values
    return [
        Equation(dict.fromkeys(x[~known[x]].tolist(), 1.0), total - values[x[known[x]]].sum())
        for x in summed_groups(nodes)
    ]


def _totals(nodes: Nodes) -> list[Equation]:
    """A total that is not linear has been solved for one of its terms, and needs no equation."""
    if nodes.distribution.observable:
        return as_equations(nodes.space, shortfall(nodes), nodes.addresses.size) or []
    return [] if nodes.role is Role.OBSERVED and nodes.parameters[-1].constant else count_equations(nodes) or []


def systems(found: list[Equation]) -> list[list[Equation]]:
    """The groups of equations that share unknowns."""
    links = nx.Graph()
    links.add_edges_from((-1 - k, address) for k, equation in enumerate(found) for address in equation.coefficients)
    return [[found[-1 - k] for k in sorted(group, reverse=True) if k < 0] for group in nx.connected_components(links)]


def directions(system: list[Equation], whole: np.ndarray) -> list[Direction]:
    """Short moves that keep every equation: transfers between two elements, and swaps around longer circuits."""
    addresses = sorted({address for equation in system for address in equation.coefficients})
    rng = np.random.default_rng(0)  # the choice of moves is part of the method, not of the run
    if len(system) == 1:
        weight = system[0].coefficients
        if len(addresses) <= _ALL_PAIRS_UP_TO:
            pairs = list(itertools.combinations(addresses, 2))
        else:
            pairs = [
                *itertools.pairwise(sorted(addresses, key=weight.__getitem__)),
                *itertools.pairwise(rng.permutation(addresses).tolist()),
            ]
        moves = [_scaled({a: Fraction(weight[b]), b: -Fraction(weight[a])}, whole) for a, b in pairs]
        return moves + _trades(weight, whole)
    found: dict[tuple[int, ...], Direction] = {}
    for _ in range(max(3, min(200, 100_000 // (len(addresses) * len(system))))):
        for circuit in _circuits(system, rng.permutation(addresses).tolist()):
            found.setdefault(tuple(sorted(circuit)), _scaled(circuit, whole))
    spanning = len(_circuits(system, addresses))
    shortest = sorted(list(found.values())[spanning:], key=len)
    return list(found.values())[:spanning] + [x for k, x in enumerate(shortest) if len(x) <= 4 or k < len(addresses)]


def _trades(weight: dict[int, float], whole: np.ndarray) -> list[Direction]:
    """Moves of three or more counts with unequal weights, such as a 2 and a 3 for a 5, which no pairs add up to.

    They are the rest of the Graver basis, by Pottier's completion, and so connect any two solutions within any bounds.
    """
    counts = [address for address in weight if whole[address]]
    if len(counts) < 3 or len({abs(weight[address]) for address in counts}) == 1:
        return []
    many = len(weight) > _ALL_PAIRS_UP_TO
    if many:  # transfers between equal weights reach the others
        each = max(1, _ALL_PAIRS_UP_TO // len({weight[address] for address in counts}))
        alike = itertools.groupby(sorted(counts, key=weight.__getitem__), weight.__getitem__)
        counts = [address for _, group in alike for address in itertools.islice(group, each)][: 2 * _ALL_PAIRS_UP_TO]
    pairs = [
        _scaled({a: Fraction(weight[b]), b: -Fraction(weight[a])}, whole) for a, b in itertools.combinations(counts, 2)
    ]
    basis = np.array([[pair.get(address, 0.0) for address in counts] for pair in pairs])
    done, first = 0, 0 if many else len(pairs)
    while done < len(basis) < len(pairs) + _MOST_TRADES:
        for move in np.vstack([basis[done] + basis[:done], basis[done] - basis[:done]]):
            signed = np.vstack([basis, -basis])
            while move.any() and (fits := ((signed * move >= 0) & (abs(signed) <= abs(move))).all(axis=1)).any():
                move = move - signed[np.argmax(fits)]
            basis = np.vstack([basis, move]) if move.any() else basis
        done += 1
    return [{a: step for a, step in zip(counts, move, strict=True) if step} for move in basis[first:].tolist()]


def _circuits(system: list[Equation], order: list[int]) -> list[dict[int, Fraction]]:
    """A basis of the null space, by Gauss-Jordan elimination with pivots taken in the given order."""
    rows = [{a: Fraction(c) for a, c in equation.coefficients.items()} for equation in system]
    pivots: dict[int, dict[int, Fraction]] = {}
    for address in order:
        if (row := next((row for row in rows if address in row), None)) is None:
            continue
        rows.remove(row)
        row = {a: c / row[address] for a, c in row.items()}
        for other in (*rows, *pivots.values()):
            for a, c in row.items() if (factor := other.get(address, 0)) else ():
                if change := other.pop(a, 0) - factor * c:
                    other[a] = change
        pivots[address] = row
    return [{a: Fraction(1)} | {p: -row[a] for p, row in pivots.items() if a in row} for a in order if a not in pivots]


def _scaled(direction: dict[int, Fraction], whole: np.ndarray) -> Direction:
    """The shortest multiple that moves counts by whole numbers."""
    counts = [step.limit_denominator(10**6) for address, step in direction.items() if whole[address]]
    unit = max(map(abs, direction.values()))
    if counts:
        unit = Fraction(math.gcd(*(x.numerator for x in counts)), math.lcm(*(x.denominator for x in counts)))
    return {
        address: float(round(step / unit) if whole[address] else step / unit) for address, step in direction.items()
    }


def solve(system: list[Equation], state: np.ndarray, space: Space, pinned: np.ndarray) -> bool:
    """Move the unknowns that are not pinned as little as will satisfy the equations, staying off their bounds."""
    addresses = np.array(sorted({address for equation in system for address in equation.coefficients}))
    matrix = np.array([[equation.coefficients.get(a, 0.0) for a in addresses.tolist()] for equation in system])
    now, whole = state[addresses], space.whole[addresses]
    shortfall = np.array([equation.total for equation in system]) - matrix @ now
    if (abs(shortfall) <= 1e-12 * (1 + abs(matrix) @ abs(now))).all():
        return True
    from scipy.optimize import Bounds, LinearConstraint, milp

    with np.errstate(over="ignore"):
        room = np.concatenate([space.upper[addresses] - now, now - space.lower[addresses]]) * ~np.tile(
            pinned[addresses], 2
        )
    for share in (0.5, 0.9, 0.999, 1 - 1e-9):
        bounds = Bounds(0, np.where(room > 1e15, np.inf, np.where(np.tile(whole, 2), room, share * room)))
        result = milp(
            np.ones(len(room)),
            constraints=LinearConstraint(np.hstack([matrix, -matrix]), shortfall, shortfall),
            integrality=np.tile(whole, 2),
            bounds=bounds,
            options={"node_limit": 10_000},
        )
        if result.x is not None:
            change = result.x[: len(now)] - result.x[len(now) :]
            state[addresses] += np.where(whole, np.round(change), change)
            return True
    return False
