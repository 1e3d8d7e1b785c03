"""The `jax-splat` command. Each subcommand is one function in its own file."""

import sys
import warnings
from collections.abc import Callable, Sequence

import tyro

from jax_splat.cli._convert import convert
from jax_splat.cli._demo import demo
from jax_splat.cli._info import info
from jax_splat.cli._render import render
from jax_splat.cli._text import printable

__all__ = ["main"]

_COMMANDS: dict[str, Callable[..., None]] = {
    "convert": convert,
    "demo": demo,
    "info": info,
    "render": render,
}

# What a shell reports for a program that Ctrl-C ended.
_INTERRUPTED = 130


def main(args: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", str(message))
            tyro.extras.subcommand_cli_from_dict(
                _COMMANDS, prog="jax-splat", description="Gaussian splatting in JAX.", args=args
            )
    except (ValueError, OSError, ImportError) as error:
        _report("error", _explanation(error))
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _explanation(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _report(kind: str, message: str) -> None:
    print(f"jax-splat: {kind}: {printable(message)}", file=sys.stderr)
