"""Run the real `jags` program on model text and data, and time each stage by its CPU clock (Linux only)."""

import ctypes
import os
import re
import subprocess
import tempfile
import time
import tty
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_BLOCK = 200
FAILURE = re.compile("error|failed|can't", re.IGNORECASE)


class JagsError(RuntimeError):
    """JAGS refused the model or stopped; the message is its own."""


@dataclass(frozen=True)
class Run:
    """Draws by element name, each (chains, iterations), and CPU seconds summed over the chains."""

    draws: dict[str, np.ndarray]
    compile_seconds: float
    warmup_seconds: float
    sampling_seconds: float


def r_dump(variables):
    """The variables in the R dump format that JAGS reads; NaN and None are missing."""
    lines = []
    for name, value in variables.items():
        array = np.asarray(value, float)
        cells = ",".join("NA" if np.isnan(cell) else repr(cell) for cell in array.ravel("F").tolist())
        shape = ",".join(map(str, array.shape))
        text = f"structure(c({cells}), .Dim=c({shape}))" if array.ndim > 1 else f"c({cells})"
        lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)


@contextmanager
def jags_terminal(folder):
    """Start JAGS in the folder. Yields a function that carries out commands and returns their CPU seconds."""
    # From a pipe JAGS would wait for the end of its input; from a terminal it obeys each line as it comes.
    keyboard, device = os.openpty()
    tty.setraw(device)
    process = subprocess.Popen(
        ["jags"], cwd=folder, text=True, stdin=device, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    os.close(device)
    clock = ctypes.c_int()

    def run(*commands):
        start = time.clock_gettime(clock.value)
        # JAGS answers `pwd` only when everything before it is done.
        print(*commands, "pwd", sep="\n", file=typing, flush=True)
        output = ""
        while (line := process.stdout.readline()) and not line.rstrip().endswith(folder.name):
            output += line
        if not line or FAILURE.search(output):
            raise JagsError(output)
        return time.clock_gettime(clock.value) - start

    with process, open(keyboard, "w") as typing:
        try:
            if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)):
                raise JagsError("cannot read the CPU clock of the jags process")
            run()  # keeps the program's start-up out of the first timing
            yield run
        finally:
            process.kill()


def read_coda(folder, chains):
    index = [line.split() for line in (folder / "CODAindex.txt").read_text().splitlines()]
    files = [folder / f"CODAchain{chain}.txt" for chain in range(1, chains + 1)]
    values = np.array([pd.read_csv(file, sep=r"\s+", header=None, usecols=[1])[1] for file in files], float)
    return {name: values[:, int(first) - 1 : int(last)] for name, first, last in index}


def run_jags(
    model, data, monitor, *, inits=None, chains=3, warmup=2000, iterations=10_000, seconds=np.inf, glm=False, seed=1
):
    """Compile the model text, warm up (half adaptation, half burn-in) and sample without thinning.

    Sampling ends after `iterations` a chain or about `seconds` of CPU time, whichever comes first.
    `data` and `inits` map names to numbers or arrays; every chain gets the same `inits`.
    """
    with tempfile.TemporaryDirectory(prefix="jags") as name:
        folder = Path(name)
        (folder / "model.bug").write_text(model + "\n")
        (folder / "data.R").write_text(r_dump(data))
        setup = ["load glm"] * glm + ['model in "model.bug"'] + ['data in "data.R"'] * bool(data)
        setup.append(f"compile, nchains({chains})")
        for chain in range(1, chains + 1):
            start = r_dump({**(inits or {}), ".RNG.seed": seed * chains + chain})
            (folder / f"inits{chain}.R").write_text(start + '".RNG.name" <- "base::Mersenne-Twister"\n')
            setup.append(f'parameters in "inits{chain}.R", chain({chain})')

        with jags_terminal(folder) as run:
            compiling = run(*setup, "initialize")
            warming = run(f"adapt {warmup // 2}", f"update {warmup - warmup // 2}")
            run(*(f"monitor {variable}" for variable in monitor))
            done, sampling, block = 0, 0.0, min(FIRST_BLOCK, iterations)
            while block > 0:
                sampling += run(f"update {block}")
                done += block
                affordable = done * (seconds / sampling - 1)
                block = int(min(iterations - done, 10 * done, max(affordable, 0)))
            run("coda *")
        return Run(read_coda(folder, chains), compiling, warming, sampling)
