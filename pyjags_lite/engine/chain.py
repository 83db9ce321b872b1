"""One Markov chain: its state, its generators, and the windows in which it warms up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..native.builder import Array, Value, Variable, intrinsic, loop, when
from ..native.cells import gather
from ..native.driver import Driver, Fields, Number, Record
from ..native.jit import Call, Calls
from ..samplers import options
from ..samplers.contest import Contest
from ..samplers.plan import Plan
from ..samplers.update import Mover
from .compiled_model import CompiledModel
from .monitor import Monitor

_MOST_HISTORY_ROWS, _MOST_HISTORY_CELLS = 1500, 20_000_000


class Window(Record):
    """The stretch of warm-up in hand. Each of its iterations is `repeats` sweeps, and every `thin`-th sweep is kept."""

    length: Number
    done: Number
    repeats: Number
    thin: Number
    cycles: Number


class Status(Record):
    tuning: Number = 1
    entered: Number  # 1 once the plan's movers have taken up the state
    cycles: Number  # counted since the chain began


@Driver
def _iterate(s: Fields, count: Value, already: Value) -> Value:
    """Iterations of which every `thin`-th is saved, with some `already` run since the last that was."""
    cycles, waited, row = Variable(0.0), Variable(already), Variable(0)
    with loop(count):
        with s.updates.each() as update:
            cycles.value += intrinsic("floor", update(s.tuning))  # whole cycles add up exactly, however a run is cut
        waited.value += 1
        with when(waited.value == s.thin):
            with loop(s.finishers.size) as k:
                s.finishers[k](generator=Array.at(s.generators[k], "i"))
            gather(s.out + row.value * s.addresses.size, s.addresses)
            waited.value, row.value = 0, row.value + 1
    return cycles.value + 50.0 * count


class Chain:
    """Its draws depend only on its seed and on when tuning ends, never on how a run is cut into batches.

    Forward nodes and postponed nodes have generators of their own, so what is saved cannot change the chain.
    """

    def __init__(self, compiled: CompiledModel, state: np.ndarray, seed: np.random.SeedSequence) -> None:
        self.compiled, self.state, self.iteration = compiled, state, 0
        self.generators = [np.random.Generator(np.random.SFC64(child)) for child in seed.spawn(3)]
        self.contest, self.status, self._window = (
            Contest(compiled.candidates, compiled.posterior.cost),
            Status(),
            Window(),
        )
        self.failures: Counter[str] = Counter()
        self.movers_of: dict[int, list[Mover]] = {}
        own = {"status": self.status.cells, "window": self._window.cells, "history": np.zeros((0, 0))}
        self.saved = self.contest.arrays | own | {"mobile": np.zeros_like(compiled.watch.discrete)}
        self.movers_for(0)

    @property
    def tuning(self) -> bool:
        return bool(self.status.tuning)

    @property
    def settled(self) -> bool:
        """Whether every plan worth trying has been tried."""
        return self.contest.decided or not len(self.compiled.posterior.unknowns)

    @property
    def cycles(self) -> float:
        """Of an iteration, when warm-up last counted them."""
        return float(self.contest.standings[self.contest.plan].cycles)

    @property
    def rate(self) -> float:
        """The effective draws a cycle that warm-up scored for its choice, or NaN if it had no time to."""
        return float(self.contest.scores[self.contest.plan, int(self.contest.turn.kernel)])

    @property
    def plan(self) -> Plan:
        return self.compiled.candidates[self.contest.plan].plan

    @property
    def movers(self) -> list[Mover]:
        return self.movers_for(self.contest.plan)

    def movers_for(self, plan: int) -> list[Mover]:
        if plan not in self.movers_of:
            with self.compiled.lock:
                self.movers_of[plan] = [update.mover() for update in self.compiled.candidates[plan].plan.updates]
        return self.movers_of[plan]

    def full_state(self) -> np.ndarray:
        """The state, grown to hold the cells of whatever has been compiled."""
        with self.compiled.lock:
            self.state = self.compiled.space.state(self.state)
        return self.state

    def _redraws(self, plan: Plan) -> list[Call]:
        with self.compiled.lock:
            return [plan.postponed.kernel.call] if plan.postponed else []

    def redraw_postponed(self, plan: Plan) -> None:
        """Bring the unknowns that a plan leaves out up to date, with the chain's own generator."""
        for redraw in self._redraws(plan):
            redraw(self.full_state(), self.generators[0])

    @contextmanager
    def _tuning_step(self) -> Iterator[np.ndarray]:
        """Wild draws overflow, so whatever would leave an unknown outside its range is undone."""
        space, unknowns, state = self.compiled.space, self.compiled.posterior.unknowns, self.full_state()
        before = state[unknowns]
        with np.errstate(all="ignore"):
            yield state
        if not ((state[unknowns] >= space.lower[unknowns]) & (state[unknowns] <= space.upper[unknowns])).all():
            state[unknowns], self.status.entered = before, False

    def enter(self) -> None:
        """Let the plan's movers take up the state. It waits for the first iteration, since it is part of warm-up."""
        if not self.status.entered:
            movers, self.status.entered = self.movers, True
            with self._tuning_step() as state:
                for mover in movers:
                    mover.enter(state, self.generators[0])

    def _run(
        self,
        count: int,
        out: np.ndarray,
        addresses: np.ndarray,
        thin: int,
        waited: int,
        finishers: Sequence[tuple[Call, np.random.Generator]] = (),
    ) -> float:
        assert out.flags.c_contiguous and out.size >= (waited + count) // thin * len(addresses)
        streams = [generator.bit_generator.ctypes.bit_generator.value for _, generator in finishers]
        call = _iterate(
            updates=Calls(mover.call for mover in self.movers),
            finishers=Calls(call for call, _ in finishers),
            generators=np.array([*streams, 0]),
            tuning=self.tuning,
            thin=thin,
            out=out,
            addresses=addresses,
        )
        self.status.cycles += (cycles := call(self.full_state(), self.generators[0], count, waited))
        return cycles

    def sample(self, count: int, monitor: Monitor, out: np.ndarray, thin: int, waited: int) -> None:
        """Run `count` iterations, `waited` after the last that was saved, and save every `thin`-th into `out`."""
        self.freeze()
        finishers, postponed = (
            [(monitor.kernel.call, self.generators[1])] if monitor.kernel else [],
            self.plan.postponed,
        )
        if carried := any(monitor.reads[x.nodes.unknowns].any() for x in self.compiled.posterior.carried):
            finishers.append((self.compiled.natural_values.call, self.generators[1]))
        if postponed and (carried or monitor.reads[postponed.addresses].any()):
            finishers.insert(0, (self._redraws(self.plan)[0], self.generators[2]))
        self._run(count, out, monitor.addresses, thin, waited, finishers)
        self.iteration += count
        for name, cell in monitor.failures.items():
            self.failures[name] += int(self.state[cell])
            self.state[cell] = 0.0

    def advance(self, count: int) -> None:
        """Run iterations that are not saved, tuning unless that has ended."""
        unknowns, window = self.compiled.posterior.unknowns, self._window
        self.iteration += count
        if not self.tuning or not len(unknowns):
            self._run(count, np.zeros(1), unknowns[:0], count + 1, 0)
            return
        while count:
            self.enter()
            if not window.length:
                self._open_window()
            now, repeats, thin = min(count, int(window.length - window.done)), int(window.repeats), int(window.thin)
            rows, waited = divmod(int(window.done) * repeats, thin)
            # Shared discrete unknowns are drawn even if left out, to show the contest how freely they can move.
            watched = self.plan.postponed and self.compiled.posterior.shared[self.plan.postponed.addresses].any()
            redraws = [(x, self.generators[2]) for x in self._redraws(self.plan)] if watched else []
            window.cycles += self._run(now * repeats, self.saved["history"][rows:], unknowns, thin, waited, redraws)
            window.done, count = window.done + now, count - now
            if window.done == window.length:
                self._close_window()

    def _open_window(self) -> None:
        length, unknowns = self.contest.window(self.movers), len(self.compiled.posterior.unknowns)
        affordable = options.CHEAP_WINDOW / (length * self.cycles) if self.cycles else 1
        repeats = max(1, int(min(affordable, 8, _MOST_HISTORY_ROWS / length)))
        thin = max(-(-length * repeats * unknowns // _MOST_HISTORY_CELLS), length * repeats // _MOST_HISTORY_ROWS, 1)
        self._window.cells[:] = length, 0, repeats, thin, 0
        self.saved["history"] = np.empty((length * repeats // thin, unknowns))

    def _close_window(self) -> None:
        window, history, movers, plan = self._window, self.saved["history"], self.movers, self.plan
        tuning, sweeps = any(mover.window for mover in movers), window.length * window.repeats
        with self._tuning_step() as state:
            draws = self.compiled.watch.effective_draws(history, self.saved["mobile"], plan.postponed)
            for mover in movers:
                mover.learn(history, state, self.generators[0])
        draws = draws and max(draws, sweeps * max(mover.efficiency for mover in movers))
        self.contest.record(movers, draws / window.cycles, sweeps, window.cycles, tuning)
        window.length, self.saved["history"] = 0, np.zeros((0, 0))
        self._follow_contest(plan)

    def _follow_contest(self, before: Plan) -> None:
        movers = self.movers
        if self.plan is not before:
            self.redraw_postponed(before)
            self.status.entered = False
        for mover in movers:
            mover.use(int(self.contest.turn.kernel))

    def freeze(self) -> None:
        """End tuning, with the best plan so far."""
        if self.tuning:
            plan, self.status.tuning, self.saved["history"] = self.plan, False, np.zeros((0, 0))
            self.contest.end()
            self._follow_contest(plan)
            self.enter()
            self.movers_of = {self.contest.plan: self.movers}
            for mover in self.movers:
                mover.freeze()
