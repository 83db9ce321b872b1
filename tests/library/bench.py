"""Run formulas without a model: as constants, through NumPy, or as machine code."""

from dataclasses import replace

import numpy as np

from pyjags_lite.expr import const
from pyjags_lite.kernels.emit import compile_program
from pyjags_lite.library import find_function
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.order import in_order
from pyjags_lite.plates.space import Space
from pyjags_lite.plates.tensor import Tensor

MODES = ["constant", "numpy", "machine"]


class Bench:
    def __init__(self, mode="numpy", rows=1):
        self.space, self.mode, self.rows, self.inputs = Space(), mode, rows, []

    def column(self, values):
        """One number for all rows, or one for each."""
        values = np.ravel(np.asarray(values, dtype=float), order="F")
        if self.mode == "constant":
            return const(values)
        addresses = self.space.allocate(len(values))
        self.inputs.append((addresses, values))
        return self.space.load(addresses)

    def tensor(self, array, fixed=False):
        """The same array for all rows."""
        array = np.atleast_1d(np.asarray(array, dtype=float))
        literal = Tensor.of(self.space, 0.0, self.rows).literal(array)
        return literal if fixed else replace(literal, expr=self.column(array))

    def parameters(self, dist, values):
        maps = {"adj", "weights", "num", "C", "M"}
        pairs = zip(dist.parameters.items(), values, strict=True)
        return [self.tensor(x, name in maps) if domain.rank else self.column(x) for (name, domain), x in pairs]

    def run(self, *results):
        """Each result as an array whose first axis is the rows."""
        places = []
        for result in results:
            expr, shape = (result.separate().expr, result.shape) if isinstance(result, Tensor) else (const(result), ())
            places.append((self.space.store(expr, self.rows * int(np.prod(shape))), shape))
        state, rng = self.space.state(), np.random.default_rng(0)
        for addresses, values in self.inputs:
            state[addresses] = values
        program = in_order(self.space.definitions, self.space.size) if self.space.definitions else []
        if self.mode == "machine":
            compile_program(program)(state, rng, -1)
        else:
            interpret(program, state, rng)
        arrays = [np.moveaxis(state[at].reshape((*shape, self.rows), order="F"), -1, 0) for at, shape in places]
        return arrays[0] if len(arrays) == 1 else arrays


def call(name, *arguments, mode="numpy"):
    """A function of the model language. An elementwise one is applied along its arguments."""
    function = find_function(name)
    if function.elementwise:
        bench = Bench(mode, max(map(np.size, arguments)))
        return bench.run(function.formula(*map(bench.column, arguments)))
    bench = Bench(mode)
    return bench.run(function.formula(*map(bench.tensor, arguments)))[0]


def log_density(dist, value, parameters):
    return sum(term.sum() if isinstance(term, Tensor) else term for term in dist.terms(value, *parameters))
