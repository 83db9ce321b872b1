"""The methods of `Fit` that check a model and compare its parts. Each hands its work to a module of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np

from ..errors import ModelError, warn_user
from ..scoring.scores import Evidence, PlugIn, Tails
from . import leverage, ranking
from .discrepancy import Discrepancy, GoodnessOfFit, goodness_of_fit
from .predictive import PredictiveCheck, Statistic, predictive_check
from .residuals import quantile_residuals
from .run import Run
from .selection import listed
from .sensitivity import prior_sensitivity

if TYPE_CHECKING:
    import pandas

    from .fit import Fit

T = TypeVar("T")

_ROUNDING = 1e-9


class Checks:
    """Part of `Fit`."""

    run: Run

    @property
    def _fit(self) -> Fit:
        return cast("Fit", self)

    def _once(self, key: tuple[Any, ...], work: Callable[[], T]) -> T:
        found = vars(self).setdefault("_checked", {})
        if key not in found:
            found[key] = work()
        return found[key]

    # Goodness of fit

    @overload
    def ppc(self, name: str, stat: Statistic | None = None, yrep: str | None = None) -> PredictiveCheck: ...

    @overload
    def ppc(self, name: str, *, discrepancy: Discrepancy) -> GoodnessOfFit: ...

    def ppc(
        self,
        name: str,
        stat: Statistic | None = None,
        yrep: str | None = None,
        *,
        discrepancy: Discrepancy | None = None,
    ) -> PredictiveCheck | GoodnessOfFit:
        """A posterior predictive check of an observed variable against its replicates.

        `stat` is a function of the data alone, by default their mean, and `yrep` may name saved replicates. A
        `discrepancy` uses the parameters too: "freeman-tukey", "chi-square", "deviance", or a function of
        `(y, expected)`, whose result is summed.
        """
        if discrepancy is None:
            if isinstance(stat, str):
                raise ModelError("stat must be a function.", hint=f"Did you mean discrepancy={stat!r}?")
            return predictive_check(self._fit, name, np.mean if stat is None else stat, yrep)
        if stat is not None or yrep is not None:
            raise ModelError("A discrepancy takes the place of stat, and draws its own replicates in place of yrep.")
        check = partial(goodness_of_fit, self.run.scoring.observed(name), discrepancy)
        return self._once(("ppc", name, discrepancy), check) if isinstance(discrepancy, str) else check()

    def residuals(self, name: str) -> np.ndarray:
        """Randomised quantile residuals in the variable's shape, which are standard normal if the model fits."""
        return quantile_residuals(self._tails(name), self.run.seed, name)

    def _tails(self, name: str) -> Tails:
        return self._once(("tails", name), self.run.scoring.observed(name).tails)

    # The effective number of parameters

    def pd(self, method: str = "plummer") -> float:
        """The penalty pD: "plummer" for that of JAGS's `dic.samples`, or "plug-in" for WinBUGS's.

        Neither is `pv`, and `dic` uses neither.
        """
        if method not in ("plummer", "plug-in"):
            raise ModelError(f"The method must be 'plummer' or 'plug-in', not {method!r}.")
        if method == "plummer":
            return self._once(("plummer",), self.run.scoring.penalty)
        return float(self.dic_table()["pD"].iloc[-1])

    def penalised_deviance(self, method: str = "plummer") -> float:
        """The mean deviance plus `pd(method)`: the DIC that JAGS's `dic.samples` prints, or that WinBUGS does."""
        return self.pd(method) + float(self._fit.deviance.mean())

    def dic_table(self, at: str = "parents") -> pandas.DataFrame:
        """WinBUGS's `Dbar`, `Dhat`, `pD` and `DIC` by variable and in total, with the residual deviance.

        `Dhat` is at the posterior means of the stochastic "parents", or of the "fitted" values.
        """
        table = leverage.by_variable(self._plug_in(at))
        if (penalty := table["pD"].iloc[-1]) < -_ROUNDING * abs(table["Dbar"].iloc[-1]):
            other = "LOO" if at == "fitted" else 'at="fitted", or LOO'
            warn_user(f"The plug-in pD is negative, {penalty:.3g}: the posterior mean is a poor estimate. Try {other}.")
        return table

    def leverage(self, at: str = "parents") -> pandas.DataFrame:
        """Each observed node's share of `dic_table`. The leverages add up to pD."""
        return leverage.pointwise(self._plug_in(at))

    def _plug_in(self, at: str) -> PlugIn:
        if at not in ("parents", "fitted"):
            raise ModelError(f"at must be 'parents' or 'fitted', not {at!r}.")
        if left_out := self.run.scoring.left_out:
            warn_user(f"DIC leaves out the data on {listed(left_out)}, whose probability has no formula.")
        return self._once(("plug-in", at), partial(self.run.scoring.plug_in, at == "fitted"))

    # Priors

    def prior_sensitivity(self, *nodes: str, priors: Sequence[str] | None = None) -> pandas.DataFrame:
        """A row for each saved element: how far it moves as the `prior` or the `likelihood` is given more weight.

        The priors are those of the variables in `priors`, by default the nodes that have no unknown parent.
        """
        return prior_sensitivity(self._fit, nodes, priors)

    def marginal_likelihood(self) -> Evidence:
        """The probability of the data under the model and its prior, by bridge sampling: `.log` and its `.se`.

        The priors must be proper. `compare(fits, criterion="evidence")` gives Bayes factors.
        """
        if (found := self._evidence()).warning:
            warn_user(found.warning)
        return found

    def _evidence(self) -> Evidence:
        found = self._once(("evidence",), self.run.scoring.marginal_likelihood)
        doubt = "" if self._fit.converged else "The marginal likelihood is not reliable: the run has not converged."
        return replace(found, warning=f"{doubt} {found.warning}".strip())

    # Ranks

    def ranks(self, node: str, best: str = "lowest", *, labels: ranking.Labels = None) -> pandas.DataFrame:
        """The probability of each rank for each element of a node, with its `mean` rank and its `sucra`.

        Rank 1 goes to the "lowest" or the "highest" value. Elements that tie share their ranks equally.
        """
        return ranking.ranks(self.run.draws, node, best, labels)

    def differences(
        self,
        node: str,
        *,
        versus: str | None = None,
        exp: bool = False,
        width: float = 0.95,
        labels: ranking.Labels = None,
    ) -> pandas.DataFrame:
        """A row for each pair of a node's elements: the later less the earlier, or each less the one named `versus`.

        With `exp`, the differences of logs become ratios, such as odds ratios.
        """
        return ranking.differences(self.run.draws, node, versus, exp, width, labels)
