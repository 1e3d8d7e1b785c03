"""Captures and views that release 0.1.0 pickled still load, and give what they gave then.

`colmap` has a rational lens, a mask, an EXIF rotation and an offset. `fisheye` has alpha, a mask of
instant-ngp's and splits, and was loaded at half size. The pickles name their photos relative to
the folder that holds them.

`stray_run.json` is the `run.json` of a run on `stray`, whose far camera that release counted, and
whose `test_frames` it did not read. `folded_run.json` is of a run on `folded`, a fisheye whose
undistorted photos it filled beyond the fold.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import jax_splat as js

STORED = Path(__file__).parent / "0.1.0/capture"


@pytest.fixture(autouse=True)
def beside_the_photos(monkeypatch):
    monkeypatch.chdir(STORED)


def unpickled(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def assert_view_is_as_stored(view, stored):
    camera = view.camera
    assert [str(view.split), camera.model] == stored[f"{view.name} labels"].tolist()
    assert (camera.height, camera.width) == stored[f"{view.name} image"].shape[:2]
    # Libraries differ in how they round.
    np.testing.assert_allclose(view.image().astype(int), stored[f"{view.name} image"], atol=1)
    np.testing.assert_array_equal(view.mask(), stored.get(f"{view.name} mask"))
    leaves = {"pose": camera.camera_from_world, "focal": camera.focal, "center": camera.center}
    for key, leaf in leaves.items():
        np.testing.assert_allclose(leaf, stored[f"{view.name} {key}"], atol=1e-5)


@pytest.mark.parametrize(("name", "downscale"), [("colmap", 1), ("fisheye", 2)])
@pytest.mark.parametrize("is_pickle", [True, False], ids=["pickle", "files"])
def test_a_capture_gives_what_it_gave(name, downscale, is_pickle):
    capture = unpickled(name) if is_pickle else js.io.load_capture(name, downscale=downscale)
    stored = dict(np.load(f"{name}.npz"))
    assert isinstance(capture, js.io.Capture)
    assert [view.name for view in capture.views] == ["a.png", "b.png"]
    for view in capture.views:
        assert_view_is_as_stored(view, stored)
    for key in ("points", "point_colors", "offset"):
        np.testing.assert_array_equal(getattr(capture, key), stored[key], strict=True)
    assert js.train.Recipe().for_capture(capture).extent == pytest.approx(stored["extent"])


def test_a_view_gives_what_it_gave():
    view = unpickled("view")
    assert isinstance(view, js.io.View)
    assert_view_is_as_stored(view, dict(np.load("fisheye.npz")))


class Started(Exception):
    pass


def test_a_stored_run_keeps_its_extent_and_its_photos(tmp_path, monkeypatch):
    def fit(capture, recipe, **_):
        raise Started([(view.name, view.split) for view in capture.views], recipe.extent)

    monkeypatch.setattr("jax_splat.train._run.job.fit", fit)
    shutil.copy("stray_run.json", tmp_path / "run.json")
    with pytest.warns(UserWarning, match="camera of 'e.png'"), pytest.raises(Started) as started:
        js.train.run("stray", tmp_path, resume=True, devices=1)
    # The cameras' mean is at 10, and the furthest at 50.
    assert started.value.args == ([(f"{name}.png", None) for name in "abcde"], 44)


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_a_stored_run_on_a_wide_fisheye_stays_undistorted(tmp_path, monkeypatch, is_in_memory):
    def fit(capture, recipe, **_):
        view, radial = capture.views[0], recipe.for_capture(capture).options.radial
        raise Started(view.camera.distortion, radial, view.mask().sum())

    monkeypatch.setattr("jax_splat.train._run.job.fit", fit)
    shutil.copy("folded_run.json", tmp_path / "run.json")
    capture = "folded"
    if is_in_memory:
        views = js.io.load_capture(capture).views
        capture = js.io.Capture(
            js.io.View.from_arrays(v.camera, v.image(), name=v.name) for v in views
        )
    with pytest.raises(Started) as started:
        js.train.run(capture, tmp_path, resume=True, devices=1)
    # 90° is 4π pixels from the centre.
    ahead = np.sum(np.hypot(*np.indices((32, 32)) - 15.5) < 4 * np.pi)
    assert started.value.args == (None, False, ahead)
