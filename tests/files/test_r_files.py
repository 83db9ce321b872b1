"""What R saves, against what R itself says the values are."""

import shutil
import subprocess
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from pyjags_lite import ModelError, read_data
from pyjags_lite.errors import ModelWarning
from pyjags_lite.files import load_data, load_inits

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")

SCRIPT = r"""
wrapped <- function(x) .Internal(wrap_meta(x, 0L, 0L))
long <- function(low, high) structure(readBin(writeBin(c(rbind(low, high)), raw()), 0, length(low)),
    class = "integer64")
numbers <- function() list(
  up = 1:10, down = 7:1, two = 2:1, across = 3:-3, below = -2:-6, real = as.numeric(9:4), huge = 3000000004:3000000001,
  shaped = structure(6:1, dim = 3:2), named = setNames(3:1, 3:1), cube = array(24:1, 4:2), sorted = sort(c(3, 1.5, 2)),
  wide = structure(200:1, dim = c(50L, 4L)), w.int = wrapped(c(2L, NA)), w.seq = wrapped(5:1),
    w.lgl = wrapped(c(NA, TRUE)),
  w.mat = wrapped(matrix(c(1.5, NA, 3, 4), 2)), edges = c(NA, NaN, Inf, -Inf, 1e-300, pi), none = NA,
    no.int = NA_integer_,
  flags = c(TRUE, NA, FALSE), empty = numeric(0), f = factor(c("b", NA, "a"), levels = c("z", "a", "b")),
  ranked = ordered(c("hi", "lo"), c("lo", "hi")), with.na = addNA(factor(c("a", NA))), years = factor(2003:2001),
  X = matrix(1:6, 2, dimnames = list(2:1, letters[1:3])), counts = table(c(1, 1, 2), c(1, 2, 2)),
    tally = table(c(5, 5, 7)),
  series = ts(5:1, start = 1990), both = ts(cbind(a = 1:3, b = 3:1)), z = scale(c(1, 2, 6)), asis = I(3:1),
  day = as.Date(c("2020-03-01", NA)), time = as.POSIXct("2020-03-01 12:00", "UTC"), gap = as.difftime(c(2, 3.5),
    units = "weeks"))
others <- function() {
  d <- data.frame(id = 3:1,
    s = c("u", NA, "\u00e9")); d$M <- matrix(6:1, 3); d$seen <- as.POSIXlt(as.Date("2020-03-01") + 0:2)
  list(d = d, tb = structure(list(one = 4), class = c("tbl_df", "tbl", "data.frame"), row.names = c(NA, -1L)),
       deep = list(deeper = list(k = 2:0), rows = list(2:1, 4:3)), text = as.character(c(1.5, NA, 0.1 + 0.2)),
       digits = as.character(2:1), big = long(c(5L, 0L, 0L), c(0L, 1L, NA)))
}
all <- function() c(numbers(), others())
for (version in 2:3) for (how in c("none", "gzip", "bzip2", "xz", "ascii")) {
  name <- paste0(how, version); zip <- if (how %in% c("none", "ascii")) FALSE else how
  saveRDS(all(), paste0(name, ".rds"), how == "ascii", version, zip)
  save(list = names(all()), envir = list2env(all()), file = paste0(name, ".RData"), ascii = how == "ascii",
       version = version, compress = zip)
}
dump(names(all()), "dump.R", envir = list2env(all()))
said <- function(x) c(paste(if (length(dim(x))) dim(x) else length(x), collapse = " "), sprintf("%.17g", as.numeric(x)))
writeLines(mapply(function(name, x) paste(c(name, said(x)),
    collapse = ","), names(numbers()), numbers()), "expected.txt")

saveRDS(list(y = long(-5L, -1L)), "negative.rds"); saveRDS(list(y = long(-5L, -1L)), "negative-ascii.rds", TRUE)
saveRDS(list(y = 2i), "complex.rds"); saveRDS(list(y = list(1, NULL)), "gappy.rds"); saveRDS(sum, "function.rds")
saveRDS(list(y = setClass("P", list(x = "numeric"))(x = 1)), "s4.rds"); saveRDS(list(y = 1:2, 7), "part.rds")
saveRDS(c(1, 2, 3), "bare.rds", compress = FALSE)
y <- 1:2; inits <- list(mu = 0); fit <- structure(list(mean = list(mu = 1)), class = "bugs")
save(y, inits, fit, file = "session.RData")
inits1 <- list(m = 1, v = 2:1); inits2 <- list(m = 2, v = 4:3); inits <- list(inits1, inits2)
saveRDS(inits, "chains.rds"); saveRDS(list(a = inits1, b = inits2), "named.rds"); save(inits, file = "chains.RData")
save(inits1, inits2, file = "apart.RData"); save(y, inits1, inits2, inits, file = "all.RData")
dput(inits, "dput.txt"); dump("inits", "chains.R")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    (folder / "write.R").write_text(SCRIPT)
    subprocess.run(["Rscript", "write.R"], cwd=folder, check=True)
    return folder


FORMS = [f"{how}{v}.{x}" for how in ("none", "gzip", "bzip2", "xz", "ascii") for v in (2, 3) for x in ("rds", "RData")]


@pytest.mark.parametrize("name", [*FORMS, "dump.R"])
def test_values_are_rs(folder, name):
    with pytest.warns(ModelWarning, match="seen .* dates"):
        data = read_data(folder / name)
    for line in (folder / "expected.txt").read_text().splitlines():
        key, shape, *cells = line.split(",")
        expected = np.reshape([float(x.replace("NA", "nan")) for x in cells], list(map(int, shape.split())), order="F")
        assert_allclose(np.atleast_1d(data.pop(key)), expected, rtol=1e-14, err_msg=key, strict=True)
    assert data.pop("s").tolist()[:2] == ["u", None] and data.pop("text").tolist() == ["1.5", None, "0.3"]
    assert data.pop("digits").tolist() == ["2", "1"]
    tables = {"id": [3, 2, 1], "M": [[6, 3], [5, 2], [4, 1]], "one": [4], "k": [2, 1, 0], "rows": [[2, 1], [4, 3]]}
    assert_equal(data, tables | {"big": [5, 2**32, np.nan]})


@pytest.mark.parametrize(("name", "y"), [("negative.rds", -5), ("part.rds", [1, 2])])
def test_odd_lists(folder, name, y):
    assert_equal(load_data(folder / name).arrays(["y"])["y"], y)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("negative-ascii", "integer64"),
        ("complex", "is complex"),
        ("gappy", "a list"),
        ("s4", "S4"),
        ("function", "never run"),
    ],
)
def test_what_is_not_numbers_is_not_taken_for_missing(folder, name, words):
    with pytest.raises(ModelError, match=words):
        load_data(folder / f"{name}.rds").arrays(["y"])


def test_a_file_cut_short_is_refused(folder):
    assert_equal(read_data(folder / "bare.rds"), {"bare": [1, 2, 3]})
    (folder / "cut.rds").write_bytes((folder / "bare.rds").read_bytes()[:-8])
    with pytest.raises(ModelError, match="end is missing"):
        read_data(folder / "cut.rds")


def test_a_workspaces_initial_values_and_fits_are_not_observations(folder):
    with pytest.warns(ModelWarning, match="left out of the data"):
        data = load_data(folder / "session.RData")
    assert "mu" not in data.entries and "y" in data.entries
    with pytest.warns(ModelWarning, match="left out y, fit"):
        assert [x.arrays() for x in load_inits(folder / "session.RData")] == [{"mu": 0}]


@pytest.mark.parametrize(
    "name", ["chains.rds", "named.rds", "chains.RData", "apart.RData", "all.RData", "dput.txt", "chains.R"]
)
def test_initial_values_by_chain(folder, name):
    with warnings.catch_warnings(action="ignore" if name == "all.RData" else "error"):
        assert_equal([x.arrays() for x in load_inits(folder / name)], [{"m": 1, "v": [2, 1]}, {"m": 2, "v": [4, 3]}])
