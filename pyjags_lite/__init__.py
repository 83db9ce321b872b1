"""Run BUGS and JAGS models from Python. Start with `jags`, or with `Model` to go step by step."""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
JAGS_VERSION = "4.3.1"  # whose language and commands it follows

if TYPE_CHECKING:
    from .api import Model, jags, jags_many, load
    from .calibration import calibrate
    from .errors import ConvergenceWarning, ModelError, ModelWarning, OutOfTime
    from .files import read_data
    from .library import distribution, function
    from .results import Fit, compare
    from .results.dag import draw_graph

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Model",
    "ModelError",
    "ModelWarning",
    "OutOfTime",
    "calibrate",
    "compare",
    "distribution",
    "draw_graph",
    "function",
    "jags",
    "jags_many",
    "load",
    "read_data",
]

# Names load on first use, so that `pyjags-lite --help` does not wait for NumPy and LLVM.
_HOMES = {
    "api": ("Model", "jags", "jags_many", "load"),
    "calibration": ("calibrate",),
    "errors": ("ConvergenceWarning", "ModelError", "ModelWarning", "OutOfTime"),
    "files": ("read_data",),
    "library": ("distribution", "function"),
    "results": ("Fit", "compare", "draw_graph"),
}


def _imported(module: str) -> Any:
    """With the garbage collector paused, since it would search the new objects again and again and free none."""
    if module in sys.modules or not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation
        gc.enable()


if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(_imported(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
