"""The discrete nodes of one site or animal are summed out together, however they are spelt, and exactly."""

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.simulation import written_case
from samplers.geweke import LIMIT, copies, in_succession, side_by_side, with_idle_children
from samplers.test_invariance import insist_on

from pyjags_lite import Model
from pyjags_lite.expr import const, exp, load
from pyjags_lite.graph.build import build_graph
from pyjags_lite.kernels import gradient
from pyjags_lite.plates import tensor
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.space import Space
from pyjags_lite.plates.steps import Stage, touching
from pyjags_lite.posterior.density import Posterior
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.analysis import Analysis
from pyjags_lite.samplers.discrete import choices, gathering, labels, sum_product, totals
from pyjags_lite.samplers.discrete.tables import adding
from pyjags_lite.syntax import parse

TOGETHER = "forward filtering, backward sampling"
CONSTANTS = {"a": [1.0, 2.0, 0.7], "x": [-1.0, 0.5, 2.0], "many": np.linspace(1, 3, 31)}
RATES = "f ~ dbeta(4, 2); g ~ dbeta(2, 4); p ~ dbeta(2, 9); "
ENTRY = {
    "product": "prod(1 - z[i, 1:(t - 1)])",
    "maximum": "(1 - max(z[i, 1:(t - 1)]))",
    "sum": "equals(sum(z[i, 1:(t - 1)]), 0)",
    "recursion": "waiting[i, t - 1]",
}


def jolly_seber(entry, animals, years):
    return f"""{RATES} for (i in 1:{animals}) {{ z[i, 1] ~ dbern(g); waiting[i, 1] <- 1 - z[i, 1]
        for (t in 2:{years}) {{ z[i, t] ~ dbern(f * z[i, t - 1] + g * {entry})
                               waiting[i, t] <- waiting[i, t - 1] * (1 - z[i, t]) }}
        for (t in 1:{years}) {{ y[i, t] ~ dbern(p * z[i, t]) }} }}"""


