"""How one chain tunes the Hamiltonian update: find the typical set, and fit a metric to it in growing windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ...native.driver import Number, Record
from ...native.jit import Call
from ...plates.steps import GRADIENT, VALUE
from ...posterior.target import Target
from .. import options
from ..modes.ascent import climb
from ..update import Mover
from .approximation import Approximation
from .dynamics import Dynamics
from .metric import ArrowheadMetric, Metric
from .transition import Transition
from .workspace import MOST_DEPTH, Workspace

KERNELS = ("NUTS", "independent proposals with NUTS", "Hamiltonian steps with NUTS")
_POOL_CELLS = 3_000_000
_REACHES = np.arange(1.0, 5.0)  # sds at which each coordinate is checked on both sides; any one could agree by chance
_SCHEDULE_GRADIENTS = 4 * sum(options.METRIC_WINDOWS)


class Schedule(Record):
    stage: Number  # the windows done, not counting those that had to be repeated
    retries: Number
    kernel: Number
    fitted: Number  # the draws behind the present metric
    near_normal: Number  # 1 while the posterior is so like its approximation that there is nothing to tune or to try


class HMCMover(Mover):
    """`wrap` makes the update's call from that of a plain move."""

    def __init__(self, target: Target, alone: bool, wrap: Callable[[Call], Call]) -> None:
        self._target, self._schedule, space = target, Schedule(), Workspace(target.size, len(target.free))
        self._space, self._approximation = space, self._approximate(target, space)
        self._dynamics = Dynamics(target, space, cast(Metric, self._approximation.metric))
        self._hurried = alone and _SCHEDULE_GRADIENTS * target.gradient_cost > options.LEAST_ALLOWANCE
        own = {"schedule": self._schedule.cells, "pool": np.zeros((0, len(target.unknowns)))}
        super().__init__(
            wrap(Transition(self._dynamics, alone).call), **space.arrays, **self._approximation.arrays, **own
        )

    def _approximate(self, target: Target, space: Workspace) -> Approximation:
        return Approximation(target, ArrowheadMetric(target, space))

    @property
    def window(self) -> int | None:
        windows = options.NEAR_NORMAL_WINDOWS if self._schedule.near_normal else options.METRIC_WINDOWS
        return next(iter(windows[int(self._schedule.stage) :]), None)

    @property
    def kernels(self) -> Sequence[int]:
        """Independent proposals need a posterior that is near its approximation, which a long step shows."""
        if self._schedule.near_normal:
            return (0,)
        return (0, 1, 2) if self._target.size <= options.MOST_PROPOSED and self._step > 0.6 else (0, 2)

    @property
    def efficiency(self) -> float:
        return options.NEAR_NORMAL_EFFICIENCY * float(self._schedule.near_normal)

    @property
    def _step(self) -> float:
        return math.exp(self._space.settings.log_step)

    def use(self, kernel: int) -> None:
        kernel = 2 if self._schedule.near_normal else kernel
        settings, self._schedule.kernel = self._space.settings, kernel
        steps = min(options.TRAJECTORY_LENGTH * self._approximation.widest[0] / self._step, 2 ** (MOST_DEPTH - 2))
        settings.nuts_share, settings.steps = options.NUTS_SHARE if kernel else 1.0, steps if kernel == 2 else 0.0

    def describe(self) -> str:
        return KERNELS[int(self._schedule.kernel)]

    def resume(self, state: np.ndarray) -> None:
        self._approximation.lend(state)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.resume(state)
        if not self._schedule.stage:
            self._fit_curvature(state, rng)
            self._check_normality(state, rng)
        self._locate(state)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        schedule, settings, step, last = self._schedule, self._space.settings, self._step, len(options.METRIC_WINDOWS)
        early, stage = schedule.stage < last - 1, schedule.stage + 1
        # Early draws are still on their way to the typical set, so half of them are forgotten at each window.
        earlier = self.saved["pool"][len(self.saved["pool"]) // 2 if early else 0 :]
        pool = np.concatenate([earlier, history[:: max(1, len(history) // 400)]])
        self.saved["pool"] = pool = pool[-int(np.clip(_POOL_CELLS // history.shape[1], 40, 1200)) :]
        if self._check_normality(state, rng):
            schedule.stage = stage
            self._locate(state)
            return
        if step < options.POOR_STEP / (1 if self.window else 4) and schedule.retries < options.MOST_RETRIES:
            schedule.stage, schedule.retries = min(schedule.stage, last - 2), schedule.retries + 1
        else:
            schedule.stage = stage
        settings.depth = (
            min(MOST_DEPTH - 1, 4 + schedule.stage // 2 + schedule.retries // 3) if self.window else MOST_DEPTH
        )
        if stage <= 2 or step < options.POOR_STEP / 10:  # the draws are too few, or too far out, to fit
            self._fit_curvature(state, rng)
            self.saved["pool"] = pool[:0]
        elif stage <= last or len(pool) > 1.5 * schedule.fitted or stage > last + 2:
            self._approximation.fit(pool, state)
            if early or step < options.POOR_STEP:
                settings.log_step, settings.adapted = math.log(max(step, 0.3)), 0 if step < 0.3 else 2 * stage
            settings.adapted, schedule.fitted = min(settings.adapted, 60), len(pool)
        self._locate(state)

    def freeze(self) -> None:
        self._space.settings.depth, self.saved["pool"] = MOST_DEPTH, self.saved["pool"][:0].copy()

    def _fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """First climb, if the gradient is far steeper than it is in the typical set."""
        self._approximation.fit_curvature(state, rng)
        self._locate(state)
        if np.square(self._space.current[self._space.padded :]).sum() > 200 * self._target.size + 1000:
            climb(self._target, state)
            self._approximation.fit_curvature(state, rng)
        self._space.settings.log_step, self._space.settings.adapted = math.log(0.4), 0

    def _check_normality(self, state: np.ndarray, rng: np.random.Generator) -> bool:
        """Whether costly tuning can be skipped. If so, the approximation is centred and the kernel set for it."""
        schedule, before = self._schedule, self._schedule.near_normal
        hurried = self._hurried and schedule.stage < len(options.METRIC_WINDOWS) and not schedule.retries
        mode = self._normal_mode(state, rng) if hurried else None
        schedule.near_normal = mode is not None
        if mode is None:
            return False
        if mode @ mode > options.NEAR_NORMAL_MISFIT:
            self._whitened_gradient(mode, centred := state.copy())
            self._target.constrain(centred)
            self._approximation.fit_curvature(centred, rng)
            self.resume(state)
        if not before:
            self._space.settings.log_step, self._space.settings.adapted = math.log(options.TRAJECTORY_LENGTH), 20
            self.use(0)
        return True

    def _normal_mode(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """The whitened mode, if at points around it the gradient is a standard normal's."""
        self._locate(state)
        trial, size = state.copy(), self._target.size
        mode = self._space.current.reshape(2, -1)[:, :size].sum(axis=0)
        offsets = _REACHES[:, None] * rng.choice([-1.0, 1.0], (len(_REACHES), size))
        for offset in (*offsets, *-offsets):
            error = (self._whitened_gradient(mode + offset, trial) + offset) / offset
            if not error @ error < options.NEAR_NORMAL_MISFIT:
                return None
        return mode

    def _whitened_gradient(self, point: np.ndarray, state: np.ndarray) -> np.ndarray:
        """NaN outside the support. The point is left in `state`."""
        self._space.position[: len(point)] = point
        height = self._dynamics.evaluate(state, None, VALUE | GRADIENT)
        return self._space.gradient[: len(point)] + (0.0 if math.isfinite(height) else math.nan)

    def _locate(self, state: np.ndarray) -> None:
        """Find the chain's point under the present maps, and fall back on plain ones if rounding loses it."""
        now, schedule = state[self._target.unknowns], self._schedule
        for _ in range(2):
            self._dynamics.locate(state)
            self._target.constrain(state)
            found, state[self._target.unknowns] = state[self._target.unknowns], now
            if math.isfinite(self._space.now.log_density) and (abs(found - now) <= 1e-6 * abs(now) + 1e-9).all():
                return
            if schedule.retries < options.MOST_RETRIES:
                schedule.stage, schedule.retries = min(schedule.stage, 1), schedule.retries + 1
            self._approximation.reset(state)
