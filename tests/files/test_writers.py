import csv
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from pyjags_lite.draws import Draws, Saved
from pyjags_lite.errors import ModelError
from pyjags_lite.files import read_data, write_coda, write_coda_table, write_csv, write_dump

VARIABLES = (Saved("mu", (), np.arange(1)), Saved("B", (2, 2), np.array([1, 2])))
DRAWS = Draws(np.arange(24).reshape(2, 4, 3) / 7, VARIABLES, first_iteration=21, thin=2)
VALUES = {"n": 3, "x.i": [0.1 + 0.2, np.nan, -1e300], "X": [[1, 2, 3], [4, 5, 6]]}


def test_coda_text(tmp_path):
    later = Draws(np.array([[[np.nan]], [[-np.inf]]]), (Saved("inf", (), np.arange(1)),), first_iteration=1_000_000)
    index, first, second = write_coda([DRAWS, later], tmp_path / "out" / "a")
    assert [path.name for path in (index, first, second)] == ["aindex.txt", "achain1.txt", "achain2.txt"]
    assert index.read_text() == "mu 1 4\nB[2,1] 5 8\nB[1,2] 9 12\ninf 13 13\n"
    assert first.read_text().startswith("21  0\n23  0.428571\n25  0.857143\n27  1.28571\n21  0.142857\n")
    assert [path.read_text().splitlines()[-1] for path in (first, second)] == ["1000000  NA", "1000000  -Inf"]


def test_pooled_coda_and_tables(tmp_path):
    paths = write_coda(Draws(DRAWS.values[:1], VARIABLES), tmp_path / "a", pooled=True)
    paths += write_coda_table(["inf", "b[2]"], np.array([[0.5, 1 / 3]]), tmp_path / "a")
    assert [path.name for path in paths] == ["aindex0.txt", "achain0.txt", "atable1.txt"]
    assert paths[-1].read_text() == "inf 0.5\nb[2] 0.333333\n"


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_coda(tmp_path):
    write_coda(DRAWS, tmp_path / "CODA")
    code = """if (requireNamespace("coda", quietly = TRUE)) {
        x <- coda::read.coda("CODAchain2.txt", "CODAindex.txt", quiet = TRUE)
        cat(colnames(x), coda::mcpar(x), t(x)) }"""
    words = subprocess.run(
        ["Rscript", "-e", code], cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout.split()
    if not words:
        pytest.skip("needs R's coda")
    assert words[:6] == ["mu", "B[2,1]", "B[1,2]", "21", "27", "2"]
    assert_allclose(np.array(words[6:], float), DRAWS.values[1].ravel(), rtol=5e-6)


def test_dump_round_trip(tmp_path):
    values = VALUES | {"empty": [], "far": -np.inf}
    write_dump(values | {".RNG.name": "base::Super-Duper"}, tmp_path / "d.R")
    data = read_data(tmp_path / "d.R")
    assert data.pop(".RNG.name") == "base::Super-Duper"
    assert_equal(data, values)


@pytest.mark.skipif(not shutil.which("jags"), reason="needs JAGS")
def test_dump_passes_through_jags(tmp_path):
    write_dump(VALUES, tmp_path / "in.R")
    (tmp_path / "m.bug").write_text("model { a ~ dnorm(X[2, 3] + x.i[1], n) }\n")
    (tmp_path / "s.cmd").write_text("model in m.bug\ndata in in.R\ncompile\ndata to out.R\n")
    subprocess.run(["jags", "s.cmd"], cwd=tmp_path, check=True, capture_output=True)
    data = read_data(tmp_path / "out.R")
    for name, value in VALUES.items():
        assert_allclose(data[name], value, rtol=1e-14)


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    rows = [["=1+1", -1.5], ["\t@a", np.nan], ["-b\r+c", None], np.array([0.1 + 0.2, 2])]
    write_csv(tmp_path / "t.csv", ["+name", "B[1,2]"], rows)
    with open(tmp_path / "t.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'+name", "B[1,2]"],
            ["'=1+1", "-1.5"],
            ["'\t@a", "NA"],
            ["'-b\n+c", "NA"],
            ["0.30000000000000004", "2.0"],
        ]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ["a"], ([1 / k] for k in (1, 0)))
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
    with pytest.raises(ModelError, match="Cannot write"):
        write_csv(path / "below.csv", ["a"], [])


def test_a_failed_write_keeps_every_old_coda_file(tmp_path):
    old = {path: path.read_text() for path in write_coda(DRAWS, f"{tmp_path}/")}
    (tmp_path / "chain3.txt").mkdir()
    with pytest.raises(ModelError, match=r"Cannot write .*chain3"):
        write_coda(replace(DRAWS, values=np.zeros((3, *DRAWS.values.shape[1:]))), f"{tmp_path}/")
    (tmp_path / "chain3.txt").rmdir()
    assert {path: path.read_text() for path in tmp_path.iterdir()} == old
