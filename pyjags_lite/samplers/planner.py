"""Assign an update to every unknown. Where structure does not decide, offer plans for warm-up to compare."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import ModelError, did_you_mean
from ..expr import Expr, load, require
from ..graph.nodes import Nodes
from ..kernels.terms import only
from ..plates.steps import Stage
from ..posterior.constraints import equations, tied_by
from ..posterior.density import Posterior, unknowns_of, without
from ..posterior.smoothness import joinable, smooth
from ..posterior.transforms import coordinates_in
from .collapsed.update import MOST_COORDINATES, Collapsed
from .cut import cut_updates, has_cuts
from .discrete.joint_enumeration import tabulate
from .discrete.marginalise import MOST_VALUES, Redraw, summable
from .exact.claims import exact_draws
from .exact.gaussian import GaussianBlock
from .hmc.update import Joint
from .single_site.sweep import Baseline
from .update import Declined, Update

METHODS = ("auto", "baseline", "metropolis", "conjugate", "nuts")


@dataclass(frozen=True, eq=False)
class Plan:
    """`updates` make one sweep. `postponed` draws summed-out nodes that none of them reads, when those are saved."""

    updates: list[Update]
    postponed: Redraw | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A plan, built when first wanted. `worth` gets the best effective draws so far, a cycle and an iteration."""

    build: Callable[[], Plan]
    worth: Callable[[float, float], bool] = lambda *_: True

    @cached_property
    def plan(self) -> Plan:
        return self.build()


