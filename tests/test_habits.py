"""Indexing, derived fields, and how results print."""

import io
import warnings

import jax
import numpy as np
import pytest
import staged
from PIL import Image

import jax_splat as js


@pytest.mark.parametrize("rows", [slice(2, 9, 3), [4, -1, 4], np.arange(12) % 5 == 0, 3, -1])
def test_a_scene_is_indexed_by_rows_as_an_array_is(rows):
    scene = staged.blobs()
    for part, whole in zip(jax.tree.leaves(scene[rows]), jax.tree.leaves(scene), strict=True):
        wanted = np.asarray(whole)[[rows] if isinstance(rows, int) else rows]
        np.testing.assert_array_equal(part, wanted, strict=True)


def test_batches_of_scenes_and_cameras_are_indexed_by_member():
    scenes, cameras = js.stack([staged.blobs(), staged.blobs(seed=1)]), staged.ring(3)
    np.testing.assert_array_equal(scenes[1].quats, staged.blobs(seed=1).quats)
    assert scenes[1].colors.rest.shape == (12, 0, 3)
    poses = np.asarray(cameras.camera_from_world)
    np.testing.assert_array_equal([camera.camera_from_world for camera in cameras], poses)
    np.testing.assert_array_equal(cameras[..., ::-2].camera_from_world, poses[::-2])
    np.testing.assert_array_equal(jax.jit(lambda i: cameras[i])(2).camera_from_world, poses[2])
    shared_lens = js.Camera(poses, (5, 6), (7, 8), 4, 4)[1]
    assert shared_lens.focal.tolist() == [5, 6] and shared_lens.height == 4


def test_a_wrong_index_is_refused_where_jax_would_clamp_it():
    scene, cameras = staged.blobs(), staged.ring(3)
    for kind, wrong in [
        (ValueError, lambda: scene[12]),
        (TypeError, lambda: scene[0, 1]),
        (TypeError, lambda: list(scene)),
        (IndexError, lambda: cameras[3]),
        (IndexError, lambda: cameras[0, 1]),
        (TypeError, lambda: cameras[0][0]),
    ]:
        with pytest.raises(kind):
            wrong()


def activated(scales, opacities):
    rows = np.ones((1, 3), "f4")
    return js.Gaussians.from_activated(rows, [scales], np.ones((1, 4), "f4"), [opacities], rows)


def test_scales_and_opacities_are_what_from_activated_took():
    scene = activated([0.1, 2, 30], 0.25)
    np.testing.assert_allclose(scene.scales, [[0.1, 2, 30]], rtol=1e-6)
    np.testing.assert_allclose(scene.opacities, [0.25], rtol=1e-6)


def test_from_activated_warns_of_logarithms_and_logits_but_not_of_rounding():
    with pytest.warns(UserWarning, match="scales has 2 value.*logarithms") as caught:
        activated([-3.0, -4.0, 0.5], 0.5)
    assert caught[0].filename == __file__
    for logit in (-2.0, 3.0):
        with pytest.warns(UserWarning, match="opacities has 1 value.*logits"):
            jax.eval_shape(lambda logit=logit: activated([1.0, 1.0, 1.0], logit))
    with warnings.catch_warnings(action="error"):
        activated([0, -1e-6, 1e4], 1 + 1e-6)
        jax.eval_shape(activated, [-3.0, -4.0, -5.0], 3.0)


def test_a_camera_gives_back_its_position_and_intrinsics():
    poses = np.array([[[0, 0, 2, 1], [0, 2, 0, -4], [-2, 0, 0, 7]], np.eye(4)[:3]], "f4")
    matrix = np.array([[50, 0, 16], [0, 60, 12], [0, 0, 1]], "f4")
    cameras = js.Camera.from_matrices(
        world_from_camera=poses, intrinsics=matrix, height=24, width=32
    )
    np.testing.assert_allclose(cameras.position, [[1, -4, 7], [0, 0, 0]], atol=1e-6)
    np.testing.assert_array_equal(cameras.intrinsics, [matrix, matrix])


def shown(image):
    png = js.Rendering(image, None, None, None, None)._repr_png_()
    return np.asarray(Image.open(io.BytesIO(png)))


def test_a_notebook_shows_a_rendering_as_its_picture():
    levels = np.random.default_rng(0).integers(256, size=(3, 4, 5, 6))
    np.testing.assert_array_equal(shown(levels[0] / 255), levels[0, ..., :3])
    np.testing.assert_array_equal(
        shown(levels[0, ..., :1] / 255), levels[0, ..., [0] * 3].transpose(1, 2, 0)
    )
    sheet = shown(levels / 255)
    assert sheet.shape == (8, 10, 3)
    np.testing.assert_array_equal(sheet[4:, :5], levels[2, ..., :3])
    assert jax.eval_shape(staged.draw, staged.blobs(), staged.ring(3))._repr_png_() is None


def test_stats_print_their_numbers_where_they_have_any():
    stats = js.Stats(*jax.device_put([np.int32(12), np.int32(0), np.array([3, 4])]))
    assert str(stats) == "Stats(visible=12, invalid=0, wanted_capacity=[3 4])"
    printed = []
    jax.eval_shape(lambda traced: printed.append(repr(traced)), stats)
    assert "visible=i32[]" in printed[0]
