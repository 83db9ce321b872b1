"""The commands that ask a saved fit for more nodes, for predictions and for its priors."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from .answers import SAVED_FIT, Answer, answering
from .values import NAMES, NUMBERS, PAIR

_FIT = click.argument("path", metavar="FIT", type=SAVED_FIT)
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def _joined(_: Any, __: Any, lists: tuple[list[str], ...]) -> list[str]:
    return [name for names in lists for name in names]


@click.command(short_help="Work out nodes that a saved fit did not keep.")
@_FIT
@click.argument("nodes", type=NAMES, nargs=-1, required=True, callback=_joined)
@click.option("--save", type=_FILE, help="Write the fit, with these nodes too, in this new .npz file.")
@answering()
def add(answer: Answer, **options: Any) -> None:
    """Print the summary of NODES, such as z or 'psi[1:10]', for the same draws as those in FIT."""
    from .predicting import add_nodes

    add_nodes(answer, **options)


@click.command(short_help="Predict any node of a saved fit, on new data.")
@_FIT
@click.argument("node")
@click.argument("data", type=_FILE, nargs=-1)
@click.option("--set", "numbers", type=NUMBERS, multiple=True, help="Give new data: x=0,0.5,1, or x=0 for every row.")
@click.option("--column", "columns", type=PAIR, metavar="NAME=COLUMN", multiple=True, help="Rename a column: x=Height.")
@click.option("--new", type=NAMES, multiple=True, callback=_joined, help="Draw these variables afresh from the model.")
@click.option("--same", type=NAMES, multiple=True, callback=_joined, help="Keep the fitted values of these variables.")
@click.option("--along", metavar="NAME", help="The covariate to --plot against. Default: the element's number.")
@click.option("--draws", type=_FILE, help="Write every draw in this new .csv file.")
@answering(plot="the median and its band")
def predict(answer: Answer, **options: Any) -> None:
    """Print the summary of NODE on the new DATA, or without any, on the fitted data.

    \b
      pyjags-lite predict results psi grid.csv --out map.csv
      pyjags-lite predict results psi --set forest=-2,-1,0,1,2 --along forest --plot curve.png

    Shared parameters and existing groups keep their draws. New groups, new rows and later times are drawn from the
    model. Labels get the numbers that `run --recode` gave them, from the codes.csv beside FIT.
    """
    from .predicting import predict_node

    predict_node(answer, **options)


@click.command(short_help="Set a saved fit's priors against its posteriors.")
@_FIT
@click.argument("nodes", type=NAMES, nargs=-1, callback=_joined)
@answering(plot="each prior under its posterior")
def priors(answer: Answer, **options: Any) -> None:
    """Print how much each node's prior overlaps its posterior. By default, of the nodes whose priors are fixed."""
    from .predicting import show_priors

    show_priors(answer, **options)


PREDICTIONS = [add, predict, priors]
