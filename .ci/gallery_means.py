"""Fit some of the gallery's models, to see that two systems give the same posteriors.

Usage: python .ci/gallery_means.py OUT.json NAME... [--compare OTHER.json]
"""

import argparse
import json
import platform
import sys
from pathlib import Path

import numpy as np

from pyjags_lite import jags
from pyjags_lite.resources import MODELS

MOST_ERRORS = 5  # Monte Carlo standard errors between two means


def means(name: str) -> dict[str, list[float]]:
    summary = jags(MODELS / f"{name}.bug", MODELS / f"{name}.json", n_iter=4000, seed=1, warn=False).summary
    return {column: summary[column].tolist() for column in ("mean", "mcse")}


def distance(ours: dict[str, list[float]], theirs: dict[str, list[float]]) -> float:
    """The largest difference of means, in standard errors. A node that never varies must be equal."""
    gaps, errors = np.abs(np.subtract(ours["mean"], theirs["mean"])), np.nan_to_num([ours["mcse"], theirs["mcse"]])
    return float(np.max(gaps / np.maximum(np.hypot(*errors), 1e-9)))


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--compare", type=Path)
    asked = parser.parse_args()
    found = {name: means(name) for name in asked.names}
    asked.out.write_text(json.dumps(found))
    print(f"Fitted {len(found)} models on {sys.platform}, {platform.machine()}.")
    if not asked.compare:
        return 0
    distances = {name: distance(found[name], other) for name, other in json.loads(asked.compare.read_text()).items()}
    print(*(f"{name}: the means differ by at most {x:.2f} standard errors" for name, x in distances.items()), sep="\n")
    return int(not all(x < MOST_ERRORS for x in distances.values()))


if __name__ == "__main__":
    sys.exit(main())
