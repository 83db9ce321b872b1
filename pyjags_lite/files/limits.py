"""The stated limits on data."""

from ..errors import ModelError, Span

MAX_BYTES = 4_000_000_000
MAX_DIMENSIONS = 32
MAX_CELLS = 200_000_000
"""Cells that one file may ask for without spelling them out, as `1:n` and `rep()` do."""


def check_size(cells: float, span: Span | None = None) -> None:
    if cells > MAX_CELLS:
        raise ModelError(f"These data would have more than {MAX_CELLS:,} cells, which is the limit.", span)
