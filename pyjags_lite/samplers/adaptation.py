"""How one chain tunes the joint update: find the typical set, fit the maps to it, then try the quicker modes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..native.jit import Calls
from ..plates.steps import VALUE
from . import hamiltonian, transition, whitening, workspace
from .metric import Metric, fit_effects, fit_metric, usual_rows
from .update import Mover
from .warp import IDENTITY, fit_warps
from .workspace import (
    ADAPTED,
    DENSE,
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
    WARPED,
)

if TYPE_CHECKING:
    from .joint import Joint

_WINDOWS = (8, 12, 20, 30, 50, 80, 160)  # of NUTS, each ending in a new metric
_FROM_CURVATURE = 2  # windows after which the draws are still too few, or too far out, to fit
# Shares of NUTS's steps that need halving. Above the first, single-site moves are woven in, since warm-up may only have
# glimpsed the neck of a funnel. Above the second, independent proposals are ruled out.
_NARROWING, _UNEVEN = 0.001, 0.008
_GOOD_STEP, _POOR_STEP, _MOST_RETRIES, _RETRY, _TRIAL = 1.25, 0.1, 8, 25, 200
# The share of NUTS, and for the rest the trajectories' length in units of the widest marginal, or 0 to jump.
_MODES = ((1.0, 0.0), (0.05, 0.0), (0.08, 1.5), (0.12, 2.3))
_FIRST_SCALE = 1e-5  # small enough for the coefficient of a squared year
_MOST_STEPS = 200
_NUTS_HANDICAP = 0.6  # scores are noisy, and the other modes usually win in the long run
_MOST_JUMPING, _FEWEST_TO_WARP, _MOST_WARPED, _MOST_CELLS = 24, 120, 32, 3_000_000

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
        fields, effects = update.fields, update.transform.effects
        self._update, self._size, padded = update, fields["size"], fields["padded"]
        self._settings = np.zeros(workspace.SETTINGS)
        self._settings[[LOG_STEP, DEPTH, NUTS_SHARE]] = math.log(0.5), 4, 1.0
        native = {
            "settings": self._settings,
            "current": np.zeros(2 * padded),
            "centre": np.zeros(padded),
            "scale": (np.arange(padded) < self._size) * _FIRST_SCALE,
            "basis": np.zeros(max(update.most_dense, 1) * padded),
            "warps": np.repeat(IDENTITY, padded),
            "invalid": np.zeros(1, dtype=np.int64),
            "divergences": np.zeros(1, dtype=np.int64),
        }
        calls: dict[str, Any]
        self._calls = calls = (
            fields
            | native
            | {"vectors": np.zeros(workspace.VECTORS * padded), "work": np.zeros(1), "flight": np.zeros(8)}
        )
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
            effects=np.zeros((2, len(effects.value))),
            widest=np.ones(1),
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
        effects = self._update.transform.effects
        state[effects.information], state[effects.score] = self.saved["effects"]
        if self._settings[RELIEF_SHARE] and not self._relieved:
            relief, self._relieved = self._update.relief_calls(self._relief), True
            self.call = transition.transition(relief=relief, relief_count=len(relief), **self._calls)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.resume(state)
        if not self.saved["progress"][STAGE]:
            self._fit_curvature(state, rng)
            self._locate(state)
            if self._climb(state):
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
            self._fit(pool, state)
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
        now, warps = state[unknowns], saved["warps"].reshape(len(IDENTITY), -1)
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
            saved["effects"][...], warps[...], self._settings[[DENSE, WARPED]] = 0.0, IDENTITY[:, None], 0
            self.resume(state)
            self._update.unconstrain.call(state)
            saved["centre"][: self._size], saved["scale"][: self._size] = state[self._free], 0.1

    @property
    def _free(self) -> np.ndarray:
        return self._update.transform.free[: self._size]

    def _climb(self, state: np.ndarray) -> bool:
        """Search along the shared coordinates for as long as that gains much.

        From far out, a Hamiltonian trajectory would turn its huge fall into a flight to somewhere worse.
        """
        force = self.saved["current"][len(self.saved["scale"]) :]
        if force @ force < 200 * self._size + 1000:
            return False
        update, cells = self._update, self._free[: min(self._update.leading, 64)].tolist()
        update.unconstrain.call(state)
        best = update.density.call(state, None, VALUE)
        steps, start = [0.5] * len(cells), state[cells]
        if not np.isfinite(start).all():
            return False
        # A scale that is let run may fall into a spike, where the effects happen to fit the data exactly.
        reach = np.where(update.transform.curved, 3.0, math.inf)
        for sweep in range(40):
            before = best
            for k, cell in enumerate(cells):
                gained = False
                for _ in range(2):
                    while abs((here := state[cell]) + steps[k] - start[k]) <= reach[k]:
                        state[cell] = here + steps[k]
                        if not best + 2 < (density := update.density.call(state, None, VALUE)) < math.inf:
                            break
                        best, gained, steps[k] = density, True, 2 * steps[k]
                    state[cell], steps[k] = here, -steps[k]
                    if gained:
                        break
                steps[k] /= 4
            if sweep >= 4 and best - before < 10:
                break
        update.constrain.call(state)
        return True

    def _replay(self, history: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        """At each draw: the coordinates, the gradient, and the effects' values, centres and precisions."""
        update, effects, unknowns = self._update, self._update.transform.effects, self._update.posterior.unknowns
        parts = [self._free, update.gradient[: self._size], effects.value, effects.centre, effects.precision]
        watched, now = np.concatenate(parts), state[unknowns]
        found = np.empty((len(history), len(watched)))
        whitening.replay(
            history=np.ascontiguousarray(history),
            unknowns=unknowns,
            unknown_count=len(unknowns),
            watched=watched,
            found=found,
            unconstrain=update.unconstrain.call,
            density=update.density.call,
        )(state, None, len(history), len(watched))
        state[unknowns] = now
        found = found[np.isfinite(found).all(axis=1)]
        found = found[usual_rows(found[:, self._size : 2 * self._size])]
        return np.split(found, np.cumsum([len(part) for part in parts[:-1]]), axis=1)

    def _fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Fit to points very close to the current one, which amounts to taking the Hessian."""
        update = self._update
        now, nearby = state[update.posterior.unknowns], []
        update.unconstrain.call(state)
        here, dense = state[self._free], int(self._settings[DENSE])
        basis = self.saved["basis"].reshape(-1, len(self.saved["scale"]))[:dense, : self._size]
        noise = 1e-3 * rng.standard_normal((12 + 3 * self._dense(60), self._size))
        for step in noise * self.saved["scale"][: self._size] + noise[:, :dense] @ basis:
            state[self._free] = here + step
            update.constrain.call(state)
            nearby.append(state[update.posterior.unknowns])
        state[update.posterior.unknowns] = now
        self._fit(np.array(nearby), state, rng)
        self._settings[[LOG_STEP, ADAPTED]] = math.log(0.4), 0

    def _dense(self, draws: int) -> int:
        most = self._update.most_dense
        return most if most == self._size and draws >= 2 * most + 2 else min(most, draws // 3, self._update.leading)

    def _fit(self, history: np.ndarray, state: np.ndarray, local: np.random.Generator | None = None) -> None:
        effects, saved = self._update.transform.effects, self.saved
        free, gradient, value, centre, precision = self._replay(history, state)
        before = saved["effects"].copy()
        if len(effects.value) and len(free) >= 8:
            with np.errstate(all="ignore"):
                slope = gradient[:, effects.coordinates] * np.sqrt(precision + before[0]) + precision * (value - centre)
            others = np.delete(free, effects.coordinates, axis=1)[:, : min(24, len(free) // 5)]
            fitted = np.array(fit_effects(value, slope, others))
            saved["effects"][...] = np.where(np.isfinite(fitted).all(axis=0), fitted, before)
            self.resume(state)
            free, gradient = self._replay(history, state)[:2]
        if local and len(free):
            # A log or a logit can be flat here and steep close by, so none is given a scale much above 1.
            gradient = gradient + local.standard_normal(free.shape) * free.std(axis=0) * self._update.transform.curved
        metric = fit_metric(free, gradient, self._dense(len(free))) if len(free) >= 8 else None
        if metric is None:
            saved["effects"][...] = before
            self.resume(state)
        else:
            self._install(replace(metric, centre=free.mean(axis=0)) if local else metric, free, gradient)

    def _install(self, metric: Metric, free: np.ndarray, gradient: np.ndarray) -> None:
        saved, dense, size = self.saved, len(metric.basis), self._size
        saved["centre"][:size], saved["scale"][:size], self._settings[DENSE] = metric.centre, metric.scale, dense
        saved["basis"].reshape(-1, len(saved["scale"]))[:dense, :size] = metric.basis
        warps, whitened = saved["warps"].reshape(len(IDENTITY), -1), metric.whiten(free)
        warps[...] = IDENTITY[:, None]
        # Beside other updates, the marginals say little about the conditional that this one samples.
        if self._update.alone and len(free) >= _FEWEST_TO_WARP:
            some = min(dense, _MOST_WARPED)
            warps[:, :some] = fit_warps(whitened[:, :some], gradient @ metric.basis[:some].T)
        bent = np.flatnonzero((warps.T != IDENTITY).any(axis=1))
        self._settings[WARPED] = bent.max(initial=-1) + 1
        widths = whitened.std(axis=0)
        widths[bent] = 1 / warps[0, bent]
        # Among many coordinates the very widest is mostly noise.
        saved["widest"][0] = np.clip(max(widths[:dense].max(initial=0), np.sort(widths)[int(0.9 * size)]), 1.0, 8.0)
