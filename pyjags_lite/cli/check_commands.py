"""The commands that check and compare saved fits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from .answers import SAVED_FIT, Answer, answering, opened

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


CHECKS = [ranks, differences]
