"""`run.json`: how a run was started, and on which capture."""

import dataclasses
import json
import os
from pathlib import Path

from jax_splat._base.output import write_json
from jax_splat.train._run.fingerprint import Fingerprint
from jax_splat.train._run.settings import Settings, values

FORMAT_VERSION = 3
# What earlier runs did, and did not record.
_EARLIER_SETTINGS = {"undistort": True, "pose_error": 0, "footprint": "projected"}


@dataclasses.dataclass(frozen=True)
class Record:
    """What `run.json` holds.

    Attributes:
        capture: Its path, for messages. It is empty for a capture that was passed in loaded.
        start: The name of the copy of an `init` scene that the run replaces.
        stale: The SHA-256, by name, of each result that is there until the run writes its own.
        extent: The recipe's. Format version 1 has none, and takes it from the capture again.
    """

    settings: Settings
    capture: str
    fingerprint: Fingerprint
    start: str | None = None
    stale: dict[str, str] = dataclasses.field(default_factory=dict)
    extent: float | None = None

    def write(self, path: Path) -> None:
        parts = {"settings": values(self.settings), "fingerprint": vars(self.fingerprint)}
        write_json(path, {"format_version": FORMAT_VERSION} | vars(self) | parts)

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        if not os.path.lexists(path):
            return None
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) in (1, 2, FORMAT_VERSION):
                settings = Settings(**_EARLIER_SETTINGS | fields["settings"])
                fingerprint = Fingerprint(**fields["fingerprint"])
                stale, extent = dict(fields.get("stale", {})), fields.get("extent")
                return cls(settings, fields["capture"], fingerprint, fields["start"], stale, extent)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(
                f"{path} is damaged, or is another program's ({error!r}): restore it, or train in "
                "another folder."
            ) from None
        raise ValueError(
            f"{path} has format version {version!r}, and this jax-splat reads up to "
            f"{FORMAT_VERSION}: upgrade jax-splat."
        )
