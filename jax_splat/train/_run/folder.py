"""The folder of a run: which files are the run's, and who is writing them."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import re
import shutil
from pathlib import Path
from typing import Self

from jax_splat._base.arguments import argument
from jax_splat._base.atomic import draft_in, replacing
from jax_splat._base.lock import locked
from jax_splat._base.output import check_can_write
from jax_splat.train._run.record import Record

_RENDER = re.compile(r"\d{4,}-.*\.png")
_CHECKPOINT = re.compile(r"\d+(\.orbax-checkpoint-tmp.*)?")


class Folder:
    """Use it in a `with` block to `lock` it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scene, self.cameras = path / "scene.ply", path / "cameras.json"
        self.metrics, self.plot = path / "metrics.json", path / "loss.png"
        self.renders, self.checkpoints = path / "renders", path / "checkpoints"
        self.record, self.capture = path / "run.json", path / "capture"
        # The scores come first: they are written last, and mark a run as finished.
        self._results = (self.metrics, self.scene, self.cameras, self.plot)
        self._lock: contextlib.ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def lock(self) -> None:
        """Keeps other runs out of the folder, if it exists, until this process lets go or dies."""
        if self._lock is None and os.path.lexists(self.path):
            self._lock = contextlib.ExitStack()
            self._lock.enter_context(locked(self.path, "training"))

    @property
    def is_finished(self) -> bool:
        return all(path.is_file() for path in self._results)

    @property
    def has_nothing_to_resume(self) -> bool:
        """A finished run whose checkpoints are gone is not trained again for a lesser file."""
        has_scene = self.metrics.is_file() and self.scene.is_file()
        return self.is_finished or (has_scene and not self.has_checkpoint)

    @property
    def has_checkpoint(self) -> bool:
        return any(path.name.isdigit() for path in _matching(self.checkpoints, _CHECKPOINT))

    def check_can_start(self, *, overwrite: bool) -> None:
        """Whether a new run may take the folder."""
        if not self.path.is_dir():
            return
        holds_run = os.path.lexists(self.record)
        if holds_run and not overwrite:
            raise ValueError(
                f"{self.path} holds a run: pass {argument('resume', True)} to go on with it or "
                f"{argument('overwrite', True)} to replace it, or choose another folder."
            )
        for path in (*self._results, self.record):
            check_can_write(path, overwrite=overwrite)
        for folder, own in ((self.renders, _RENDER), (self.checkpoints, _CHECKPOINT)):
            is_file = os.path.lexists(folder) and not folder.is_dir()
            if is_file or (not holds_run and _matching(folder, own)):
                raise ValueError(
                    f"{folder} is not from a run of jax-splat: move it, or choose another folder."
                )

    def start(self, record: Record) -> Record:
        """Replaces whatever run was here. A kill at any point leaves one run or the other.

        The old scene and its cameras stay until the new ones are written.
        """
        init = record.settings.init
        if init is not None and self.scene.exists() and self.scene.samefile(init):
            copy = _unused(self.path / "start.ply")
            with self.scene.open("rb") as source, replacing(copy) as file:
                shutil.copyfileobj(source, file)
            record = dataclasses.replace(record, start=copy.name)
        record = dataclasses.replace(record, stale=digests(self.scene, self.cameras))
        with draft_in(self.path) as draft:
            try:
                record.write(draft)  # First, so that a full disk costs nothing.
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.record)) from None
            for path in (self.metrics, self.plot):
                path.unlink(missing_ok=True)
            self.remove_renders()
            for path in _matching(self.checkpoints, _CHECKPOINT):
                # Under its own name, half a checkpoint would pass for a whole one.
                if path.name.isdigit():
                    path = path.rename(path.with_suffix(".orbax-checkpoint-tmp-old"))
                shutil.rmtree(path)
            draft.replace(self.record)
        return record

    def remove_renders(self) -> None:
        for path in _matching(self.renders, _RENDER):
            path.unlink()


def digests(*paths: Path) -> dict[str, str]:
    """By name. It is empty for what a run must not write over, such as a link."""
    found = {}
    for path in filter(os.path.lexists, paths):
        found[path.name] = ""
        if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK | os.W_OK):
            with path.open("rb") as file:
                found[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def set_aside(path: Path) -> Path:
    return path.rename(_unused(path))


def _unused(path: Path) -> Path:
    paths = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _matching(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted((path for path in paths if pattern.fullmatch(path.name)), reverse=True)
