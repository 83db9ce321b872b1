"""Hand a fit to ArviZ, whose container differs between 0.23 and 1."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..draws import Draws
from .sims import shaped

if TYPE_CHECKING:
    from .fit import Fit


def to_arviz(fit: Fit, log_likelihood: bool, predictive: bool) -> Any:
    try:
        import arviz
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("fit.to_arviz() needs ArviZ: pip install arviz") from error
    import xarray

    def dataset(variables: dict[str, tuple[list[str], np.ndarray]], coordinates: dict[str, Any]) -> xarray.Dataset:
        made = xarray.Dataset(variables, coordinates, attrs={"inference_library": "pyjags_lite"})
        return made.assign_coords({axis: np.arange(1, n + 1) for axis, n in made.sizes.items() if axis not in made})

    def sampled(variables: dict[str, tuple[list[str], np.ndarray]], **more: Any) -> xarray.Dataset:
        chains, draws, _ = fit.run.draws.values.shape
        variables = {name: (["chain", "draw", *axes], values) for name, (axes, values) in variables.items()}
        return dataset(variables, {"chain": np.arange(chains), "draw": np.arange(draws)} | more)

    groups: dict[str, Any] = {"posterior": sampled(_whole(fit.run.draws))}
    if fit.observed:
        observed = {name: (_axes(name, np.ndim(values)), values) for name, values in fit.observed.items()}
        groups["observed_data"] = dataset(observed, {})
        if log_likelihood and not (fit.model and fit.model.prior_only):
            variables, labels = _pointwise(fit.log_likelihood(conditional=False).draws)
            groups["log_likelihood"] = sampled(variables, **labels)
        if predictive:
            replicates = {name: _whole(fit.replicates(name))[name] for name in fit.observed}
            groups["posterior_predictive"] = sampled(replicates)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def _axes(name: str, count: int) -> list[str]:
    return [f"{name}_dim_{k}" for k in range(count)]


def _whole(draws: Draws) -> dict[str, tuple[list[str], np.ndarray]]:
    return {
        # ArviZ's two sample axes take these names, which are common enough in models.
        saved.name + "_" * (saved.name in ("chain", "draw")): (
            _axes(saved.name, len(saved.shape)),
            shaped(saved, draws.values[:, :, part]),
        )
        for saved, part in draws.columns()
    }


def _pointwise(draws: Draws) -> tuple[dict[str, tuple[list[str], np.ndarray]], dict[str, list[str]]]:
    """A variable with gaps is laid out along one axis of node names, since NaN would spoil ArviZ's criteria."""
    variables, labels = _whole(draws), {}
    for saved, part in draws.columns():
        if len(saved.cells) < np.prod(saved.shape):
            variables[saved.name] = [f"{saved.name}_node"], draws.values[:, :, part]
            labels[f"{saved.name}_node"] = draws.names[part]
    return variables, labels
