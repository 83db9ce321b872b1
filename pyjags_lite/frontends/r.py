"""The one function that the R package calls. Faults, warnings and Ctrl-C go back as values, for R to signal."""

from __future__ import annotations

import ctypes
import io
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..api import Model
from ..api.saved import Contents
from ..api.writing import Entries, chain_entries, model_entries
from ..engine.ensemble import Ensemble
from ..errors import ConvergenceWarning, ModelError, OutOfTime
from . import r_calls
from .r_words import in_r_terms

_NA = np.uint64(0x7FF80000000007A2).view(np.float64)  # the NaN that R shows as NA
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))


@contextmanager
def _own_interrupts() -> Iterator[None]:
    """Python's `signal` cannot put back a handler that is written in C, as R's is, so Ctrl-C would stop working."""
    in_c, in_python = _get_handler(signal.SIGINT), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL if in_python is None else in_python)
        _set_handler(signal.SIGINT, in_c)


def _received(value: Any) -> Any:
    """Arrays cross as bytes, since reticulate's own conversion works only with the NumPy that it was built for."""
    if isinstance(value, list):
        return [*map(_received, value)]
    if not isinstance(value, dict):
        return value
    if ".bytes" in value:
        cells = np.frombuffer(value[".bytes"]).reshape(value["dim"], order="F")
        return np.where(np.isnan(cells), np.nan, cells)  # arithmetic on R's own NA raises a floating-point flag
    return {name: _received(x) for name, x in value.items()}


def _sent(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        cells = np.ndarray(value.shape, float, block := bytearray(8 * value.size), order="F")
        cells[...] = value
        cells[np.isnan(cells)] = _NA
        return {".bytes": block, "dim": list(value.shape)}
    if isinstance(value, dict):
        return {name: _sent(x) for name, x in value.items()}
    return [*map(_sent, value)] if isinstance(value, list) else value


def _packed(entries: Entries) -> bytearray:
    np.savez(packed := io.BytesIO(), **entries)  # type: ignore[arg-type]
    return bytearray(packed.getbuffer())


def _unpacked(*parts: bytes) -> Model:
    """The model that R has read back from a file. The parts hold the entries of a saved fit, and no code."""
    entries = {name: x for part in parts for name, x in np.load(io.BytesIO(part), allow_pickle=False).items()}
    texts = {name: entries.pop(name).item() for name in list(entries) if "/" not in name}
    contents = Contents(Path(), texts, entries)
    return Model.of(Ensemble(contents.recipe(), contents.chains("end")))


def _kept(model: Model, is_new: bool) -> dict[str, Any]:
    """What R keeps of a model, so that `saveRDS` at any time holds all of it."""
    chains = _packed(chain_entries("end", model.ensemble.snapshots()))
    kept = {"live": model, "chains": chains, "iteration": float(model.iteration), "n_chains": model.n_chains}
    return kept | {"recipe": _packed(model_entries(model.ensemble.recipe))} if is_new else kept


def call(name: str, arguments: Any, kept: dict[str, Any] | None, progress: bool) -> dict[str, Any]:
    """Run one of `r_calls`, on the model that R has `kept` if it is about one."""
    reply: dict[str, Any] = {}
    arguments, model = dict(_received(arguments)), None
    with _own_interrupts(), warnings.catch_warnings(record=True) as caught:
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        try:
            if kept:
                model = arguments["model"] = kept.get("live") or _unpacked(kept["recipe"], kept["chains"])
                model.ensemble.progress = progress
            reply["value"] = getattr(r_calls, name)(**arguments)
        except (ModelError, OutOfTime, KeyboardInterrupt, r_calls.Unfinished) as stop:
            cause = stop.cause if isinstance(stop, r_calls.Unfinished) else stop
            reply["value"] = getattr(stop, "value", None)
            if isinstance(cause, KeyboardInterrupt):
                reply["interrupted"] = True
            else:
                reply["error"] = str(cause) if getattr(cause, "span", None) else in_r_terms(str(cause))
        if isinstance(value := reply["value"], dict) and isinstance(value.get("model"), Model):
            model = value.pop("model")
        reply["value"], reply["kept"] = _sent(value), model and _kept(model, is_new=not kept)
    said = {str(x.message): issubclass(x.category, ConvergenceWarning) for x in caught}
    reply["warnings"] = [
        {"message": in_r_terms(text) if on_mixing else text, "kind": "convergence" if on_mixing else "model"}
        for text, on_mixing in said.items()
    ]
    return reply
