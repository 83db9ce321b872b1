"""A folder in which `jags()` saves as it goes, and from which the same call carries on."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..diagnostics import MAX_RHAT, MIN_ESS, Targets
from ..engine.recipe import Recipe, digest
from ..errors import ModelError, warn_user
from ..storage import archive
from ..storage.drawfile import DrawFile
from ..storage.sharing import is_in_use
from . import arguments
from .saved import Contents
from .writing import MODEL_FILE, STATE_FILE, Entries, model_entries

_LOCK_FILE, _DRAW_FILES = "lock", "draws-*.npy"
_EVERY, _MOST_SHARE = 30.0, 0.02  # seconds between saves, unless writing the state would take more than this share


class Checkpoint:
    """The model is written once, and the draws as they come. Replacing the small state file is what commits a save.

    `found` is what an earlier call left.
    """

    def __init__(self, folder: Path, every: float | None) -> None:
        self.folder, self._every, self._next = folder, every, 0.0
        self.draws: DrawFile | None = None
        self._settings: dict[str, Any] = {}
        with archive.reading_from(folder):
            self.found = Contents.of(folder) if (folder / STATE_FILE).exists() else None

    @staticmethod
    def asked_for(folder: Any, every: Any) -> AbstractContextManager[Checkpoint | None]:
        """From the arguments `checkpoint` and `checkpoint_every`."""
        every = None if every is None else arguments.seconds("checkpoint_every", every)
        return nullcontext() if folder is None else Checkpoint.at(Path(arguments.path("checkpoint", folder)), every)

    @staticmethod
    @contextmanager
    def at(folder: Path, every: float | None) -> Iterator[Checkpoint]:
        from filelock import FileLock, Timeout

        lock = FileLock(folder / _LOCK_FILE)
        with archive.writing_to(folder):
            if folder.exists() and not (folder / STATE_FILE).exists() and not _is_ours(folder):
                hint = "A checkpoint is a folder of its own. Choose a new name."
                raise ModelError(f"{folder} already exists, and is not a checkpoint.", hint=hint)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise ModelError(f"Another run is using the checkpoint {folder}.") from None
        try:
            yield Checkpoint(folder, every)
        finally:
            lock.release()

    def adopt(self, recipe: Recipe, settings: dict[str, Any], targets: Targets) -> None:
        """Take the folder for this call, unless another call made it."""
        self._settings = json.loads(json.dumps(settings)) | {"target_ess": targets.ess, "target_rhat": targets.rhat}
        if not self.found:
            with archive.writing_to(self.folder):
                archive.write(self.folder / MODEL_FILE, model_entries(recipe))
            return
        with archive.reading_from(self.folder):
            old, old_settings = self.found.recipe(), self.found.about("checkpoint")["settings"]
        differences = ["the model's text differs"] * (old.text != recipe.text)
        differences += ["only one of them is prior_only"] * (old.unseen != recipe.unseen)
        for name in sorted({*old.data, *recipe.data}):
            if len({digest({name: data[name]}) if name in data else "" for data in (old.data, recipe.data)}) > 1:
                differences.append(f"{name} differs in the data")
        before = {"target_ess": MIN_ESS, "target_rhat": MAX_RHAT} | old_settings
        before |= {name: getattr(old, name) for name in ("dialect", "sampler", "seed")}
        now = self._settings | {name: getattr(recipe, name) for name in ("dialect", "sampler", "seed")}
        differences += [
            "the initial values differ" if name == "inits" else f"{name} was {before.get(name)!r} and is now {value!r}"
            for name, value in now.items()
            if before.get(name) != value
        ]
        if differences:
            raise ModelError(
                f"The checkpoint {self.folder} is from another run: {'; '.join(differences)}.",
                hint="It was not changed. Give this run a path of its own, or read that one with load().",
            )
        old.check_meaning(recipe.compiled.graph)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def new_draws(self, origin: int, shape: tuple[int, int, int], end: int | None = None) -> np.ndarray:
        """A run that is lengthened names its `end` too, since its old file must last until the next save."""
        name = _DRAW_FILES.replace("*", f"{origin}-{end}" if end else str(origin))
        with archive.writing_to(self.folder):
            self.draws = DrawFile.create(self.folder / name, shape)
        return self.draws.values

    def save(self, stage: dict[str, Any], entries: Entries, filled: list[int] | None) -> None:
        """`filled` are each chain's draws, or None in warm-up."""
        about: dict[str, Any] = {"settings": self._settings, "stage": stage}
        started = time.monotonic()
        with archive.writing_to(self.folder), _unless_in_use(self.folder):
            if self.draws and filled:
                self.draws.write(filled)
                about |= {"draws": self.draws.path.name, "crc32": self.draws.checksums}
            started = time.monotonic()
            archive.write(self.folder / STATE_FILE, entries | {"checkpoint.json": json.dumps(about)})
            for stale in (*self.folder.glob(_DRAW_FILES), *self.folder.glob(f".*.npz.*{archive.PARTIAL}")):
                if stale.name != about.get("draws"):
                    with suppress(PermissionError):  # one that is open on Windows goes at a later save
                        stale.unlink()
        now = time.monotonic()
        self._next = now + (self._every or max(_EVERY, (now - started) / _MOST_SHARE))


@contextmanager
def _unless_in_use(folder: Path) -> Iterator[None]:
    """A save that another program blocks leaves the one before it whole, so the run can go on."""
    try:
        yield
    except PermissionError as error:
        if not is_in_use(error):
            raise
        warn_user(f"A save to {folder} was skipped, because another program has its files open. The last one stands.")


def _is_ours(folder: Path) -> bool:
    """Whether it holds only what a run leaves that is killed before its first save."""
    if not folder.is_dir():
        return False
    names = {file.name for file in folder.iterdir() if not file.name.endswith(archive.PARTIAL)}
    try:
        return names <= {_LOCK_FILE, MODEL_FILE} and (
            MODEL_FILE not in names or archive.read(folder / MODEL_FILE)[0].keys() == {"model.json", "model.bug"}
        )
    except archive.UNREADABLE:
        return False
