"""Short fits, and the draws of their scalars as columns."""

from pyjags_lite import jags


def fitted(body, data, save=None, **options):
    options = {"seed": 1, "n_chains": 2, "n_iter": 160, "n_burnin": 100, "warn": False, "sampler": "baseline"} | options
    return jags(f"model {{ {body} }}", data, save, **options)


def columns(fit, *names):
    return [fit.sims.list[name][:, None] for name in names]


def summed(fit):
    return fit.log_likelihood(conditional=False).matrix.to_numpy()
