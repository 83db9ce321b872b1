"""A chain as plain arrays, from which it carries on exactly."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import __version__
from .chain import Chain
from .machine import Machine
from .settings import serial_blas

_PLAIN = (np.ndarray, np.generic, int, float)
_places: WeakKeyDictionary[Machine, dict[str, tuple[np.ndarray, np.ndarray]]] = WeakKeyDictionary()


class StaleTuning(Exception):
    """A snapshot's tuning is for other samplers than this version builds."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`values` are the unknowns by variable, with NaN in its other cells. Only `version` knows what `tuning` means."""

    iteration: int
    values: dict[str, np.ndarray]
    tuning: dict[str, np.ndarray]
    version: str = __version__

    def of_mover(self, number: int) -> dict[str, np.ndarray]:
        """What a mover of the plan in use has saved."""
        return under(self.tuning, f"mover/{self.choice}/{number}/")

    @property
    def choice(self) -> int:
        return int(self.tuning["chain/choice"])

    @property
    def failures(self) -> Counter[str]:
        return Counter({name: int(count) for name, count in under(self.tuning, "failures/").items()})


def under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _unknown_cells(machine: Machine) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each variable with unknowns, its addresses in its shape, and which of them are unknowns."""
    if machine not in _places:
        with machine.lock:
            unknown = machine.space.marks(machine.posterior.unknowns)
        variables = dict.fromkeys(nodes.variable for nodes in machine.posterior.plates)
        shaped = {x.name: x.addresses.reshape(x.shape, order="F") for x in variables}
        _places[machine] = {name: (addresses, unknown[addresses]) for name, addresses in shaped.items()}
    return _places[machine]


def _carried(chain: Chain) -> dict[str, Any]:
    return {name: value for name, value in vars(chain).items() if isinstance(value, _PLAIN) and name != "state"}


def _methods(machine: Machine, choice: int) -> str:
    return ", ".join(f"{x.method} of {len(x.addresses)}" for x in machine.candidates[choice].plan.updates)


def snapshot(chain: Chain) -> Snapshot:
    values = {
        name: np.where(unknown, chain.state[addresses], np.nan)
        for name, (addresses, unknown) in _unknown_cells(chain.machine).items()
    }
    tuning = {f"chain/{name}": np.array(value) for name, value in _carried(chain).items()}
    states = [generator.bit_generator.state for generator in chain.generators]
    tuning["generators"] = np.array(
        [[*x["state"]["state"].tolist(), x["has_uint32"], x["uinteger"]] for x in states], dtype=np.uint64
    )
    for name, count in chain.failures.items():
        tuning[f"failures/{name}"] = np.array(count)
    for choice, movers in chain.movers.items():
        tuning[f"plan/{choice}"] = np.array(_methods(chain.machine, choice))
        for number, mover in enumerate(movers):
            for name, array in mover.saved.items():
                tuning[f"mover/{choice}/{number}/{name}"] = array.copy()
    return Snapshot(chain.iteration, values, tuning)


def state_of(machine: Machine, saved: Snapshot, state: np.ndarray | None = None) -> np.ndarray:
    """A full-length state, new unless one is given, with the snapshot's unknowns in it."""
    cells = _unknown_cells(machine)
    with machine.lock:
        state = machine.space.state(state)
    for name, (addresses, unknown) in cells.items():
        state[addresses[unknown]] = saved.values[name][unknown]
    return state


def restore(machine: Machine, saved: Snapshot) -> Chain:
    """A new chain that does just what the snapshot's would have done."""
    cells, tuning = _unknown_cells(machine), saved.tuning
    shapes = {name: addresses.shape for name, (addresses, _) in cells.items()}
    _require(saved.version == __version__ and shapes == {name: x.shape for name, x in saved.values.items()})

    state = state_of(machine, saved)
    _require(not np.isnan(state[machine.posterior.unknowns]).any())
    chain = Chain(machine, state, np.random.SeedSequence(0))
    fresh, carried = _carried(chain), under(tuning, "chain/")
    _require(fresh.keys() == carried.keys() and len(tuning.get("generators", ())) == len(chain.generators))
    for name, value in carried.items():
        if isinstance(fresh[name], np.ndarray):
            _require(not fresh[name].size or fresh[name].shape == value.shape)
        setattr(chain, name, value.copy() if isinstance(fresh[name], np.ndarray) else value.item())
    chain.failures, chain.movers = saved.failures, {}
    with machine.lock:
        for key, methods in under(tuning, "plan/").items():
            choice = int(key)
            _require(choice < len(machine.candidates) and _methods(machine, choice) == methods.item())
            chain.movers[choice] = movers = [update.mover() for update in machine.candidates[choice].plan.updates]
            for number, mover in enumerate(movers):
                _refill(mover.saved, under(tuning, f"mover/{choice}/{number}/"))
        chain.state = state_of(machine, saved, chain.state)
    for generator, (*words, spare, half) in zip(chain.generators, tuning["generators"].tolist(), strict=True):
        inner = {"state": {"state": np.array(words, dtype=np.uint64)}, "has_uint32": spare, "uinteger": half}
        generator.bit_generator.state = {**generator.bit_generator.state, **inner}
    for mover in chain.movers[chain.choice]:
        mover.resume(chain.state)
    return chain


def thawed(chain: Chain, tuned: Snapshot) -> Chain:
    """A chain where this one is now, which tunes on from a snapshot taken before its tuning ended."""
    chain.redraw_postponed()  # they were last drawn for whatever was saved, which must not affect the chain
    now = snapshot(chain)
    tuning = tuned.tuning | {key: now.tuning[key] for key in ("generators", "chain/iteration")}
    again = restore(chain.machine, Snapshot(now.iteration, now.values, tuning))
    with serial_blas(chain.machine):
        for mover in again.movers[again.choice]:
            mover.enter(again.state, again.generators[0])
    return again


def _refill(arrays: dict[str, np.ndarray], saved: dict[str, np.ndarray]) -> None:
    """In place, since machine code holds the arrays' addresses. Only one that starts empty can change its shape."""
    _require(arrays.keys() == saved.keys())
    for name, array in saved.items():
        if arrays[name].shape == array.shape:
            arrays[name][...] = array
        else:
            _require(not arrays[name].size)
            arrays[name] = array.copy()


def _require(matches: bool) -> None:
    if not matches:
        raise StaleTuning("This chain was tuned by another version of pyjags_lite. Every worker needs the same one.")
