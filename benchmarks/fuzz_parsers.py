"""Fuzz a parser with atheris. Anything but a ModelError, or an input that takes over 20 s, is a fault.

    pip install atheris
    python benchmarks/fuzz_parsers.py model -max_total_time=1200 [FOLDER_OF_MORE_SEEDS]

The parsers are `model`, `data` and `script`. Later arguments go to libFuzzer, which saves a failing input in the
current folder.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pyjags_lite"]):
    from pyjags_lite import files, syntax
    from pyjags_lite.errors import ModelError, Source, Span

SUFFIXES = [".txt", ".R", ".csv", ".json"]
SEEDS = {
    "model": [
        "var a[n+1], b; data { m <- dim(X)[1] } model { for (i in 1:k-1) { y[i,] ~ dt(0, 2^-2, 3) T(0,) } }",
        "Prose.\nmodel; { logit(p) = !a && b || c %*% d <= 1.e-3; z ~ T(dnorm(0, sd = 2), , 1) } # c\nlist(N = 1)",
        "model { /* c */ y ~ dexp(m) %_% C(c[g[i]],); D(C[1], t) <- 1 }",
        "b[2, 1:3]",
    ],
    # The first character picks the suffix.
    "data": [
        "0list(N = 2, X = structure(.Data = c(1, NA, .5, -4E2), .Dim = c(2, 2))) # c\nlist(a = 1)",
        "0age[] Y[,1] Y[,2]\n1 2 3\n4 NA 6\nEND\n",
        '1"y" <- as.integer(c(1L, NA))\n`X` <- structure(1:6, dim = 2:3); z = matrix(c(TRUE, 2), 1, byrow = TRUE)',
        '1d <- structure(list(g = structure(2:1, levels = c("a", "b"), class = "factor")), class = "data.frame")',
        "1a <- rep(c(a = 1, b = -Inf), 2); e <- integer(0); f <- array(1:8, c(2, 2, 2))",
        '2Title\n\nx;y;name\n1,5;NA;"a;b"\n2;;c\n',
        "2sep=,\nx,Y[1],g\n1,2e3,TRUE\n",
        '3{"n": 2, "X": [[1, null], [true, 4.5]], "g": ["a", "b"]}',
        '3[{"x": 1, "y": 2}, {"x": 3}]',
    ],
    "script": [
        'load dic\nmodel in "a b.bug"\ndata in d.R # c\ncompile, nchains(2)\nparameters in i.R, chain(1)\ninitialize\n',
        "adapt 10\nupdate 20, by(5)\nmonitor set x[1:2,2], thin(2) type(mean)\nmonitor clear x\ncoda *, stem(out/a)\n",
        'list factories, type(rng)\nset factory "bugs::Conjugate" off, type(sampler)\nset seed 3\n/* c */ cd ..\nexit',
    ],
}


def model(data: bytes, scratch: Path) -> None:
    text = data.decode(errors="replace")
    attempt(syntax.parse, text, "m.bug", "winbugs" if len(data) % 2 else "jags")
    attempt(syntax.parse_target, text[:40])


def data(data: bytes, scratch: Path) -> None:
    path = scratch / f"data{SUFFIXES[data[0] % len(SUFFIXES) if data else 0]}"
    path.write_bytes(data[1:])
    attempt(files.read_data, path)
    attempt(lambda: files.load_data(path).arrays())
    text = data[1:].decode(errors="replace")
    attempt(files.document_blocks, Span(Source(text), 0, len(text)))


def script(data: bytes, scratch: Path) -> None:
    attempt(files.parse_script, data.decode(errors="replace"))


def attempt(function, *arguments) -> None:
    try:
        function(*arguments)
    except ModelError as error:
        assert str(error)


def main() -> None:
    name, *options = sys.argv[1:]
    target = {"model": model, "data": data, "script": script}[name]
    warnings.simplefilter("ignore")
    # Ranges such as 1:1e8 are valid, but would spend the time on filling memory.
    files.limits.MAX_CELLS = 100_000
    with tempfile.TemporaryDirectory() as folder:
        scratch, corpus = Path(folder), Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS[name]):
            (corpus / str(number)).write_text(seed)
        # The parsers' tables are data, which coverage cannot see into, so give the fuzzer their words.
        words = {word for seed in SEEDS[name] for word in seed.replace("(", "( ").split() if '"' not in word}
        (scratch / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
        flags = [f"-dict={scratch / 'words'}", "-max_len=1000", "-timeout=20", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], *flags, str(corpus), *options], lambda data: target(data, scratch))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
