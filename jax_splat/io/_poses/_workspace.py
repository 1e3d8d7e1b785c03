"""A capture's folder while its poses are found.

The work goes on in a hidden folder. A capture that is there stays whole until the new one is.
"""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Any

from jax_splat._base.arguments import argument
from jax_splat.io._poses._colmap import LOG
from jax_splat.io._poses._record import RECORD, Record

_WORK = ".unfinished"
# The model comes last, so that it is never there without its photos.
_PARTS = ("images", "database.db", LOG, "sparse")


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / _WORK

    def check_apart_from(self, source: Path) -> None:
        real, own = Path(os.path.realpath(source)), Path(os.path.realpath(self.path))
        if own.is_relative_to(real):
            raise ValueError(
                f"{self.path} would lie in {source}, which is never written to: choose a folder "
                "outside it."
            )
        if any(real.is_relative_to(own / part) for part in (*_PARTS, _WORK)):
            raise ValueError(f"{source} would be replaced: choose another folder than {self.path}.")

    def is_finished(self, wanted: Record, *, resume: bool, overwrite: bool) -> bool:
        """Whether the wanted capture is here already. Raises if something else is in the way."""
        if (started := Record.read(self.work)) and "write_model" in started.stages:
            self.publish()  # It was stopped while it moved its files.
        if (record := Record.read(self.path)) is None:
            if taken := [part for part in _PARTS if os.path.lexists(self.path / part)]:
                raise ValueError(
                    f"{self.path / taken[0]} is not from jax-splat: move it, or choose another "
                    "folder."
                )
            return False
        difference = record.difference(wanted)
        is_whole = all((self.path / part).is_dir() for part in ("images", "sparse"))
        if resume and not difference:
            return is_whole
        if overwrite:
            return False
        raise ValueError(
            f"{self.path} holds poses that were found {difference or 'earlier'}: pass "
            f"{argument('overwrite', True)} to replace them, or choose another folder."
        )

    def start(self, wanted: Record, defaults: dict[str, Any], *, resume: bool) -> Record:
        """Goes on with unfinished work if it is for the same capture, and else clears it away."""
        options = {name: value or defaults.get(name) for name, value in wanted.options.items()}
        record = Record.read(self.work)
        if record is not None and not record.difference(wanted):
            # Options that ended with too few poses are not inherited.
            may_inherit = resume and "reconstruct" not in record.stages
            if may_inherit or record.options == options:
                return record
        _remove(self.work / RECORD)
        _remove(self.work)
        self.work.mkdir()
        record = dataclasses.replace(wanted, options=options)
        record.write(self.work)
        return record

    def new_images_folder(self) -> Path:
        _remove(images := self.work / "images")
        images.mkdir()
        return images

    def publish(self) -> None:
        """If it is stopped, a second call completes it."""
        parts = [part for part in _PARTS if (self.work / part).exists()]
        for part in reversed(parts):
            _remove(self.path / part)
        for part in (*parts, RECORD):
            (self.work / part).replace(self.path / part)
        _remove(self.work)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
