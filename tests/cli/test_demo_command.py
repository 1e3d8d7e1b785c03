"""`jax-splat demo`, in a short run on a few small pictures."""

import jax
import numpy as np
import pytest
import runs

import jax_splat as js
from jax_splat.cli import _demo_capture, _demo_scene, main
from jax_splat.cli._commands import demo


def test_the_demo_trains_on_a_capture_of_its_scene_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_demo_capture, "_SIDE", 48)
    monkeypatch.setattr(_demo_capture, "_TRAINING_VIEWS", 8)
    monkeypatch.setattr(_demo_scene, "_SPACING", 0.05)
    monkeypatch.setattr(demo, "_COUNT", 1000)
    (tmp_path / "jax-splat-demo").mkdir()
    with runs.one_device():
        assert main(["demo", "--steps", "30"]) == 0
    folder = tmp_path / "jax-splat-demo-2"
    metrics = runs.metrics(folder)
    assert (metrics["steps"], len(metrics["photos"])) == (30, 4)
    assert metrics["history"][-1][1] < metrics["history"][0][1]

    view = js.io.load_capture(folder / "demo-capture").views[-1]
    photo, truth = view.image() / 255, jax.jit(js.render)(_demo_scene.knot_on_plate(), view.camera)
    assert np.mean(np.abs(photo[..., 3] - truth.alpha)) < 1 / 255
    assert np.mean(np.abs(photo[..., :3] * photo[..., 3:] - truth.image)) < 1 / 255


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-o .", "--overwrite"), ("-o scene.ply", "not a folder"), ("--steps 0", "--steps")],
)
def test_the_demo_refuses_before_it_starts(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scene.ply").write_bytes(b"mine")
    assert main(["demo", *flags.split()]) == 1
    printed = capsys.readouterr()
    assert cause in printed.err
    assert not printed.out
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]
