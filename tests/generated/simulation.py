"""Simulates data from a model's text, and keeps the values from which they were drawn."""

import re
from dataclasses import dataclass

import numpy as np

from .reference import Reference

LARGEST, SMALLEST = 300.0, 1e-5  # of simulated values, so that rounding is never the matter


def mentioned(constants, text):
    return {name: value for name, value in constants.items() if re.search(rf"\b{name}\b", text)}


def stochastic_names(text):
    return list(dict.fromkeys(re.findall(r"([\w.]+)(?:\[[^~;{}\n]*\])? ~", text)))


@dataclass(frozen=True, repr=False)
class Case:
    """`truth` holds the data, and the values of the unknowns from which they were drawn."""

    text: str
    data: dict
    truth: dict
    extreme: bool = False

    @property
    def unknowns(self):
        """The stochastic variables that the data do not give in full."""
        return [name for name in stochastic_names(self.text) if np.isnan(self.data.get(name, np.nan)).any()]

    def __repr__(self):
        return f"{self.text}\n{ {name: value.tolist() for name, value in self.data.items()} }"


def simulated(text, constants, observed, rng, extreme=False):
    """A case, or None if the draws are extreme. `observed` maps names to functions that give the cells to hide."""
    try:
        truth = Reference(text)(constants, rng).values
    except (ValueError, IndexError):
        return None
    sizes = abs(np.concatenate([x.ravel() for x in truth.values()]))
    largest, smallest = (1e15, 1e-300) if extreme else (LARGEST, SMALLEST)
    if (sizes > largest).any() or ((sizes > 0) & (sizes < smallest)).any():
        return None
    drawn = Reference(text)(truth)
    with np.errstate(all="ignore"):
        if not all(np.isfinite(drawn.log_density(key)) for key in drawn.nodes):
            return None
    data = {name: np.where(hide(truth), np.nan, truth[name]) for name, hide in observed.items()}
    return Case(text, {name: np.asarray(value, float) for name, value in constants.items()} | data, truth, extreme)


def written_case(body, constants):
    """A case from a model that a test has written out. In it, y is observed."""
    text, rng = f"model {{ {body} }}", np.random.default_rng(0)
    constants = mentioned(constants, body)
    observed = {"y": lambda _: False}
    return next(filter(None, (simulated(text, constants, observed, rng) for _ in range(100))))
