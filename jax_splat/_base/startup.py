"""Lets Ctrl-C end the `jax-splat` command while it is still importing JAX.

A KeyboardInterrupt raised inside an import is printed, or lost, or aborts an extension module. The
package is imported before any code of the command runs, so the package imports this first.
"""

import os
import signal
import sys


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is looking for the module that the word before the rest names.
        return sys.orig_argv[-len(sys.argv)].endswith("jax_splat.cli")
    return os.path.basename(program) == "jax-splat"


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
