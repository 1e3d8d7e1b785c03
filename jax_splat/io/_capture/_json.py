"""JSON as people edit it, and typed access to its values."""

import json
import math
import re
from pathlib import Path
from typing import Any

from jax_splat.io._capture._text import NOT_FINITE, read_text

# Strings come first in each pattern, so that nothing inside one is touched.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])", re.DOTALL)
_NOT_FINITE = re.compile(f"{_STRING}|{NOT_FINITE.pattern}", re.DOTALL | re.IGNORECASE)


def read_json(path: Path) -> Any:
    """Allows comments, as instant-ngp does, trailing commas and C's NaN. Drops null values."""
    text = read_text(path)
    if not text.strip():
        raise ValueError(f"{path} is empty: copy or export it again.")
    text = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))
    text = _NOT_FINITE.sub(lambda match: match[1] or "NaN", text)
    try:
        return json.loads(text, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON ({error}): mend or export it again.") from None


def number(key: str, value: Any) -> float:
    """Numbers in quotes count, as they do in nerfstudio."""
    if isinstance(value, str) and NOT_FINITE.fullmatch(value):
        return math.nan
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{key} is {shown(value)}, not a number")


def shown(value: Any) -> str:
    return f"{value!r:.60}"


def _blanked(match: re.Match[str]) -> str:
    """Keeps strings, and the line and column of everything else."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if value is not None and fields.setdefault(key, value) not in (value,):
            raise ValueError(f"{shown(key)} is given twice, with different values")
    return fields
