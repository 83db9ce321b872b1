"""`pyjags-lite check`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..api import Model
from ..errors import ModelError
from ..files import document_blocks
from ..graph.build import Graph, names_used
from ..graph.nodes import Role
from ..graph.variables import statements_of
from ..syntax import parse
from .answers import FIGURE_FORMATS, figure_in
from .inputs import Inputs
from .terminal import table


def check_model(graph: Path | None, overwrite: bool, **options: Any) -> None:
    inputs = Inputs.taken_from(options)
    if graph and graph.suffix.lower() not in FIGURE_FORMATS:
        raise click.UsageError(f"--graph takes a file that ends in {', '.join(FIGURE_FORMATS)}.")
    if graph and graph.exists() and not overwrite:
        raise ModelError(f"{graph} already exists.", hint="Choose another name, or add --overwrite.")
    program = parse(inputs.text, str(inputs.model), "winbugs" if inputs.dialect == "winbugs" else "jags")
    defined = {statement.name for statement in statements_of([*program.data, *program.model])}
    needed = sorted(names_used(program) - defined)
    if not (inputs.data or inputs.numbers or graph or (program.trailer and document_blocks(program.trailer))):
        click.echo(f"The syntax of {inputs.model} is right. Give its data too, to check the rest.")
        if needed:
            click.echo(f"Besides any observations, the data must have {', '.join(needed)}.")
        return
    with inputs.hinting():
        model = Model(**inputs.arguments(), seed=1)
    click.echo(f"{inputs.model} compiles, and has valid starting values.\n{describe(model.ensemble.compiled.graph)}\n")
    if samplers := model.samplers:
        table(["variable", "update"], samplers.items())
    if graph:
        _draw(model, graph)


def _draw(model: Model, path: Path) -> None:
    from ..results.dag import draw_graph

    with figure_in(path) as figure:
        draw_graph(model.graph(plates=True), figure)
    click.echo(f"\nThe graph is in {path}.")


def describe(graph: Graph) -> str:
    counts = [sum(nodes.rows for nodes in graph.with_role(role)) for role in Role]
    return "Stochastic nodes: {:,} observed, {:,} unknown, and {:,} that no observation depends on.".format(*counts)
