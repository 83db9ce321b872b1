from html.parser import HTMLParser
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from results.fake_run import FakeRun, counts, draws_of, exposures, fit_of, poisson_fit

from pyjags_lite import ModelError
from pyjags_lite.results import Fit, draw_graph, plots
from pyjags_lite.results.layout import NODE_HEIGHT, Layout

pytestmark = pytest.mark.filterwarnings("error")

FIT = poisson_fit()
RATE = FIT.sims.array[:, :, -1].T
NOISE = np.random.default_rng(0).normal(size=(3, 200))
AWKWARD = {
    "constant": NOISE * 0 + 0.1,
    "binary": NOISE > 0,
    "stuck": np.arange(3)[:, None] / 7 + NOISE * 0,
    "infinite": np.where(NOISE > 1, np.inf, NOISE),
    "undefined": np.where(NOISE > 1, np.nan, NOISE),
    "vast": np.exp(50 * NOISE),
}


def axes():
    return Figure().subplots()


def test_trace_shows_each_chain_and_keeps_a_spike():
    ax = axes()
    assert plots.trace(FIT, "rate", ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[2].get_xydata().T, [np.arange(1001, 2001), RATE[2]])
    long = np.zeros((1, 100_003))
    long[0, 54_321] = 9
    points = plots.trace(fit_of(a=long)).lines[0].get_xydata()
    assert len(points) <= 2000
    assert [55_322, 9] in points.tolist()


def test_density_integrates_to_one_inside_the_bounds():
    x, height = plots.density(fit_of(a=np.abs(NOISE)), by_chain=False, ax=axes()).lines[0].get_data()
    assert x.min() >= 0
    assert height.sum() * (x[1] - x[0]) == pytest.approx(1)
    bars = plots.density(fit_of(a=NOISE > 1), by_chain=False, ax=axes()).patches
    assert [bar.get_height() for bar in bars] == [(NOISE <= 1).mean(), (NOISE > 1).mean()]


def test_autocorrelation_values():
    centred = RATE[0] - RATE[0].mean()
    line = plots.autocorrelation(FIT, "rate", max_lag=5, ax=axes()).lines[1]
    np.testing.assert_allclose(line.get_ydata(), np.correlate(centred, centred, "full")[999:1005] / (centred @ centred))


def test_rank_separates_chains_that_disagree():
    steps = plots.rank(fit_of(a=NOISE[:2] + np.array([[0], [100]])), ax=axes()).patches[0].get_data()
    assert (steps.values > steps.baseline).tolist() == [True] * 10 + [False] * 10


def test_caterpillar_and_ribbon_show_the_medians():
    ax = plots.caterpillar(FIT, "mu[3]", "rate", sort=True, ax=axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["rate", "mu[3]"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), [FIT.median["rate"], FIT.median["mu"][2]])
    line, data = plots.ribbon(FIT, "mu", -exposures(), "y", ax=axes()).lines
    np.testing.assert_allclose(line.get_ydata(), FIT.median["mu"][::-1])
    np.testing.assert_array_equal(data.get_ydata(), counts())


@pytest.mark.parametrize(("stat", "binwidth"), [(np.max, 2), (np.max, None), (np.std, None), (np.std, 0.25), (len, 3)])
def test_ppc_stat_counts_every_replicate(stat, binwidth):
    ax = plots.ppc_stat(FIT, "y", stat, binwidth=binwidth, ax=axes())
    assert sum(bar.get_height() for bar in ax.patches) == 3000
    assert ax.lines[0].get_xdata()[0] == stat(counts())
    assert f"{FIT.ppc('y', stat).at_least:.3f}" in ax.get_legend().get_texts()[-1].get_text()


