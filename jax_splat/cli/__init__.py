"""The `jax-splat` command. Each subcommand is one function in its own file."""

import contextlib
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

import tyro

import jax_splat as js
from jax_splat._base.arguments import spelled_as_flags
from jax_splat._base.text import explanation
from jax_splat.cli._cache import enable_cache
from jax_splat.cli._commands.convert import convert
from jax_splat.cli._commands.demo import demo
from jax_splat.cli._commands.doctor import doctor
from jax_splat.cli._commands.eval import evaluate
from jax_splat.cli._commands.info import info
from jax_splat.cli._commands.mesh import mesh
from jax_splat.cli._commands.poses import poses
from jax_splat.cli._commands.render import render
from jax_splat.cli._commands.train import train
from jax_splat.cli._commands.view import view
from jax_splat.cli._report import report
from jax_splat.cli._signals import STOP_SIGNALS, drop_unread_output, exit_status, exiting_at_once

__all__ = ["main"]

_COMMANDS: dict[str, Callable[..., None]] = {
    "convert": convert,
    "demo": demo,
    "doctor": doctor,
    "eval": evaluate,
    "info": info,
    "mesh": mesh,
    "poses": poses,
    "render": render,
    "train": train,
    "view": view,
}

_DESCRIPTION = "Gaussian splatting in JAX. `jax-splat --version` prints the version."


def main(args: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns the exit status.

    With no `args` the command is the whole program, and a signal may end the process.
    """
    if list(sys.argv[1:] if args is None else args) == ["--version"]:
        print(f"jax-splat {js.__version__}")
        return 0
    signals = exiting_at_once() if args is None else contextlib.nullcontext()
    try:
        with signals, warnings.catch_warnings(), spelled_as_flags():
            enable_cache()
            warnings.showwarning = lambda message, *_, **__: report("warning", str(message))
            tyro.extras.subcommand_cli_from_dict(
                _COMMANDS, prog="jax-splat", description=_DESCRIPTION, args=args
            )
    except (ValueError, OSError, ImportError) as error:
        report("error", explanation(error))
        return 1
    except (KeyboardInterrupt, SystemExit) as stop:
        status = getattr(stop, "code", exit_status(signal.SIGINT))
        if status not in map(exit_status, STOP_SIGNALS):
            raise
        drop_unread_output()
        return status
    return 0
