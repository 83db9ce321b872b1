"""Compare the samplers' efficiency on models/ with the record that the tests hold it to, or renew that record.

python benchmarks/efficiency.py                     # every model, eight seeds
python benchmarks/efficiency.py --record lasso      # after a deliberate change, or for a new model

To learn what a heuristic is worth, turn it off and run this. Cycles are counted, so the machine may be busy.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from samplers.efficiency import NAMES, RECORD, efficiency, recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--record", action="store_true")
    options, record, changes = parser.parse_args(), recorded(), []
    print(f"{'model':24} {'draws in 1e9 cycles':>20} {'sd of log':>10} {'of the record':>14}")
    for name in options.names:
        found = [efficiency(name, seed) for seed in range(1, options.seeds + 1)]
        mean, sd = float(np.mean(found)), float(np.std(found, ddof=1))
        changes.append(mean - record.get(name, [mean])[0])
        print(f"{name:24} {np.exp(mean):20,.0f} {sd:10.2f} {np.exp(changes[-1]):14.2f}", flush=True)
        record[name] = [round(mean, 2), round(sd, 2)]
    print(f"geometric mean: {np.exp(np.mean(changes)):.2f} of the record")
    if options.record:
        lines = [f" {json.dumps(name)}: {record[name]}" for name in NAMES if name in record]
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
