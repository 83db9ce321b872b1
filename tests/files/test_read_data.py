"""Each format, from a file to its arrays."""

import shutil
import subprocess

import numpy as np
import openpyxl
import pytest
from numpy import inf, nan
from numpy.testing import assert_equal

from pyjags_lite.errors import ModelError, ModelWarning
from pyjags_lite.files import document_blocks, load_data, read_data, read_text
from pyjags_lite.syntax import parse

MATRIX = [[1, 2, 3], [4, nan, 6]]
TABLE = {"x": [1.5, nan, -3], "y": [10, 20, 1200]}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            book.remove(book.active)
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_same(data, expected):
    assert {name: array.shape for name, array in data.items()} == {k: np.shape(v) for k, v in expected.items()}
    assert_equal(data, {name: np.array(values, dtype=float) for name, values in expected.items()})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("old.R", '"X" <-\nstructure(c(1, 4, 2, NA, 3, 6), .Dim = as.integer(c(2, 3)))'),
        ("new.R", 'X <- structure(c(1L, 4L, 2L, NA, 3L, 6L), dim = 2:3, dimnames = list(c("a", "#"), NULL))'),
        ("data.txt", "X <- structure(.Data = c(1, 4, 2, NA, 3, 6), .Dim = c(2, 3))"),
        ("matrix.R", "X = matrix(c(1:4, NA, 6), ncol = 3, byrow = TRUE)"),
        ("array.R", "`X` <- array(c(1, 4, 2, NA_real_, 3, 6), c(2, 3));"),
        ("list.txt", "Data:\nlist(X = structure(.Data = c(1, 2, 3, # row 1\n 4, NA, 6), .Dim = c(2, 3)))"),
        ("wrapped.txt", "list(X = structure(. Data = c(1, 2, 3, 4, NA, 6), .\n\tDim = c(2, 3)))"),
        ("list.R", "list(X = structure(c(1, 2, 3, 4, NA, 6), .Dim = c(2, 3)))"),
        ("dput.txt", "list(X = structure(c(1, 4, 2, NA, 3, 6), dim = 2:3))"),
        ("old-dput.txt", "list(X = structure(c(1, 4, 2, NA, 3, 6), .Dim = c(2L, 3L)))"),
        ("rectangle.txt", "X[,1] X[,2] X[,3]\r\n1 2 3\r\n4 NA 6\r\nEND\r\n"),
        ("no-end.dat", "# note\nX[,3]\tX[,1]\nX[,2]\n3 1\n2\n6 4 NA"),
        ("transposed.txt", "X[1,] X[2,]\n1 4\n2 NA\n3 6\nEND"),
        ("x.json", '{"X": [[1, 2, 3], [4, null, 6]]}'),
        ("jsonlite.json", '{"X": [[1, 2, 3], [4, "NA", 6]]}'),
        ("x.csv", '"X[,1]","X[,2]","X[,3]"\n1,2,3\n4,,6\n'),
        ("x.xlsx", {"a": [["X[,1]", "X[,2]", "X[,3]"], [1, 2, 3], [4, None, 6]]}),
    ],
)
def test_one_matrix_from_every_text_format(saved, name, content):
    assert_same(read_data(saved(name, content)), {"X": MATRIX})


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "d.npz", X=MATRIX, objects=np.array([{}]))
    assert_same(load_data(tmp_path / "d.npz").arrays(["X"]), {"X": MATRIX})
    with pytest.raises(ModelError, match="never unpickled"):
        load_data(tmp_path / "d.npz").arrays(["objects"])


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_that_r_writes(tmp_path):
    code = """
        X <- matrix(c(1L, 4L, 2L, NA, 3L, 6L), 2, dimnames = list(c("a", "b"), NULL)); n <- 3; f <- function(x) x
        d <- data.frame(k = 1:3, g = factor(c("b", "a", NA)), s = c("u", "v", "w"), ok = c(TRUE, NA, FALSE))
        save(X, n, f, d, file = "all.RData"); dump(c("X", "n", "d"), "all.R"); saveRDS(X, "X.rds")
        saveRDS(list(X = X, n = n, d = d), "all.rds"); dput(list(X = X, n = n, d = d), "all.txt")
        write.table(d[-2], "d.txt"); write.csv(d[-2], "d.csv"); write.csv2(d[-2], "d2.csv")
    """
    subprocess.run(["Rscript", "-e", code.strip().replace("\n", ";")], cwd=tmp_path, check=True)
    table = {"k": [1, 2, 3], "ok": [1, nan, 0]}
    for name in ("all.RData", "all.R", "all.rds", "all.txt"):
        assert_same(load_data(tmp_path / name).arrays(), {"X": MATRIX, "n": 3, "g": [2, 1, nan], **table})
    for name in ("d.txt", "d.csv", "d2.csv"):
        assert_same(load_data(tmp_path / name).arrays(), table)
    assert_same(read_data(tmp_path / "X.rds"), {"X": MATRIX})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "a <- -1e+05; 'b' <- 2L\nc <- c(TRUE, F, -Inf, NaN, 5., .5)",
            {"a": -1e5, "b": 2, "c": [1, 0, -inf, nan, 5, 0.5]},
        ),
        ("a <- 3:1 b <- -1:0 e <- integer(0) z <- NULL", {"a": [3, 2, 1], "b": [-1, 0], "e": []}),
        ("a <- c(u = 1, v = NA, rep(c(2, 3), each = 2))", {"a": [1, nan, 2, 2, 3, 3]}),
        ("list(dim = 2, c = 1.0E-3, list = c(1, 2))", {"dim": 2, "c": 0.001, "list": [1, 2]}),
        ("list(A = structure(.Data = 1:8, .Dim = c(2, 2, 2)))", {"A": np.arange(1, 9).reshape(2, 2, 2)}),
        ("A[,1,1] A[,1,2]\n1 2\nEND", {"A": [[[1, 2]]]}),
        ("list(N = 2)\nx[] y[]\n1 2\n3 4\nz[]\n5\n6\nEND", {"N": 2, "x": [1, 3], "y": [2, 4], "z": [5, 6]}),
        ("list()", {}),
        ('[{"x": 1, "y": true}, {"x": 2}]', {"x": [1, 2], "y": [1, nan]}),
        ("y\n1,5\n2,25\n", {"y": [1.5, 2.25]}),
        ('y\n""\n1\n""\n', {"y": [nan, 1, nan]}),
        ("Counts\n\nmy y\n1\n2\n", {"my y": [1, 2]}),
        ("site,2001,2002\nn,1,2\n", {"2001": [1], "2002": [2]}),
        ("x,y\n1.234,2\n", {"x": [1.234], "y": [2]}),
        ("x;y\n1,234;2\n", {"x": [1.234], "y": [2]}),
        ("id,y\n2020_01,2\n", {"y": [2]}),
    ],
)
def test_values(saved, text, expected):
    assert_same(load_data(saved("data.txt", text)).arrays(), expected)


