"""Run generated models through the exact checks, or compare their posteriors with the baseline's and with JAGS's.

python benchmarks/differential.py exact 0 10000
python benchmarks/differential.py pointwise 0 2000
python benchmarks/differential.py posteriors 0 400
python benchmarks/differential.py show 17

A model's number gives the same model every time. Every fifth has small shapes, huge sizes or boundary data.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from real_jags import JagsError, run_jags

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from generated.exact import Checker
from generated.extremes import ExtremeWriter
from generated.models import Writer, numbered_case
from generated.pointwise import check_pointwise
from generated.posteriors import LIMIT, discrepancy, sampled

ITERATIONS = 4000


def case_of(number):
    return numbered_case(number, ExtremeWriter if number % 5 == 4 else Writer)


def exact(case, number):
    return Checker(case, number).check_all()


def pointwise(case, number):
    return check_pointwise(case, "auto" if number % 2 else "baseline")


def jags_draws(case, iterations, seed):
    # JAGS seldom finds a valid start for itself in these models.
    inits = {name: np.where(np.isnan(case.data.get(name, np.nan)), case.truth[name], np.nan) for name in case.unknowns}
    inits = {name: value for name, value in inits.items() if not np.isnan(value).all()}
    return run_jags(case.text, case.data, case.unknowns, inits=inits, chains=2, iterations=iterations, seed=seed).draws


def posteriors(case, number):
    """A gap counts only if it is there again, with other seeds, in a run ten times as long."""
    if case.extreme or not case.unknowns:  # draws are compared to five decimals
        return Counter(["extreme" if case.extreme else "nothing unknown"])

    def draws(source, length):
        iterations, seed = length * ITERATIONS, number + length
        return jags_draws(case, iterations, seed) if source == "JAGS" else sampled(case, source, iterations, seed)

    ours, outcomes = draws("auto", 1), Counter()
    for other in ("nuts", "baseline", "JAGS"):
        try:
            gap = discrepancy(ours, draws(other, 1))
            if gap and gap[0] > LIMIT:
                outcomes[f"{other}: run again"] += 1
                gap = discrepancy(draws("auto", 10), draws(other, 10))
        except JagsError:
            outcomes["JAGS: cannot run it"] += 1
            continue
        outcome = "mixes too slowly to tell" if gap is None else "agrees" if gap[0] <= LIMIT else "DIFFERS"
        outcomes[f"{other}: {outcome}"] += 1
        if outcome == "DIFFERS":
            print(f"model {number}: {gap[1]} is {gap[0]:.1f} standard errors from {other}'s", flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["exact", "pointwise", "posteriors", "show"])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--minutes", type=float, default=np.inf, help="stop after this long")
    options = parser.parse_args()
    if options.job == "show":
        print(case_of(options.first))
        return
    totals, deadline = Counter(), time.monotonic() + 60 * options.minutes
    for number in range(options.first, options.end or options.first + 1):
        if time.monotonic() > deadline:
            break
        totals["models"] += 1
        try:
            totals += {"exact": exact, "pointwise": pointwise, "posteriors": posteriors}[options.job](
                case_of(number), number
            )
        except Exception as error:
            totals["FAILED"] += 1
            print(f"model {number}: {type(error).__name__}: {' '.join(str(error).split())[:200]}", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:7}  {name}")
    sys.exit(any(name.endswith(("FAILED", "DIFFERS")) for name in totals))


if __name__ == "__main__":
    main()
