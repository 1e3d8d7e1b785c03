"""What each release stored still opens whole.

A folder in `tests/stored` was written by the first release with that format, and never changes. It
holds a capture, a run that was stopped halfway, that state's scene as PLY, and the norm of each
array in that state. `format-2` differs in `run.json`, and has only the same run, which was
overwriting that scene. `format-3` has a run on the same capture that learns lenses and shutters,
and the camera that its state stands for. `preset` has a run of that format under a preset, whose
checkpoint holds no moments for the higher harmonics, and the norm of each of its arrays.
"""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import plyfile
import pytest

import jax_splat as js
from jax_splat.cli import main

STORED = Path(__file__).parent / "format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


def test_the_ply_opens_with_its_header():
    scene, header = js.io.load(STORED / "scene.ply"), js.io.info(STORED / "scene.ply")
    rows = plyfile.PlyData.read(STORED / "scene.ply")["vertex"]
    fields = jax.tree.leaves(scene)
    fields[-1] = fields[-1].transpose(0, 2, 1)
    names = ["x", "y", "z", *(f"scale_{i}" for i in range(3)), *(f"rot_{i}" for i in range(4))]
    names += ["opacity", *(f"f_dc_{i}" for i in range(3)), *(f"f_rest_{i}" for i in range(9))]
    numbers = np.hstack([field.reshape(scene.count, -1) for field in fields])
    np.testing.assert_array_equal(numbers, np.column_stack([rows[name] for name in names]))
    assert header.antialias and header.offset.tolist() == [500_002, 0, 0]


@pytest.mark.parametrize("devices", [None, 4])
def test_the_checkpoint_opens_with_every_array(folder, devices):
    recipe = js.train.Recipe(
        20,
        40,
        strategy=js.train.CloneAndSplit(),
        degree=1,
        extent=1.0,
        refine_poses=True,
        refine_exposure=True,
    )
    mesh = devices and jax.make_mesh((devices,), ("slots",), devices=jax.devices("cpu"))
    with js.train.Checkpoints(folder / "run/checkpoints") as checkpoints:
        state, notes = checkpoints.restore(recipe, mesh=mesh)
    assert (state.step, state.seed, notes["history"][-1][0]) == (15, 7, 15)
    scenes = state.compact_scene(), js.io.load(folder / "scene.ply")
    for got, wanted in zip(*map(jax.tree.leaves, scenes), strict=True):
        np.testing.assert_array_equal(np.sort(got, axis=0), np.sort(wanted, axis=0))
    others = state.parameters.twists, state.parameters.exposures, state.optimizer_state
    norms = [np.linalg.norm(np.ravel(x)) for x in jax.tree.leaves((others, state.statistics))]
    np.testing.assert_allclose(norms, json.loads((folder / "norms.json").read_text()), rtol=1e-5)


def test_the_run_resumes_to_its_end(folder, capsys):
    run = folder / "run"
    assert main(["train", str(folder / "capture"), "-o", str(run), "--resume", "--devices=1"]) == 0
    assert "Resuming after step 15." in capsys.readouterr().out
    assert json.loads((run / "metrics.json").read_text())["steps"] == 20


def test_a_run_of_format_2_resumes_and_replaces_the_scene_that_it_knows(tmp_path, capsys):
    run, capture = tmp_path / "run", STORED / "capture"
    old = (shutil.copytree(STORED.parent / "format-2/run", run) / "scene.ply").read_bytes()
    assert main(["train", str(capture), "-o", str(run), "--resume", "--devices=1"]) == 0
    assert "Resuming after step 15." in capsys.readouterr().out
    assert json.loads((run / "metrics.json").read_text())["steps"] == 20
    assert [path.read_bytes() != old for path in run.glob("*.ply")] == [True]


def test_a_run_of_format_3_resumes_with_its_lenses_and_shutters(tmp_path):
    run = shutil.copytree(STORED.parent / "format-3/run", tmp_path / "run")
    capture = js.io.load_capture(STORED / "capture", undistort=False)
    recipe = js.train.RunFolder(run).settings().recipe(capture)
    with js.train.Checkpoints(run / "checkpoints") as checkpoints:
        parameters = checkpoints.restore(recipe)[0].parameters
    camera = js.train.refined_lenses(capture, parameters, recipe).views[1].camera
    wanted = json.loads((STORED.parent / "format-3/camera.json").read_text())
    for name, value in wanted.items():
        np.testing.assert_allclose(getattr(camera, name), value, rtol=1e-5)
    assert main(["train", str(STORED / "capture"), "-o", str(run), "--resume", "--devices=1"]) == 0
    assert json.loads((run / "cameras.json").read_text())[1]["refined_lens"]


def test_a_preset_s_run_opens_with_every_array_and_resumes(tmp_path):
    run = js.train.RunFolder(shutil.copytree(STORED.parent / "preset/run", tmp_path / "run"))
    recipe = run.settings().recipe(js.io.load_capture(STORED / "capture"))
    with js.train.Checkpoints(run.path / "checkpoints") as checkpoints:
        state = checkpoints.restore(recipe)[0]
    arrays = jax.tree.leaves((state.scene, state.optimizer_state, state.statistics))
    wanted = json.loads((STORED.parent / "preset/norms.json").read_text())
    np.testing.assert_allclose([np.linalg.norm(np.ravel(x)) for x in arrays], wanted, rtol=1e-5)
    assert (
        js.train.run(STORED / "capture", run.path, resume=True, devices=1).metrics()["steps"] == 20
    )
