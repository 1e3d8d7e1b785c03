"""`js.train.run`, as a Python program uses it. tests/cli has more, through the command."""

import contextlib
import dataclasses
import errno
import pickle
import signal
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import rich.console
import runs
import tiny_capture
from runs import SETTINGS, STEPS

import jax_splat as js


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tiny_capture.write(tmp_path_factory.mktemp("capture"))


@pytest.fixture(scope="module")
def finished(capture, tmp_path_factory):
    return runs.run(str(capture), str(tmp_path_factory.mktemp("out")), SETTINGS)


@contextlib.contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def scene_bytes(folder):
    return (folder.path / "scene.ply").read_bytes()


def test_one_call_writes_what_the_command_writes_and_its_result_reads_it(
    capture, finished, tmp_path
):
    assert runs.train(capture, "-o", tmp_path, *runs.FLAGS) == 0
    for name in ("scene.ply", "run.json", "cameras.json", "renders/0000-0.png"):
        assert (tmp_path / name).read_bytes() == (finished.path / name).read_bytes()
    folder = pickle.loads(pickle.dumps(finished))
    settings, photos = folder.settings(), js.io.load_capture(capture)
    assert folder.is_finished and (settings.steps, settings.strategy) == (STEPS, "long-axis")
    scores = js.train.compute_metrics(folder.scene(), photos, settings.recipe(photos))
    assert scores["psnr"] == pytest.approx(folder.metrics()["psnr"])


def test_a_thread_can_stop_a_quiet_run_on_a_loaded_capture_and_resume_it(
    capture, finished, tmp_path, capfd
):
    photos = js.io.load_capture(capture)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(runs.run, photos, tmp_path, SETTINGS, report=lambda _: True, quiet=True)
        folder = call.result()
        assert not folder.is_finished and capfd.readouterr() == ("", "")
        with pytest.raises(FileNotFoundError, match="resume"):
            folder.metrics()
        pool.submit(runs.run, photos, tmp_path, resume=True).result()
    assert "Resuming after step 1." in capfd.readouterr().out
    assert scene_bytes(folder) == scene_bytes(finished)


@pytest.mark.parametrize(
    ("number", "kind"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit), (signal.SIGHUP, SystemExit)],
)
def test_a_signal_raises_after_a_checkpoint_and_the_handlers_come_back(
    capture, tmp_path, number, kind
):
    with handled(number, signal.SIG_DFL):
        with pytest.raises(kind):
            runs.run(capture, tmp_path, SETTINGS, report=lambda _: signal.raise_signal(number))
        assert signal.getsignal(number) is signal.SIG_DFL
    assert (tmp_path / "checkpoints" / "1").is_dir()


def test_a_run_under_nohup_outlasts_its_terminal(capture, tmp_path, monkeypatch):
    def hang_up(_):
        signal.raise_signal(signal.SIGHUP)
        terminal.write.side_effect = terminal.flush.side_effect = OSError(errno.EIO, "Hung up")

    terminal = mock.Mock(spec=["write", "flush", "isatty"])
    for name in ("sys.stdout", "sys.stderr"):
        monkeypatch.setattr(name, terminal)
    monkeypatch.setenv("TERM", "xterm")
    with handled(signal.SIGHUP, signal.SIG_IGN):
        assert runs.run(capture, tmp_path, SETTINGS, report=hang_up).is_finished


def test_a_signal_before_the_first_step_raises_at_once(capture, tmp_path):
    def viewer(*_, **__):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        runs.run(capture, tmp_path, SETTINGS, viewer=viewer)
    assert runs.contents(tmp_path) == {}


def test_a_subclass_s_recipe_is_used_on_resuming_too(capture, tmp_path):
    def loss(rendering, target):
        raise ZeroDivisionError

    class Mine(js.train.Settings):
        def recipe(self, capture):
            return dataclasses.replace(super().recipe(capture), loss=loss)

    with pytest.raises(ZeroDivisionError):
        runs.run(capture, tmp_path, Mine(max_gaussians=200, degree=1))
    runs.run(capture, tmp_path, SETTINGS, report=lambda _: True)
    with pytest.raises(ZeroDivisionError):
        runs.run(capture, tmp_path, Mine(), resume=True)


def test_a_notebook_gets_one_output_for_each_bar_and_no_lines(
    capture, tmp_path, monkeypatch, capsys
):
    outputs = []

    def display(_, display_id):
        outputs.append([])
        return types.SimpleNamespace(update=outputs[-1].append)

    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    runs.run(capture, tmp_path, SETTINGS)
    assert "loss" not in capsys.readouterr().out
    rich.console.Console(force_jupyter=False, width=200).print(*(shown[-1] for shown in outputs))
    training, scoring = capsys.readouterr().out.splitlines()
    assert f"{STEPS}/{STEPS}" in training and "2/2" in scoring


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "pass resume=True to go on with it or overwrite=True"),
        ({"settings": js.train.Settings(steps=7), "resume": True}, f"with steps={STEPS}:"),
        ({"settings": js.train.Recipe()}, "subclass"),
        ({"viewer": True}, "viewer is True"),
        ({"checkpoint_every": -1}, "^checkpoint_every is -1"),
    ],
)
def test_a_refusal_speaks_of_keywords_and_not_of_flags(capture, finished, keywords, words):
    with pytest.raises((ValueError, TypeError), match=words):
        runs.run(capture, finished.path, **keywords)


def test_a_loaded_capture_cannot_be_downscaled(capture, tmp_path):
    with pytest.raises(ValueError, match="load_capture"):
        runs.run(js.io.load_capture(capture), tmp_path, js.train.Settings(downscale=2))


def test_settings_keep_one_spelling_that_json_holds(tmp_path):
    settings = js.train.Settings(steps=np.int64(5), background="white", init=tmp_path / "a.ply")
    assert [type(settings.steps), type(settings.init), settings.background] == [int, str, "#ffffff"]


def test_a_plain_point_cloud_is_a_start(capture, tmp_path):
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (25, 3))
    header = "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex 25\n{header}end_header"
    np.savetxt(tmp_path / "cloud.ply", points, header=header, comments="")
    settings = dataclasses.replace(SETTINGS, init=tmp_path / "cloud.ply")
    stopped = mock.patch("jax_splat.train._run.job.init", side_effect=InterruptedError)
    with stopped as init, pytest.raises(InterruptedError):
        runs.run(capture, tmp_path / "out", settings)
    np.testing.assert_allclose(init.call_args.args[0].means, points, atol=1e-6)
