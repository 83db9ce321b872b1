"""Two forms of Geweke's (2004) test that updates leave the joint distribution of unknowns and data unchanged.

Both go through the public interface, and give their worst discrepancy in Monte Carlo standard errors.
"""

import numpy as np
from generated.simulation import mentioned, stochastic_names
from scipy.stats import rankdata

from pyjags_lite import Model
from pyjags_lite.diagnostics import mcse

LIMIT = 4.5  # which one of 100 independent statistics passes by chance once in 1,500 runs
COPIES, _MOST_COLUMNS = 4000, 10


def _moments(*tables):
    """Each table's ranks among all the tables' rows, and their products in pairs."""
    ranks = rankdata(np.vstack(tables), axis=0) / sum(map(len, tables)) - 0.5
    ranks = ranks[:, ranks.std(axis=0) > 0]
    first, second = np.triu_indices(ranks.shape[1])
    return np.split(np.hstack([ranks, ranks[:, first] * ranks[:, second]]), np.cumsum([*map(len, tables)])[:-1])


def copies(body, constants, observed):
    """A model of many independent copies `r` of the body, with data and unknowns drawn from its prior."""
    text, constants = f"model {{ for (r in 1:{COPIES}) {{ {body} }} }}", mentioned(constants, body)
    names = stochastic_names(body)
    drawn = Model(text, constants, n_chains=1, seed=1).sample(1, names).sims.list
    unknowns = {name: drawn[name][0] for name in names if name not in observed}
    return text, constants | {name: drawn[name][0] for name in observed}, unknowns


def side_by_side(text, data, unknowns, sampler, sweeps=6):
    """Started at the values that gave its data, each copy must still be a draw from the joint distribution."""
    moved = Model(text, data, unknowns, n_chains=1, seed=2, sampler=sampler).sample(sweeps, list(unknowns)).sims.list
    seen = [x.reshape(COPIES, -1) for x in data.values() if np.shape(x)[:1] == (COPIES,)]
    before = np.hstack([*(x.reshape(COPIES, -1) for x in unknowns.values()), *seen])
    after = np.hstack([*(moved[name][-1].reshape(COPIES, -1) for name in unknowns), *seen])
    changed = (before != after).mean(axis=0)[: before.shape[1] - sum(x.shape[1] for x in seen)]
    assert changed.min() > 0.05, "an update that never moves would pass"
    change = np.subtract(*_moments(before, after))
    change = change[:, change.std(axis=0) > 0]
    return np.max(abs(change.mean(axis=0)) / change.std(axis=0)) * COPIES**0.5


def with_idle_children(body, constants, leaves):
    """A model and its data, in which a child that says next to nothing keeps each leaf from being sampled forwards."""
    children = "; ".join(f"nothing[{k}] ~ dnorm({leaf}, 1.0E-14)" for k, leaf in enumerate(leaves, 1))
    return f"model {{ {body}; {children} }}", {**mentioned(constants, body), "nothing": np.zeros(len(leaves))}


def in_succession(body, constants, leaves, sampler, draws=12_000, thin=4):
    """A chain that updates the data along with the unknowns must give the same draws as sampling forwards does."""
    names, constants = stochastic_names(body), mentioned(constants, body)
    forwards = Model(f"model {{ {body} }}", constants, n_chains=1, seed=1).sample(3 * draws, names).sims.array
    model = Model(*with_idle_children(body, constants, leaves), n_chains=1, seed=2, sampler=sampler)
    model.update(2000)
    chain = model.sample(draws * thin, names, thin).sims.array
    expected, found = _moments(forwards[:, 0, :_MOST_COLUMNS], chain[:, 0, :_MOST_COLUMNS])
    varies = expected.std(axis=0) > 1e-12
    expected, found = expected[:, varies], found[:, varies]
    error = mcse(found[None])
    assert (error < 0.1 * expected.std(axis=0)).all(), "a chain that mixes so slowly would pass whatever it samples"
    gap = abs(found.mean(axis=0) - expected.mean(axis=0))
    return np.max(gap / np.sqrt(error**2 + expected.var(axis=0) / len(expected)))
