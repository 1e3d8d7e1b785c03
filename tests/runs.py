"""Runs training on one device, from the command line or from Python."""

import json
from unittest import mock

import jax_splat as js
from jax_splat.cli import main
from jax_splat.train._run.processes import Processes

# One recipe for all tests, since each compiles for seconds.
STEPS = 100
FLAGS = ["--steps", str(STEPS), "--max-gaussians", "200", "--degree", "1", "--deterministic"]
SETTINGS = js.train.Settings(steps=STEPS, max_gaussians=200, degree=1, deterministic=True)


def one_device():
    """However many the tests have."""
    return mock.patch.object(Processes, "mesh", return_value=None)


def train(*arguments):
    with one_device():
        return main(["train", *map(str, arguments)])


def run(*arguments, **keywords):
    with one_device():
        return js.train.run(*arguments, **keywords)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
