import signal
from contextlib import contextmanager

import pytest

from pyjags_lite.engine import batch as run_batches
from pyjags_lite.engine import runner


@pytest.fixture
def stop_at(monkeypatch):
    """Within this, turns are 50 iterations long, and the first to reach an iteration does `action`, or Ctrl-C."""

    @contextmanager
    def stopping(iteration, action=lambda: signal.raise_signal(signal.SIGINT)):
        pending = [action]

        def short_stride(chain, goal, tape, *_):
            run_batches.run_batches(chain, min(goal, chain.iteration + 50), tape, 50, 60)
            if chain.iteration >= iteration and pending:
                pending.pop()()
            return 50

        handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        try:
            with monkeypatch.context() as patch:
                patch.setattr(runner, "run_batches", short_stride)
                yield
        finally:
            signal.signal(signal.SIGINT, handler)

    return stopping
