"""Checked access to the fields of a SOG scene's meta.json."""

import json
from typing import Any

import numpy as np
from jaxtyping import Float64


class Meta:
    """Fields are named by their path, such as "means.mins"."""

    def __init__(self, text: bytes) -> None:
        try:
            # The encoding is detected as for json.loads; stray bytes can only be in free text.
            self._root = json.loads(text.decode(json.detect_encoding(text), errors="replace"))
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"meta.json is not valid JSON ({error}): mend it, or export the scene again."
            ) from None
        if self.get("lodLevels") is not None:
            raise ValueError(
                "it is the index of a streamed SOG scene: pass the folder of one of its chunks."
            )
        if self.get("means") is None:
            raise ValueError("it has no 'means', so it is not the meta.json of a SOG scene.")

    def get(self, field: str) -> Any:
        value = self._root
        for key in field.split("."):
            if isinstance(value, list) and key.isdigit() and int(key) < len(value):
                value = value[int(key)]
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def integer(self, field: str) -> int:
        value = self.get(field)
        if type(value) not in (int, float) or value < 0 or value % 1 != 0:
            raise _wrong(field, "a whole number")
        return int(value)

    def numbers(self, field: str, *sizes: int) -> Float64[np.ndarray, " size"]:
        """A list of one of these lengths. JavaScript writes null for NaN and infinity."""
        try:
            values = np.array(self.get(field), np.float64).ravel()
        except (ValueError, TypeError, OverflowError):
            values = np.empty(0)
        if len(values) not in sizes or np.isnan(values).all():
            raise _wrong(field, f"{max(sizes)} number{'s' * (max(sizes) > 1)}")
        return values

    def files(self, group: str, count: int) -> list[str]:
        names = self.get(f"{group}.files")
        if not isinstance(names, list) or [type(name) for name in names] != [str] * count:
            raise _wrong(f"{group}.files", f"a list of {count} file name{'s' * (count > 1)}")
        return names


def _wrong(field: str, wanted: str) -> ValueError:
    return ValueError(f"{field} in meta.json should be {wanted}: export the scene again.")
