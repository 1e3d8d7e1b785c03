"""`Camera.look_at`, `Camera.moved` and `Camera.from_matrices`."""

import jax
import numpy as np
import pytest
import scenes
from scipy.linalg import expm

import jax_splat as js

SIZE = {"height": 30, "width": 40}
VIEW = scenes.View(**SIZE)
K = np.array([[50.0, 0, 21], [0, 60, 12], [0, 0, 1]])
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


@pytest.mark.parametrize(
    ("model", "fov", "focal"), [("fisheye", 180, 15 / (np.pi / 2)), ("orthographic", 90, 15 / 5)]
)
def test_look_at_puts_the_edge_of_the_field_of_view_on_the_edge_of_the_image(model, fov, focal):
    camera = js.Camera.look_at(
        (0, 0, 5), (0, 0, 0), (0, 1, 0), fov_degrees=fov, model=model, **SIZE
    )
    assert camera.model == model
    np.testing.assert_allclose(camera.focal, focal, rtol=1e-6)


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


@pytest.mark.parametrize(
    ("intrinsics", "normalized"),
    [
        (K, False),
        ((50, 60, 21, 12), False),
        (K / [[40], [30], [1]], True),
        ((1.25, 2, 0.525, 0.4), True),
    ],
)
def test_from_matrices_reads_each_kind_of_intrinsics(intrinsics, normalized):
    camera = js.Camera.from_matrices(
        camera_from_world=np.eye(4), intrinsics=intrinsics, normalized=normalized, **SIZE
    )
    np.testing.assert_allclose([camera.focal, camera.center], [[50, 60], [21, 12]], rtol=1e-6)


@pytest.mark.parametrize("rows", [3, 4])
def test_from_matrices_inverts_a_batch_of_poses_that_need_not_be_rigid(rows):
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, :3] += np.random.default_rng(0).uniform(-0.4, 0.4, (2, 3, 4))
    cameras = jax.jit(
        lambda x, k: js.Camera.from_matrices(
            world_from_camera=x, intrinsics=k, model="fisheye", **SIZE
        )
    )(poses[:, :rows], K)
    np.testing.assert_allclose(cameras.camera_from_world, np.linalg.inv(poses), atol=1e-6)
    np.testing.assert_array_equal(cameras.focal, [[50, 60]] * 2)
    assert cameras.model == "fisheye"


@pytest.mark.parametrize("name", ["world_from_camera", "camera_from_world"])
def test_opengl_camera_looks_along_minus_z_with_y_up(name):
    right, up, back, eye = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0], [5, 1, 2]])
    pose = np.vstack([np.column_stack([right, up, back, eye]), [0, 0, 0, 1]])
    given = {name: pose if name == "world_from_camera" else np.linalg.inv(pose)}
    camera = js.Camera.from_matrices(**given, intrinsics=K, axes="opengl", **SIZE)
    assert_rigid(camera.camera_from_world)
    point = eye - 10 * back + 2 * right + up
    np.testing.assert_allclose(pixel_of(point, camera), [21 + 10, 12 - 6], atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"intrinsics": K + np.diag([0.5, 0], 1)}, "intrinsics.*skew of 0.5"),
        ({"intrinsics": K.T}, "intrinsics.*row"),
        ({"intrinsics": np.eye(4)}, "intrinsics.*focal length of 0"),
        ({"intrinsics": (1, 2, 3)}, r"intrinsics.*\[3\]"),
        ({"intrinsics": np.stack([K] * 3), "world_from_camera": [np.eye(4)] * 2}, r"\[3\].*\[2\]"),
        ({"world_from_camera": np.eye(3)}, r"world_from_camera.*\[3, 3\]"),
        ({"world_from_camera": np.tril(np.ones((4, 4)))}, "world_from_camera.*last column"),
        ({"world_from_camera": np.zeros((3, 4))}, "world_from_camera is singular"),
        ({"world_from_camera": None}, "neither"),
        ({"camera_from_world": np.eye(4)}, "both"),
        ({"axes": "blender"}, "axes.*'blender'.*'opengl'"),
    ],
)
def test_from_matrices_refuses_what_it_would_misread_even_inside_jit(changes, words):
    arguments = {"world_from_camera": np.eye(4), "intrinsics": K} | changes
    with pytest.raises((TypeError, ValueError), match=words):
        jax.eval_shape(lambda: js.Camera.from_matrices(**arguments, **SIZE))
