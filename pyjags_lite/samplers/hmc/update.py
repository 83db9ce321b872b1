"""One update for many continuous unknowns together, with any summable discrete nodes summed out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...graph.nodes import Nodes
from ...kernels.cost import cost
from ...kernels.emit import Kernel
from ...kernels.gradient import with_gradient
from ...native.jit import Calls
from ...plates.steps import Stage
from ...posterior.constraints import Equation
from ...posterior.coordinates import Coordinates
from ...posterior.density import Posterior, unknowns_of
from ...posterior.transforms import Transform
from ..discrete.marginalise import Redraw
from ..single_site.sweep import Baseline
from ..update import Mover, Update
from .adaptation import JointMover

_MOST_DENSE, _MOST_RELIEVED = 160, 9


class Joint(Update):
    """`alone` promises that no other update changes what this one reads.

    `vetoes` are terms that the summing out has left aside. With them, each move and its redraw are only a proposal,
    accepted on those terms, and single-site moves now and then reach the states that the proposal cannot.
    """

    def __init__(
        self,
        posterior: Posterior,
        plates: list[Nodes],
        latent: Redraw | None,
        equations: list[Equation],
        alone: bool,
        vetoes: Sequence[Stage] = (),
    ) -> None:
        self.posterior, self._plates, self._latent, self.alone = posterior, plates, latent, alone
        self._equations, self.vetoes = equations, vetoes
        self._continuous = unknowns_of(plates)
        self.addresses = np.concatenate([self._continuous, latent.addresses]) if latent and vetoes else self._continuous
        self.method = "NUTS"
        self.reason = "these nodes are continuous, and their density is smooth"
        self.reason += " with the discrete nodes summed out" * bool(latent)

    def method_of(self, address: int) -> str:
        return "summed out for a joint proposal" if self.posterior.space.whole[address] else self.method

    @cached_property
    def coordinates(self) -> Coordinates:
        summed_out = self._latent.addresses if self._latent else np.zeros(0, dtype=np.int64)
        return Coordinates(self.posterior, self._plates, summed_out)

    @property
    def transform(self) -> Transform:
        return self.coordinates.transform

    @cached_property
    def fields(self) -> dict[str, Any]:
        posterior, transform = self.posterior, self.transform
        marginal = self._latent.marginal if self._latent else None
        terms = posterior.conditional(posterior.downstream(self._continuous), marginal.rest if marginal else None)
        program = self.coordinates.density(terms, marginal)
        both, self.gradient = with_gradient(posterior.space, program, transform.free)
        self.density = Kernel(both)
        self.constrain, self.unconstrain = self.coordinates.constrain, self.coordinates.unconstrain
        return {
            "size": transform.size,
            "padded": len(transform.free),
            "free": int(transform.free[0]),
            "gradient": int(self.gradient[0]),
            "density": self.density.call,
            "constrain": self.constrain.call,
            "unconstrain": self.unconstrain.call,
            "value_cost": 10.0 + sum(map(cost, program)),
            "gradient_cost": float(self.density.cost),
            "placing_cost": float(self.constrain.cost),
            "alone": int(self.alone),
        }

    @cached_property
    def most_dense(self) -> int:
        """As many coordinates as cost about what the gradient does, or all of them if that is not much more."""
        size = self.transform.size
        affordable = int((self.fields["gradient_cost"] + 300) / (0.4 * size))
        return size if size <= min(4 * affordable, _MOST_DENSE) else min(max(affordable, 6), 40, self.leading)

    @property
    def leading(self) -> int:
        """The coordinates before the first large plate, which is where the shared parameters end."""
        sizes = sorted(len(nodes.unknowns) for nodes in self._plates)
        return sum(size for size in sizes if size <= 32)

    @cached_property
    def relief(self) -> Baseline:
        """Single-site moves for the shared parameters."""
        shared = [self.addresses[:0], *(x.unknowns for x in self._plates if len(x.unknowns) <= _MOST_RELIEVED)]
        return Baseline(self.posterior, self.addresses if self.vetoes else np.concatenate(shared), self._equations, "")

    @cached_property
    def veto_fields(self) -> dict[str, Any]:
        assert self._latent
        veto, redraw = Kernel(self.posterior.fuser.arrange([], self.vetoes)), self._latent.kernel
        return {
            "veto": veto.call,
            "redraw": redraw.call,
            "veto_cost": 2 * veto.cost + redraw.cost + 3 * len(self.addresses),
            "addresses": self.addresses,
            "count": len(self.addresses),
        }

    def relief_calls(self, saved: dict[str, np.ndarray]) -> Calls:
        with self.posterior.space.lock:
            return Calls(
                [*([self._latent.mover().call] if self._latent and not self.vetoes else []), self.relief.bind(saved)]
            )

    def mover(self) -> Mover:
        return JointMover(self)
