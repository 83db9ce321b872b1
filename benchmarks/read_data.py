"""Time read_data on 1,000,000 values in each text format. The target is 2 s. Run: python benchmarks/read_data.py"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pyjags_lite.files import read_data

TARGET = 2.0


def samples(values: np.ndarray) -> dict[str, str]:
    cells = ["NA" if np.isnan(value) else f"{value:.6f}" for value in values.tolist()]
    rows = [cells[k : k + 10] for k in range(0, len(cells), 10)]
    vector, size = ", ".join(cells), f"c({len(rows)}, 10)"

    def table(heading: str, separator: str) -> str:
        return "\n".join(map(separator.join, [[heading.format(k + 1) for k in range(10)], *rows])) + "\n"

    return {
        "dump.R": f'# values\n"x" <- structure(c({vector}), dim = {size})\n',
        "dump of integers.R": f"x <- c({', '.join(f'{k}L' for k in range(len(cells)))})\n",
        "list.txt": f"list(x = structure(.Data = c({vector}), .Dim = {size}))\n",
        "rectangular.txt": table("x[,{}]", " ") + "END\n",
        "rectangular, one column.txt": "x[]\n" + "\n".join(cells) + "\nEND\n",
        "commas.csv": table("x{}", ","),
        "semicolons and decimal commas.csv": table("x{}", ";").replace(".", ","),
        "one column.csv": "x\n" + "\n".join(cells) + "\n",
        "spaces.txt": table("x{}", " "),
        "matrix.json": json.dumps({"x": values.round(6).reshape(-1, 10).tolist()}).replace("NaN", "null"),
        "rows.json": json.dumps([dict(zip("abcdefghij", row, strict=True)) for row in values.reshape(-1, 10).tolist()]),
    }


def main() -> int:
    values = np.random.default_rng(1).normal(0, 100, 1_000_000)
    values[::97] = np.nan
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, text in samples(values).items():
            path = Path(folder, name)
            path.write_text(text)
            start = time.process_time()
            data = read_data(path)
            seconds = time.process_time() - start
            assert sum(array.size for array in data.values() if array.dtype == float) == values.size
            print(f"{name:36}{seconds:6.2f} s of CPU")
            slowest = max(slowest, seconds)
    return int(slowest > TARGET)


if __name__ == "__main__":
    sys.exit(main())
