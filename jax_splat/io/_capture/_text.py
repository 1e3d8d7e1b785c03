"""Text as editors and shells on any system save it."""

import codecs
import re
from pathlib import Path

# How C and C++ print what is not finite: nan, -nan(ind), inf, and in older Visual C++ -1.#IND.
NOT_FINITE = re.compile(r"[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|1\.#[a-z]+\d*)", re.IGNORECASE)


def decode(data: bytes) -> str:
    """UTF-8, or else the Windows code page."""
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_text(path: Path) -> str:
    """The file's text, with no byte-order mark and with `\\n` for every kind of line end."""
    with path.open("rb") as file:
        start = file.read(1024)
        is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if b"\0" in start and not is_wide:
            raise ValueError(f"{path} holds binary data, not text: check its suffix.")
        data = start + file.read()
    if is_wide:
        text = data.decode("utf-16", errors="replace")
    else:
        text = decode(data.removeprefix(codecs.BOM_UTF8))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def listing(names: list[str]) -> str:
    """The first few names, for a one-line message."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(repr(name[:200]) for name in names[:3]) + more
