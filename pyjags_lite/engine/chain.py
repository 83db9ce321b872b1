"""One Markov chain: its state, its generators, and the warm-up that chooses and tunes its plan."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from ..native.builder import Array, Variable, intrinsic, loop, when
from ..native.jit import FIRST, SECOND, STATE, Call, Calls, Driver, Fields
from ..samplers.planner import Plan
from ..samplers.update import Mover
from .efficiency import draws_per_iteration
from .machine import Machine
from .monitor import Monitor

_FIRST_WINDOWS = (40, 160)  # for a plan none of whose updates asks for any
_LATER_WINDOW = 400
_WINDOW_CYCLES, _MOST_WINDOW_ROWS = 6e6, 1500  # cheap iterations are repeated in warm-up, to judge them better
_MOST_HISTORY_CELLS, _SCORED = 20_000_000, 48

# The columns of `trials`, which has a row for each candidate plan.
WINDOWS, RATE, EACH, CYCLES, DONE = range(5)


@Driver
def _iterate(s: Fields) -> Any:
    """`FIRST` iterations, of which every `thin`-th is saved, with `SECOND` already run since the last that was."""
    work, waited, row = Variable(0.0), Variable(SECOND), Variable(s.out)
    with loop(FIRST):
        with loop(s.update_count) as k:
            work.value += intrinsic("floor", s.updates[k](s.tuning))
        waited.value += 1
        with when(waited.value == s.thin):
            waited.value = 0
            with loop(s.finisher_count) as k:
                s.finishers[k](generator=Array.at(s.generators[k], "i"))
            target = Array.at(row.value, "f")
            with loop(s.columns) as k:
                target[k] = STATE[s.addresses[k]]
            row.value += 8 * s.columns
    return work.value


class Chain:
    """Its draws depend only on its seed and on when tuning ends, never on how a run is cut into batches.

    Forward nodes and postponed latent nodes have generators of their own, so what is saved cannot change the chain.
    """

    def __init__(self, machine: Machine, state: np.ndarray, seed: np.random.SeedSequence) -> None:
        self.machine, self.state, self.iteration, self.tuning = machine, state, 0, True
        self.generators = [np.random.Generator(np.random.SFC64(child)) for child in seed.spawn(3)]
        self.trials = np.zeros((len(machine.candidates), 5))
        self.choice, self.entered = 0, False
        self.movers: dict[int, list[Mover]] = {}
        self.failures: Counter[str] = Counter()
        self.history = np.zeros((0, 0))
        self.window = np.zeros(5)  # its iterations, those done, sweeps an iteration, sweeps a row of history, cycles
        self.hop = np.zeros(2)  # an unknown's place, and the distance between two modes along it if there are two
        self._switch(0)

    @property
    def plan(self) -> Plan:
        return self.machine.candidates[self.choice].plan

    def _switch(self, choice: int) -> None:
        if choice in self.movers and choice == self.choice:
            return
        if self.entered:
            self.redraw_postponed()
        with self.machine.lock:
            self.choice = choice
            if choice not in self.movers:
                self.movers[choice] = [update.mover() for update in self.plan.updates]
            self.state = self.machine.space.state(self.state)
        self.entered = False

    def redraw_postponed(self) -> None:
        """Bring any summed-out nodes up to date, with the chain's own generator."""
        if self.plan.postponed:
            self._call(self.machine.redraw(self.plan))

    def _enter(self) -> None:
        """Let the plan's updates take up the state. It waits for the first iteration, since it is part of warm-up."""
        if not self.entered:
            with self.machine.lock:
                self.state, self.entered = self.machine.space.state(self.state), True
            with np.errstate(all="ignore"):
                for mover in self.movers[self.choice]:
                    mover.enter(self.state, self.generators[0])

    def _call(self, call: Call, a: int = 0, b: int = 0) -> float:
        with self.machine.lock:
            self.state = self.machine.space.state(self.state)
        return call(self.state, self.generators[0], a, b)

    def _run(
        self,
        count: int,
        out: np.ndarray,
        addresses: np.ndarray,
        thin: int,
        waited: int,
        finishers: list[tuple[Call, np.random.Generator]],
    ) -> float:
        assert out.flags.c_contiguous and out.size >= (waited + count) // thin * len(addresses)
        streams = [generator.bit_generator.ctypes.bit_generator.value for _, generator in finishers]
        movers = self.movers[self.choice]
        updates = Calls(mover.call for mover in movers)
        if self.hop[1]:
            updates.append(self.machine.hop(int(self.hop[0]), float(self.hop[1]), self.plan, movers))
        call = _iterate(
            updates=updates,
            update_count=len(updates),
            finishers=Calls(call for call, _ in finishers),
            finisher_count=len(finishers),
            generators=np.array([*streams, 0]),
            tuning=int(self.tuning),
            thin=thin,
            out=out.ctypes.data,
            columns=len(addresses),
            addresses=addresses,
        )
        return self._call(call, count, waited)

    def sample(self, count: int, monitor: Monitor, out: np.ndarray, thin: int, waited: int) -> None:
        """Run `count` iterations, `waited` after the last that was saved, and save every `thin`-th into `out`."""
        self.freeze()
        finishers = [(monitor.kernel.call, self.generators[1])] if monitor.kernel else []
        if self.plan.postponed and monitor.reads[self.plan.postponed.addresses].any():
            finishers.insert(0, (self.machine.redraw(self.plan), self.generators[2]))
        self._run(count, out, monitor.addresses, thin, waited, finishers)
        self.iteration += count
        for name, cell in monitor.failures.items():
            self.failures[name] += int(self.state[cell])
            self.state[cell] = 0.0

    def advance(self, count: int) -> None:
        """Run iterations that are not saved, tuning unless that has ended."""
        unknowns = self.machine.posterior.unknowns
        self.iteration += count
        if not self.tuning or not len(unknowns):
            self._run(count, np.zeros(1), unknowns[:0], count + 1, 0, [])
            return
        while count:
            self._enter()
            if not self.window[0]:
                self._open_window()
            length, done, repeats, thin = map(int, self.window[:4])
            now = min(count, length - done)
            rows, waited = divmod(done * repeats, thin)
            # Whole cycles add up exactly, however the window is cut.
            self.window[4] += self._run(now * repeats, self.history[rows:], unknowns, thin, waited, [])
            self.window[1] += now
            count -= now
            if done + now == length:
                self._close_window()

    def _wanted(self) -> int | None:
        """The length of the next window that the current plan needs before it can be judged."""
        asked = [mover.window for mover in self.movers[self.choice] if mover.window]
        windows = int(self.trials[self.choice, WINDOWS])
        return max(asked) if asked else _FIRST_WINDOWS[windows] if windows < len(_FIRST_WINDOWS) else None

    @property
    def settled(self) -> bool:
        """Whether every plan worth trying has been tried."""
        return not len(self.machine.posterior.unknowns) or (
            self._wanted() is None and bool(self.trials[self.choice, DONE])
        )

    def _open_window(self) -> None:
        trial, unknowns = self.trials[self.choice], len(self.machine.posterior.unknowns)
        length = self._wanted() or min(_LATER_WINDOW * 2 ** max(0, int(trial[DONE]) - 1), 20_000)
        most_repeats = max(1, min(8, _MOST_WINDOW_ROWS // length))
        repeats = int(np.clip(_WINDOW_CYCLES / (length * trial[CYCLES]), 1, most_repeats)) if trial[CYCLES] else 1
        thin = max(-(-length * repeats * unknowns // _MOST_HISTORY_CELLS), length * repeats // 2000, 1)
        self.window[:] = length, 0, repeats, thin, 0
        self.history = np.empty((length * repeats // thin + 1, unknowns))

    def _close_window(self) -> None:
        _, done, repeats, thin, cycles = self.window
        history = self.history[: int(done * repeats // thin)]
        trial, movers = self.trials[self.choice], self.movers[self.choice]
        each = draws_per_iteration(history[:, self.machine.scored(_SCORED)]) / thin if trial[WINDOWS] else 0.0
        trial[[WINDOWS, CYCLES]] = trial[WINDOWS] + 1, cycles / (done * repeats) + 50
        rate = each / trial[CYCLES]
        exploring = self._wanted() is not None
        with np.errstate(all="ignore"):  # wild draws overflow, and each fit checks its own result
            for mover in movers:
                mover.learn(history, rate, self.state, self.generators[0])
        sound = all(mover.sound for mover in movers)
        if not sound:
            trial[[RATE, EACH]] = -1.0, 0.0
        elif not exploring or rate > trial[RATE] or trial[WINDOWS] <= 6:
            trial[[RATE, EACH]] = rate, each
        self.window[0], self.history = 0, np.zeros((0, 0))
        if not sound or self._wanted() is None or any(mover.hopeless for mover in movers):
            trial[DONE] += 1
            self._switch(self._next_plan())

    def _next_plan(self) -> int:
        """The first untried plan that could beat the best so far, or else that best."""
        best = int(np.argmax(self.trials[:, RATE]))
        for choice, candidate in enumerate(self.machine.candidates):
            if not self.trials[choice, WINDOWS] and candidate.worth(*self.trials[best, [RATE, EACH]]):
                return choice
        return best

    def freeze(self) -> None:
        """End tuning, with the best plan so far."""
        if self.tuning:
            self.tuning, self.history = False, np.zeros((0, 0))
            self._switch(int(np.argmax(self.trials[:, RATE])) if self.trials[:, DONE].any() else self.choice)
            self._enter()
            self.movers = {self.choice: self.movers[self.choice]}
            for mover in self.movers[self.choice]:
                mover.freeze()
