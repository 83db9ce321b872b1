"""The commands that check and compare saved fits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from .answers import SAVED_FIT, Answer, answering, opened
from .values import NAMES

_FIT = click.argument("path", metavar="FIT", type=SAVED_FIT)
_LABELS = click.option(
    "--labels",
    metavar="NAMES",
    callback=lambda _, __, text: text and [name.strip() for name in text.split(",")],
    help="What to call the elements, in order: placebo,aspirin,heparin.",
)


def _plots() -> Any:
    from ..results import plots

    return plots


@click.command(short_help="Check a saved fit against replicates of its data.")
@_FIT
@click.argument("name")
@click.option(
    "--discrepancy",
    type=click.Choice(["freeman-tukey", "chi-square", "deviance"]),
    default="chi-square",
    help="How to measure misfit. Default: chi-square.",
)
@answering("each draw's discrepancies", "those")
def ppc(answer: Answer, path: Path, name: str, discrepancy: str) -> None:
    """Print the Bayesian p-value and c-hat of the observed variable NAME."""
    import pandas as pd

    fit = opened(path)
    click.echo(check := fit.ppc(name, discrepancy=discrepancy))
    draws = pd.RangeIndex(1, len(check.observed) + 1, name="draw")
    answer.write(pd.DataFrame({"observed": check.observed, "replicated": check.replicated}, draws))
    answer.figure(lambda ax: _plots().ppc_scatter(fit, name, discrepancy, ax=ax), (4.8, 4.8))


@click.command(short_help="Print the quantile residuals of a saved fit.")
@_FIT
@click.argument("name")
@answering(plot="them against normal quantiles and expected values")
def residuals(answer: Answer, path: Path, name: str) -> None:
    """Print the randomised quantile residuals of the observed variable NAME, which are standard normal if it fits."""
    import numpy as np
    import pandas as pd

    from ..draws import element_names

    fit = opened(path)
    values = fit.residuals(name)
    cells = np.flatnonzero(~np.isnan(flat := np.ravel(values, order="F")))
    nodes = pd.Index(element_names(name, values.shape, cells), name="node")
    answer.table(pd.DataFrame({"residual": flat[cells]}, nodes))
    answer.figure(lambda ax: _plots().residuals(fit, name, ax=ax), (9, 4), panels=2)


@click.command(short_help="Print WinBUGS's DIC and the residual deviance of a saved fit.")
@_FIT
@click.option(
    "--at",
    type=click.Choice(["parents", "fitted"]),
    default="parents",
    help="Plug in the means of the stochastic parents, which is the default, or of the fitted values.",
)
@answering("each observation's deviance and leverage", "the leverages")
def dic(answer: Answer, path: Path, at: str) -> None:
    """Print Dbar, Dhat, the plug-in pD, DIC and the residual deviance of each observed variable."""
    fit = opened(path)
    answer.show(fit.dic_table(at))
    answer.write(fit.leverage(at))
    answer.figure(lambda ax: _plots().leverage(fit, at, ax=ax), (6.4, 4.4))


@click.command(short_help="Show how much a saved fit depends on its priors.")
@_FIT
@click.argument("nodes", nargs=-1)
@click.option("--priors", type=NAMES, help="Whose priors to scale. Default: the nodes with no unknown parent.")
@answering()
def sensitivity(answer: Answer, path: Path, nodes: tuple[str, ...], priors: list[str] | None) -> None:
    """Print how far the NODES, or all saved ones, move as the prior or the likelihood is given more weight."""
    answer.table(opened(path).prior_sensitivity(*nodes, priors=priors))


@click.command(short_help="Estimate the marginal likelihood of a saved fit.")
@_FIT
@answering()
def evidence(answer: Answer, path: Path) -> None:
    """Print the log marginal likelihood by bridge sampling, and its standard error. `compare` gives Bayes factors."""
    import pandas as pd

    found = opened(path).marginal_likelihood()
    answer.table(pd.DataFrame({"log_evidence": found.log, "se": found.se}, pd.Index([str(path)], name="fit")))


@click.command(short_help="Compare saved fits of the same data.")
@click.argument("paths", metavar="FIT FIT...", type=SAVED_FIT, nargs=-1, required=True)
@click.option(
    "--criterion",
    type=click.Choice(["loo", "waic", "dic", "evidence"]),
    default="loo",
    help="evidence gives Bayes factors. Default: loo.",
)
@answering()
def compare(answer: Answer, paths: tuple[Path, ...], criterion: str) -> None:
    """Print a table of fits of the same observations, best first."""
    from .. import results

    answer.table(results.compare({str(path): opened(path) for path in paths}, criterion).rename_axis("fit"))


@click.command(short_help="Rank the elements of a node in a saved fit.")
@_FIT
@click.argument("node")
@click.option("--best", type=click.Choice(["lowest", "highest"]), default="lowest", help="Rank 1. Default: lowest.")
@_LABELS
@answering(plot="the probabilities")
def ranks(answer: Answer, path: Path, node: str, best: str, labels: list[str] | None) -> None:
    """Print the probability of each rank for each element of NODE, with its mean rank and its SUCRA."""
    fit = opened(path)
    answer.table(fit.ranks(node, best, labels=labels))
    answer.figure(lambda ax: _plots().rankogram(fit, node, best, labels=labels, ax=ax), (6.4, 4.8))


@click.command(short_help="Compare each pair of a node's elements in a saved fit.")
@_FIT
@click.argument("node")
@click.option("--versus", metavar="ELEMENT", help="Compare each with this one only: d[1], or its label.")
@click.option("--exp", is_flag=True, help="Turn differences of logs into ratios, such as odds ratios.")
@click.option("--width", type=float, default=0.95, help="Of the intervals. Default: 0.95.")
@_LABELS
@answering()
def differences(answer: Answer, path: Path, node: str, **options: Any) -> None:
    """Print each element of NODE less each earlier one, with an interval and the probability that it is higher."""
    answer.table(opened(path).differences(node, **options))


CHECKS = [ppc, residuals, dic, sensitivity, evidence, compare, ranks, differences]
