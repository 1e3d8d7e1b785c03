"""Runs `jax-splat train` on one device, in this process or in one of its own."""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

from jax_splat.cli import main
from jax_splat.cli._team import Team

# One recipe for all tests, since each compiles for seconds.
STEPS = 200
FLAGS = ["--steps", str(STEPS), "--max-gaussians", "200", "--degree", "1", "--deterministic"]


def one_device():
    """However many the tests have."""
    return mock.patch.object(Team, "mesh", return_value=None)


def train(*arguments):
    with one_device():
        return main(["train", *map(str, arguments)])


@contextlib.contextmanager
def started(cache, *arguments, program=("-m", "jax_splat.cli")):
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(cache),
    }
    command = [sys.executable, *program, "train", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, start):
    lines = []
    for line in process.stdout:
        if line.startswith(start):
            return line
        lines.append(line)
    raise AssertionError(f"no line starts with {start!r}:\n{''.join(lines)}")


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
