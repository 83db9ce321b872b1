"""What a run gives the modeller: draws, summaries, information criteria, plots and a report."""

from typing import Any

from .comparison import compare
from .criteria import Criterion
from .fit import Fit
from .run import Run
from .sims import Sims

__all__ = ["Criterion", "Fit", "Run", "Sims", "compare", "draw_graph"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since it brings in Matplotlib.
    if name != "draw_graph":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .dag import draw_graph

    return draw_graph
