"""Short fits. What is tested holds draw by draw, so they need not converge."""

import numpy as np
from scipy import stats

from pyjags_lite import jags


def fitted(code, data, saved=None, **options):
    settings = {"n_iter": 500, "n_burnin": 100, "n_chains": 2, "seed": 1, "sampler": "baseline", "dic": False}
    return jags(f"model {{ {code} }}" if "model" not in code else code, data, saved, warn=False, **settings | options)


def draws(fit, *names):
    """A scalar's are a column, so that they combine with rows of covariates."""
    found = [x[:, None] if (x := fit.sims.list[name]).ndim == 1 else x for name in names]
    return found if len(found) > 1 else found[0]


def assert_standard_normal(scores):
    """Also that they are independent from draw to draw, as no chain's own values are."""
    assert stats.kstest(np.ravel(scores), "norm").pvalue > 1e-4
    assert abs(np.mean(scores[1:] * scores[:-1])) < 4.5 / np.sqrt(np.size(scores))


def assert_bernoulli(values, chances):
    """Column by column, which a state borrowed from an old row would fail."""
    assert np.isin(values, [0, 1]).all()
    scores = (values - chances).sum(axis=0) / np.sqrt((chances * (1 - chances) + 0 * values).sum(axis=0))
    assert abs(scores).max() < 5
