"""Meshes of scenes whose surfaces are known: flat Gaussians that lie on balls and on a floor."""

import dataclasses
import functools
import importlib.util

import compiling
import numpy as np
import pytest
import tiny_capture
from scipy.spatial import KDTree

import jax_splat as js
from jax_splat import cli
from jax_splat.mesh import _survey, _views

trimesh = pytest.importorskip("trimesh")

pytestmark = pytest.mark.usefixtures("optimized")
COUNT, SIDE = 6000, 64
# The other footprints blur a disc by a pixel, which would thicken the ball.
RAY = js.Options(footprint="ray")
extract = functools.partial(js.mesh.extract, options=RAY)


def spiral(count):
    """Even over the unit sphere."""
    heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * 2.399963
    radii = np.sqrt(1 - heights**2)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1)


def discs(means, normals, sizes, colors):
    x, y, z = normals.T
    quats = np.stack([1 + z, -y, x, 0 * z], axis=1)
    scales = np.broadcast_to(sizes, len(means))[:, None] * [1, 1, 1e-3]
    return js.Gaussians.from_activated(means, scales, quats, np.full(len(means), 0.95), colors)


def ball(count=COUNT, radius=1.0, center=(0, 0, 0)):
    """Its colour is its normal."""
    normals = spiral(count)
    return discs(center + radius * normals, normals, 2 * radius / count**0.5, 0.5 + 0.4 * normals)


def around(distance=3.5, **lens):
    lens = {"fov_degrees": 45, "height": SIDE, "width": SIDE} | lens
    return js.Camera.look_at(distance * spiral(10), (0, 0, 0), (0, 0, 1), **lens)


def capture_of(cameras, masks=None):
    masks = masks or [None] * len(cameras)
    blanks = [np.zeros((camera.height, camera.width, 3), np.uint8) for camera in cameras]
    return js.io.Capture(
        js.io.View.from_arrays(camera, blank, mask=mask)
        for camera, blank, mask in zip(cameras, blanks, masks, strict=True)
    )


