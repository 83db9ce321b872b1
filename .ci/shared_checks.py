"""Check that each case gives the same draws from its R dumps as from its JSON.

Usage: python .ci/shared_checks.py FOLDER_OF_CASES
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

from pyjags_lite import Model, ModelError, ModelWarning


def draws(case: Path, suffix: str) -> np.ndarray:
    data, inits = (path if (path := case / f"{name}{suffix}").exists() else None for name in ("data", "inits"))
    model = Model(case / "model.bug", data, inits, n_chains=1, seed=1)
    model.update(20)
    return model.sample(20, json.loads((case / "case.json").read_text())["monitor"]).sims.array


def fault(case: Path) -> str:
    try:
        return "" if np.array_equal(draws(case, ".R"), draws(case, ".json"), equal_nan=True) else "the draws differ"
    except ModelError as error:
        return str(error)


def main(folder: Path) -> int:
    warnings.simplefilter("ignore", ModelWarning)
    cases = sorted(path.parent for path in folder.rglob("data.R"))
    failures = [f"{case.name}: {words}" for case in cases if (words := fault(case))]
    print(
        *failures,
        f"{len(cases) - len(failures)} of {len(cases)} cases draw the same from R dumps as from JSON",
        sep="\n",
    )
    return int(bool(failures) or not cases)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
