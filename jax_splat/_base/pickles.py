"""Reads objects that were stored before their class gained a field."""

import dataclasses
from typing import Any


def set_state(item: Any, stored: dict[str, Any]) -> None:
    """A `__setstate__`. To Equinox, a field that an instance lacks makes it another pytree."""
    defaults = {field.name: field.default for field in dataclasses.fields(item)}
    vars(item).update({k: v for k, v in defaults.items() if v is not dataclasses.MISSING} | stored)
