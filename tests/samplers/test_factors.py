"""Factor models: exact checks, Geweke's test with broken controls, and near misses."""

import numpy as np
import pytest
from generated.exact import methods
from samplers.geweke import LIMIT, in_succession, with_idle_children
from samplers.test_dense import checker_of, slow_after

from pyjags_lite import Model, jags
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.contest import Contest
from pyjags_lite.samplers.factors import moves, scores

FACTORS = """l[1, 1] ~ dnorm(0, 1) T(0, ); l[1, 2] <- 0; l[2, 1] ~ dnorm(0.3, 1); l[2, 2] ~ dunif(0, 2)
             for (j in 3:4) { for (k in 1:2) { l[j, k] ~ dnorm(0.3, 1) } }; for (j in 1:4) { c[j] ~ dnorm(0, 1) }
             for (i in 1:5) { for (k in 1:2) { u[i, k] ~ dnorm(0, 1) }
                              for (j in 1:4) { y[i, j] ~ dt(c[j] + inprod(l[j, ], u[i, ]), 0.2, 9) } }"""
NORMAL = "t ~ dgamma(4, 8); " + FACTORS.replace("dt(", "dnorm(").replace("0.2, 9", "t")
ANSWERS = [f"y[{i}, {j}]" for i in range(1, 6) for j in range(1, 5)]


def test_factor_moves_are_reversible_with_the_right_jacobians():
    checker = checker_of(FACTORS)
    checker.check_updates()
    assert all(checker.done[f"factor {kind}"] for kind in moves.KINDS)


@pytest.mark.slow
def test_factor_moves_keep_the_joint_distribution():
    assert moves.FactorMoves.method in methods(*with_idle_children(FACTORS, {}, ANSWERS))["u"]
    assert in_succession(FACTORS, {}, ANSWERS, "auto", draws=6000) < LIMIT


@pytest.mark.slow
def test_a_scaling_with_its_jacobian_upside_down_is_caught(monkeypatch):
    right = moves._apply._body

    def wrong(s, move):
        jacobian = right(s, move)
        return moves.select(jacobian > -np.inf, -jacobian, jacobian)

    monkeypatch.setattr(moves, "_apply", moves.Driver(wrong))
    assert in_succession(FACTORS, {}, ANSWERS, "auto", draws=6000) > LIMIT


@pytest.mark.parametrize("mean", ["s * u[i, 1] + c[j]", "u[i, 1] * u[i, 2]", "c[j] * x[i] + u[i, 1]"])
def test_other_products_are_not_factors(mean):
    body = f"""s ~ dexp(1); for (j in 1:4) {{ c[j] ~ dnorm(0, 1) }}
               for (i in 1:5) {{ for (k in 1:2) {{ u[i, k] ~ dnorm(0, 1) }}
                                 for (j in 1:4) {{ y[i, j] ~ dpois(exp({mean})) }} }}"""
    case = checker_of(body).case
    assert moves.FactorMoves.method not in methods(case.text, case.data)["u"]


@pytest.mark.parametrize("law", ["dnorm(l[j] * u[i], 4)", "dt(l[j] * u[i], 4, 9)"])
def test_a_factor_that_starts_with_the_wrong_sign_flips(law):
    rng = np.random.default_rng(2)
    scores = rng.normal(size=80)
    text = """model { l[1] ~ dunif(0, 5); for (j in 2:6) { l[j] ~ dnorm(0, 0.1) }
              for (i in 1:80) { u[i] ~ dnorm(0, 1); for (j in 1:6) { y[i, j] ~ LAW } } }""".replace("LAW", law)
    start = {"u": -scores, "l": [0.01, -1, -1, -1, -1, -1]}
    model = Model(text, {"y": scores[:, None] + 0.5 * rng.normal(size=(80, 6))}, start, n_chains=1, seed=1)
    model.update(300)
    assert model.sample(100, ["l"]).sims.list["l"].min() > 0.5


STRUCTURAL = """P[1:2, 1:2] ~ dwish(I[1:2, 1:2], 4); g ~ dnorm(0, 1); t ~ dgamma(4, 2); l[1] <- 1
                for (j in 2:12) { l[j] ~ dnorm(0, 1) }
                for (i in 1:4) { u[i, 1:2] ~ dmnorm(zero[1:2], P); u[i, 3] ~ dnorm(g * u[i, 1], t)
                                 for (j in 1:12) { y[i, j] ~ dnorm(l[j] * u[i, 1 + (j > 4) + (j > 7)], t) } }"""
