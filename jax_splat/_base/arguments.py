"""Names an argument in a message as its user wrote it: as a keyword, or as a flag."""

import contextlib
import contextvars
from collections.abc import Iterator

_AS_FLAGS = contextvars.ContextVar("as_flags", default=False)


@contextlib.contextmanager
def spelled_as_flags() -> Iterator[None]:
    token = _AS_FLAGS.set(True)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def argument(name: str, value: object = None) -> str:
    """Such as `test_every=4` and `resume=True`, or `--test-every 4` and `--resume`."""
    if not _AS_FLAGS.get():
        return name if value is None else f"{name}={value!r}"
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        low_text, high_text = (f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in (low, high))
        raise ValueError(
            f"{argument(name)} is {value}: pass a number from {low_text} to {high_text}."
        )
