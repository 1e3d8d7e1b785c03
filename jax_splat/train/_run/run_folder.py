"""`RunFolder`: reads what a run has written."""

import json
import os
from pathlib import Path
from typing import Any

from jax_splat import Gaussians
from jax_splat.io import load
from jax_splat.train._run.folder import Folder
from jax_splat.train._run.record import Record
from jax_splat.train._run.settings import Settings


class RunFolder:
    """The folder of a run, from `run` or `jax-splat train`. Each call reads it anew."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(path)))

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"

    @property
    def is_finished(self) -> bool:
        """Whether all steps were taken and all results written."""
        return Folder(self.path).is_finished

    def settings(self) -> Settings:
        """The settings that the run was started with, and those that it chose."""
        if (record := Record.read(Folder(self.path).record)) is None:
            raise FileNotFoundError(f"{self.path} holds no run: pass the folder with its run.json.")
        return record.settings

    def scene(self) -> Gaussians:
        """The trained scene, in the frame of its capture."""
        return load(self._written(Folder(self.path).scene))

    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds: the scores, the times and the loss's history."""
        return json.loads(self._written(Folder(self.path).metrics).read_bytes())

    def check_can_start(self, *, overwrite: bool = False) -> None:
        """Raises what a new run in this folder would, for a caller with slow work to do first."""
        with Folder(self.path) as folder:
            folder.lock()
            folder.check_can_start(overwrite=overwrite)

    def _written(self, file: Path) -> Path:
        record = Record.read(Folder(self.path).record)
        if not file.exists() or (record and file.name in record.stale):
            raise FileNotFoundError(f"{self.path} has no {file.name} yet: resume its run.")
        return file
