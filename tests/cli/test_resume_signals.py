"""`jax-splat train` under real signals, and `--resume` after them."""

import shlex
import signal

import pytest
import runs
import tiny_capture
from runs import FLAGS

# The command, but each report waits for a line, so that a test decides where a signal lands.
GATED = """
import sys
import jax_splat as js
from jax_splat.cli import main

def fit(*arguments, report, fit=js.train.fit, **keywords):
    def gated(progress):
        print("gate", progress.step, flush=True)
        sys.stdin.readline()
        report(progress)
    return fit(*arguments, report=gated, **keywords)

js.train.fit = fit
sys.exit(main())
"""


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tiny_capture.write(tmp_path_factory.mktemp("capture") / "it's a $capture")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda *arguments: runs.started(cache, *arguments, program=("-c", GATED))


def pass_gates(process, count):
    """Returns the step at which the run then waits."""
    process.stdin.write("\n" * count)
    process.stdin.flush()
    return [int(runs.read_until(process, "gate").split()[1]) for _ in range(count + 1)][-1]


def test_a_run_that_is_stopped_in_every_way_ends_as_an_unbroken_one(capture, start, tmp_path):
    out, unbroken = tmp_path / "my run; (1)", tmp_path / "unbroken"
    arguments = [capture, "-o", out, *FLAGS, "--resume"]
    for number in (signal.SIGINT, signal.SIGTERM):
        with start(*arguments) as process:
            step = pass_gates(process, 3)
            process.send_signal(number)
            runs.read_until(process, "Stopping")
            if number == signal.SIGTERM:
                process.send_signal(number)
            printed = process.communicate("\n")[0]
        assert process.returncode == 128 + number, printed
        assert (out / "checkpoints" / str(step)).is_dir()
        _, command, *arguments = shlex.split(printed.partition("To go on: ")[2])
        assert [command, *arguments] == ["train", str(capture), "-o", str(out), "--resume"]

    with start(*arguments, "--checkpoint-every", 0) as process:
        assert runs.read_until(process, "Resuming") == f"Resuming after step {step}.\n"
        pass_gates(process, 3)
        process.kill()
    assert max(int(p.name) for p in out.glob("checkpoints/*") if p.name.isdigit()) > step

    with start(*arguments) as process:
        printed = process.communicate("")[0]
    assert process.returncode == 0, printed
    with start(capture, "-o", unbroken, *FLAGS) as process:
        process.communicate("")
    assert (out / "scene.ply").read_bytes() == (unbroken / "scene.ply").read_bytes()
    got, expected = runs.metrics(out), runs.metrics(unbroken)
    # A resumed run also reports its first step.
    counts = [{step: count for step, _, count in m["history"]} for m in (got, expected)]
    assert counts[0].items() > counts[1].items()


def test_a_second_run_is_kept_out_and_a_second_ctrl_c_ends_at_once(
    capture, start, tmp_path, capsys
):
    with start(capture, "-o", tmp_path, *FLAGS) as process:
        pass_gates(process, 1)
        for flag in ("--resume", "--overwrite"):
            assert runs.train(capture, "-o", tmp_path, flag) == 1
            assert "another process is training" in capsys.readouterr().err
        process.send_signal(signal.SIGINT)
        runs.read_until(process, "Stopping")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130


def test_ctrl_c_before_the_first_step_overwrites_nothing(capture, start, tmp_path):
    (tmp_path / "scene.ply").write_text("mine")
    with start(capture, "-o", tmp_path, *FLAGS, "--overwrite") as process:
        runs.read_until(process, "Using")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert runs.contents(tmp_path) == {tmp_path / "scene.ply": b"mine"}
