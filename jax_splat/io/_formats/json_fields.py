"""Checked access to the JSON that describes a SOG or glTF scene."""

import json
from typing import Any

import numpy as np
from jaxtyping import Float64

_MAX_BYTES = 2**24


def check_json_size(name: str, size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(
            f"{name} has {size:,} bytes, past the limit of {_MAX_BYTES // 2**20} MiB: "
            "export the Gaussians alone."
        )


class JsonFields:
    """Fields are named by their path, such as "means.mins" or "nodes.0.mesh"."""

    def __init__(self, name: str, text: bytes) -> None:
        self._name = name
        try:
            # As json.loads decodes bytes, but stray ones can only be in free text.
            self._root = json.loads(text.decode(json.detect_encoding(text), errors="replace"))
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{name} is not valid JSON ({error}): mend it, or export the scene again."
            ) from None

    def get(self, field: str) -> Any:
        value = self._root
        for key in field.split("."):
            if isinstance(value, list) and key.isdigit() and int(key) < len(value):
                value = value[int(key)]
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def has(self, field: str) -> bool:
        return self.get(field) is not None

    def keys(self, field: str) -> list[str]:
        """The names in an object, or the indices of a list."""
        value = self.get(field)
        if isinstance(value, list):
            return [str(index) for index in range(len(value))]
        if value is not None and not isinstance(value, dict):
            raise self.wrong(field, "a list or an object")
        return list(value or ())

    def paths(self, field: str) -> list[str]:
        return [f"{field}.{key}" for key in self.keys(field)]

    def strings(self, field: str) -> list[str]:
        """Those in a list, if there is one."""
        values = self.get(field)
        return [v for v in values if isinstance(v, str)] if isinstance(values, list) else []

    def integer(self, field: str, default: int | None = None) -> int:
        if default is not None and not self.has(field):
            return default
        value = self.get(field)
        if type(value) not in (int, float) or not 0 <= value < 2**63 or value % 1 != 0:
            raise self.wrong(field, "a whole number")
        return int(value)

    def reference(self, field: str, collection: str, default: int | None = None) -> str:
        """The path of the item whose index is in this field."""
        path = f"{collection}.{self.integer(field, default)}"
        if not isinstance(self.get(path), dict):
            raise self.wrong(field, f"the index of one of its {collection}")
        return path

    def numbers(self, field: str, *sizes: int) -> Float64[np.ndarray, " size"]:
        """A list of one of these lengths. JavaScript writes null for NaN and infinity."""
        try:
            values = np.array(self.get(field), np.float64).ravel()
        except (ValueError, TypeError, OverflowError):
            values = np.empty(0)
        if len(values) not in sizes or np.isnan(values).all():
            raise self.wrong(field, f"{max(sizes)} number{'s' * (max(sizes) > 1)}")
        return values

    def files(self, group: str, count: int) -> list[str]:
        names = self.get(f"{group}.files")
        if not isinstance(names, list) or [type(name) for name in names] != [str] * count:
            raise self.wrong(f"{group}.files", f"a list of {count} file name{'s' * (count > 1)}")
        return names

    def wrong(self, field: str, wanted: str) -> ValueError:
        name = field if field.isprintable() else repr(field)
        return ValueError(
            f"{name[:200]} in {self._name} should be {wanted}: export the scene again."
        )
