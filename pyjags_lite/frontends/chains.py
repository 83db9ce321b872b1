"""What JAGS tells of its chains: whether they have adapted, and their values with the state of their generators."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from ..api import Model
from ..draws import Draws, Saved
from ..engine.monitor import Monitor
from ..engine.pointwise import Formula
from ..engine.snapshot import state_of
from ..errors import ModelError
from ..files import Dataset, load_data
from ..graph.build import Graph
from ..graph.nodes import Role
from ..results.sims import shaped

NAME, SEED, STATE = ".RNG.name", ".RNG.seed", ".RNG.state"
# Any two positive integers are a state of this generator, so JAGS too can carry on from the values written here.
_READ_BY_JAGS = "base::Marsaglia-Multicarry"
_ADAPTING_STEP = 100  # iterations between two checks


def adapted(model: Model) -> bool:
    """Whether every chain has chosen its samplers."""
    return all(chain.settled or not chain.tuning for chain in model.ensemble.chains)


def adapt_at_most(model: Model, n_iter: int) -> None:
    goal = model.iteration + n_iter
    while model.iteration < goal and not adapted(model):
        model.update(min(_ADAPTING_STEP, goal - model.iteration))


def _hashed(words: list[int], count: int) -> np.ndarray:
    return np.random.SeedSequence([word % 2**64 for word in words]).generate_state(count).astype(np.int64)


def seeded(inits: Dataset) -> Dataset:
    """Initial values whose `.RNG.seed` stands for their generator's name, and for its seed or its state.

    Chains that run in separate processes are often given one seed and different generators, and they must differ.
    """
    words = [] if inits.seed is None else [inits.seed]
    if not words and (state := inits.entries.get(STATE)):
        if state.fault or state.values is None or not np.isfinite(state.values).all():
            raise ModelError(f"{STATE} must be whole numbers.")
        words = [int(word) for word in state.values.flat]
    if not words:
        return inits
    if (name := inits.entries.get(NAME)) and name.values is not None:
        words.append(zlib.crc32(str(name.values.ravel().tolist()).encode()))
    high, low = _hashed(words, 2).tolist()
    # Of 52 bits, which a float holds exactly.
    return Dataset((inits.entries | load_data({SEED: (high >> 12 << 32) + low}).entries).values())


def _forward_nodes(graph: Graph) -> tuple[Saved, ...]:
    named, cells = {x.name for x in graph.statements}, dict[str, list[np.ndarray]]()
    for nodes in graph.with_role(Role.FORWARD):
        if nodes.variable.name in named:
            cells.setdefault(nodes.variable.name, []).append(nodes.cells.ravel())
    variables = [graph.variables[name] for name in cells]
    return tuple(Saved(x.name, () if x.scalar else x.shape, np.sort(np.concatenate(cells[x.name]))) for x in variables)


def unknowns(model: Model) -> list[dict[str, np.ndarray]]:
    """Those that each chain carries, without the hidden ones that the model's text does not name."""
    named = {x.name for x in model.ensemble.compiled.graph.statements}
    return [{name: values[name] for name in sorted(values.keys() & named)} for values in model.state()]


def overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """The values of both, in order of name. Where they share a variable, each has NaN in the other's elements."""
    shared = {name: np.fmax(under[name].reshape(over[name].shape), over[name]) for name in under.keys() & over.keys()}
    return dict(sorted((under | over | shared).items()))


def parameters(model: Model) -> list[dict[str, Any]]:
    """Each chain's unobserved nodes, and a generator's state from which a new chain goes on with fresh numbers.

    A chain does not carry the nodes that no observation depends on, so they are drawn here.
    """
    compiled, chains = model.ensemble.compiled, []
    with compiled.lock:
        monitor = Monitor.of_variables(compiled.posterior.natural, forward := _forward_nodes(compiled.graph))
    formula = Formula(compiled, monitor, monitor.addresses[:0])
    for values, chain in zip(unknowns(model), model.ensemble.snapshots(), strict=True):
        words = _hashed([chain.iteration, *chain.tuning["generators"].ravel().tolist()], 4)
        (drawn,) = formula(state_of(compiled, chain)[None, formula.unknowns], np.random.default_rng(words[2:]))
        nodes = {saved.name: shaped(saved, drawn[part]) for saved, part in Draws(drawn, forward).columns()}
        chains.append({NAME: _READ_BY_JAGS, STATE: 1 + (words[:2] >> 2)} | overlaid(values, nodes))
    return chains


def data(model: Model) -> dict[str, np.ndarray]:
    """The data as given, and what the model's data block made."""
    return dict(sorted((model.data | {x: np.array(y) for x, y in model.ensemble.recipe.generated.items()}).items()))


def samplers(model: Model) -> list[tuple[str, str]]:
    """Each update method, with the variable that it updates."""
    return [(method, name) for name, method in model.samplers.items()]
