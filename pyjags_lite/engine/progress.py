"""Signs of life: bars in a terminal or a notebook, and occasional plain lines in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from ..diagnostics import MIN_DRAWS, verdict
from .record import Record

# Seconds. A quick run shows nothing, and so never waits for Rich to load.
QUIET_START, REDRAW, FIRST_LOG_GAP, LONGEST_LOG_GAP = 0.5, 0.2, 5.0, 300.0
_MOST_JUDGED_ROWS, _MOST_JUDGED_CELLS = 50_000, 400_000
_BAR = 24


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _in_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(min(seconds, 1e10)))


def progress_for(wanted: bool | None) -> Progress | None:
    return Progress() if wanted or (wanted is None and (_in_terminal() or _in_notebook())) else None


class Progress:
    def __init__(self) -> None:
        self._drawn = _in_notebook() or _in_terminal()
        self._next, self._gap = time.monotonic() + QUIET_START, FIRST_LOG_GAP
        self._display: Any = None
        self.expected = 0  # the iteration at which an automatic run should converge, once its draws say

    def begin(self, iterations: Sequence[int], goal: int, record: Record | None) -> None:
        self._first, self._goal, self._record = list(iterations), goal, record
        self._began, self._mixing, self._next_judged = time.monotonic(), "", 0.0

    def show(self, iterations: Sequence[int]) -> None:
        now = time.monotonic()
        if now < self._next:
            return
        phase, origin = ("sampling", self._record.origin) if self._record else ("warm-up", 0)
        total, lines = max(1, self._goal - origin), []
        for chain, (first, iteration) in enumerate(zip(self._first, iterations, strict=True), 1):
            done = min(iteration - origin, total)
            bar = f" {'━' * (_BAR * done // total):·<{_BAR}}" if self._drawn else ""
            left = (now - self._began) * (total - done) / max(iteration - first, 1)
            time_left = f", {_clock(left)} left" if iteration > first else ""
            lines.append(f"chain {chain}{bar} {done:,}/{total:,}{time_left}")
        heading = phase + self._judged(min(iterations), now)
        if self.expected > self._goal and (made := sum(iterations) - sum(self._first)):
            left = (now - self._began) * (self.expected * len(iterations) - sum(iterations)) / made
            heading += f", about {_clock(left)} left to converge"
        if self._drawn:
            self._draw("\n".join([heading, *lines]))
            self._next = now + REDRAW
        else:
            print(f"{time.strftime('%H:%M:%S')} {heading}: {'; '.join(lines)}", file=sys.stderr, flush=True)
            self._next, self._gap = now + self._gap, min(2 * self._gap, LONGEST_LOG_GAP)

    def _judged(self, iteration: int, now: float) -> str:
        """The worst R-hat and ESS so far. A large run is sampled, to keep this to a small share of the time."""
        if self._record and now >= self._next_judged and (rows := self._record.rows(iteration)) >= MIN_DRAWS:
            values = self._record.values[:, : rows : -(-rows // _MOST_JUDGED_ROWS)]
            found = verdict(values[:, :, :: max(1, -(-values.size // _MOST_JUDGED_CELLS))])
            if not np.isnan(found.max_rhat + found.min_ess):
                self._mixing = f", worst R-hat {found.max_rhat:.3f}, least ESS {found.min_ess:,.0f}"
            self._next_judged = now + max(1.0, 50 * (time.monotonic() - now))
        return self._mixing

    def _draw(self, text: str) -> None:
        if _in_notebook():
            from IPython.display import Pretty, display

            self._display = self._display or display(Pretty(""), display_id=True)
            self._display.update(Pretty(text))
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if not self._display:
            self._display = Live(
                console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._display.start()
        self._display.update(Text(text), refresh=True)

    def close(self) -> None:
        if self._display and _in_notebook():
            self._draw("")
        elif self._display:
            self._display.stop()
        self._display = None
