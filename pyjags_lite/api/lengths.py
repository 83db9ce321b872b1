"""How long each part of a run is, and how an automatic run lengthens them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..diagnostics import MAX_RHAT, Targets
from ..errors import ModelError
from ..samplers.options import FIRST_WINDOW, NOTICEABLE
from . import arguments

KEPT = 1000
FEWEST_KEPT = 250  # with fewer, even independent draws often fail on R-hat
# A stretch adds at least a quarter, since each look is one more chance to pass by luck. It at most quadruples the run,
# since a small ESS is a poor guide.
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 4.0
_DRAWS_PER_EFFECTIVE = 2.5  # thinning that leaves this many loses little


@dataclass(frozen=True)
class Lengths:
    """In iterations a chain. `looks` are an automatic run's earlier lengths of sampling, each with its least ESS."""

    warm_up: int
    sampling: int
    thin: int
    automatic: bool
    looks: tuple[tuple[int, float], ...] = ()

    @staticmethod
    def of(n_iter: int | None, n_burnin: int | None, n_thin: int | None) -> Lengths:
        n_burnin = None if n_burnin is None else arguments.whole("n_burnin", n_burnin, 0)
        n_thin = None if n_thin is None else arguments.whole("n_thin", n_thin, 1)
        if n_iter is None:
            return Lengths(max(n_burnin or 0, FIRST_WINDOW), KEPT * (n_thin or 1), n_thin or 1, True)
        n_iter = arguments.whole("n_iter", n_iter, 1)
        n_burnin = n_iter // 2 if n_burnin is None else n_burnin
        if n_burnin >= n_iter:
            hint = "n_iter counts the burn-in too, as in R2jags."
            raise ModelError(f"n_burnin is {n_burnin:,}, which leaves none of the {n_iter:,} iterations.", hint=hint)
        return Lengths(n_burnin, n_iter - n_burnin, n_thin or max(1, (n_iter - n_burnin) // KEPT), False)

    @property
    def rows(self) -> int:
        return self.sampling // self.thin

    def first_stretch(self, cycles: float) -> Lengths:
        """With fewer draws before the first look, if iterations of so many cycles make them costly."""
        rows = min(self.rows, max(FEWEST_KEPT, int(NOTICEABLE / (cycles * self.thin))))
        return replace(self, sampling=rows * self.thin)

    def grown(self, growth: float, ess: float, targets: Targets, chains: int) -> Lengths:
        """After a look that found this `ess`. Thinning doubles as needed to keep under twice the draws that suffice."""
        sampling = math.ceil(self.sampling * min(max(growth, _LEAST_GROWTH), _MOST_GROWTH))
        enough = max(KEPT, _DRAWS_PER_EFFECTIVE * targets.ess / chains, KEPT * (MAX_RHAT - 1) / (targets.rhat - 1))
        longer = replace(self, sampling=sampling, looks=(*self.looks, (self.sampling, ess)))
        return longer.thinned_to(2 * enough)

    def thinned_to(self, rows: float) -> Lengths:
        thin = self.thin << max(0, math.ceil(math.log2(self.sampling / self.thin / rows)))
        return replace(self, sampling=-(-self.sampling // thin) * thin, thin=thin)

    def least_ess_when(self, times_shorter: float) -> float:
        """The least ESS at the last look at a run so many times shorter, or NaN if there was none."""
        return next((ess for length, ess in self.looks[::-1] if length * times_shorter <= self.sampling), math.nan)
