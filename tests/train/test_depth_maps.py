"""Training on the depth maps of a grey wall, whose photos say nothing about where it is."""

import dataclasses
import json
import re
import warnings

import numpy as np
import pytest
from PIL import Image

import jax_splat as js
from jax_splat.cli import main
from jax_splat.train._data.depths import check_depth_maps
from jax_splat.train._data.photos import load_targets

SIZE, FOCAL = (24, 32), 30.0
EYES = np.float32([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 0.5, 0], [0, -0.5, 0]])
GREY = np.full((*SIZE, 3), 128, np.uint8)
RAYS = np.dstack([*(np.indices(SIZE)[::-1] + 0.5 - [[[16]], [[12]]]) / FOCAL, np.ones(SIZE)])


def wall(eye):
    """The depth of the plane z = 4 + x/2 from a camera that looks along z."""
    return (4 + eye[0] / 2) / (1 - RAYS[..., 0] / 2)


def off_wall(points):
    return np.abs(points[:, 2] - points[:, 0] / 2 - 4)


POINTS = np.vstack([(eye + RAYS * wall(eye)[..., None])[2::5, 2::5].reshape(-1, 3) for eye in EYES])


def capture(change=lambda depth: depth, points=POINTS):
    views = []
    for eye in EYES:
        pose = np.eye(4)
        pose[:3, 3] = -eye
        camera = js.Camera(pose, (FOCAL, FOCAL), (16, 12), *SIZE)
        views.append(js.io.View.from_arrays(camera, GREY, depth=change(wall(eye))))
    return js.io.Capture(views, points)


def write(folder):
    """Its points lie a tenth too deep."""
    (folder / "depths").mkdir(parents=True)
    frames = []
    for index, eye in enumerate(EYES):
        Image.fromarray(GREY).save(folder / f"{index}.png")
        Image.fromarray(np.uint16(500 * wall(eye))).save(folder / f"depths/{index}.png")
        pose = np.diag([1.0, -1, -1, 1])
        pose[:3, 3] = eye
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist()})
    header = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex {len(POINTS)}\n{header}end_header"
    np.savetxt(folder / "points.ply", 1.1 * POINTS, header=header, comments="")
    (folder / "transforms.json").write_text(json.dumps({"fl_x": FOCAL, "frames": frames}))
    return folder


@pytest.mark.parametrize("radial", [False, True])
def test_the_first_scene_lies_on_the_metric_maps_of_the_training_views(radial):
    photos = capture(points=None)
    held_out = js.io.View.from_arrays(photos.views[0].camera, GREY, depth=np.ones(SIZE))
    photos = js.io.Capture([held_out, *photos.views[1:]])
    recipe = js.train.Recipe(1, 400, depth_maps="metric", options=js.Options(radial=radial))
    scene = js.train.first_scene(photos, recipe)
    assert scene.count == 200 and off_wall(np.asarray(scene.means)).max() < 1e-5
    scene = js.train.first_scene(photos, dataclasses.replace(recipe, depth_maps="relative"))
    assert off_wall(np.asarray(scene.means)).mean() > 0.5


def test_a_pinhole_s_depth_becomes_a_distance_under_radial_options():
    (targets,) = load_targets(capture().views, [[0]], options=js.Options(radial=True))
    wanted = wall(EYES[0]) * np.linalg.norm(RAYS, axis=-1)
    np.testing.assert_allclose(targets.depth[0], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("metric", lambda depth: depth, None),
        ("relative", lambda depth: 9 * depth + 1, None),
        ("disparity", lambda depth: 9 / depth, None),
        ("metric", lambda depth: 3 * depth, "about 3 times as deep"),
        ("relative", lambda depth: 9 / depth, 'train on them as "disparity"'),
        ("disparity", lambda depth: depth, 'train on them as "relative"'),
    ],
)
def test_maps_that_the_points_contradict_are_a_warning(kind, change, message):
    with warnings.catch_warnings(record=True, action="always") as caught:
        check_depth_maps(capture(change), js.train.Recipe(depth_maps=kind, extent=1))
    assert [message in str(warning.message) for warning in caught] == [True] * bool(message)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda _: None, "no training photo has a depth map"), (lambda d: d / 1000, "depth_unit")],
)
def test_maps_that_cannot_be_trained_on_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        js.train.fit(capture(change), js.train.Recipe(1, 10, depth_maps="metric"))


def test_surfels_on_all_devices_learn_the_depth_resume_and_are_scored(tmp_path, capsys):
    folder, out = write(tmp_path / "capture"), tmp_path / "out"
    geometry = {"depth": "metric", "depth_unit": 0.002, "surface": True, "footprint": "surfel"}
    settings = js.train.Settings(
        steps=40, max_gaussians=320, degree=0, views_per_step=4, **geometry
    )
    js.train.run(folder, out, settings, report=lambda at: True)
    assert "32×24 and 4 depth maps" in capsys.readouterr().out

    resume = ["train", str(folder), "-o", str(out), "--resume"]
    assert main([*resume, "--footprint", "ray"]) == 1
    assert "with --footprint surfel" in capsys.readouterr().err
    last = folder / "depths/4.png"
    last.rename(tmp_path / "moved.png")
    assert main(resume) == 1
    assert "other depth maps, such as that of 4.png" in capsys.readouterr().err
    (tmp_path / "moved.png").rename(last)
    assert main([*resume, "--depth", "metric", "--surface"]) == 0
    error = js.train.RunFolder(out).metrics()["depth_error"]
    assert error < 0.01
    assert js.io.info(out / "scene.ply").footprint == "surfel"
    log_scales = np.asarray(js.io.load(out / "scene.ply").log_scales)
    assert (log_scales[:, 2] < log_scales[:, :2].min(axis=1) - 4).all()

    def evaluated(*flags):
        capsys.readouterr()
        assert main(["eval", str(out / "scene.ply"), str(folder), *flags]) == 0
        return capsys.readouterr()

    assert re.search(f"a depth error of {error:.2%}.* --footprint surfel", evaluated().out)
    halved = json.loads(evaluated("--depth-unit", "0.001", "--json").out)
    assert halved["photos"][0]["depth_error"] == pytest.approx(1, abs=0.03)
    Image.fromarray(GREY * np.uint8([1, 0, 1])).save(folder / "depths/0.png")
    printed = evaluated()
    assert "depth error" not in printed.out and "is in colour" in printed.err
