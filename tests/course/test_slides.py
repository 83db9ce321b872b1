import html
import re
import runpy
from base64 import b64encode

import pandas as pd
import pytest

from pyjags_lite import ModelError
from pyjags_lite.course import slides
from pyjags_lite.resources import LECTURES


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    out = tmp_path_factory.mktemp("slides")
    (out / "notes.txt").write_text("mine")
    lines = slides.write_slides(out, None, offline=True)
    return out, lines, (out / "index.html").read_text(encoding="utf-8")


def test_the_page_has_six_parts_and_needs_nothing_else(written):
    out, _, page = written
    assert re.findall(r"<h3[^>]*>(\d)\.", page) == list("123456")
    assert re.findall(r'src="(?!data:)|<script|<link', page) == []
    linked = set(re.findall(r'href="([^#"]+)"', page))
    assert linked == {file.name for file in out.iterdir() if file.suffix in (".png", ".csv")}
    assert all(b64encode(file.read_bytes()).decode() in page for file in out.glob("*.png"))
    assert (out / "notes.txt").read_text() == "mine"


def test_the_code_shown_is_the_scripts(written):
    scripts = "".join(file.read_text().replace("  # fmt: skip", "") for file in LECTURES.glob("*.py"))
    shown = re.findall(r'<div class="code">(.*?)</div>', written[2], flags=re.DOTALL)
    assert len(shown) == len(re.findall(r"^# %% [\w-]+$", scripts, flags=re.MULTILINE))
    assert all(html.unescape(re.sub("<.*?>", "", code)).strip() in scripts for code in shown)


def test_simulated_data_are_declared_beside_every_result(written):
    _, lines, page = written
    cells = dict(re.findall(r'<div class="cell[^"]*" id="(.*?)">(.*?)</div></div>', page, flags=re.DOTALL))
    assert "SIMULATED" in lines[0]
    assert "perth-ribbon" in cells
    assert all(("SIMULATED" in content) == name.startswith("perth") for name, content in cells.items())


def test_the_fabric_results_are_the_slides(written):
    table = pd.read_csv(written[0] / "fabric-intervals.csv", index_col="variable")
    sd = (table.upper - table.lower) / 3.92
    for column in "median", "lower", "upper":
        assert (abs(table[column] - table[f"slide {column}"]) < sd / 4).all()


def test_mcmc_agrees_with_the_grid(written):
    table = pd.read_csv(written[0] / "sparrows-mcmc.csv")
    assert (abs(table["grid mean"] - table["MCMC mean"]) < 5 * table["MCMC mcse"]).all()


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(("script", "printed"), [("lecture1.py", "odds ratio"), ("lecture2.py", "best sd")])
def test_each_script_runs_by_itself(script, printed, capsys, site):
    runpy.run_path(str(LECTURES / script), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert site.requests == 0


def test_its_own_files_are_replaced(tmp_path):
    for content in b"first", b"second":
        slides._publish({"a.png": content}, tmp_path / "new")
    assert (tmp_path / "new" / "a.png").read_bytes() == b"second"


@pytest.mark.parametrize("earlier", [{}, {"b.csv": b"ours"}], ids=["the user's", "edited since"])
def test_other_files_are_kept(tmp_path, earlier):
    slides._publish(earlier, tmp_path)
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(ModelError, match=r"would replace b\.csv"):
        slides._publish({"a.png": b"new", "b.csv": b"new"}, tmp_path)
    assert (tmp_path / "b.csv").read_text() == "mine"
    assert not (tmp_path / "a.png").exists()


def test_bad_arguments_write_nothing(tmp_path):
    (page := tmp_path / "index.html").write_text("mine")
    for out, file, message in [
        (tmp_path, None, "would replace index.html"),
        (page, None, "need a folder"),
        (tmp_path / "new", tmp_path / "absent.csv", "There is no file"),
    ]:
        with pytest.raises(ModelError, match=message):
            slides.write_slides(out, file, offline=True)
    assert list(tmp_path.iterdir()) == [page]