GROUPS = {
    "switch above a count": "for (i in 1:2) { w[i] ~ dbern(f); z[i] ~ dbin(w[i] * g, 20); y[i] ~ dbin(p, z[i]) }",
    "inclusion beside a label": """for (i in 1:2) { w[i] ~ dbern(f); z[i] ~ dcat(many[1:12])
        y[i] ~ dbern(w[i] * p / many[z[i]]) }""",
    "residence above a chain": """for (i in 1:2) { w[i] ~ dbern(g); z[i, 1] ~ dbern(f)
        for (t in 2:4) { z[i, t] ~ dbern(w[i] * f * z[i, t - 1]); y[i, t - 1] ~ dbern(p * z[i, t]) } }""",
    "species above sites above samples": """for (s in 1:2) { w[s] ~ dbern(f); for (i in 1:2) {
        z[s, i] ~ dbern(w[s] * g); u[s, i] ~ dbern(z[s, i] * f); y[s, i] ~ dbin(p * u[s, i] * w[s], 2) } }""",
    "a chain with memory": """for (i in 1:2) { for (t in 1:2) { z[i, t] ~ dbern(f) }
        for (t in 3:5) { z[i, t] ~ dbern(ilogit(z[i, t - 1] - 3 * g * z[i, t - 2]))
            y[i, t - 2] ~ dnorm(z[i, t], p) } }""",
    "one node read twice": """for (i in 1:3) { z[i] ~ dcat(a) }
        for (i in 1:3) { for (j in 1:3) { y[i, j] ~ dnorm(f * z[i] - g * z[j], p) } }""",
}
GROUPS = {name: RATES + body for name, body in GROUPS.items()} | {
    f"entry by a {name}": jolly_seber(entry, 1, 7) for name, entry in ENTRY.items()
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_group_is_summed_out_exactly(name):
    case = written_case(GROUPS[name], CONSTANTS)
    assert TOGETHER in methods(case.text, case.data)["z"]
    checker = Checker(case)
    checker.check_ranges()
    analysis = Analysis(checker.fast)
    assert len(analysis.summed_out.addresses) == len(analysis.discrete)
    checker.check_redraw(analysis.summed_out)
    checker.check_joint(_joint_update(analysis, "hmc"))
    assert checker.done["summed-out marginal"] and checker.done[TOGETHER]


def _joint_update(analysis, strategy):
    return next(x for x in getattr(strategies, strategy)(analysis).plan.updates if x.method == "NUTS")


def _analysis(body, data):
    return Analysis(Posterior(build_graph(parse(f"model {{ {body} }}"), data, np.random.default_rng(0))))


VISITS = """for (s in 1:2) { w[s] ~ dbern(f); for (i in 1:2) { z[s, i] ~ dbern(w[s] * ilogit(g * x[i] + s))
    for (v in 1:(i + 1)) { y[s, i, v] ~ dbern(z[s, i] * ilogit(p * x[v] - i - s)) } } }"""


@pytest.mark.parametrize("body", [RATES + VISITS, GROUPS["residence above a chain"], GROUPS["one node read twice"]])
def test_sums_stay_exact_with_their_terms_gathered_and_their_slopes_noted(body, monkeypatch):
    monkeypatch.setattr(gathering, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(gradient, "_WORTH_NOTING", 0)
    checker = Checker(written_case(body, CONSTANTS))
    checker.check_joint(_joint_update(Analysis(checker.fast), "hmc"))
    assert checker.done["summed-out marginal"]


@pytest.mark.parametrize(
    ("sites", "visits", "near_miss", "still_read"),
    [(1500, 3, "", 0), (1500, 3, "twice", 2), (1500, 3, "written", 1), (1500, 13, "", 1500), (200, 3, "", 200)],
)
def test_only_the_few_terms_of_many_cells_that_are_read_once_are_gathered(sites, visits, near_miss, still_read):
    space, rng = Space(), np.random.default_rng(0)
    cells, source = space.allocate(2 * sites).reshape(2, sites)
    space.values[source], space.values[cells] = rng.normal(size=sites), 0.0
    filling = [adding(rng.permutation(cells.repeat(visits)), load(rng.choice(source, sites * visits)))]
    read = np.append(cells[1:], cells[1 if near_miss == "twice" else 0])
    readers = [adding(cells[:1], const(1.0))] * (near_miss == "written") + [Stage.summing(sites, exp(load(read)))]
    found = gathering.gathered(space.size, filling, readers)
    assert sum(touching(x.reads, space.marks(cells), x.rows).sum() for x in found) == still_read
    assert interpret(filling + found, space.state()) == pytest.approx(interpret(filling + readers, space.state()))


def test_no_rival_is_tried_where_a_window_mixes_well():
    rng = np.random.default_rng(0)
    tally = rng.binomial(rng.poisson(8 * rng.binomial(1, 0.8, (60, 1))), 0.6, (60, 3))
    text = """model { f ~ dunif(0, 1); p ~ dunif(0, 1); b ~ dnorm(0, 0.1); for (i in 1:60) { w[i] ~ dbern(f)
        z[i] ~ dpois(w[i] * exp(b + x[i])); for (j in 1:3) { y[i, j] ~ dbin(ilogit(logit(p) + x[i] / j), z[i]) } } }"""
    model = Model(text, {"y": tally, "x": rng.normal(0, 0.1, 60)}, n_chains=1, seed=1, progress=False)
    model.update(1000)
    (chain,) = model.ensemble.chains
    assert chain.settled and not any(x.windows for x in chain.contest.standings[1:])


@pytest.mark.parametrize("entry", ["product", "maximum", "recursion"])
def test_tables_grow_in_proportion_to_the_years(entry):
    analysis = _analysis(jolly_seber(ENTRY[entry], 3, 25), {"y": np.zeros((3, 25))})
    assert len(analysis.summed_out.addresses) == 75 and analysis.summed_out.cells < 75 * 100


def test_an_animal_seen_later_was_alive_before():
    body = "f ~ dunif(0, 1); z[1] ~ dbern(f); for (t in 2:5) { z[t] ~ dbern(f * z[t - 1]); y[t] ~ dbern(z[t] / 2) }"
    analysis = _analysis(body, {"y": np.array([np.nan, 0, 0, 1, 0])})
    assert analysis.space.lower[analysis.posterior.graph.variables["z"].addresses].tolist() == [1, 1, 1, 1, 0]


NEAR_MISSES = {
    "indicators that every row reads": (TOGETHER, """for (k in 1:5) { z[k] ~ dbern(f) }
        for (i in 1:9) { y[i] ~ dnorm(g * inprod(z, many[i:(i + 4)]), p) }"""),
    "a node behind an unknown index": (TOGETHER, """for (i in 1:6) { z[i] ~ dbern(f); w[i] ~ dcat(many[1:6]) }
        for (i in 1:6) { y[i] ~ dnorm(z[w[i]], g + p) }"""),
    "a fractional function": (TOGETHER, """for (i in 1:2) { s[i, 1] <- g; for (t in 1:3) { z[i, t] ~ dbern(f)
        s[i, t + 1] <- 0.5 * s[i, t] + z[i, t]; y[i, t] ~ dnorm(s[i, t + 1], p) } }"""),
    "labels with a child in common": ("uniform proposals", """for (i in 1:9) { z[i] ~ dcat(many) }
        for (i in 1:8) { y[i] ~ dnorm(f * z[i] - g * z[i + 1], p) }"""),
    "labels in a total": ("uniform proposals", "for (i in 1:40) { z[i] ~ dcat(many) }; y ~ dnorm(f * sum(z), g * p)"),
}  # fmt: skip


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_declined(name):
    method, body = NEAR_MISSES[name]
    case = written_case(RATES + body, CONSTANTS)
    assert method not in methods(case.text, case.data)["z"]


ONE_ANIMAL = """w[r] ~ dbern(0.7); z[r, 1] ~ dbern(0.3)
    for (t in 2:5) { z[r, t] ~ dbern(0.6 * z[r, t - 1] + 0.4 * prod(1 - z[r, 1:(t - 1)])) }
    for (t in 1:5) { y[r, t] ~ dbern(0.4 * w[r] * z[r, t]) }"""


@pytest.mark.slow
def test_drawing_a_group_keeps_the_joint_distribution():
    assert side_by_side(*copies(ONE_ANIMAL, {}, ["y"]), "auto") < LIMIT


@pytest.mark.slow
def test_a_message_that_takes_the_largest_weight_for_the_sum_is_caught(monkeypatch):
    monkeypatch.setattr(sum_product.np, "logaddexp", np.maximum)
    monkeypatch.setattr(sum_product, "_log_sum", sum_product._largest)
    assert side_by_side(*copies(ONE_ANIMAL, {}, ["y"]), "auto") > LIMIT


LABELLED = """f ~ dbeta(2, 2); for (i in 1:8) { z[i] ~ dcat(many^(6 * f)); w[i] ~ dbern(f)
    y[i] ~ dnorm(w[i] * many[z[i]], 0.5) }"""
RECRUITED = """f ~ dbeta(2, 2); g ~ dunif(0, 1); for (i in 1:4) { z[i, 1] ~ dbern(f)
    z[i, 2] ~ dbern(0.7 * z[i, 1] + (1 - z[i, 1]) * g * (0.1 + sum(z[, 1])) / 4.1) }"""


@pytest.fixture
def short_sums_are_totals(monkeypatch):
    """So that a population is small enough to list its states."""
    monkeypatch.setattr(tensor, "UNROLLED", 2)
    monkeypatch.setattr(tensor, "_BRANCHING", 2)
    monkeypatch.setattr(choices, "_FEWEST_WORTH_A_PLAN", 1)


def test_label_proposals_are_exact():
    done = Checker(written_case(LABELLED.replace("many^(6 * f)", "many + f"), CONSTANTS)).check_all()
    assert done["uniform proposals"]


def test_the_density_with_predicted_totals_is_the_true_one_less_what_is_left_aside(short_sums_are_totals):
    checker = Checker(written_case(RECRUITED + "; for (i in 1:4) { y[i] ~ dnorm(z[i, 2], 1) }", {}))
    update = _joint_update(Analysis(checker.fast), "windowed_sums")
    assert len(update.left_out.addresses) == 8
    checker.check_joint(update)
    assert checker.done["summed-out marginal"]


def _labelled(monkeypatch):
    insist_on(monkeypatch, "proposed_labels")
    leaves = [f"y[{i + 1}]" for i in range(8)]
    assert methods(*with_idle_children(LABELLED, CONSTANTS, leaves), {"y": "baseline"})["z"] == {"uniform proposals"}
    return in_succession(LABELLED, CONSTANTS, leaves, {"y": "baseline"}, draws=4000)


def _recruited(monkeypatch):
    insist_on(monkeypatch, "windowed_sums")
    leaves = [f"z[{i + 1}, 2]" for i in range(4)]
    assert "summed out for a joint proposal" in methods(*with_idle_children(RECRUITED, {}, leaves))["z"]
    return in_succession(RECRUITED, {}, leaves, "auto", draws=6000)


@pytest.mark.slow
def test_label_proposals_keep_the_joint_distribution(monkeypatch):
    assert _labelled(monkeypatch) < LIMIT


@pytest.mark.slow
def test_labels_that_are_accepted_too_readily_are_caught(monkeypatch):
    right = labels.random_exponential
    monkeypatch.setattr(labels, "random_exponential", lambda: 2.0 * right())
    assert _labelled(monkeypatch) > LIMIT


@pytest.mark.slow
def test_predicted_totals_keep_the_joint_distribution(short_sums_are_totals, monkeypatch):
    assert _recruited(monkeypatch) < LIMIT


@pytest.mark.slow
def test_a_prediction_that_is_taken_for_the_truth_is_caught(short_sums_are_totals, monkeypatch):
    right = totals.Untied.__init__

    def careless(self, *arguments):
        right(self, *arguments)
        self.left_aside = []

    monkeypatch.setattr(totals.Untied, "__init__", careless)
    assert _recruited(monkeypatch) > LIMIT
