"""`Camera.look_at` and `Camera.moved`."""

import jax
import numpy as np
import pytest
import scenes
from scipy.linalg import expm

import jax_splat as js

SIZE = {"height": 30, "width": 40}
VIEW = scenes.View(**SIZE)
move = jax.jit(js.Camera.moved)


def some_camera():
    return scenes.camera(scenes.random_camera(np.random.default_rng(0), VIEW), VIEW)


def pixel_of(point, camera):
    x, y, z, _ = np.asarray(camera.camera_from_world) @ [*point, 1]
    assert z > 0
    return np.asarray(camera.focal) * [x / z, y / z] + np.asarray(camera.center)


def generator(twist):
    x, y, z = twist[3:]
    return np.array([[0, -z, y, twist[0]], [z, 0, -x, twist[1]], [-y, x, 0, twist[2]], [0] * 4])


def assert_rigid(pose):
    pose = np.asarray(pose, float)
    np.testing.assert_allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-6)
    assert np.linalg.det(pose[:3, :3]) > 0
    np.testing.assert_array_equal(pose[3], [0, 0, 0, 1])


def test_look_at_has_x_right_y_down_and_a_vertical_field_of_view():
    camera = js.Camera.look_at((0, 0, 5), (0, 0, 0), (0, 1, 0), fov_degrees=90, **SIZE)
    np.testing.assert_allclose(pixel_of((0, 5, 0), camera), [20, 0], atol=1e-4)
    np.testing.assert_allclose(pixel_of((5, 0, 0), camera), [35, 15], atol=1e-4)


@pytest.mark.parametrize("up", [(0.3, -2, 0.1), (-3, 1, -2)], ids=["oblique", "along the view"])
def test_look_at_stands_at_the_eye_and_centres_the_target(up):
    eye, target = (1, 2, 3), (-2, 3, 1)
    camera = js.Camera.look_at(eye, target, up, fov_degrees=50, **SIZE)
    assert_rigid(camera.camera_from_world)
    np.testing.assert_allclose(np.linalg.inv(camera.camera_from_world)[:3, 3], eye, atol=1e-5)
    np.testing.assert_allclose(pixel_of(target, camera), [20, 15], atol=1e-4)


def test_look_at_with_many_eyes_equals_a_stack_of_cameras():
    def look(eye):
        return js.Camera.look_at(eye, (0, 0, 0), (0, -1, 0), fov_degrees=50, **SIZE)

    eyes = np.random.default_rng(0).normal(size=(3, 3))
    wanted = jax.tree.leaves(js.stack(look(eye) for eye in eyes))
    for batched in (jax.jit(look)(eyes), jax.jit(jax.vmap(look))(eyes)):
        for got, leaf in zip(jax.tree.leaves(batched), wanted, strict=True):
            assert scenes.relative_error(got, leaf) < 1e-6


@pytest.mark.parametrize(
    ("name", "value"),
    [("eye", (0, 0, 0)), ("eye", (1, 2)), ("up", (0, 0, 0)), ("fov_degrees", 180)],
)
def test_look_at_refuses_what_defines_no_camera(name, value):
    arguments = {"eye": (0, 0, 5), "target": (0, 0, 0), "up": (0, 1, 0), "fov_degrees": 50}
    with pytest.raises(ValueError, match=name):
        js.Camera.look_at(**arguments | {name: value}, **SIZE)


@pytest.mark.parametrize("angle", [0, 1e-6, 1e-2, 0.29, 0.31, 3.0])
def test_moved_follows_the_matrix_exponential_along_the_cameras_own_axes(angle):
    camera = some_camera()
    twist = np.array([0.5, -1, 2, *(angle * np.array([2, -1, 2]) / 3)])
    world_from_camera = np.linalg.inv(np.float64(camera.camera_from_world)) @ expm(generator(twist))
    got = move(camera, twist)
    np.testing.assert_allclose(got.camera_from_world, np.linalg.inv(world_from_camera), atol=5e-6)
    np.testing.assert_array_equal(got.focal, camera.focal)
    np.testing.assert_array_equal(got.center, camera.center)


def test_moved_has_the_right_derivative_at_zero():
    camera = some_camera()
    got = jax.jit(jax.jacrev(lambda twist: camera.moved(twist).camera_from_world))(np.zeros(6))
    pose = np.asarray(camera.camera_from_world)
    wanted = np.stack([-generator(axis) @ pose for axis in np.eye(6)], axis=-1)
    np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_moved_by_many_twists_is_ready_for_vmap():
    camera, twists = some_camera(), np.random.default_rng(0).normal(size=(3, 6))
    wanted = jax.tree.leaves(js.stack(move(camera, twist) for twist in twists))
    for got, leaf in zip(jax.tree.leaves(move(camera, twists)), wanted, strict=True):
        assert scenes.relative_error(got, leaf) < 1e-6
