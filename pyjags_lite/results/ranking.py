"""The ranks of a vector node's elements, and the differences between each pair, as a league table reports them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..draws import Draws
from ..errors import ModelError
from .selection import listed, select
from .summary import moments, quantiles
from .tidy import tails

if TYPE_CHECKING:
    import pandas as pd

Labels = Sequence[str] | None

# Both tables grow as the square of the elements, and each pair needs a sort of all the draws.
MOST_RANKED, MOST_PAIRED = 5000, 200
_BLOCK_CELLS = 1 << 18


def _elements(draws: Draws, node: str, labels: Labels) -> tuple[np.ndarray, list[str]]:
    """The draws of a node, shaped (chains, draws, elements), and what to call each element."""
    columns = select(draws, node).columns
    names = [draws.names[k] for k in columns]
    if len(columns) < 2:
        raise ModelError(f"{node} has one saved element, so there is nothing to compare it with.")
    values = draws.values[:, :, columns]
    if not values.size:
        raise ModelError("This fit has no draws.")
    if len(undefined := np.flatnonzero(np.isnan(values).any(axis=(0, 1)))):
        raise ModelError(f"{listed([names[k] for k in undefined], 5)} cannot be compared, because some draws are NaN.")
    if labels is None:
        return values, names
    if isinstance(labels, str) or not len(labels) == len(set(map(str, labels))) == len(names):
        raise ModelError(f"The labels must be {len(names)} different names, one for each saved element of {node}.")
    return values, list(map(str, labels))


def ranks(draws: Draws, node: str, best: str, labels: Labels) -> pd.DataFrame:
    """Rank probabilities, with the surface under their cumulative curve (Salanti, Ades and Ioannidis 2011)."""
    import pandas as pd

    if best not in ("lowest", "highest"):
        raise ModelError(f"best must be 'lowest' or 'highest', not {best!r}.")
    values, names = _elements(draws, node, labels)
    if (count := len(names)) > MOST_RANKED:
        hint = "Rank some of them, by giving a range of indices."
        raise ModelError(f"{node} has {count:,} elements, and at most {MOST_RANKED:,} can be ranked.", hint=hint)
    rows = values.reshape(-1, count) * (1 if best == "lowest" else -1)
    # Elements that tie share the ranks that they span, so each adds a step up at the first and down after the last.
    steps, places = np.zeros((count, count + 1)), np.arange(count)
    for block in np.array_split(rows, -(-rows.size // _BLOCK_CELLS)):
        order = np.argsort(block)
        ordered = np.take_along_axis(block, order, axis=1)
        edges = np.pad(ordered[:, 1:] != ordered[:, :-1], ((0, 0), (1, 1)), constant_values=True)
        first = np.maximum.accumulate(np.where(edges[:, :-1], places, 0), axis=1)
        after = np.minimum.accumulate(np.where(edges[:, 1:], places + 1, count)[:, ::-1], axis=1)[:, ::-1]
        for end, sign in ((first, 1), (after, -1)):
            np.add.at(steps.ravel(), (order * (count + 1) + end).ravel(), (sign / (after - first)).ravel())
    shares = np.maximum(steps.cumsum(axis=1)[:, :-1] / len(rows), 0)
    mean = shares @ (places + 1)
    table = pd.DataFrame(shares, pd.Index(names, name="node"), (places + 1).tolist())
    return table.assign(mean=mean, sucra=(count - mean) / (count - 1))


def differences(draws: Draws, node: str, versus: str | None, exp: bool, width: float, labels: Labels) -> pd.DataFrame:
    """Each element less each earlier one, or less the one called `versus`."""
    import pandas as pd

    levels = [0.5, *tails(width)]
    values, names = _elements(draws, node, labels)
    count = len(names)
    if versus is not None:
        if versus not in names:
            raise ModelError(f"versus must be one of {listed(names)}, not {versus!r}.")
        pairs = [(names.index(versus), np.delete(np.arange(count), names.index(versus)))]
    elif count > MOST_PAIRED:
        hint = f"Compare each with one of them, as in versus={names[0]!r}, or give a range of indices."
        raise ModelError(f"{node} has {count:,} elements, and at most {MOST_PAIRED} can all be paired.", hint=hint)
    else:
        pairs = [(k, np.arange(k + 1, count)) for k in range(count - 1)]
    parts = []
    for base, others in pairs:
        gaps = values[:, :, others] - values[:, :, [base]]
        higher, gaps = (gaps > 0).mean(axis=(0, 1)), np.exp(gaps) if exp else gaps
        parts.append(np.column_stack([*moments(gaps), *quantiles(gaps, levels), higher]))
    index = [(names[k], names[base]) for base, others in pairs for k in others]
    columns = ["mean", "sd", "median", "lower", "upper", "p_higher"]
    return pd.DataFrame(np.vstack(parts), pd.MultiIndex.from_tuples(index, names=["node", "versus"]), columns)
