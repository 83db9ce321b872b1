"""What a run gives the modeller: draws, summaries, information criteria, plots and a report."""

from .criteria import Criterion, compare
from .fit import Fit
from .run import Run
from .sims import Sims

__all__ = ["Criterion", "Fit", "Run", "Sims", "compare"]
