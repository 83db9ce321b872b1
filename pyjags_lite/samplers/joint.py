"""One update for many continuous unknowns together, with any summable discrete nodes summed out."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..graph.nodes import Nodes
from ..kernels.emit import Kernel, cost
from ..kernels.fuse import Fuser
from ..kernels.gradient import with_gradient
from ..plates.steps import Stage, addresses_of
from . import hamiltonian
from .hamiltonian import ADAPTED, DENSE, DEPTH, LENGTH, LOG_STEP, NUTS_SHARE, STEPS, TREES
from .latent import Redraw
from .metric import Metric, fit_effects, fit_metric
from .posterior import Posterior, inside
from .transforms import Transform
from .update import Mover, Update

_WINDOWS = (8, 12, 20, 40, 80, 160)  # of NUTS, each ending in a new metric
_FROM_CURVATURE = 2  # windows after which the draws are still too few, or too far out, to fit
_TRIAL = 160
_MODES = (
    (1.0, 0.0),
    (0.04, 0.0),
    (0.06, 1.5),
    (0.06, 2.4),
    (0.06, 4.0),
)  # share of NUTS, and trajectory length or 0 to jump
_MOST_JUMPING, _MOST_DENSE, _MOST_CELLS = 40, 160, 3_000_000


class Joint(Update):
    """`alone` promises that no other update changes what this one reads."""

    def __init__(self, posterior: Posterior, plates: list[Nodes], latent: Redraw | None, alone: bool) -> None:
        self.posterior, self._plates, self._latent, self.alone = posterior, plates, latent, alone
        self.addresses = np.concatenate([nodes.unknowns for nodes in plates])
        self.method = "NUTS"
        self.reason = (
            "these nodes are continuous, and their density is smooth"
            + " with the discrete nodes summed out" * bool(latent)
        )

    @cached_property
    def transform(self) -> Transform:
        return Transform(
            self.posterior, self._plates, self._latent.addresses if self._latent else np.zeros(0, dtype=np.int64)
        )

    @cached_property
    def fields(self) -> dict[str, Any]:
        posterior, space, transform = self.posterior, self.posterior.space, self.transform
        fuser, marginal = Fuser(space, transform.constrain), self._latent and self._latent.marginal
        terms = posterior.conditional(posterior.downstream(self.addresses), marginal.rest if marginal else None)
        terms = fuser.terms([*(term.stage for term in terms), *transform.jacobians])
        sums = [term.stage for term in terms] + (marginal.sums() if marginal else [])
        self.program = fuser.arrange(marginal.steps(fuser) if marginal else [], sums)
        both, self.gradient = with_gradient(space, self.program, transform.free)
        self.density = Kernel(both)
        kept = [
            Stage.storing(addresses := addresses_of(x.writes[0]), inside(space, addresses, x.outputs[0].value))
            for x in transform.constrain
        ]
        self.constrain = Kernel(Fuser(space, kept).computing([self.addresses]))
        inverse = [part for x in transform.unconstrain for part in posterior.fuser.inlined(x)]
        self.unconstrain = Kernel(posterior.fuser.arrange(inverse))
        return {"size": transform.size, "padded": len(transform.free), "free": int(transform.free[0]), "gradient": int(self.gradient[0]),
                "density": self.density.call, "constrain": self.constrain.call, "unconstrain": self.unconstrain.call,
                "value_cost": 10.0 + sum(map(cost, self.program)), "gradient_cost": float(self.density.cost),
                "placing_cost": float(self.constrain.cost), "alone": int(self.alone)}  # fmt: skip

    @cached_property
    def most_dense(self) -> int:
        """As many coordinates as cost about what the gradient does, or all of them if that is not much more."""
        size = self.transform.size
        affordable = int((self.fields["gradient_cost"] + 300) / (0.4 * size))
        return size if size <= min(4 * affordable, _MOST_DENSE) else min(max(affordable, 6), 40, self._leading)

    @property
    def _leading(self) -> int:
        """The coordinates before the first large plate, which is where the shared parameters end."""
        sizes = sorted(len(nodes.unknowns) for nodes in self._plates)
        return sum(size for size in sizes if size <= 32)

    def mover(self) -> Mover:
        return _JointMover(self)


class _JointMover(Mover):
    def __init__(self, update: Joint) -> None:
        fields, effects = update.fields, update.transform.effects
        self._update, self._size, padded = update, fields["size"], fields["padded"]
        self._settings = settings = np.zeros(hamiltonian.SETTINGS)
        settings[[LOG_STEP, DEPTH, NUTS_SHARE]] = math.log(0.5), 6, 1.0
        native = {"settings": settings, "current": np.zeros(2 * padded), "centre": np.zeros(padded),
                  "scale": (np.arange(padded) < self._size) * 0.1, "basis": np.zeros(max(update.most_dense, 1) * padded),
                  "invalid": np.zeros(1, dtype=np.int64), "divergences": np.zeros(1, dtype=np.int64)}  # fmt: skip
        fields = fields | native | {"vectors": np.zeros(hamiltonian.VECTORS * padded), "work": np.zeros(1)}
        fields["evaluate"] = hamiltonian.evaluate(**fields)
        self._locate = hamiltonian.locate(**fields)
        call = hamiltonian.transition(
            locate=self._locate,
            no_u_turn=hamiltonian.no_u_turn(**fields),
            trajectory=hamiltonian.trajectory(**fields),
            **fields,
        )
        super().__init__(call, **native, effects=np.zeros((2, len(effects.value))), scores=np.full(len(_MODES), np.nan),
                         progress=np.zeros(2, dtype=np.int64), pool=np.zeros((0, len(update.posterior.unknowns))))  # fmt: skip

    @property
    def window(self) -> int | None:
        stage = self.saved["progress"][0]
        return _WINDOWS[stage] if stage < len(_WINDOWS) else _TRIAL if np.isnan(self.saved["scores"]).any() else None

    @property
    def hopeless(self) -> bool:
        return self.saved["progress"][0] >= 4 and self._settings[LOG_STEP] < math.log(0.004)

    def resume(self, state: np.ndarray) -> None:
        effects = self._update.transform.effects
        state[effects.information], state[effects.score] = self.saved["effects"]

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.resume(state)
        if not self.saved["progress"][0]:
            self._fit_curvature(state, rng)
        self._locate(state)

    def learn(self, history: np.ndarray, score: float, state: np.ndarray, rng: np.random.Generator) -> None:
        progress, scores, settings = self.saved["progress"], self.saved["scores"], self._settings
        progress[0] += 1
        stage = progress[0]
        length = settings[STEPS] / max(settings[TREES], 1) * math.exp(settings[LOG_STEP])
        settings[[STEPS, TREES]] = 0
        if stage <= _FROM_CURVATURE:
            self._fit_curvature(state, rng)
        else:
            most = max(40, min(1000, _MOST_CELLS // history.shape[1]))
            earlier = self.saved["pool"][-(len(history) // 4 if stage < len(_WINDOWS) else most) :]
            self.saved["pool"] = pool = np.concatenate([earlier, history[:: max(1, len(history) // 300)]])[-most:]
            if stage <= len(_WINDOWS) or not np.isnan(scores[progress[1] + 1 :]).any():
                self._fit(pool, state)
                settings[ADAPTED] = min(settings[ADAPTED], 4 * stage if stage < len(_WINDOWS) else 60)
        settings[DEPTH] = min(6 + stage, hamiltonian.MOST_DEPTH)
        if stage >= len(_WINDOWS):
            if stage == len(_WINDOWS):
                # Try only the modes that NUTS's own trajectories suggest.
                scores[1:] = np.where(
                    [self._size <= _MOST_JUMPING and length < 6, length < 7, 2.5 < length < 12, 4.5 < length < 20],
                    np.nan,
                    0,
                )
            scores[progress[1]] = score
            self._choose(int(np.argmax(scores)))  # the first that is untried, or else the best
        self._locate(state)

    def _choose(self, mode: int) -> None:
        self.saved["progress"][1] = mode
        self._settings[[NUTS_SHARE, LENGTH]] = _MODES[mode]

    def freeze(self) -> None:
        super().freeze()
        self._choose(int(np.argmax(np.nan_to_num(self.saved["scores"]))))
        self._settings[DEPTH] = hamiltonian.MOST_DEPTH
        self.saved["pool"] = self.saved["pool"][:0].copy()

    def describe(self) -> str:
        share, length = _MODES[self.saved["progress"][1]]
        return "NUTS" if share == 1 else "Hamiltonian steps with NUTS" if length else "independent proposals with NUTS"

    def _replay(self, history: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        """At each draw: the coordinates, the gradient, and the effects' values, centres and precisions."""
        update, effects, unknowns = self._update, self._update.transform.effects, self._update.posterior.unknowns
        parts = [
            update.transform.free[: self._size],
            update.gradient[: self._size],
            effects.value,
            effects.centre,
            effects.precision,
        ]
        watched, now = np.concatenate(parts), state[unknowns]
        found = np.empty((len(history), len(watched)))
        hamiltonian.replay(history=np.ascontiguousarray(history), unknowns=unknowns, unknown_count=len(unknowns), watched=watched, found=found,
                           unconstrain=update.unconstrain.call, density=update.density.call)(state, None, len(history), len(watched))  # fmt: skip
        state[unknowns] = now
        return np.split(found[np.isfinite(found).all(axis=1)], np.cumsum([len(part) for part in parts[:-1]]), axis=1)

    def _fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Fit to points very close to the current one, which amounts to taking the Hessian."""
        update = self._update
        unknowns, free = update.posterior.unknowns, update.transform.free[: self._size]
        now, nearby = state[unknowns], []
        update.unconstrain.call(state)
        here = state[free]
        for noise in rng.standard_normal((12 + 3 * self._dense(60), self._size)):
            state[free] = here + 1e-4 * noise
            update.constrain.call(state)
            nearby.append(state[unknowns])
        state[unknowns] = now
        self._fit(np.array(nearby), state, local=True)
        self._settings[[LOG_STEP, ADAPTED]] = math.log(0.4), 0

    def _dense(self, draws: int) -> int:
        most = self._update.most_dense
        return most if most == self._size and draws >= 1.5 * most + 2 else min(most, draws // 3, self._update._leading)

    def _fit(self, history: np.ndarray, state: np.ndarray, local: bool = False) -> None:
        effects, saved = self._update.transform.effects, self.saved
        free, gradient, value, centre, precision = self._replay(history, state)
        if len(free) < 8:
            return
        before = saved["effects"].copy()
        if len(effects.value):
            with np.errstate(all="ignore"):
                slope = gradient[:, effects.coordinates] * np.sqrt(precision + before[0]) + precision * (value - centre)
            others = np.delete(free, effects.coordinates, axis=1)[:, : min(24, len(free) // 5)]
            fitted = np.array(fit_effects(value, slope, others))
            saved["effects"][...] = np.where(np.isfinite(fitted).all(axis=0), fitted, before)
            self.resume(state)
            free, gradient = self._replay(history, state)[:2]
        metric = fit_metric(free, gradient, self._dense(len(free))) if len(free) >= 8 else None
        if metric is None:
            saved["effects"][...] = before
            self.resume(state)
        else:
            self._install(metric, free.mean(axis=0) if local else metric.centre)

    def _install(self, metric: Metric, centre: np.ndarray) -> None:
        saved, dense = self.saved, len(metric.basis)
        saved["centre"][: self._size], saved["scale"][: self._size], self._settings[DENSE] = centre, metric.scale, dense
        saved["basis"].reshape(-1, len(saved["scale"]))[:dense, : self._size] = metric.basis
