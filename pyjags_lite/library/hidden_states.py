"""Sums over what an observer cannot see: the states of a hidden Markov chain, and the size of a population."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ..expr import Expr, log
from ..native import external
from ..native.builder import Array, Value, Variable, cast, larger, leave_if, loop, select, when
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor, concatenate
from .loops import staged
from .shapes import beside

MOST_UNSEEN = 100_000  # terms of a series, and so animals at one site that were never counted
_NEGLIGIBLE, _RESCALED = 1e-17, 1e100


class _Chain:
    """The parts of one packed input, or of its gradient: two sizes, then init, evidence and moves.

    `evidence[s, t]` is the probability of what was seen at time t in state s. `moves` is one matrix, or one a step.
    """

    def __init__(self, packed: Buffer, cells: Array) -> None:
        self.states, self.times = cast(packed[0], "i"), cast(packed[1], "i")
        self.init = cells + 2
        self._evidence = self.init + self.states
        self._moves = self._evidence + self.states * self.times
        matrix = self.states * self.states
        self._stride = select(packed.size - 2 - self.states * (self.times + 1) > matrix, matrix, 0)

    def evidence(self, t: Value) -> Array:
        return self._evidence + t * self.states

    def moves(self, t: Value, to: Value) -> Array:
        """The probability of going from each state at time t to the given one."""
        return self._moves + (t * self._stride + to * self.states)


def _filter(chain: _Chain, ahead: Array) -> Value:
    """The forward algorithm's log likelihood. `ahead[s, t]` becomes the chance of state s, given the past."""
    n, result = chain.states, Variable(0.0)
    with loop(n) as s:
        ahead[s] = chain.init[s]
    with loop(chain.times) as t:
        now, evidence = ahead + t * n, chain.evidence(t)
        total = _inner(n, now, evidence)
        result.value += staged(log, total)
        leave_if(~(total > 0.0) | (t + 1 == chain.times))
        with loop(n) as to:
            now[n + to] = _inner(n, now, evidence, chain.moves(t, to)) / total
    return result.value


def _inner(n: Value, *vectors: Array) -> Value:
    total = Variable(0.0)
    with loop(n) as s:
        total.value += math.prod(vector[s] for vector in vectors)
    return total.value


def _log_likelihood(result: Buffer, work: Array, packed: Buffer) -> None:
    result[0] = _filter(_Chain(packed, packed), work)


def _backward(result: Buffer, work: Array, packed: Buffer, _: Buffer, seed: Buffer) -> None:
    """The backward algorithm. `later` is the gradient by `ahead` at the next time."""
    chain, slope = _Chain(packed, packed), _Chain(packed, result)
    n, ahead = chain.states, work + 2 * chain.states
    later, future = work, work + n
    with loop(result.size) as k:
        result[k] = 0.0
    with when(_filter(chain, ahead) > -math.inf):
        with loop(chain.times - 1, -1, -1) as t:
            now, evidence, last = ahead + t * n, chain.evidence(t), t + 1 == chain.times
            total = _inner(n, now, evidence)
            with loop(n) as s:
                future[s] = select(last, seed[0], 0.0)
            with when(~last), loop(n) as to, loop(n) as s:
                future[s] += chain.moves(t, to)[s] * later[to]
                slope.moves(t, to)[s] += now[s] * evidence[s] / total * later[to]
            with loop(n) as s:
                slope.evidence(t)[s] = now[s] * future[s] / total
                later[s] = evidence[s] * future[s] / total
        with loop(n) as s:
            slope.init[s] = later[s]


def _path(result: Buffer, _: Array, packed: Buffer) -> None:
    chain, state = _Chain(packed, packed), Variable(0)
    with loop(chain.times) as t:
        before, left = state.value, Variable(external.uniform())
        with loop(chain.states) as to:
            chance = select(t > 0, chain.moves(larger(t - 1, 0), to)[before], chain.init[to])
            state.value = select(chance > 0.0, to, state.value)
            left.value -= chance
            leave_if(left.value < 0.0)
        result[t] = state.value + 1


_FORWARD = Routine(
    "forward algorithm",
    _log_likelihood,
    lambda size: size,
    Routine("backward algorithm", _backward, lambda size, *_: 3 * size, cost=lambda size: 100 + 50 * size),
    cost=lambda size: 60 + 20 * size,
)
_PATH = Routine("Markov chain", _path, random=True)


