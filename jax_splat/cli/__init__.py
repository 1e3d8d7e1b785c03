"""The `jax-splat` command. Each subcommand is one function in its own file."""

import sys
import warnings
from collections.abc import Callable, Sequence

import tyro

import jax_splat as js
from jax_splat.cli._cache import enable_cache, recover
from jax_splat.cli._convert import convert
from jax_splat.cli._demo import demo
from jax_splat.cli._doctor import doctor
from jax_splat.cli._eval import evaluate
from jax_splat.cli._info import info
from jax_splat.cli._render import render
from jax_splat.cli._signals import Stopped
from jax_splat.cli._text import explanation, printable
from jax_splat.cli._train import train
from jax_splat.cli._view import view

__all__ = ["main"]

_COMMANDS: dict[str, Callable[..., None]] = {
    "convert": convert,
    "demo": demo,
    "doctor": doctor,
    "eval": evaluate,
    "info": info,
    "render": render,
    "train": train,
    "view": view,
}

_DESCRIPTION = "Gaussian splatting in JAX. `jax-splat --version` prints the version."

# What a shell reports for a program that Ctrl-C ended.
_INTERRUPTED = 130


def main(args: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns the exit status."""
    if list(sys.argv[1:] if args is None else args) == ["--version"]:
        print(f"jax-splat {js.__version__}")
        return 0
    enable_cache()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _warn(str(message))
            tyro.extras.subcommand_cli_from_dict(
                _COMMANDS, prog="jax-splat", description=_DESCRIPTION, args=args
            )
    except (ValueError, OSError, ImportError) as error:
        _report("error", explanation(error))
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Stopped as stop:
        return stop.status
    return 0


def _warn(message: str) -> None:
    if not recover(message):
        _report("warning", message)


def _report(kind: str, message: str) -> None:
    print(f"jax-splat: {kind}: {printable(message)}", file=sys.stderr)