def shape_of(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def errors(mesh):
    """The mean distances from the mesh to the unit sphere, and back."""
    samples = trimesh.sample.sample_surface(shape_of(mesh), 200_000, seed=0)[0]
    there = np.abs(np.linalg.norm(samples, axis=1) - 1).mean()
    return there, KDTree(samples).query(spiral(2000))[0].mean()


@pytest.fixture(scope="module")
def made():
    with compiling.optimized():
        return extract(ball(), around())


def test_a_ball_s_mesh_is_closed_coloured_and_within_a_quarter_of_a_pixel(made):
    pixel = 2.5 / float(around().focal[0, 0])  # At the nearest point, where it is least.
    assert max(errors(made)) < pixel / 4
    assert pixel < made.voxel_size < 1.2 * pixel
    shape = shape_of(made)
    assert shape.is_watertight and shape.euler_number == 2
    # Positive only if the faces look outwards.
    assert shape.volume == pytest.approx(4 / 3 * np.pi, rel=0.04)
    misses = np.abs(made.colors - (0.5 + 0.4 * made.vertices))
    assert misses.mean() < 0.015 and misses.max() < 0.1  # Grey would miss by over 0.2.


def test_clear_pixels_beside_an_outline_do_not_shrink_the_ball(made):
    # No disc reaches inside the unit sphere.
    assert np.linalg.norm(made.vertices, axis=1).mean() > 1


@pytest.mark.parametrize(
    ("lens", "options"),
    [
        ({"model": "orthographic"}, {}),
        (
            {"model": "fisheye", "distortion": (0.4, 0, 0, 0), "shutter": 6 * [0.1]},
            {"radial": True},
        ),
    ],
)
def test_other_lenses_give_the_same_ball(lens, options):
    mesh = extract(ball(), list(around(**lens)), options=dataclasses.replace(RAY, **options))
    assert max(errors(mesh)) < 0.008
    assert shape_of(mesh).is_watertight


def test_one_panorama_gives_the_room_around_it():
    size = {"height": SIDE, "width": 2 * SIDE, "model": "equirectangular"}
    camera = js.Camera.look_at((0.2, 0, 0), (0, 1, 0), (0, 0, 1), fov_degrees=180, **size)
    mesh = extract(ball(), camera)
    assert max(errors(mesh)) < np.pi / SIDE / 2
    assert shape_of(mesh).volume == pytest.approx(-4 / 3 * np.pi, rel=0.05)


def test_an_endless_floor_is_whole_and_coarser_far_away():
    radii, angles = np.geomspace(0.05, 1e4, COUNT), np.arange(COUNT) * 2.399963
    means = np.stack([radii * np.cos(angles), radii * np.sin(angles), 0 * radii - 1], axis=1)
    floor = discs(means, np.tile([0.0, 0, 1], (COUNT, 1)), 0.07 * radii, np.ones((COUNT, 3)))
    turns = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    eyes = 2 * np.stack([np.cos(turns), np.sin(turns), 0 * turns], axis=1)
    cameras = js.Camera.look_at(eyes, (0, 0, -1), (0, 0, 1), fov_degrees=60, height=64, width=64)
    shape = shape_of(extract(floor, cameras, max_depth=12))
    reach = np.linalg.norm(shape.triangles_center[:, :2], axis=1)
    assert 9 < reach.max() < 14
    inner, outer = (shape.area_faces[(low < reach) & (reach < low + 2)] for low in (0, 4))
    assert inner.sum() == pytest.approx(4 * np.pi, rel=0.03)
    assert outer.sum() == pytest.approx(20 * np.pi, rel=0.1)
    assert outer.mean() > 4 * inner.mean()
    assert np.abs(shape.triangles_center[reach < 6, 2] + 1).mean() < 0.02


def test_a_stray_piece_is_removed_unless_it_is_wanted():
    scene = js.concatenate([ball(COUNT - 100), ball(100, 0.08, (1.3, 0, 0))])
    assert extract(scene, around(), min_piece=0.02).vertices[:, 0].max() < 1.05
    assert extract(scene, around(), min_piece=0).vertices[:, 0].max() > 1.3


def test_masked_pixels_add_no_surface():
    camera, mask = around()[5], np.tile(np.arange(SIDE) < SIDE // 2, (SIDE, 1))
    columns = camera.project(extract(ball(), capture_of([camera], [mask])).vertices)[:, 0]
    assert columns.min() < 12 and SIDE / 2 - 2 < columns.max() < SIDE / 2


def test_too_many_voxels_coarsen_the_default_and_refuse_a_choice(made, monkeypatch):
    monkeypatch.setattr(_survey, "USUAL_BLOCKS", 150)
    monkeypatch.setattr(_survey, "MOST_BLOCKS", 150)
    coarse = extract(ball(), around())
    assert coarse.voxel_size > 1.2 * made.voxel_size and shape_of(coarse).is_watertight
    with pytest.raises(ValueError, match="more than the limit of 76,800 voxels"):
        extract(ball(), around(), voxel_size=made.voxel_size)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"voxel_size": 1e-30}, "finer than the views show: pass 0.01"),
        ({"voxel_size": 1e3}, "agree on no surface"),
        ({"voxel_size": float("nan")}, "voxel_size is nan"),
        ({"max_depth": 1}, "surfaces begin at a depth of about 2.5"),
        ({"min_piece": 2}, "min_piece is 2"),
        ({"views": []}, "views is empty"),
        ({"scene": ball(center=(0, 0, 1e4))}, "no view sees a surface"),
        ({"scene": dataclasses.replace(ball(), colors=np.ones((COUNT, 5)))}, "5 channels"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        extract(**{"scene": ball(), "views": around()} | arguments)


@pytest.mark.parametrize("name", ["a.ply", "a.OBJ", "a.glb"])
def test_files_hold_the_mesh_and_only_gltf_is_turned(made, tmp_path, name):
    tiny = dataclasses.replace(made, vertices=1e-7 * made.vertices, voxel_size=3e-9)
    js.mesh.save(tmp_path / name, tiny, up="z")
    read = trimesh.load(tmp_path / name, process=False)
    vertices, colors = made.vertices, made.colors
    if name == "a.glb":
        (read,) = read.geometry.values()
        vertices, colors = vertices[:, [0, 2, 1]] * [1, 1, -1], colors**2.2
    np.testing.assert_array_equal(read.faces, made.faces)
    np.testing.assert_allclose(1e7 * read.vertices, vertices, atol=1e-4)
    np.testing.assert_allclose(read.visual.vertex_colors[:, :3] / 255, colors, atol=0.012)


def test_the_command_meshes_from_an_orbit_or_a_capture_in_another_frame(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(_views, "_ORBIT_VIEWS", 10)
    scene, output = tmp_path / "scene.ply", tmp_path / "mesh.ply"
    js.io.save(scene, ball(center=(-5, 0, 0)), offset=(5, 0, 0), footprint="ray")
    capture = tiny_capture.write(tmp_path / "capture", sizes=[(SIDE, SIDE)] * 9)
    for flags in (["--voxel-size", "0.07"], ["--capture", str(capture), "--overwrite"]):
        assert cli.main(["mesh", str(scene), "-o", str(output), *flags]) == 0
        read = trimesh.load(output)
        radii = np.linalg.norm(read.vertices + np.array([5, 0, 0]), axis=1)
        assert np.abs(radii - 1).mean() < 0.015 and read.area > 10
        out, error = capsys.readouterr()
        assert f"{len(read.faces):,} triangles" in out and "Add [5.0, 0.0, 0.0]" in error
    for flags, message in [
        (["-o", str(output)], "pass --overwrite"),
        (["-o", str(scene), "--overwrite"], "the scene itself"),
        (["-o", str(tmp_path / "a.stl")], "use .ply, .glb or .obj"),
        (["-o", str(tmp_path / "a.obj"), "--voxel-size", "0"], "--voxel-size is 0"),
    ]:
        assert cli.main(["mesh", str(scene), *flags]) == 1
        assert message in capsys.readouterr().err


def test_a_missing_extra_is_named_before_the_scene_is_read(monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "trimesh" else find(n))
    assert cli.main(["mesh", "absent.ply", "-o", "mesh.ply"]) == 1
    assert 'meshes need trimesh: run pip install ".[mesh]"' in capsys.readouterr().err