def _packed(init: Tensor, evidence: Tensor, moves: Tensor) -> Tensor:
    return concatenate(
        [init.literal([init.shape[0], math.prod(evidence.shape) // init.shape[0]]), init, evidence, moves]
    )


def log_marginal(init: Tensor, evidence: Tensor, moves: Tensor) -> Expr:
    """The log probability of what was seen, summed over a chain's paths. `moves[from, to]` may have a third index."""
    return _packed(init, evidence, moves).invoke(_FORWARD, shape=(1,)).element(0)


def random_path(init: Tensor, times: int, moves: Tensor) -> Tensor:
    """The chain's states, counting from 1."""
    unseen = init.literal([1.0] * (init.shape[0] * times))
    return _packed(init, unseen, moves).separate().invoke(_PATH, shape=(times,), whole=True)


@contextmanager
def _terms(packed: Buffer, total: Variable, scale: Variable) -> Iterator[tuple[Value, Value, Value]]:
    """Add up a series, giving each k with term k + 1, and the factor by which running sums must then shrink."""
    last, z, c, d = (packed[k] for k in range(4))
    pairs, term = (packed.size - 4) // 2, Variable(1.0)
    with loop(MOST_UNSEEN + 1) as step:
        k = cast(step, "f")
        leave_if(k >= last)
        ratio = Variable((z + c * k) / (k + d))
        bound = Variable(larger(ratio.value, c))  # on every later ratio, since each factor tends steadily to its limit
        with loop(4, 4 + pairs) as j:
            factor = (k + packed[j]) / (k + packed[j + pairs])
            ratio.value *= factor
            bound.value *= larger(factor, 1.0)
        term.value *= ratio.value
        shrink = select(term.value > _RESCALED, 1.0 / _RESCALED, 1.0)
        yield k, term.value, shrink
        total.value = select(step == MOST_UNSEEN, math.nan, (total.value + term.value) * shrink)
        term.value *= shrink
        scale.value += select(shrink < 1.0, math.log(_RESCALED), 0.0)
        leave_if(~(term.value > 0.0) | (term.value < _NEGLIGIBLE * (1.0 - bound.value) * total.value))


def _log_sum(result: Buffer, _: Array, packed: Buffer) -> None:
    total, scale = Variable(1.0), Variable(0.0)
    with _terms(packed, total, scale):
        pass
    result[0] = select(packed[0] < 0.0, -math.inf, staged(log, total.value) + scale.value)


def _log_sum_adjoint(result: Buffer, logs: Array, packed: Buffer, _: Buffer, seed: Buffer) -> None:
    """The mean over the terms of `logs`, the gradient of a term's log."""
    total, scale, pairs = Variable(1.0), Variable(0.0), (packed.size - 4) // 2
    with loop(result.size) as j:
        result[j], logs[j] = 0.0, 0.0
    with _terms(packed, total, scale) as (k, term, shrink), when(term > 0.0):
        top = packed[1] + packed[2] * k
        logs[1], logs[2] = logs[1] + 1.0 / top, logs[2] + k / top
        with loop(3, packed.size) as j:
            logs[j] += select((j > 3) & (j < 4 + pairs), 1.0, -1.0) / (k + packed[j])
        with loop(result.size) as j:
            result[j] = (result[j] + term * logs[j]) * shrink
    with loop(result.size) as j:
        result[j] *= seed[0] / total.value


_SERIES = Routine(
    "hypergeometric series",
    _log_sum,
    adjoint=Routine("series gradient", _log_sum_adjoint, lambda size, *_: size, cost=lambda size: 400 * size),
    cost=lambda size: 100 * size,
)


def log_hypergeometric(last: Expr, z: Expr, c: Expr, d: Expr, tops: list[Tensor], bottoms: list[Tensor]) -> Expr:
    """The log of the sum of terms 0 to `last`, of which the first is 1.

    Term k + 1 is term k times `(z + c * k) / (k + d)`, times the product of `(k + tops) / (k + bottoms)`.
    """
    parts = [*(beside(tops[0], x) for x in (last, z, c, d)), *tops, *bottoms]
    return concatenate(parts).invoke(_SERIES, shape=(1,)).element(0)
