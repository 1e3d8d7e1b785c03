"""The reference against closed forms, where gsplat's goldens say nothing."""

import expected
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

VIEW = scenes.View(15, 17, scenes.View().having(blur=0).options)
MIDDLE = (7, 8)
MIDDLE_XY = np.array([8.5, 7.5])
LENSES = ["pinhole", "orthographic", "fisheye"]
TILT = Rotation.from_euler("xy", [0.5, -0.4])


def render_all(inputs, view=VIEW, window=None):
    size = window[2:] if window else (view.height, view.width)
    cotangents = dict.fromkeys(("alpha", "center", "surface", "median"), np.ones(size))
    cotangents |= dict.fromkeys(("image", "normal"), np.ones((*size, 3)))
    return expected.render(inputs, view, cotangents, window=window, rounding=0)


def on_axis(depths, opacities):
    pixels = np.tile(MIDDLE_XY, (len(depths), 1))
    return scenes.placed(VIEW, pixels, depths, 1.0, opacities=np.array(opacities))


def tilted_disc():
    inputs = on_axis([2.0], [0.9])
    inputs["log_scales"] = np.array([[0, -0.3, -np.inf]])
    inputs["quats"] = TILT.as_quat(scalar_first=True)[None]
    inputs["focal"] = np.array([4.0, 5.0])
    return inputs


@pytest.mark.parametrize("model", LENSES)
def test_flat_gaussian_gives_its_planes_normal(model):
    got = render_all(tilted_disc(), VIEW._replace(model=model))
    drawn = got.outputs["alpha"] > 0
    assert drawn.sum() > 20
    assert np.allclose(got.outputs["normal"][drawn], -TILT.apply([0, 0, 1]))
    assert not got.outputs["normal"][~drawn].any()
    assert all(np.isfinite(gradient).all() for gradient in got.gradients.values())


def test_round_gaussians_normal_faces_the_camera():
    inputs = scenes.placed(VIEW, np.array([[12.5, 3.5]]), 2.0, 1.0)
    toward_camera = -inputs["means"][0] / np.linalg.norm(inputs["means"][0])
    assert np.allclose(render_all(inputs).outputs["normal"][3, 12], toward_camera)


def test_surface_depth_of_a_flat_gaussian_is_its_plane_under_an_orthographic_camera():
    inputs = tilted_disc()
    got = render_all(inputs, VIEW._replace(model="orthographic")).outputs
    rows, columns = np.indices(got["alpha"].shape)
    xy = (np.stack([columns, rows], axis=-1) + 0.5 - inputs["center"]) / inputs["focal"]
    normal = TILT.apply([0, 0, 1])
    plane = 2 - xy @ normal[:2] / normal[2]
    assert np.allclose(got["surface"], np.where(got["alpha"] > 0, plane, 0))
    assert np.allclose(got["median"], np.where(got["alpha"] >= 0.5, plane, 0))
    assert np.allclose(got["center"], np.where(got["alpha"] > 0, 2, 0))


def test_median_depth_is_that_of_the_gaussian_that_halves_transmittance():
    got = render_all(on_axis([4, 1, 3, 2], [0.9, 0.2, 0.2, 0.3])).outputs  # T: .8, .56, .448
    assert got["median"][MIDDLE] == pytest.approx(3)


def test_gaussian_that_would_stop_a_pixel_is_left_out_with_all_behind_it():
    got = render_all(on_axis([1, 2, 3, 4], [0.99, 0.9, 0.95, 0.1])).outputs
    assert 1 - got["alpha"][MIDDLE] == pytest.approx(0.01 * 0.1, rel=1e-4)


def test_fisheye_agrees_with_pinhole_on_its_axis():
    pinhole = render_all(tilted_disc())
    fisheye = render_all(tilted_disc(), VIEW._replace(model="fisheye"))
    scenes.assert_close(fisheye.outputs, pinhole.outputs, 1e-12)
    scenes.assert_close(fisheye.gradients, pinhole.gradients, 1e-9)


def test_window_is_a_slice_with_background_outside_the_image():
    inputs = scenes.random_inputs(0, 50, VIEW)
    full = render_all(inputs).outputs
    window = render_all(inputs, window=(-2, 10, 9, 12)).outputs
    for name, picture in full.items():
        outside = inputs["background"] if name == "image" else 0
        wanted = np.broadcast_to(outside, window[name].shape).astype(float)
        wanted[2:, :7] = picture[:7, 10:]
        assert np.allclose(window[name], wanted), name


def test_bad_rows_change_nothing_in_the_reference():
    inputs = scenes.random_inputs(0, 50, VIEW)
    inputs["means"][0] = np.nan
    inputs["quats"][1] = 0
    inputs["log_scales"][2] = 100
    inputs["colors"][3] = np.inf
    got, wanted = render_all(inputs), render_all(scenes.take_rows(inputs, np.s_[4:]))
    scenes.assert_close(got.outputs, wanted.outputs, 1e-12)
    scenes.assert_close(scenes.take_rows(got.gradients, np.s_[4:]), wanted.gradients, 1e-9)


@pytest.mark.parametrize(
    "opacities", [[1 / 255], [0.999], [0.99, 0.99]], ids=["faint", "clamp", "stop"]
)
def test_only_the_pixel_on_a_cut_off_is_left_out(opacities):
    inputs = on_axis(1 + np.arange(len(opacities)), opacities)
    assert np.argwhere(~expected.render(inputs, VIEW).compared).tolist() == [list(MIDDLE)]
