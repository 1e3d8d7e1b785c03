"""`Camera.project` and `Camera.rays`, and what carries a distortion and a shutter along."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jax_splat as js
from jax_splat._geometry.padding import padded_sizes

RATIONAL = (0.3, -0.1, 0.002, -0.003, 0.2, 0.5, -0.2, 0.4)
FISHEYE = (0.04, -0.008, 0.002, -0.0001)
SHUTTER = (0.1, 0.05, -0.05, 0.03, 0.08, -0.02)
# The model, its distortion, and COLMAP's name for the two.
LENSES = [
    ("pinhole", None, "PINHOLE"),
    ("pinhole", (-0.2, 0.05, 0.002, -0.003), "OPENCV"),
    ("pinhole", RATIONAL, "FULL_OPENCV"),
    ("fisheye", FISHEYE, "OPENCV_FISHEYE"),
]
POINTS = np.random.default_rng(0).uniform((-2, -1.5, 2.5), (2, 1.5, 5), (200, 3)).astype("f4")
move = jax.jit(js.Camera.moved)


def small(model="pinhole", distortion=None, shutter=None, focal=(20, 22)):
    return js.Camera(np.eye(4, dtype="f4"), focal, (16.5, 11.5), 24, 32, model, distortion, shutter)


def large(model, distortion):
    pose = move(small(), np.array([0.1, -0.2, 0.1, 0.05, -0.1, 0.3])).camera_from_world
    return js.Camera(pose, (900, 920), (950, 545), 1080, 1920, model, distortion)


def in_frame(camera):
    pose = np.float64(camera.camera_from_world)
    return POINTS @ pose[:3, :3].T + pose[:3, 3]


def pixel_centers(camera):
    return np.stack(np.indices((camera.height, camera.width))[::-1], axis=-1) + 0.5


@pytest.mark.parametrize(("model", "distortion", "name"), LENSES)
def test_project_agrees_with_pycolmap(model, distortion, name):
    pycolmap = pytest.importorskip("pycolmap")
    camera, parameters = large(model, distortion), [900, 920, 950, 545, *(distortion or ())]
    theirs = pycolmap.Camera(model=name, width=1920, height=1080, params=parameters)
    wanted = theirs.img_from_cam(in_frame(camera))
    np.testing.assert_allclose(camera.project(POINTS), wanted, rtol=0, atol=1e-3)


def test_a_panorama_agrees_with_pycolmap_all_around():
    pycolmap = pytest.importorskip("pycolmap")
    theirs = pycolmap.Camera(model="EQUIRECTANGULAR", width=2000, height=1000, params=[2000, 1000])
    camera = js.Camera.look_at(
        (0, 0, 0),
        (0, 0, 1),
        (0, -1, 0),
        fov_degrees=180,
        height=1000,
        width=2000,
        model="equirectangular",
    )
    points = np.random.default_rng(0).normal(size=(200, 3)).astype("f4")
    wanted = theirs.img_from_cam(np.float64(points))
    np.testing.assert_allclose(camera.project(points), wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "distortion"), [*(lens[:2] for lens in LENSES[1:]), ("pinhole", RATIONAL[:5])]
)
def test_project_agrees_with_opencv(model, distortion):
    cv2 = pytest.importorskip("cv2")
    camera, zero = large(model, distortion), np.zeros(3)
    project = (cv2.fisheye if model == "fisheye" else cv2).projectPoints
    intrinsics = np.float64(camera.intrinsics), np.array(distortion)
    wanted = project(in_frame(camera)[None], zero, zero, *intrinsics)[0].reshape(-1, 2)
    np.testing.assert_allclose(camera.project(POINTS), wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "distortion", "focal"),
    [
        ("pinhole", None, 20),
        ("pinhole", RATIONAL, 8),
        ("fisheye", FISHEYE, 8),
        ("equirectangular", None, 8),
    ],
)
def test_each_ray_is_of_unit_length_and_lands_on_its_pixel(model, distortion, focal):
    camera = small(model, distortion, focal=(focal, focal))
    rays = camera.rays()
    np.testing.assert_allclose(np.linalg.norm(rays, axis=-1), 1, atol=1e-6)
    np.testing.assert_allclose(camera.project(3 * rays), pixel_centers(camera), atol=1e-4)


def test_an_orthographic_camera_looks_along_z():
    camera = small("orthographic")
    np.testing.assert_array_equal(camera.rays(), np.broadcast_to([0, 0, 1], (24, 32, 3)))
    np.testing.assert_allclose(camera.project([0.5, -1, -7]), [26.5, -10.5])


# r·(1 − r²/3) peaks at r = 1, with 2/3. 1 − r²/4 in the divisor is zero at r = 2.
@pytest.mark.parametrize(
    ("model", "distortion", "fold", "reach"),
    [
        ("pinhole", (-1 / 3, 0, 0, 0, 0, 0, 0, 0), 1, 2 / 3),
        ("pinhole", (0, 0, 0, 0, 0, -1 / 4, 0, 0), 2, np.inf),
        ("fisheye", (-1 / 3, 0, 0, 0), np.tan(1), 2 / 3),
    ],
)
def test_nothing_lies_beyond_the_fold(model, distortion, fold, reach):
    camera = small(model, distortion)
    pixels = camera.project([[0.6 * r, 0.8 * r, 1] for r in fold * np.array([0.9999, 1.0001, 3])])
    assert np.isnan(pixels).tolist() == [[False] * 2, [True] * 2, [True] * 2]
    radii = np.linalg.norm((pixel_centers(camera) - camera.center) / camera.focal, axis=-1)
    np.testing.assert_array_equal(np.any(camera.rays(), axis=-1), radii < reach)


def test_a_polynomial_that_rises_again_stays_folded():
    # 1 − 1.5r² + 0.5r⁴, the slope, is negative from r = 1 to √2.
    assert np.isnan(small(distortion=(-0.5, 0.1, 0, 0)).project([2, 0, 1])).all()


@pytest.mark.parametrize(
    ("model", "distortion", "lands"),
    [
        ("pinhole", RATIONAL, [True, False, False, False]),
        ("fisheye", (0, 0, 0, 0), [True, False, False, True]),
        ("equirectangular", None, [True, False, True, True]),
    ],
)
def test_the_axis_the_centre_and_a_pole_have_finite_gradients(model, distortion, lands):
    points = np.array([[0, 0, 1], [0, 0, 0], [0, 0, -1], [0, 1, 0]], "f4")
    camera = small(model, distortion, focal=(3, 3))
    pixels, pull_back = jax.vjp(js.Camera.project, camera, points)
    assert np.isfinite(pixels).all(axis=1).tolist() == lands
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(pull_back(jnp.ones((4, 2)))))


def test_pixels_with_no_ray_have_finite_gradients():
    gradient = jax.grad(lambda camera: camera.rays().sum())(small("fisheye", (-1 / 3, 0, 0, 0)))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


# The second tilts so fast that iterating alone would swing between the top row and the bottom.
@pytest.mark.parametrize("shutter", [SHUTTER, (0, 0, 0, -0.7, 0, 0)])
def test_with_a_shutter_a_point_is_seen_from_the_pose_of_its_own_row(shutter):
    camera = small(distortion=RATIONAL, shutter=shutter, focal=(40, 40))
    pixels = camera.project(POINTS)
    times = np.clip(pixels[:, 1] / 24, 0, 1) - 0.5
    assert np.ptp(times) > 0.5
    still = move(dataclasses.replace(camera, shutter=None), times[:, None] * camera.shutter)
    np.testing.assert_allclose(pixels, jax.vmap(js.Camera.project)(still, POINTS), atol=1e-4)


@pytest.mark.parametrize("method", [lambda camera: camera.project(POINTS[:5]), js.Camera.rays])
def test_derivatives_agree_with_finite_differences(method):
    with jax.enable_x64():
        camera = jax.tree.map(jnp.float64, small(distortion=RATIONAL, shutter=SHUTTER))
        check_grads(jax.jit(method), (camera,), 1, ["rev"], eps=1e-5, atol=1e-3, rtol=1e-3)


def test_a_transformed_camera_sees_transformed_points_where_it_saw_them():
    camera = small(distortion=RATIONAL, shutter=SHUTTER)
    carried = js.transform(camera, rotation=(0, 0, 0, 1), translation=(1, 2, 3), scale=5)
    points = 5 * POINTS * np.float32([-1, -1, 1]) + np.float32([1, 2, 3])
    np.testing.assert_allclose(carried.project(points), camera.project(POINTS), atol=1e-4)


def test_stack_pads_with_zeros_and_an_index_takes_all_fields():
    cameras = js.stack(
        [small(), small(distortion=RATIONAL[:4]), small("pinhole", RATIONAL, SHUTTER)]
    )
    np.testing.assert_allclose(cameras.distortion, [[0] * 8, RATIONAL[:4] + (0,) * 4, RATIONAL])
    np.testing.assert_allclose(cameras.shutter, [[0] * 6, [0] * 6, SHUTTER])
    np.testing.assert_allclose([*cameras[2].distortion, *cameras[2].shutter], RATIONAL + SHUTTER)


def test_batches_share_out_one_distortion_and_shutter():
    keywords = {"height": 24, "width": 32, "distortion": RATIONAL, "shutter": SHUTTER}
    poses = np.stack([np.eye(4)] * 3)
    batches = jax.eval_shape(
        lambda: (
            js.Camera.look_at(np.eye(3), (0, 0, 0), (1, 1, 1), fov_degrees=50, **keywords),
            js.Camera.from_matrices(world_from_camera=poses, intrinsics=(9, 9, 16, 12), **keywords),
            small(distortion=RATIONAL, shutter=SHUTTER).moved(np.zeros((3, 6))),
        )
    )
    assert [len(leaf) for leaf in jax.tree.leaves(batches)] == [3] * 15


def test_padding_keeps_the_height_of_a_shutter_and_the_width_of_a_panorama():
    kinds = small(), small(distortion=RATIONAL), small(shutter=SHUTTER), small("equirectangular")
    cameras = [*kinds, *(dataclasses.replace(camera, height=25, width=33) for camera in kinds)]
    groups = sorted(size.members for size in padded_sizes(cameras))
    assert groups == [(0, 4), (1, 5), (2,), (3,), (6,), (7,)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: small(distortion=(0.1, 0.2)), r"\[2\]: pass 4 or 5 or 8"),
        (lambda: small("fisheye", RATIONAL), r"\[8\]: pass 4 coefficients for a fisheye"),
        (lambda: small("equirectangular", FISHEYE), "equirectangular camera has no distortion"),
        (lambda: small(shutter=(1, 2, 3)), r"shutter has shape \[3\]"),
        (lambda: small().project([1, 2]), r"points has shape \[2\]"),
        (lambda: js.stack([small()] * 2).rays(), "2 cameras.*jax.vmap"),
    ],
)
def test_what_is_no_lens_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()
