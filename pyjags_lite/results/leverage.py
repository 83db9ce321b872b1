"""WinBUGS's table of DIC, and each observation's residual deviance and leverage (Spiegelhalter et al. 2002)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..draws import Draws
from ..errors import ModelError
from ..scoring.scores import PlugIn
from .selection import listed

if TYPE_CHECKING:
    import pandas as pd


def pointwise(found: PlugIn) -> pd.DataFrame:
    import pandas as pd

    names = Draws(np.zeros(0), found.variables).names
    if len(lost := np.flatnonzero(~np.isfinite(found.mean + found.estimate))):
        raise ModelError(
            f"The plug-in pD is undefined, because {listed([names[k] for k in lost], 5)} could not have been observed"
            " at the posterior means.",
            hint="Use Plummer's pD or LOO.",
        )
    residual = np.maximum(found.mean - found.saturated, 0)
    figures = {
        "Dbar": found.mean,
        "Dhat": found.estimate,
        "leverage": found.mean - found.estimate,
        "residual_deviance": residual,
        "residual": found.signs * np.sqrt(residual),
    }
    return pd.DataFrame(figures, pd.Index(names, name="node"))


def by_variable(found: PlugIn) -> pd.DataFrame:
    import pandas as pd

    columns = pointwise(found)[["Dbar", "Dhat", "leverage", "residual_deviance"]].assign(points=found.points).to_numpy()
    parts = [columns[part] for _, part in Draws(np.zeros(0), found.variables).columns()]
    index = pd.Index([*(saved.name for saved in found.variables), "total"], name="variable")
    sums = [x.sum(axis=0) for x in (*parts, columns)]
    table = pd.DataFrame(sums, index, ["Dbar", "Dhat", "pD", "residual_deviance", "points"])
    table.insert(3, "DIC", table["Dbar"] + table["pD"])
    return table.astype({"points": int})
