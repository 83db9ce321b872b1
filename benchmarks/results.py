"""Time each summary, criterion and plot at 10 and 10,000 saved nodes, and measure the memory of a large summary.

Run `python benchmarks/results.py`; `--memory-nodes 0` skips the memory figure, which needs 2.5 GB.
"""

import argparse
import time
import tracemalloc
import warnings
from io import BytesIO

import matplotlib
import networkx as nx
import numpy as np
from matplotlib import pyplot

from pyjags_lite import jags
from pyjags_lite.results import Fit, plots

DRAWS = 1000


def normal_run(nodes):
    """A run that saves the means of so many normal observations."""
    model = "model { for (i in 1:length(y)) { mu[i] ~ dnorm(0, 10); y[i] ~ dnorm(mu[i], 1) } }"
    data = {"y": np.random.default_rng(1).normal(size=nodes)}
    return jags(model, data, ["mu"], n_iter=2 * DRAWS, n_burnin=DRAWS, n_thin=1, seed=1, warn=False).run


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
    "ribbon": lambda fit: rendered(plots.ribbon, fit, "mu", np.arange(len(fit.mean["mu"])), "y"),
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
    fit = Fit(normal_run(nodes))
    tracemalloc.start()
    spent = seconds(lambda fit: (fit.summary, str(fit)), fit)
    ratio = 1 + tracemalloc.get_traced_memory()[1] / fit.run.draws.values.nbytes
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
