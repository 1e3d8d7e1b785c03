"""`jax-splat train` on two processes over loopback, and then on other numbers of devices.

One pair of processes runs the command four times, since starting and compiling cost the most. The
last time ends in a kill, after which a second pair resumes.
"""

import json
import os
import re
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import processes
import pytest
import tiny_capture

import jax_splat as js
from jax_splat.cli import main

STEPS = 100
FLAGS = ["--steps", STEPS, "--max-gaussians", 201, "--degree", 1]


def run_commands(folder, pair, address, count, index):
    capture, is_second, run = Path(folder, "capture"), index == "1", js.train.run

    def train(name, source, output, *flags, signal_at=(None, None)):
        def signalled(*arguments, report, **keywords):
            def signalling(progress):
                report(progress)
                if is_second and progress.step == signal_at[0]:
                    os.kill(os.getpid(), signal_at[1])

            return run(*arguments, report=signalling, **keywords)

        print(f"== {name}", flush=True)
        with mock.patch.object(js.train, "run", signalled):
            words = [source, "-o", Path(folder, output), *FLAGS, *flags]
            print("status", main(["train", *map(str, words)]), flush=True)

    place = ["--coordinator", address, "--processes", count, "--process-id", index]
    if pair == "second":
        # With no step to compile: the first pair has shown that a restored state trains.
        with mock.patch("jax_splat.train._run.job.fit", lambda *_, start, **__: start):
            train("again", capture, "out", "--resume", *place)
        return
    train("error", capture / "missing" if is_second else capture, "none", *place)
    train("whole", capture, "whole")
    train("stopped", capture, "out", "--checkpoint-every", 0, signal_at=(10, signal.SIGTERM))
    train("killed", capture, "out", "--resume", signal_at=(20, signal.SIGKILL))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    tiny_capture.write(folder / "capture")
    return folder


@pytest.fixture(scope="module")
def printed(folder):
    """For each command, what each of the two processes printed."""
    logs = ["", ""]
    for pair, wanted in (("first", [1, -signal.SIGKILL]), ("second", [0, 0])):
        with processes.launched(
            lambda *place, p=pair: [__file__, folder, p, *place], folder
        ) as both:
            statuses = [process.popen.wait(300) for process in both]
            logs = [log + process.log.read_text() for log, process in zip(logs, both, strict=True)]
        assert statuses == wanted, logs
    parts = [dict(re.findall(r"^== (\w+)\n(.*?)(?=^== |\Z)", log, re.M | re.S)) for log in logs]
    return {name: [part[name] for part in parts] for name in parts[0]}


def test_one_process_s_error_ends_both(folder, printed):
    assert all("missing does not exist" in log and "status 1\n" in log for log in printed["error"])
    assert not (folder / "none").exists()


def test_two_processes_write_a_scene_that_scores_the_same_on_one_device(folder, printed, capsys):
    first, second = printed["whole"]
    assert "on 2 × cpu" in first and "status 0" in first and "status 0" in second
    assert not re.search("Training on|Gaussians", second)
    out = folder / "whole"
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["history"][-1][1] < metrics["history"][0][1] / 3
    assert 30 < js.io.info(out / "scene.ply").count <= 201
    assert main(["eval", str(out / "scene.ply"), str(folder / "capture"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == pytest.approx(metrics["psnr"], abs=1e-3)


def test_a_signal_to_one_process_stops_both_at_a_checkpoint_that_they_resume(printed):
    first, second = printed["stopped"]
    assert "status 143" in first and "status 143" in second
    assert "Saved step 10.\nTo go on: add --resume" in first and "Saved step" not in second
    assert "Resuming after step 10." in printed["killed"][0]


def test_a_process_that_is_killed_ends_the_other_and_two_new_ones_resume(printed):
    assert "start every process again with --resume" in printed["killed"][0]
    first, second = printed["again"]
    assert "Resuming after step 10." in first
    assert "status 0" in first and "status 0" in second


def test_four_devices_go_on_from_two_processes(folder, printed, capsys):
    if jax.default_backend() != "cpu":
        pytest.skip("this needs the four CPU devices as the default ones")
    assert main(["train", str(folder / "capture"), "-o", str(folder / "out"), "--resume"]) == 0
    text = capsys.readouterr().out
    assert "on 4 × cpu" in text and "--views-per-step 2" in text
    assert "Resuming after step 10." in text
    history = json.loads((folder / "out" / "metrics.json").read_text())["history"]
    assert (history[0][0], history[-1][0]) == (1, STEPS)
    assert history[-1][1] < history[0][1] / 3


if __name__ == "__main__":
    run_commands(*sys.argv[1:])
