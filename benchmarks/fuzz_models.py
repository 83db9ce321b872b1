"""Run mutated models through compilation and sampling. Anything but a ModelError or a clean run is a fault.

python benchmarks/fuzz_models.py run 0 2000
python benchmarks/fuzz_models.py show 17
PYTHONMALLOC=malloc valgrind --undef-value-errors=no python benchmarks/fuzz_models.py work 0 12

A mutant's number gives the same mutant every time. `run` watches a process that does the `work`, and starts another
after a crash or a hang.
"""

import argparse
import faulthandler
import re
import subprocess
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from generated.models import numbered_case

from pyjags_lite import Model, ModelError, ModelWarning
from pyjags_lite.library import DISTRIBUTIONS, FUNCTIONS

NUMBERS = ["0", "-1", "1", "2", "0.5", "7", "1.0E-300", "1.0E300", "-1.0E300", "1.0E10", "1/0", "0/0"]
CELLS = [0.0, -1.0, 0.5, 7.0, 1e9, 1e300, -1e300, 1e-300, np.nan, np.inf]
NAME, OPERAND = r"\b[a-zA-Z]\d+[\w.]*", r"\b[a-zA-Z]\d+[\w.]*(?:\[[^][]*\])?"
SAMPLERS = ["auto", "auto", "nuts", "baseline", "metropolis"]


def mutated_text(text, random):
    def any_of(pattern):
        return random.choice(re.findall(pattern, text) or ["1"])

    functions = [name for name in FUNCTIONS if name[0].isalpha()]
    simple = [name for name in functions if name[0] not in "dpq" and "." not in name]

    def end(number):
        return random.choice(["", number, any_of(OPERAND)])

    def alike(name):
        count = len(DISTRIBUTIONS[name].parameters) if name in DISTRIBUTIONS else 2
        return random.choice([x for x, family in DISTRIBUTIONS.items() if len(family.parameters) == count])

    pattern, change = random.choice([
        (r"(?<![\w.])\d+(?:\.\d+)?", lambda _: random.choice(NUMBERS)),
        (rf"(?<=[(, ]){OPERAND}(?=[,)]| [-+*/])", lambda _: any_of(OPERAND)),
        (rf"(?<=[(, ]){OPERAND}(?=[,)]| [-+*/])", lambda x: f"{random.choice(simple)}({x})"),
        (rf"(?<=[(, ]){OPERAND}(?=[,)]| [-+*/])",
         lambda x: f"({x} {random.choice('+-*/^><')} {random.choice([x, any_of(OPERAND)])})"),
        (rf"(?<=[(, ]){OPERAND}(?=[,)]| [-+*/])", lambda x: f"{random.choice(functions)}({x}, {any_of(OPERAND)}, 2)"),
        (NAME, lambda _: any_of(NAME)),
        (r"(?<=~ )[\w.]+", alike),
        (r"(?<=~ )[\w.]+", alike),
        (r" [-+*/] ", lambda _: random.choice([" + ", " - ", " * ", " / ", " ^ ", " %% ", " %*% ", " == ", " && "])),
        (r"(?<=\[)[ijkt1](?=[],])", lambda x: random.choice(["", f"{x} + 1", f"{x} - 1", f"1:{x}", any_of(OPERAND)])),
        (r"\)(?=;| }|\n)",
         lambda _: f") {random.choice('TIC')}({end('0')}, {end('2')})"),
        (r"(?m)^  .*\n", lambda line: random.choice(["", 2 * line])),
    ])  # fmt: skip
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    match = random.choice(found)
    return text[: match.start()] + change(match[0]) + text[match.end() :]


def mutant(number):
    """A model, its data and a sampler."""
    random, case = Random(-1 - number), numbered_case(number)
    text, data = case.text, {name: np.array(value) for name, value in case.data.items()}
    for _ in range(random.choice([1, 1, 2])):
        if random.random() < 0.8:
            text = mutated_text(text, random)
        elif (array := data[random.choice(sorted(data))]).size:
            array.flat[random.randrange(array.size)] = random.choice(CELLS)
    return text, data, random.choice(SAMPLERS)


def attempt(number):
    text, data, sampler = mutant(number)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", ModelWarning)
            model = Model(text, data, n_chains=1, seed=number, sampler=sampler)
            model.update(200)
            model.sample(20, re.findall(r"([\w.]+)(?:\[[^~;{}\n]*\])?\)? (?:~|<-)", text) + ["deviance"])
    except ModelError:
        return "refused"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"FAULT {type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error}".split("\n")[0]
    return "ran"


def work(first, end, patience):
    faulthandler.enable()
    for number in range(first, end):
        faulthandler.dump_traceback_later(patience, exit=True)
        print(number, attempt(number), flush=True)


def run(first, end, patience, minutes):
    totals, deadline = Counter(), time.monotonic() + 60 * minutes
    while first < end and time.monotonic() < deadline:
        command = [sys.executable, __file__, "work", str(first), str(min(end, first + 200)), f"--patience={patience}"]
        done = subprocess.run(command, capture_output=True, text=True)
        outcomes = [line.split(" ", 1)[1] for line in done.stdout.splitlines()]
        if done.returncode:
            outcomes.append(f"FAULT crash or hang: {' '.join(done.stderr.split())[:400]}")
        for outcome in outcomes:
            totals[outcome.split()[0]] += 1
            if outcome.startswith("FAULT"):
                print(first, outcome, flush=True)
            first += 1
    print(dict(totals))
    sys.exit(bool(totals["FAULT"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["run", "work", "show"])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a mutant counts as hung")
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no more mutants after this long")
    options = parser.parse_args()
    end = options.end or options.first + 1
    if options.job == "show":
        print(*mutant(options.first), sep="\n")
    elif options.job == "work":
        work(options.first, end, options.patience)
    else:
        run(options.first, end, options.patience, options.minutes)


if __name__ == "__main__":
    main()
