"""A chain as plain arrays, from which it carries on exactly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import __version__
from ..posterior.density import unknowns_of
from ..samplers.contest import Turn
from .chain import Chain, Status
from .compiled_model import CompiledModel
from .process import serial_blas


class StaleTuning(Exception):
    """A snapshot's tuning is for other samplers than this version builds."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`values` are the unknowns by variable, with NaN in its other cells. Only `version` knows what `tuning` means."""

    iteration: int
    values: dict[str, np.ndarray]
    tuning: dict[str, np.ndarray]
    version: str = __version__

    @property
    def plan(self) -> int:
        return int(Turn(self.tuning["chain/turn"]).plan)

    @property
    def cycles(self) -> float:
        """Counted since the chain began."""
        return float(Status(self.tuning["chain/status"]).cycles)

    def of_mover(self, number: int) -> dict[str, np.ndarray]:
        """What a mover of the plan in use has saved."""
        return under(self.tuning, f"mover/{self.plan}/{number}/")

    @property
    def failures(self) -> Counter[str]:
        return Counter({name: int(count) for name, count in under(self.tuning, "failures/").items()})


def under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _variables(compiled: CompiledModel) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each variable with unknowns: its name, its addresses in its shape, and which of them are unknowns."""
    with compiled.lock:
        unknown = compiled.space.marks(compiled.posterior.natural.unknowns)
    for variable in dict.fromkeys(nodes.variable for nodes in compiled.posterior.natural.plates):
        addresses = variable.addresses.reshape(variable.shape, order="F")
        yield variable.name, addresses, unknown[addresses]


def _stand_ins(compiled: CompiledModel) -> np.ndarray:
    """The unknowns that are not any variable's cells."""
    return unknowns_of(x.plate for x in compiled.posterior.carried if x.plate in compiled.posterior.terms_of)


def _methods(compiled: CompiledModel, plan: int) -> str:
    return ", ".join(f"{x.method} of {len(x.addresses)}" for x in compiled.candidates[plan].plan.updates)


def snapshot(chain: Chain) -> Snapshot:
    compiled, state = chain.compiled, chain.state
    if compiled.posterior.carried:
        compiled.natural_values.call(state := chain.full_state().copy())
    values = {name: np.where(unknown, state[addresses], np.nan) for name, addresses, unknown in _variables(compiled)}
    states = [generator.bit_generator.state for generator in chain.generators]
    words = [[*x["state"]["state"].tolist(), x["has_uint32"], x["uinteger"]] for x in states]
    tuning = {"generators": np.array(words, dtype=np.uint64), "carried": state[_stand_ins(compiled)]}
    tuning |= {f"chain/{name}": array.copy() for name, array in chain.saved.items()}
    tuning |= {f"failures/{name}": np.array(count) for name, count in chain.failures.items()}
    for plan, movers in chain.movers_of.items():
        tuning[f"plan/{plan}"] = np.array(_methods(compiled, plan))
        for number, mover in enumerate(movers):
            tuning |= {f"mover/{plan}/{number}/{name}": array.copy() for name, array in mover.saved.items()}
    return Snapshot(chain.iteration, values, tuning)


def state_of(compiled: CompiledModel, saved: Snapshot) -> np.ndarray:
    """A new state with the snapshot's values in it."""
    with compiled.lock:
        state = compiled.space.state()
    for name, addresses, unknown in _variables(compiled):
        _require(name in saved.values and saved.values[name].shape == addresses.shape)
        state[addresses[unknown]] = saved.values[name][unknown]
    return state


def restore(compiled: CompiledModel, saved: Snapshot) -> Chain:
    """A new chain that does just what the snapshot's would have done."""
    tuning, stand_ins = saved.tuning, _stand_ins(compiled)
    _require(saved.version == __version__ and np.shape(tuning.get("carried", 0)) == stand_ins.shape)
    chain = Chain(compiled, state_of(compiled, saved), np.random.SeedSequence(0))
    chain.state[stand_ins] = tuning["carried"]
    _require(not np.isnan(chain.state[compiled.posterior.unknowns]).any())
    _refill(chain.saved, under(tuning, "chain/"))
    chain.iteration, chain.failures, chain.movers_of = saved.iteration, saved.failures, {}
    for key, methods in under(tuning, "plan/").items():
        with compiled.lock:
            _require(_methods(compiled, int(key)) == methods.item())
        for number, mover in enumerate(chain.movers_for(int(key))):
            _refill(mover.saved, under(tuning, f"mover/{key}/{number}/"))
    for generator, (*words, spare, half) in zip(chain.generators, tuning["generators"].tolist(), strict=True):
        inner = {"state": {"state": np.array(words, dtype=np.uint64)}, "has_uint32": spare, "uinteger": half}
        generator.bit_generator.state = {**generator.bit_generator.state, **inner}
    for mover in chain.movers:
        mover.resume(chain.full_state())
    return chain


def thawed(chain: Chain, tuned: Snapshot) -> Chain:
    """A chain where this one is now, which tunes on from a snapshot taken before its tuning ended."""
    chain.redraw_postponed(chain.plan)  # they were last drawn for whatever was saved, which must not affect the chain
    now = snapshot(chain)
    again = restore(
        chain.compiled, replace(now, tuning=tuned.tuning | {x: now.tuning[x] for x in ("generators", "carried")})
    )
    again.status.entered, again.status.cycles = False, chain.status.cycles
    with serial_blas(chain.compiled):
        again.enter()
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
