"""Headings in another letter case are matched where only one reading makes sense."""

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import Model, ModelError, ModelWarning

MODEL = """model { for (i in 1:n) { y[i] ~ dnorm(b[i] * x[i], 1); b[i] ~ dnorm(0, 1); gap[i] <- y[i] - x[i] } }"""
TABLE = pd.DataFrame({"y": [1.0, 3.0], "x": [0.5, 2.0]})


def draws(model):
    return model.sample(20, ["b"]).sims.array


@pytest.mark.parametrize("headings", [{"y": "Y"}, {"x": "X"}, {"y": "Y", "x": "X"}])
def test_a_response_and_a_covariate_give_the_clean_tables_draws(headings):
    with pytest.warns(ModelWarning, match="Took the column . as ."):
        model = Model(MODEL, [TABLE.rename(columns=headings), {"n": 2}], seed=1)
    np.testing.assert_array_equal(draws(model), draws(Model(MODEL, [TABLE, {"n": 2}], seed=1)))


def test_a_refit_takes_new_values_under_such_a_heading():
    again = Model(MODEL, [TABLE, {"n": 2}], seed=1).refit(pd.DataFrame({"Y": [7.0, 8.0], "x": [0.5, 2.0]}))
    assert again.data["y"].tolist() == [7.0, 8.0]


def test_a_column_is_not_taken_for_a_latent_node():
    with pytest.warns(ModelWarning, match="does not use B"):
        model = Model(MODEL, [TABLE.assign(B=[5.0, 6.0]), {"n": 2}], seed=1)
    assert "b" not in model.data


def test_a_column_is_not_taken_for_a_single_number():
    with pytest.raises(ModelError, match="n is not in the data"):
        Model(MODEL, TABLE.assign(N=[2, 2]))


def test_two_columns_that_could_be_meant_are_refused():
    with pytest.raises(ModelError, match="letter case"):
        Model("model { for (i in 1:2) { dose[i] ~ dexp(1) } }", pd.DataFrame({"Dose": [1, 2], "DOSE": [3, 4]}))
