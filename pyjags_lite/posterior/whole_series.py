"""Running totals of counts are whole numbers, which one pass cannot see, since each reads the one before."""

from __future__ import annotations

from ..expr import const
from ..expr.algebra import ONE, linear
from ..plates.space import Space
from ..plates.steps import Stage, addresses_of


def mark_whole_series(space: Space) -> None:
    """By induction: take every sum with whole weights to be whole, and strike out those with a term that is not."""
    sums = []
    for step in space.definitions:
        if not isinstance(step, Stage) or (value := step.outputs[0].value).op not in ("add", "sub", "load"):
            continue
        if not space.whole[cells := addresses_of(step.writes[0])].all():
            form = linear(value)
            if all((x is ONE or x.op == "load" or x.whole) and const(weight).whole for x, weight in form.items()):
                sums.append((cells, [x.data for x in form if x.op == "load"]))
    before = [space.whole[cells] for cells, _ in sums]
    for cells, _ in sums:
        space.whole[cells] = True
    standing = set(range(len(sums)))
    while wrong := [k for k in standing if not all(space.whole[x].all() for x in sums[k][1])]:
        for k in wrong:
            space.whole[sums[k][0]] = before[k]
            standing.remove(k)
