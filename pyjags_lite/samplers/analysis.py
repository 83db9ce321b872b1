"""What the strategies know of a posterior: the methods that the user asked for, and the structure of the rest."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..errors import ModelError, did_you_mean
from ..graph.node_functions import CUT
from ..graph.nodes import Nodes
from ..posterior.constraints import equations, tied_by
from ..posterior.dense_normals import DenseNormal, by_blas, dense_normals
from ..posterior.density import Posterior, unknowns_of, without
from ..posterior.smoothness import differentiable, smooth
from ..posterior.target import Target
from ..posterior.typical import Typical
from . import options
from .counts.families import FAMILIES
from .counts.totals import moves_of_totals
from .discrete.choices import Choices
from .discrete.marginalise import SummedOut
from .exact.claims import exact_draws
from .exact.effects import ConjugateEffects, conjugate_effects
from .factors.moves import FactorMoves, factor_moves
from .factors.scores import IntegratedScores, normal_scores
from .fields.finding import Field, find_field
from .individuals.pieces import PiecewiseTarget
from .individuals.structure import Individuals, individuals_in
from .modes.probe import sweeps_agree
from .modes.search import Modes, affordable
from .single_site.sweep import SingleSite
from .switches.partners import partners
from .switches.update import Switches
from .update import Declined, Marginalised, Update

METHODS = ("auto", "baseline", "metropolis", "conjugate", "nuts", "tempering")
_CYCLES_A_CELL = 10  # of a table that is summed, with its gradient


class Analysis:
    """Each fact is worked out once, when a strategy first asks. `open` are the plates that fast paths may take."""

    def __init__(self, posterior: Posterior, sampler: str | Mapping[str, str] = "auto") -> None:
        self.posterior, self.space, self.sampler = posterior, posterior.space, _by_variable(posterior, sampler)
        self.equations = equations(posterior)
        self._targets: dict[tuple[bytes, Marginalised | None], Target] = {}
        self._totals: dict[bytes, list[Update]] = {}
        self.open = without(self.asked("auto", "conjugate", "nuts"), tied_by(self.space, equations(posterior, False)))
        self.continuous = [nodes for nodes in self.open if not nodes.distribution.support.whole]
        self.discrete = unknowns_of(x for x in self.open if x.distribution.support.whole and x.shape is None)
        for nodes in self.asked("conjugate"):
            if not nodes.distribution.support.whole and (why := exact_draws(posterior, [nodes])[1].get(nodes)):
                raise ModelError(f"{nodes.variable.name} has no conjugate update: {why}.", nodes.relation.span)

    def asked(self, *methods: str) -> list[Nodes]:
        return [nodes for nodes in self.posterior.plates if self.sampler[nodes.variable.name] in methods]

    @cached_property
    def typical(self) -> Typical:
        return Typical(self.posterior.natural, self.equations)

    @cached_property
    def differentiable(self) -> list[Nodes]:
        """The continuous plates that have a gradient, though it may miss jumps."""
        return differentiable(
            self.posterior, [x for x in self.continuous if self.sampler[x.variable.name] != "conjugate"]
        )

    @cached_property
    def smooth(self) -> list[Nodes]:
        return smooth(self.posterior, self.differentiable)

    @cached_property
    def summed_out(self) -> SummedOut | None:
        summed = SummedOut(self.posterior, self.discrete)
        return summed if len(summed.addresses) else None

    @cached_property
    def sums(self) -> Choices:
        return Choices(self.posterior, self.open, self.discrete, self.summed_out)

    @cached_property
    def individuals(self) -> Individuals | Declined:
        return individuals_in(self.posterior, self.smooth, self.sums)

    @cached_property
    def switches(self) -> Switches | None:
        """Every plan needs these, since a chain that is stuck in one choice of model seems to mix well."""
        thresholds = unknowns_of(x for x in self.continuous if x not in self.smooth and x.shape is None)
        rough = np.append(self.discrete, thresholds[self.posterior.shared[thresholds]])
        found = partners(self.posterior, rough, [x for x in self.smooth if self.sampler[x.variable.name] == "auto"])
        # The search for modes serves for one switch that is summed out, among a few coefficients.
        few = len(found) == 1 and len(found[min(found)]) <= options.MOST_SWITCHED
        summed = few and self.summed_out and min(found) in self.summed_out.addresses
        return Switches(self.posterior, found) if found and not summed else None

    @cached_property
    def effects(self) -> ConjugateEffects | None:
        """The largest plate of gamma, beta or Dirichlet effects that can be integrated out."""
        plates = sorted((x for x in self.smooth if x.reads and x.variable.size > 1), key=lambda x: -len(x.unknowns))
        found = (conjugate_effects(self.posterior, nodes) for nodes in plates)
        return next((x for x in found if isinstance(x, ConjugateEffects) and x.integrable), None)

    @cached_property
    def dense_normals(self) -> list[DenseNormal]:
        return dense_normals(self.posterior)

    @cached_property
    def for_gradients(self) -> Posterior:
        return by_blas(self.posterior, self.dense_normals)

    @cached_property
    def field(self) -> Field | Declined:
        return find_field(self.posterior, self.smooth)

    @cached_property
    def factor_moves(self) -> FactorMoves | None:
        return factor_moves(self.posterior, self.continuous)

    @cached_property
    def scores(self) -> IntegratedScores | None:
        return normal_scores(self.posterior, self.smooth, self.factor_moves.scores) if self.factor_moves else None

    def target(self, plates: list[Nodes], left_out: Marginalised | None) -> Target:
        """The density of these plates, with its gradient, which plans and the search for modes share."""
        key = unknowns_of(plates).tobytes(), left_out
        if key not in self._targets:
            posterior = left_out.posterior if isinstance(left_out, SummedOut) else self.posterior
            found = self.individuals
            if isinstance(found, Individuals) and plates == self.smooth and left_out is found.sums.summed:
                self._targets[key] = PiecewiseTarget(posterior, plates, left_out, found.effects)
                return self._targets[key]
            # A marginal's terms are the written ones, whose stored parents the form for BLAS does not know.
            self._targets[key] = Target(posterior if left_out else self.for_gradients, plates, left_out)
        return self._targets[key]

    @property
    def left_out(self) -> Marginalised | None:
        """What the search for modes, and so the jumps between them, sum or integrate out."""
        return self.summed_out or self.effects or self.scores

    def density_cost(self, left_out: Marginalised | None) -> float:
        """Rough cycles for the density on a marginal."""
        return max(self.posterior.cost, _CYCLES_A_CELL * left_out.cells if isinstance(left_out, SummedOut) else 0)

    @cached_property
    def modes(self) -> Modes | None:
        """What a search finds, where a gradient covers the whole posterior."""
        left_out = self.left_out
        plates = without(self.smooth, self.space.marks(*(x.addresses for x in [left_out] if x)))
        left = self.left_by(left_out) & ~self.space.marks(unknowns_of(plates))
        shared = int(self.posterior.shared[unknowns_of(plates)].sum())
        cut = any(nodes.distribution.name == CUT for nodes in self.posterior.plates)  # then no one density is sampled
        if left.any() or self.switches or cut or not shared:
            return None
        summed = self.individuals.sums.summed if isinstance(self.individuals, Individuals) else left_out
        if self._effects_are_tied or not affordable(shared, self.density_cost(left_out), self.density_cost(summed)):
            return None
        with np.errstate(all="ignore"):
            if self.nearly_exact and sweeps_agree(self.posterior, self.completed(self.exact[0]), self._start):
                return None
            return Modes(self.target(plates, left_out), self._start(1))

    def _start(self, side: int) -> np.ndarray:
        """A state a little to one side of the typical values, which is the same in every build."""
        count = len(self.posterior.natural.unknowns)
        state, _ = self.typical.state(side * np.random.default_rng(0).uniform(-0.3, 0.3, count), np.full(count, np.nan))
        return self.space.state(self.posterior.carry(state))

    @property
    def _effects_are_tied(self) -> bool:
        """The search holds effects still, and above those of a field it finds only the spikes where a scale is 0."""
        dense = any(x.nodes in self.posterior.plates for x in self.dense_normals)
        return dense or (isinstance(self.field, Field) and self.field.coupled and self.field.near_normal)

    @cached_property
    def nearly_exact(self) -> bool:
        """Whether nearly every unknown has an exact draw, and none is discrete or could be integrated out."""
        few = len(unknowns_of(self.exact[1])) <= min(3, len(self.posterior.unknowns) // 5)
        return few and not self.space.whole[self.posterior.unknowns].any() and not self.effects

    @cached_property
    def exact(self) -> tuple[list[Update], dict[Nodes, str]]:
        """Exact draws for the continuous plates that have one, and why each of the others has none."""
        return exact_draws(self.posterior, self.continuous)

    def left_by(self, *updates: Update | None) -> np.ndarray:
        """Marks on the unknowns that none of these moves."""
        return self.space.marks(self.posterior.unknowns) & ~self.space.marks(*(x.addresses for x in updates if x))

    def completed(self, updates: list[Update]) -> list[Update]:
        """The updates, and single-site moves for whatever they leave, and the moves of any switches."""
        updates = [*updates, *self.moves_of_totals(self.left_by(*updates))]
        posterior, left = self.posterior, self.left_by(*updates)
        for method in ("metropolis", "baseline", None):
            chosen = left & self.space.marks(unknowns_of(self.asked(method) if method else posterior.plates))
            if len(addresses := posterior.unknowns[chosen[posterior.unknowns]]):
                reason = "it was asked for" if method else self._why_single_site(addresses)
                updates = [*updates, SingleSite(posterior, addresses, self.equations, reason, method == "metropolis")]
            left &= ~chosen[: len(left)]
        return [*updates, *filter(None, [self.switches, self.factor_moves])]

    def moves_of_totals(self, chosen: np.ndarray) -> list[Update]:
        """Single-site moves for the chosen counts, if they have sums that are better moved in their place."""
        counts = [x for x in self.open if self.sampler[x.variable.name] == "auto" and x.distribution.name in FAMILIES]
        plates = without(counts, ~chosen)
        if (key := unknowns_of(plates).tobytes()) not in self._totals:
            self._totals[key] = moves_of_totals(self.posterior, plates)
        return self._totals[key]

    def _why_single_site(self, addresses: np.ndarray) -> str:
        reasons = [why for nodes, why in self.exact[1].items() if nodes.unknowns[0] in addresses]
        return reasons[0] if len(set(reasons)) == 1 else "no exact draw fits its structure"


def _by_variable(posterior: Posterior, sampler: str | Mapping[str, str]) -> dict[str, str]:
    names = [nodes.variable.name for nodes in posterior.graph.plates]
    default, chosen = (sampler, {}) if isinstance(sampler, str) else ("auto", dict(sampler))
    for name in chosen:
        if name not in names:
            message = f"sampler= names {name}, which is not a stochastic variable of the model."
            raise ModelError(message, hint=did_you_mean(name, names))
    for method in (default, *chosen.values()):
        if method not in METHODS:
            raise ModelError(f"There is no sampler called {method!r}.", hint=f"The choices are {', '.join(METHODS)}.")
    return dict.fromkeys(names, default) | chosen