CLEAN = "x,y,note\n1.5,10,caf\u00e9\nNA,20,b\n-3,1200,c\n"


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", ", ", "  ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n")),
        *(CLEAN.replace("NA", missing) for missing in ("", "n/a", "#N/A", ".", "NaN")),
        *(title + CLEAN for title in ("Survey\n\n", "Survey,,\nRows,3,\n", "sep=,\n", "By Li, Roy, Ng, and Wu\n")),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200", "1.200"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200", "1\u00a0200"),
        CLEAN.replace("1200", '"1,200"').replace("-", "\u2212"),
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_csv_as_people_save_it(saved, content):
    data = read_data(saved("d.CSV", content))
    assert data.pop("note").tolist() == ["caf\u00e9", "b", "c"]
    assert_same(data, TABLE)


@pytest.mark.parametrize(
    ("content", "expected"),
    [("# Exported: today\n# Source: us\ny\n1.5\n2\n", [1.5, 2]), ("y\ninf\n2\n", [np.inf, 2])],
)
def test_the_header_of_one_column_is_told_from_its_neighbours(saved, content, expected):
    assert_same(read_data(saved("d.csv", content)), {"y": expected})


def test_workbook_as_people_lay_it_out(saved):
    rows = [
        ["Survey"],
        [],
        [None, "x", "y ", "z"],
        [None, "1,5", 10, 1.234],
        [],
        [None, None, "20", 2],
        [None, -3, 1200, 3],
    ]
    assert_same(read_data(saved("d.xlsx", {"Notes": [["Read me"]], "Data": rows})), TABLE | {"z": [1.234, 2, 3]})


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("d.R", "y <- 1 - Y", "never run"),
        ("d.R", 'y <- system("ls")', "system() is R code"),
        ("d.R", "y <- c(1, 2 3)", "comma may be missing"),
        ("d.R", "y <- c(1, 2,)", "extra comma"),
        ("d.R", "y <- c(1, 2", "middle of a value"),
        ("d.R", "y <- structure(c(1, 2, 3), .Dim = c(2, 2))", "3 values here, but an array of 2 x 2 needs 4"),
        ("d.R", "y <- structure(c(1, 2), .dim = c(1, 2))", "Write .Dim"),
        ("d.R", "d <- list(y = structure(.Data = c(1, 2), .Dim = c(1, 2)))", "column by column"),
        ("d.R", "y <- 1:1e12", "limit"),
        ("d.R", "y <- matrix(NA, 1e6, 1e6)", "limit"),
        ("d.R", "y <- rep(1:1000, 1e8)", "limit"),
        ("d.R", "y <- " + "list(" * 100_000, "nested too deeply"),
        ("d.txt", "list(N = 2, y = c(1, 2)", "never closed"),
        ("d.txt", "list(N = 2), y = c(1, 2))", ") too many"),
        ("d.txt", "list(y = 1)\nlist(mu = 0)", "second list"),
        ("d.txt", "list(y = 1, y = 2)", "y is given twice"),
        ("d.txt", "x[] y[]\n1 2\n3\n4 5\n6\nEND", "This row has 1 values, but there are 2 columns"),
        ("d.txt", "x[] y[]\n1 2\n3 ?\nEND", "? is not a number"),
        ("d.txt", "y[,1] y[,1]\n1 2\nEND", "do not make one array"),
        ("d.txt", "y[,99999999999]\n1\nEND", "limit"),
        ("d.json", '{"y": [1, 2,]}', "not valid JSON"),
        ("d.json", '{"y": 1, "y": 2}', "twice"),
        ("d.json", '{"y": [[1, 2], [3]]}', "[1] has 2 values, but [2] has one value"),
        ("d.json", "[1, 2]", "does not name"),
        ("d.json", "[" * 100_000, "nested too deeply"),
        ("d.csv", "", "is empty"),
        ("d.csv", "x,y\n", "no rows of data"),
        ("d.csv", "1,2\n3,4\n", "no row of column names"),
        ("d.csv", "x,y\n1,2\n3,4,5\n6,7\n", "Row 3"),
        ("d.csv", "x,y\n1,2\n3\n6,7\n", "Row 3"),
        ("d.csv", 'x,y\n1,"2\n3,4\n', "quote"),
        ("d.csv", "x,y\n1,2\n3,<5\n", "has '<5'"),
        ("d.csv", "x,y\nkg,cm\n1,2\n", "two rows of headings"),
        ("d.csv", "y\n#DIV/0!\n2\n", "has '#DIV/0!'"),
        ("d.csv", "x,y\n#REF!,#VALUE!\n1,2\n", "has '#VALUE!'"),
        ("d.csv", "x,y\na,2\nTotal,2\n", "a total"),
        ("d.csv", "x,y\n1,2\n\nSource: us,\n", "a note"),
        ("d.csv", 'x,y\n1,"1,234"\n', "decimal mark or a thousands mark"),
        ("d.csv", 'answers,y\n"1,2",1.234\n', "decimal mark or a thousands mark"),
        ("d.csv", "x;y\n1;1,5\n2;2.5\n", "one decimal mark"),
        ("d.csv", "y\n1\n\n2\n", "Row 3"),
        ("d.csv", "y,y\n1,2\n", "y is given twice"),
        ("d.csv", "X,Y\n1,2\n", "letter case"),
        *((f"d.{suffix}", "damaged", "cannot be read as") for suffix in ("xlsx", "npz", "RData", "rds")),
        ("d.odc", "CDOo", "plain text"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(saved, name, content, words):
    with pytest.raises(ModelError) as caught:
        load_data(saved(name, content)).arrays(["y"])
    assert words in str(caught.value)


def test_last_value_in_a_dump_wins(saved):
    with pytest.warns(ModelWarning, match="more than once"):
        assert_same(read_data(saved("d.R", "a <- 1\na <- 2")), {"a": 2})


def test_missing_file(saved):
    folder = saved("data.csv", "").parent
    with pytest.raises(ModelError, match=r"Did you mean data\.csv"):
        read_data(folder / "dta.csv")
    with pytest.raises(ModelError, match="Cannot read"):
        read_data(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1", "cp1252"])
def test_model_text_in_any_encoding(saved, encoding):
    assert read_text(saved("m.bug", "# M\u00fcller\r\nmodel {}".encode(encoding))) == "# M\u00fcller\nmodel {}"


def test_lists_of_a_document():
    trailer = parse(
        """model { y ~ dnorm(mu, 1) }
        Data (here's the list (short) of them)
        list(N = 2, X = structure(.Data = c(1, 2, 3, 4, NA, 6), .Dim = c(2, 3)))
        y[] holds the yields:
        y[]
        7
        8
        END
        Inits # list(a = 1)
        list(mu = 0)  list(mu = 1)
        Results
        b[1]  0.5  0.1
        b[2]
        """
    ).trailer
    expected = [{"N": 2, "X": MATRIX}, {"y": [7, 8]}, {"mu": 0}, {"mu": 1}]
    for (*_, found), wanted in zip(document_blocks(trailer), expected, strict=True):
        assert_same(found.arrays(), wanted)


def test_a_fault_in_a_document_has_its_line():
    with pytest.raises(ModelError, match="line 3"):
        document_blocks(parse("model { }\nlist(a = 1,\n b = c(1, x))").trailer)
