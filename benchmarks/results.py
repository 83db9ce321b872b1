"""Time each summary, criterion and plot at 10 and 10,000 saved nodes, and measure the memory of a large summary.

Run `python benchmarks/results.py`; `--memory-nodes 0` skips the memory figure, which needs 2.5 GB.
"""

import argparse
import time
import tracemalloc
import warnings
from io import BytesIO
from types import SimpleNamespace

import matplotlib
import networkx as nx
import numpy as np
from matplotlib import pyplot

from pyjags_lite.draws import Draws, Saved
from pyjags_lite.results import Fit, plots
from pyjags_lite.scoring.scores import Scores
from pyjags_lite.scoring.units import Units

CHAINS, DRAWS = 3, 1000


def normal_run(nodes):
    """Independent draws of the means of `nodes` normal observations. What the engine computes is made in advance."""
    random = np.random.default_rng(1)
    mu, y = random.normal(0, 0.3, (CHAINS, DRAWS, nodes)), random.normal(size=nodes)
    log_likelihood = as_draws("y", -((y - mu) ** 2) / 2)
    replicates = as_draws("y", random.normal(mu))
    deviance = -2 * log_likelihood.values.sum(axis=2)
    scores = Scores(Units(log_likelihood.variables, {"y": np.arange(nodes)}), lambda: iter([log_likelihood.values]))
    scoring = SimpleNamespace(
        states=[],
        left_out=[],
        deviance=lambda: deviance,
        scores=lambda conditional: scores,
        gathered=lambda blocks, columns: log_likelihood,
    )
    return bare_run(mu, scoring=scoring, replicates=lambda names: replicates, observed=lambda: {"y": y})


def as_draws(name, values):
    return Draws(values, (Saved(name, values.shape[2:], np.arange(values.shape[2])),))


def bare_run(values, **methods):
    facts = {
        "seed": 1,
        "n_burnin": 0,
        "divergences": 0,
        "invalid": {},
        "running": {},
        "dead_ends": [],
        "acceptance": dict,
    }
    return SimpleNamespace(draws=as_draws("mu", values), model=None, **facts, **methods)


def tree(variables):
    graph = nx.DiGraph((k // 2, k) for k in range(1, variables))
    for k, facts in graph.nodes(data=True):
        facts.update(kind="unknown", label=f"b{k}", plates=("i in 1:n",) * (k % 2))
    return graph


def rendered(plot, *arguments):
    plot(*arguments)
    pyplot.savefig(BytesIO())
    pyplot.close("all")


TASKS = {
    "R-hat and ESS": lambda fit: fit.converged,
    "print": str,
    "notebook table": lambda fit: fit._repr_html_(),
    "summary": lambda fit: fit.summary,
    "mean, sd, median": lambda fit: (fit.mean, fit.sd, fit.median),
    "median_qi": lambda fit: fit.median_qi("mu[i]"),
    "mean_hdi": lambda fit: fit.mean_hdi("mu[i]"),
    "dic": lambda fit: fit.dic,
    "waic": Fit.waic,
    "loo": Fit.loo,
    "to_arviz": Fit.to_arviz,
    **{
        plot.__name__: lambda fit, plot=plot: rendered(plot, fit)
        for plot in (plots.trace, plots.density, plots.autocorrelation, plots.rank)
        + (plots.caterpillar, plots.pairs, plots.convergence)
    },
    "ribbon": lambda fit: rendered(plots.ribbon, fit, "mu", np.arange(len(fit.sims.names)), "y"),
    "ppc_stat": lambda fit: rendered(plots.ppc_stat, fit, "y"),
    "ppc_density": lambda fit: rendered(plots.ppc_density, fit, "y"),
    "draw_graph": lambda fit: rendered(plots.draw_graph, tree(min(100, len(fit.sims.names)))),
    "report": Fit.report,
}


def seconds(task, fit):
    start = time.process_time()
    task(fit)
    return time.process_time() - start


def print_times():
    # The first, tiny fit pays for the imports. As after `jags()`, later tasks find R-hat and ESS already known.
    fits = [Fit(normal_run(nodes)) for nodes in (2, 10, 10_000)]
    print("| processor seconds | 10 nodes | 10,000 nodes |\n|---|---|---|")
    for name, task in TASKS.items():
        _, small, large = (seconds(task, fit) for fit in fits)
        print(f"| {name} | {small:.3f} | {large:.3f} |", flush=True)


def print_memory(nodes):
    tracemalloc.start()
    values = np.random.default_rng(1).random((CHAINS, DRAWS, nodes))
    spent = seconds(lambda fit: (fit.summary, str(fit)), Fit(bare_run(values)))
    ratio = tracemalloc.get_traced_memory()[1] / values.nbytes
    print(f"Summary of {nodes:,} nodes: peak memory {ratio:.3f} times the draws, themselves included; {spent:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-nodes", type=int, default=100_000)
    nodes = parser.parse_args().memory_nodes
    matplotlib.use("agg")
    warnings.simplefilter("ignore")
    print_times()
    if nodes:
        print_memory(nodes)