@pytest.mark.parametrize("y", [counts(), np.minimum(counts() // 8, 1)])
def test_ppc_density(y):
    assert len(plots.ppc_density(poisson_fit(y), "y", count=7).collections[0].get_segments()) == 7


def test_ppc_density_reaches_an_outlying_observation():
    assert plots.ppc_density(poisson_fit(np.append(counts(), 300)), "y").get_xlim()[1] > 300


def test_many_nodes_give_the_slowest():
    wide = np.random.default_rng(0).normal(size=(3, 100, 50))
    wide[0, :, 44] += 3
    fit = fit_of(u=wide)
    titles = [ax.get_title() for ax in plots.trace(fit)]
    assert len(titles) == 12
    assert "u[45]" in titles
    assert "u[45]" in [ax.get_xlabel() for ax in plots.pairs(fit)[-1]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.trace(FIT, "mu", ax=axes()), "needs 32 axes"),
        (lambda: plots.ribbon(FIT, "mu", [1, 2]), "x has 2 values"),
        (lambda: plots.ppc_stat(FIT, "y", binwidth=0, ax=axes()), "binwidth must be above"),
        (lambda: plots.ppc_density(FIT, "y", yrep="rate"), "cannot replicate y"),
        (lambda: draw_graph(nx.DiGraph()), "no variables"),
    ],
)
def test_bad_requests(draw, message):
    with pytest.raises(ModelError, match=message):
        draw()


def random_graph(seed, count):
    random = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(count, count + 3, seed, directed=True)
    graph.add_edge(0, 0)
    loops = [(), ("i in 1:n",), ("i in 1:n", "j in 1:m"), ("j in 1:m",), ("i in 1:n", "k in 1:K", "l in 1:L")]
    for vertex, facts in graph.nodes(data=True):
        kind = random.choice(["data", "observed", "unknown", "forward", "deterministic"])
        facts.update(kind=kind, label=f"v{vertex}$[i]$", plates=loops[random.integers(len(loops))])
    return graph


@pytest.mark.parametrize(("seed", "count"), [(0, 1), (1, 6), (2, 15), (3, 150)])
def test_plates_hold_exactly_their_variables(seed, count):
    graph = random_graph(seed, count)
    paths = [plates for _, plates in graph.nodes(data="plates")]
    layout = Layout(graph, np.ones(count), {label: 1.5 for path in paths for label in path})
    for (x, y), path in zip(layout.centres, paths, strict=True):
        around = [label for label, left, bottom, right, top in layout.boxes if left < x < right and bottom < y < top]
        assert tuple(around) == path
    assert all((np.abs(a - b) > [1, NODE_HEIGHT]).any() for a, b in combinations(layout.centres, 2))
    ax = draw_graph(graph, axes())
    assert {label for _, label in graph.nodes(data="label")} <= {text.get_text() for text in ax.texts}
    assert len(ax.collections[0].get_segments()) == graph.number_of_edges()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert dict(attrs).get("src", "data:").startswith("data:")

    def handle_data(self, data):
        self.text += data


def test_report_of_awkward_draws_keeps_text_as_text():
    markup = "<i>x</i> & y"
    run = FakeRun(draws_of(**AWKWARD, **{"a<i>": np.dstack([NOISE] * 2500)}), invalid={markup: 1})
    fit = Fit(run)
    page, cell = Page(fit.report(markup, markup, random_graph(1, 6))), Page(fit._repr_html_())
    assert "i" not in page.tags + cell.tags
    assert page.text.count(markup) == 4
    assert page.tags.count("img") == 4
    assert page.tags.count("tr") < 2100
    assert fit.verdict in cell.text


@pytest.mark.parametrize("plot", [plots.density, plots.autocorrelation, plots.pairs, plots.caterpillar])
def test_awkward_draws_can_be_plotted(plot):
    assert np.ravel(plot(fit_of(**AWKWARD)))[0].has_data()


@pytest.mark.parametrize("values", [NOISE[:1, :1], NOISE * 0])
def test_report_with_nothing_to_plot(values):
    assert "img" not in Page(fit_of(a=values).report()).tags
