"""R-hat, effective sample size and Monte Carlo error, on arrays shaped (chains, draws, columns).

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021).
"""

from .blocks import by_blocks
from .convergence import (
    MAX_RHAT,
    MIN_DRAWS,
    MIN_ESS,
    USUAL_TARGETS,
    Targets,
    Verdict,
    ess,
    ess_bulk,
    ess_mean,
    ess_tail,
    mcse,
    rhat,
    verdict,
)

__all__ = [
    "MAX_RHAT",
    "MIN_DRAWS",
    "MIN_ESS",
    "USUAL_TARGETS",
    "Targets",
    "Verdict",
    "by_blocks",
    "ess",
    "ess_bulk",
    "ess_mean",
    "ess_tail",
    "mcse",
    "rhat",
    "verdict",
]