WITH_SCORES = {
    "two factors": NORMAL,
    "gaps": NORMAL.replace("j in 1:4) { y[i, j]", "j in 1:(4 - (i == 2))) { y[i, j]"),
    "a structural equation": STRUCTURAL.replace("i in 1:4", "i in 1:5").replace("2:12", "2:9").replace("1:12", "1:9"),
    "fewer people than items": STRUCTURAL,
    "groups of two sizes": NORMAL + "; for (i in 1:2) { w[i] ~ dnorm(u[i, 1], t); y[i, 5] ~ dnorm(w[i], 1) }",
}


@pytest.mark.parametrize("name", slow_after(2, WITH_SCORES))
def test_integrated_scores_leave_the_written_density(name):
    checker = checker_of(WITH_SCORES[name])
    checker.check_updates()
    assert checker.done["normal scores"] and checker.done["integrated effects"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("u[i, k] ~ dnorm(0, 1)", "u[i, k] ~ dnorm(0, 1) T(-1, )"),
        ("u[i, k] ~ dnorm(0, 1)", "u[i, k] ~ dlogis(0, 1)"),
        ("u[i, ]), t)", "u[i, ]), t * exp(u[i, 1]))"),
        ("u[i, ]), t)", "u[i, ]), t) T(-9, )"),
        ("u[i, ]), t)", "u[i, ]) + u[max(i - 1, 1), 1], t)"),
        ("t ~ dgamma(4, 8)", "v ~ dunif(-5, 60); t <- exp(v)"),
    ],
)
def test_other_scores_are_not_integrated_out(old, new):
    for body, expected in ((NORMAL, True), (NORMAL.replace(old, new), False)):
        assert (
            any("normal scores" in x for x in methods(f"model {{ {body} }}", {"y": np.ones((5, 4))})["u"]) == expected
        )


ONE_FACTOR = """t ~ dgamma(4, 8); l[1] ~ dnorm(0, 1) T(0, ); for (j in 2:3) { l[j] ~ dnorm(0.3, 1) }
                for (i in 1:4) { u[i] ~ dnorm(0, 1); for (j in 1:3) { y[i, j] ~ dnorm(l[j] * u[i], t) } }"""


def joint_and_single_site():
    """The answers move by the baseline, so that they are not integrated out along with the scores."""
    body, answers = ONE_FACTOR, [f"y[{i}, {j}]" for i in range(1, 5) for j in range(1, 4)]
    assert any("normal scores" in x for x in methods(*with_idle_children(body, {}, answers), {"y": "baseline"})["u"])
    return in_succession(body, {}, answers, {"y": "baseline"}, draws=8000)


@pytest.fixture
def no_rivals(monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.integrated_scores, strategies.gibbs])
    monkeypatch.setattr(Contest, "_worth_compiling", lambda self, plan: False)
    monkeypatch.setattr(Contest, "_worth_tuning", lambda self, plan: plan == 0 and not self.standings[0].tuned)


@pytest.mark.slow
def test_integrated_scores_keep_the_joint_distribution(no_rivals):
    assert joint_and_single_site() < LIMIT


@pytest.mark.slow
def test_an_integral_with_no_determinant_is_caught(no_rivals, monkeypatch):
    right = scores.IntegratedScores.sums
    monkeypatch.setattr(scores.IntegratedScores, "sums", lambda *arguments: right(*arguments)[:-1])
    assert joint_and_single_site() > LIMIT


@pytest.mark.slow
def test_a_sign_that_a_coefficient_must_follow_is_mended():
    rng = np.random.default_rng(3)
    u = rng.normal(size=150)
    data = {"y": u[:, None] + 0.5 * rng.normal(size=(150, 4)), "z": u + 0.3 * rng.normal(size=150)}
    text = """model { l[1] <- 1; for (j in 2:4) { l[j] ~ dnorm(0, 0.1) }; g ~ dnorm(0, 0.1); t ~ dgamma(1, 0.1)
              s ~ dgamma(1, 1); for (i in 1:150) { u[i] ~ dnorm(0, t); z[i] ~ dnorm(g * u[i], 10)
              y[i, 1] ~ dnorm(u[i], s); for (j in 2:4) { y[i, j] ~ dnorm(l[j] * u[i], 4) } } }"""
    start = {"u": -u / 6, "l": [np.nan, -6, -6, -6], "g": -6, "t": 36, "s": 0.8}
    fit = jags(text, data, ["l", "g"], inits=start, seed=1, progress=False)
    assert fit.converged and fit.sims.array.min() > 0.5