class Planner:
    def __init__(self, posterior: Posterior, sampler: str | Mapping[str, str]) -> None:
        self._posterior, self._space = posterior, posterior.space
        self.equations = equations(posterior)
        asked = _asked(posterior, sampler)
        self._by_method = {
            method: [x for x in posterior.plates if asked[x.variable.name] == method] for method in METHODS
        }
        tied = tied_by(self._space, equations(posterior, own=False))
        self._open = without([x for method in ("auto", "conjugate", "nuts") for x in self._by_method[method]], tied)
        self._continuous = [nodes for nodes in self._open if not nodes.distribution.support.whole]
        self._asked = asked

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The likeliest winner first."""
        posterior = self._posterior
        self._check_conjugates()
        if has_cuts(posterior):
            return [Candidate(lambda: Plan(cut_updates(posterior, lambda x: Planner(x, self._asked).sweep())))]
        if len(unknowns_of(self._open)) == len(posterior.unknowns):
            table = tabulate(posterior)
            if not isinstance(table, Declined):
                return [Candidate(lambda: Plan([table]))]
        if not self._joinable:
            return [Candidate(self._gibbs)]
        size = sum(map(coordinates_in, self._joinable))
        # The most that a joint update can hope for: a nearly independent draw from a few gradients.
        hope = 0.6 / ((0.8 if size <= 12 else 6.0) * posterior.cost + 30 * size + 300)
        joints = [Candidate(lambda: self._joint(self._smooth), lambda rate, _: hope > 1.3 * rate)] * bool(self._smooth)
        if len(unknowns_of(self._smooth)) < len(unknowns_of(self._joinable)):
            joints.append(
                Candidate(lambda: self._joint(self._joinable), lambda rate, each: hope > 5 * rate and each < 0.1)
            )
        if "nuts" in (self._asked[x.variable.name] for x in self._joinable):
            return joints[-1:]
        if proposals := self._vetoed():
            return [*proposals, Candidate(joints[0].build, lambda _, each: each < 0.03)]
        if self._smooth and self._latent:
            return [joints[0], Candidate(self._gibbs, lambda _, each: each < 0.01), *joints[1:]]
        inexact = len(unknowns_of(self._conjugates[1]))
        if collapsed := self._collapsed():
            collapsing = Candidate(lambda: Plan([collapsed]), lambda rate, _: 0.6 / collapsed.cost > rate)
            joint = replace(joints[0], worth=lambda rate, each: hope > (1.3 if each < 0.3 else 4.0) * rate)
            return [Candidate(self._gibbs), collapsing, joint]
        if not self._smooth or inexact <= min(3, size // 5):
            return [Candidate(self._gibbs), *joints]
        return [
            joints[0],
            Candidate(self._gibbs, lambda _, each: each < (0.2 if inexact <= 3 < size else 0.01)),
            *joints[1:],
        ]

    def _check_conjugates(self) -> None:
        for nodes in self._by_method["conjugate"]:
            if not nodes.distribution.support.whole and (why := exact_draws(self._posterior, [nodes])[1].get(nodes)):
                raise ModelError(f"{nodes.variable.name} has no conjugate update: {why}.", nodes.relation.span)

    @cached_property
    def _discrete(self) -> np.ndarray:
        return unknowns_of([nodes for nodes in self._open if nodes.distribution.support.whole and nodes.shape is None])

    @cached_property
    def _latent(self) -> Redraw | None:
        addresses = summable(self._posterior, self._discrete)
        return Redraw(self._posterior, addresses) if len(addresses) else None

    def _vetoed(self) -> list[Candidate]:
        """Plans that sum out more nodes, by leaving aside their far values and the terms that tie many together."""
        posterior, space = self._posterior, self._space
        exact = len(self._latent.addresses) if self._latent else 0
        if exact == len(self._discrete) or not self._smooth:
            return []
        totals = posterior.downstream(self._discrete) & ~space.marks(self._discrete)
        continuous = posterior.downstream(unknowns_of(self._continuous))

        def ties(atom: Expr) -> bool:
            return posterior.reads(atom, totals) and not posterior.reads(atom, continuous)

        relaxed = posterior.without(ties)
        window = min(MOST_VALUES, 14 + 1.5 * np.abs(space.lower[self._discrete]).clip(max=MOST_VALUES).max()) // 1
        # A window pays only where many counts share their parameters; one count alone is as well moved by itself.
        if len(addresses := summable(relaxed, self._discrete, window)) < exact + 8:
            return []

        def plan(window: float) -> Plan:
            latent = Redraw(relaxed, addresses, window)
            within = Stage.summing(len(addresses), require(load(addresses) <= latent.marginal.highest))
            return self._joint(self._smooth, latent, [within, *(term.stage for term in only(posterior.terms, ties))])

        plans, wider = [Candidate(lambda: plan(window))], min(MOST_VALUES, 4 * window)
        open_ended = len(addresses) > len(summable(relaxed, self._discrete))
        if open_ended and wider > window and len(summable(relaxed, self._discrete, wider)) == len(addresses):
            plans.append(Candidate(lambda: plan(wider), lambda _, each: each < 0.1))
        return plans

    def _collapsed(self) -> Collapsed | None:
        """For a model that is a normal block and a few smooth unknowns."""
        block = next((x for x in self._conjugates[0] if isinstance(x, GaussianBlock)), None)
        if block is None or len(unknowns_of(self._smooth)) < len(self._posterior.unknowns):
            return None
        above = without(self._smooth, self._space.marks(block.addresses))
        few = 0 < sum(map(coordinates_in, above)) <= MOST_COORDINATES
        if not few or len(unknowns_of(above)) + len(block.addresses) < len(self._posterior.unknowns):
            return None
        return Collapsed(self._posterior, above, block)

    @cached_property
    def _joinable(self) -> list[Nodes]:
        return joinable(self._posterior, [x for x in self._continuous if self._asked[x.variable.name] != "conjugate"])

    @cached_property
    def _smooth(self) -> list[Nodes]:
        return smooth(self._posterior, self._joinable)

    @cached_property
    def _conjugates(self) -> tuple[list[Update], dict[Nodes, str]]:
        """Exact draws for the continuous nodes that have one, and the other continuous nodes."""
        return exact_draws(self._posterior, self._continuous)

    def _completed(self, updates: list[Update]) -> list[Update]:
        """With the baseline for whatever these leave."""
        posterior, left = self._posterior, self._space.marks(self._posterior.unknowns)
        for update in updates:
            left[update.addresses] = False
        walking = self._space.marks(unknowns_of(self._by_method["metropolis"]))
        reason = "no faster method fits its structure" if posterior.optimise else "it was asked for"
        for marked, why, random_walk in ((left & ~walking, reason, False), (left & walking, "it was asked for", True)):
            if len(addresses := posterior.unknowns[marked[posterior.unknowns]]):
                updates = [*updates, Baseline(posterior, addresses, self.equations, why, random_walk)]
        return updates

    def sweep(self) -> list[Update]:
        """Updates that carry nothing over between iterations, so that other code may change the state."""
        return self._gibbs().updates

    def _gibbs(self) -> Plan:
        latent: list[Update] = [self._latent] if self._latent else []
        return Plan(self._completed([*self._conjugates[0], *latent]))

    def _joint(self, plates: list[Nodes], latent: Redraw | None = None, vetoes: Sequence[Stage] = ()) -> Plan:
        latent, together = latent or self._latent, self._space.marks(unknowns_of(plates))
        others = exact_draws(self._posterior, without(self._continuous, together))[0]
        alone = together.sum() + (len(latent.addresses) if latent else 0) == len(self._posterior.unknowns)
        joint = Joint(self._posterior, plates, latent, self.equations, alone, vetoes)
        if alone and not vetoes:
            return Plan([joint], latent)
        # The summed-out nodes must be drawn again before any other update reads them.
        return Plan(self._completed([joint, *([latent] if latent and not vetoes else []), *others]))


def _asked(posterior: Posterior, sampler: str | Mapping[str, str]) -> dict[str, str]:
    """The method asked for each variable."""
    names = [nodes.variable.name for nodes in posterior.graph.plates]
    chosen = {} if isinstance(sampler, str) else dict(sampler)
    default = sampler if isinstance(sampler, str) else "auto"
    for name in chosen:
        if name not in names:
            message = f"sampler= names {name}, which is not a stochastic variable of the model."
            raise ModelError(message, hint=did_you_mean(name, names))
    for method in (default, *chosen.values()):
        if method not in METHODS:
            raise ModelError(f"There is no sampler called {method!r}.", hint=f"The choices are {', '.join(METHODS)}.")
    return dict.fromkeys(names, default) | chosen
