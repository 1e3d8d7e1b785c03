"""`jax-splat train` on two processes over loopback, and then on other numbers of devices."""

import json
import re
import signal
import time

import jax
import processes
import pytest
import tiny_capture

import jax_splat as js
from jax_splat.cli import main

STEPS = 100
FLAGS = ["--steps", STEPS, "--max-gaussians", 201, "--degree", 1]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tiny_capture.write(tmp_path_factory.mktemp("capture"))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "true")
    monkeypatch.setenv(
        "JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "programs")
    )


def launched(folder, flags_of):
    def arguments(address, count, index):
        place = ["--coordinator", address, "--processes", count, "--process-id", index]
        return ["-m", "jax_splat.cli", "train", *flags_of(index), *place]

    return processes.launched(arguments, folder)


def wait_for(condition, both):
    deadline = time.monotonic() + 300
    while not condition():
        is_alive = all(process.popen.poll() is None for process in both)
        assert is_alive and time.monotonic() < deadline, [p.log.read_text() for p in both]
        time.sleep(0.01)


def last_checkpoint(out):
    names = (path.name for path in out.glob("checkpoints/*"))
    return max((int(name) for name in names if name.isdigit()), default=0)


def test_two_processes_resume_after_a_kill_and_four_devices_go_on(capture, tmp_path, capsys):
    out = tmp_path / "out"
    flags = [capture, "-o", out, *FLAGS, "--resume", "--checkpoint-every", 0]
    with launched(tmp_path, lambda _: flags) as both:
        wait_for(lambda: last_checkpoint(out) >= 10, both)
        both[1].popen.kill()
    killed_at = last_checkpoint(out)

    with launched(tmp_path, lambda _: flags) as both:
        wait_for(lambda: last_checkpoint(out) > killed_at, both)
        both[1].popen.send_signal(signal.SIGTERM)
        assert [process.popen.wait(120) for process in both] == [143, 143]
        first, second = (process.log.read_text() for process in both)
    stopped_at = last_checkpoint(out)
    assert "on 2 × cpu" in first
    assert f"Resuming after step {killed_at}." in first
    assert f"Saved step {stopped_at}." in first
    assert not re.search("Training on|Saved step|Gaussians", second)

    if jax.default_backend() != "cpu":
        pytest.skip("the last part needs the four CPU devices as the default ones")
    assert main(["train", str(capture), "-o", str(out), "--resume"]) == 0
    printed = capsys.readouterr().out
    assert "on 4 × cpu" in printed
    assert "--views-per-step 2" in printed
    assert f"Resuming after step {stopped_at}." in printed
    history = json.loads((out / "metrics.json").read_text())["history"]
    assert (history[0][0], history[-1][0]) == (1, STEPS)
    assert history[-1][1] < history[0][1] / 3


def test_two_processes_write_a_scene_that_scores_the_same_on_one_device(capture, tmp_path, capsys):
    out = tmp_path / "out"
    with launched(tmp_path, lambda _: [capture, "-o", out, *FLAGS]) as both:
        processes.finish(both)
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["history"][-1][1] < metrics["history"][0][1] / 3
    assert 30 < js.io.info(out / "scene.ply").count <= 201
    assert main(["eval", str(out / "scene.ply"), str(capture), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == pytest.approx(metrics["psnr"], abs=1e-3)


def test_one_process_s_error_ends_both(capture, tmp_path):
    captures = [capture, tmp_path / "missing"]
    with launched(tmp_path, lambda i: [captures[i], "-o", tmp_path / "out", *FLAGS]) as both:
        assert [process.popen.wait(120) for process in both] == [1, 1]
        assert all("missing does not exist" in process.log.read_text() for process in both)
    assert not (tmp_path / "out").exists()
