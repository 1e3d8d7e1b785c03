"""Prints an error or a warning."""

import sys

from jax_splat._base.text import printable


def report(kind: str, message: str) -> None:
    print(f"jax-splat: {kind}: {printable(message)}", file=sys.stderr, flush=True)
