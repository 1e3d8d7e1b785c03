"""Text as editors and shells on any system save it."""

import codecs
import re
from pathlib import Path

# For text with no byte-order mark. The last takes any bytes, so that nothing is left to a guess.
_ENCODINGS = ("utf-8", "cp1252", "latin-1")
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# How C and C++ print what is not finite: nan, -nan(ind), inf, and in older Visual C++ -1.#IND.
NOT_FINITE = re.compile(r"[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|1\.#[a-z]+\d*)", re.IGNORECASE)


def decode(data: bytes) -> str:
    # Imported here because it is slow to load, and scene files have no use for it.
    from bs4 import UnicodeDammit

    if data in _EMPTY:  # Which it would take for a failure.
        return ""
    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""


def read_text(path: Path) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    text = decode(path.read_bytes())
    if "\0" in text[:1024]:
        raise ValueError(f"{path} holds binary data, not text: check its suffix.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def listing(names: list[str]) -> str:
    """The first few names, for a one-line message."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(repr(name[:200]) for name in names[:3]) + more
