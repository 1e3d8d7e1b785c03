"""`jax-splat train` under real signals, and `--resume` after them."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import runs
import tiny_capture
from runs import FLAGS

import jax_splat as js

# The command, with a main thread that is held at step 30 as a long compilation would hold it.
HELD = f"""
import select, signal, sys
sys.path.append({str(Path(runs.__file__).parent)!r})
import runs
import jax_splat as js

def run(*arguments, report, run=js.train.run, **keywords):
    def held(progress):
        report(progress)
        if progress.step >= 30:
            print("held", flush=True)
            # In short waits, since a signal that lands on another thread does not end one.
            while not select.select([sys.stdin], [], [], 0.01)[0]:
                pass
            sys.stdin.readline()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            print("deaf", flush=True)
            sys.stdin.readline()
    return run(*arguments, report=held, **keywords)

js.train.run = run
sys.exit(runs.train(*sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tiny_capture.write(tmp_path_factory.mktemp("capture") / "it's a $capture")


@contextlib.contextmanager
def started(*arguments):
    command = [sys.executable, "-c", HELD, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # The same bits need the same compiled program.
    is_plain = jax.config.values["jax_disable_most_optimizations"]
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": str(is_plain)}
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


def train_until(step, numbers, arguments, monkeypatch):
    """The command in this process, which gets these signals at the first report from `step` on."""

    def run(*arguments, report, run=js.train.run, **keywords):
        def signalling(progress):
            report(progress)
            for number in numbers * (progress.step >= step):
                signal.raise_signal(number)

        return run(*arguments, report=signalling, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(js.train, "run", run)
        return runs.train(*arguments)


def test_a_run_that_is_stopped_in_every_way_ends_as_an_unbroken_one(
    capture, tmp_path, monkeypatch, capsys
):
    out, unbroken = tmp_path / "my run; (1)", tmp_path / "unbroken"
    arguments = [capture, "-o", out, *FLAGS, "--resume"]
    for step, numbers in ((1, [signal.SIGINT]), (2, [signal.SIGTERM] * 2)):
        assert train_until(step, numbers, arguments, monkeypatch) == 128 + numbers[0]
        assert (out / "checkpoints" / str(step)).is_dir()
        _, command, *arguments = shlex.split(capsys.readouterr().out.partition("To go on: ")[2])
        assert [command, *arguments] == ["train", str(capture), "-o", str(out), "--resume"]

    with started(*arguments, "--checkpoint-every", 0) as process:
        assert read_until(process, "Resuming") == "Resuming after step 2.\n"
        read_until(process, "held")
        for flag in ("--resume", "--overwrite"):
            assert runs.train(capture, "-o", out, flag) == 1
            assert "another process is training" in capsys.readouterr().err
        process.send_signal(signal.SIGINT)
        read_until(process, "Stopping")
        print(file=process.stdin, flush=True)
        read_until(process, "deaf")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130

    assert runs.train(*arguments) == runs.train(capture, "-o", unbroken, *FLAGS) == 0
    assert "Resuming" in capsys.readouterr().out
    assert (out / "scene.ply").read_bytes() == (unbroken / "scene.ply").read_bytes()
    got, expected = runs.metrics(out), runs.metrics(unbroken)
    # A resumed run also reports its first step.
    counts = [{step: count for step, _, count in m["history"]} for m in (got, expected)]
    assert counts[0].items() > counts[1].items()


def test_ctrl_c_before_the_first_step_overwrites_nothing(capture, tmp_path):
    (tmp_path / "scene.ply").write_text("mine")
    with started(capture, "-o", tmp_path, *FLAGS, "--overwrite") as process:
        read_until(process, "Using")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert runs.contents(tmp_path) == {tmp_path / "scene.ply": b"mine"}
