"""How one chain tunes the joint update: find the typical set, fit the maps to it, then try the quicker modes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ...native.jit import Calls
from ..update import Mover
from . import nuts as hamiltonian
from . import transition, whitening, workspace
from .approximation import Approximation
from .climb import climb, leave_plateau
from .workspace import (
    ADAPTED,
    DEPTH,
    HALVED,
    JUMPS,
    LANDINGS,
    LEAPS,
    LENGTH,
    LOG_DENSITY,
    LOG_STEP,
    NUTS_SHARE,
    RELIEF_SHARE,
)

if TYPE_CHECKING:
    from .update import Joint

_WINDOWS = (8, 12, 20, 30, 50, 80, 160)  # of NUTS, each ending in a new metric
_FROM_CURVATURE = 2  # windows after which the draws are still too few, or too far out, to fit
# Shares of NUTS's steps that need halving. Above the first, single-site moves are woven in, since warm-up may only have
# glimpsed the neck of a funnel. Above the second, independent proposals are ruled out.
_NARROWING, _UNEVEN = 0.001, 0.008
_GOOD_STEP, _POOR_STEP, _MOST_RETRIES, _RETRY, _TRIAL = 1.25, 0.1, 8, 25, 200
# The share of NUTS, and for the rest the trajectories' length in units of the widest marginal, or 0 to jump.
_MODES = ((1.0, 0.0), (0.05, 0.0), (0.08, 1.5), (0.12, 2.3))
_MOST_STEPS = 200
_NUTS_HANDICAP = 0.6  # scores are noisy, and the other modes usually win in the long run
_MOST_JUMPING, _MOST_CELLS = 24, 3_000_000

# Each may call those before it.
_DRIVERS = {
    "evaluate": whitening.evaluate,
    "refresh": whitening.refresh,
    "locate": whitening.locate,
    "integrate": hamiltonian.integrate,
    "leap": hamiltonian.leap,
    "no_u_turn": hamiltonian.no_u_turn,
    "trajectory": hamiltonian.trajectory,
    "move": transition.move,
}

# The numbers in `progress`.
STAGE, MODE, RETRIES, RETRYING = range(4)


class JointMover(Mover):
    def __init__(self, update: Joint) -> None:
        fields = update.fields
        self._update, self._size, padded = update, fields["size"], fields["padded"]
        self._settings = np.zeros(workspace.SETTINGS)
        self._settings[[LOG_STEP, DEPTH, NUTS_SHARE]] = math.log(0.5), 4, 1.0
        self._approximation = Approximation(update, self._settings)
        native = self._approximation.arrays | {
            "settings": self._settings,
            "current": np.zeros(2 * padded),
            "invalid": np.zeros(1, dtype=np.int64),
            "divergences": np.zeros(1, dtype=np.int64),
        }
        scratch = {"vectors": np.zeros(workspace.VECTORS * padded), "work": np.zeros(1), "flight": np.zeros(8)}
        calls: dict[str, Any] = fields | native | scratch
        self._calls = calls
        calls["least_relief"] = transition.MOST_RELIEF if update.vetoes else transition.LEAST_RELIEF
        for name, driver in _DRIVERS.items():
            calls[name] = driver(**calls)
        if update.vetoes:
            backup = np.zeros(padded + len(update.addresses))
            calls["move"] = transition.vetoed_move(**calls, **update.veto_fields, backup=backup)
            self._settings[RELIEF_SHARE] = 0.5
        self.relocation = (calls["locate"], calls["refresh"])
        self._relief, self._relieved = update.relief.tuning(), False
        super().__init__(
            transition.transition(relief=Calls(), relief_count=0, **calls),
            **native,
            **{f"relief_{name}": array for name, array in self._relief.items()},
            scores=np.full(len(_MODES), np.nan),
            progress=np.zeros(4, dtype=np.int64),
            pool=np.zeros((0, len(update.posterior.unknowns))),
        )

    @property
    def window(self) -> int | None:
        progress = self.saved["progress"]
        if progress[STAGE] < len(_WINDOWS):
            return min(_WINDOWS[progress[STAGE]], _RETRY if progress[RETRYING] else _TRIAL)
        return _TRIAL if np.isnan(self.saved["scores"]).any() else None

    @property
    def hopeless(self) -> bool:
        return self.saved["progress"][RETRIES] > _MOST_RETRIES

    def describe(self) -> str:
        share, length = _MODES[self.saved["progress"][MODE]]
        return "NUTS" if share == 1 else "Hamiltonian steps with NUTS" if length else "independent proposals with NUTS"

    def resume(self, state: np.ndarray) -> None:
        self._approximation.lend(state)
        if self._settings[RELIEF_SHARE] and not self._relieved:
            relief, self._relieved = self._update.relief_calls(self._relief), True
            self.call = transition.transition(relief=relief, relief_count=len(relief), **self._calls)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.resume(state)
        if not self.saved["progress"][STAGE]:
            self._fit_curvature(state, rng)
            self._locate(state)
            climbed = self._climb(state)
            if (leave_plateau(self._update, state, rng) and climb(self._update, state)) or climbed:
                self._fit_curvature(state, rng)
        self._locate(state)

    def learn(self, history: np.ndarray, score: float, state: np.ndarray, rng: np.random.Generator) -> None:
        progress, scores, settings = self.saved["progress"], self.saved["scores"], self._settings
        step = math.exp(settings[LOG_STEP])
        stage = self._next_stage(step)
        most = max(40, min(1200, _MOST_CELLS // history.shape[1]))
        earlier = self.saved["pool"][len(self.saved["pool"]) // 2 if stage < len(_WINDOWS) else 0 :]
        self.saved["pool"] = pool = np.concatenate([earlier, history[:: max(1, len(history) // 400)]])[-most:]
        if progress[STAGE] < len(_WINDOWS) - 1:
            settings[[LEAPS, HALVED]] = 0
        elif stage >= len(_WINDOWS) and self._halved > _NARROWING and self._update.relief.lines.count:
            settings[RELIEF_SHARE] = settings[RELIEF_SHARE] or 0.5
            self.resume(state)
        if trying := progress[STAGE] >= len(_WINDOWS):
            self._note(score)
        settings[DEPTH] = workspace.MOST_DEPTH if trying else min(9, 4 + progress[STAGE] // 2 + progress[RETRIES] // 3)
        if step > _GOOD_STEP and stage < len(_WINDOWS):
            return  # only a posterior that the maps already make normal allows so long a step
        if stage <= _FROM_CURVATURE or step < _POOR_STEP / 10:
            self._climb(state)
            self._fit_curvature(state, rng)
            self.saved["pool"] = pool[:0]
        elif stage <= len(_WINDOWS) or not np.isnan(scores).any():
            self._approximation.fit(pool, state)
            if stage < len(_WINDOWS) or step < _POOR_STEP:
                settings[[LOG_STEP, ADAPTED]] = math.log(max(step, 0.3)), 0 if step < 0.3 else 2 * stage
            settings[ADAPTED] = min(settings[ADAPTED], 60)
        if trying:
            self._choose(int(np.argmax(scores)))  # the first that is untried, or else the best
        self._locate(state)

    def _next_stage(self, step: float) -> int:
        """The number of the window just ended. A tiny step means that the maps were fitted too early, so it repeats."""
        progress = self.saved["progress"]
        late = progress[STAGE] >= len(_WINDOWS)
        progress[RETRYING] = step < _POOR_STEP / (4 if late else 1) and progress[RETRIES] < _MOST_RETRIES
        if late and progress[RETRYING]:
            progress[STAGE], self.saved["scores"][...] = len(_WINDOWS) - 2, np.nan
            self._choose(0)
        stage = progress[STAGE] + 1
        progress[RETRIES] += progress[RETRYING] or step < _POOR_STEP / 25
        progress[STAGE] += not progress[RETRYING]
        return stage

    @property
    def _halved(self) -> float:
        return self._settings[HALVED] / max(self._settings[LEAPS], 1.0)

    def _note(self, score: float) -> None:
        """Record the mode's effective draws a cycle."""
        scores, settings, mode = self.saved["scores"], self._settings, self.saved["progress"][MODE]
        # Rejections come in long runs in the tails, which a short trial seldom meets.
        landed = settings[LANDINGS] / settings[JUMPS] if settings[JUMPS] else 1.0
        score *= min(1.0, (landed / 0.8) ** 4) * (landed > 0.55) * (1.0 if mode else _NUTS_HANDICAP)
        scores[mode] = score if np.isnan(scores[mode]) else math.sqrt(score * scores[mode])
        settings[[JUMPS, LANDINGS]] = 0
        if self._size > _MOST_JUMPING or settings[LOG_STEP] < math.log(0.6) or self._halved > _UNEVEN:
            scores[1] = 0.0

    def _choose(self, mode: int) -> None:
        self.saved["progress"][MODE], (share, length) = mode, _MODES[mode]
        steps = length * self.saved["widest"][0] / math.exp(self._settings[LOG_STEP])
        self._settings[[NUTS_SHARE, LENGTH]] = share, min(steps, _MOST_STEPS)

    def freeze(self) -> None:
        super().freeze()
        self._choose(int(np.argmax(np.nan_to_num(self.saved["scores"]))))
        self._settings[DEPTH] = workspace.MOST_DEPTH
        self.saved["pool"] = self.saved["pool"][:0].copy()

    def _locate(self, state: np.ndarray) -> None:
        """Find the chain's point under the present maps, and fall back on plain ones if rounding loses it."""
        saved, unknowns = self.saved, self._update.posterior.unknowns
        now = state[unknowns]
        for _ in range(2):
            self._calls["locate"](state)
            self._calls["refresh"](state)
            self._calls["constrain"](state)
            found, state[unknowns] = state[unknowns], now
            if math.isfinite(self._settings[LOG_DENSITY]) and (abs(found - now) <= 1e-6 * abs(now) + 1e-9).all():
                return
            saved["progress"][STAGE], saved["scores"][...] = min(saved["progress"][STAGE], 1), np.nan
            saved["progress"][RETRIES] += 1
            self._choose(0)
            self._approximation.reset(state)

    def _fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self._approximation.fit_curvature(state, rng)
        self._settings[[LOG_STEP, ADAPTED]] = math.log(0.4), 0

    def _climb(self, state: np.ndarray) -> bool:
        """Only if the gradient is far steeper than it is in the typical set."""
        force = self.saved["current"][len(self.saved["scale"]) :]
        if force @ force < 200 * self._size + 1000:
            return False
        return climb(self._update, state)
