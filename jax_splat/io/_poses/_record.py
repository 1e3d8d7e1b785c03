"""`poses.json`, which says how a capture's poses were found."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from jax_splat._base.arguments import argument
from jax_splat._base.output import write_json

RECORD, FORMAT_VERSION = "poses.json", 1


@dataclasses.dataclass
class Record:
    """What `poses.json` holds.

    Attributes:
        input: Its fingerprint.
        options: `lens`, `frames` and `max_side`.
        stages: The result of each that has finished, by name.
    """

    input: str
    is_video: bool
    options: dict[str, Any]
    stages: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Record | None":
        if not os.path.lexists(path := folder / RECORD):
            return None
        try:
            fields = json.loads(path.read_bytes())
            if fields.pop("format_version") == FORMAT_VERSION:
                return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise ValueError(
            f"{path} is damaged, or is from another program or a later jax-splat: choose another "
            "folder."
        )

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, {"format_version": FORMAT_VERSION} | vars(self))

    def difference(self, wanted: "Record") -> str | None:
        """An option that is left open agrees with any."""
        if self.input != wanted.input:
            return "from other photos or another video"
        for name, value in wanted.options.items():
            if value is not None and value != (own := self.options.get(name)):
                return f"without {argument(name)}" if own is None else f"with {argument(name, own)}"
        return None


def is_from_video(path: str | os.PathLike[str]) -> bool:
    """Whether `find_poses` made the capture in this folder from a video."""
    try:
        record = Record.read(Path(os.path.expanduser(path)))
    except ValueError:  # Other programs write a poses.json too.
        return False
    return record is not None and record.is_video
