"""A bad row is skipped, gets zero gradient, is counted, and changes nothing else."""

import jax
import numpy as np
import pytest
import scenes
from reference import ROW_FIELDS

VIEW = scenes.View()
COUNT = 131
BAD = np.array([0, 31, 32, 77, COUNT - 1])
GOOD = np.setdiff1d(np.arange(COUNT), BAD)

# A field, the part of each bad row to overwrite, and the value.
DEFECTS = {
    "NaN mean": ("means", (1,), np.nan),
    "NaN scale": ("log_scales", (2,), np.nan),
    "infinite scale": ("log_scales", (0,), np.inf),
    "overflowing scale": ("log_scales", (1,), 80),
    "NaN quaternion": ("quats", (3,), np.nan),
    "infinite quaternion": ("quats", (0,), np.inf),
    "zero quaternion": ("quats", (), 0),
    "NaN logit": ("opacity_logits", (), np.nan),
    "NaN colour": ("colors", (2,), np.nan),
    "infinite colour": ("colors", (0,), -np.inf),
    "NaN base": ("base", (1,), np.nan),
    "infinite base": ("base", (1,), np.inf),
    "NaN in the last harmonic": ("rest", (14, 2), np.nan),
}


def spoiled(field, part, value):
    """The bad rows would otherwise be in plain sight."""
    inputs = scenes.random_inputs(0, COUNT, VIEW, degree=None if field == "colors" else 3)
    inputs["means"][BAD] *= 0.1
    inputs["opacity_logits"][BAD] = 1
    inputs[field][(BAD, *part)] = value
    return inputs


def assert_bad_rows_are_skipped(inputs):
    cotangents = scenes.cotangents(VIEW)
    outputs, gradients = jax.device_get(scenes.draw_with_gradients(inputs, VIEW, cotangents))
    without = scenes.draw_with_gradients(scenes.take_rows(inputs, GOOD), VIEW, cotangents)
    scenes.assert_same_run((outputs, scenes.take_rows(gradients, GOOD)), without)
    for name in set(ROW_FIELDS) & set(inputs):
        np.testing.assert_array_equal(gradients[name][BAD], 0, err_msg=name)


@pytest.mark.parametrize("defect", DEFECTS)
def test_bad_rows_are_skipped_and_counted(defect):
    inputs = spoiled(*DEFECTS[defect])
    assert_bad_rows_are_skipped(inputs)
    stats = scenes.render(inputs, VIEW).stats
    without = scenes.render(scenes.take_rows(inputs, GOOD), VIEW).stats
    assert (stats.invalid, without.invalid) == (len(BAD), 0)
    assert (stats.visible, stats.wanted_capacity) == (without.visible, without.wanted_capacity)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 3e38])
def test_means_at_infinity_are_skipped(value):
    assert_bad_rows_are_skipped(spoiled("means", (0,), value))


@pytest.mark.parametrize("defect", DEFECTS)
def test_project_zeroes_bad_rows_and_rasterize_counts_them(defect):
    splats = scenes.project(spoiled(*DEFECTS[defect]), VIEW)
    for name in ("means", "conics", "opacities", "colors", "depths", "radii"):
        field = np.asarray(getattr(splats, name))
        np.testing.assert_array_equal(field[BAD], 0, err_msg=name)
        assert np.isfinite(field).all(), name
    assert scenes.rasterize(splats, None, VIEW).stats.invalid == len(BAD)


@pytest.mark.parametrize("defect", ["NaN colour", "NaN in the last harmonic"])
@pytest.mark.parametrize("place", [(0, 0, -3), (40, 0, 3)], ids=["behind", "beside"])
def test_colours_of_culled_rows_are_not_examined(defect, place):
    inputs = spoiled(*DEFECTS[defect])
    inputs["means"][BAD] = (np.linalg.inv(inputs["camera_from_world"]) @ [*place, 1])[:3]
    assert_bad_rows_are_skipped(inputs)
    assert scenes.render(inputs, VIEW).stats.invalid == 0


@pytest.mark.parametrize("defect", ["NaN scale", "zero quaternion", "NaN logit"])
def test_other_defects_are_counted_behind_the_camera_too(defect):
    inputs = spoiled(*DEFECTS[defect])
    inputs["means"][BAD] = (np.linalg.inv(inputs["camera_from_world"]) @ [0, 0, -3, 1])[:3]
    assert scenes.render(inputs, VIEW).stats.invalid == len(BAD)


def test_camera_of_nans_spoils_no_other_view_and_no_shared_gradient():
    inputs = scenes.random_inputs(0, COUNT, VIEW, degree=3)
    pose = inputs.pop("camera_from_world")
    cotangents = scenes.cotangents(VIEW)

    def both_views(x):
        poses = np.stack([np.full_like(pose, np.nan), pose])
        return jax.vmap(lambda p: scenes.draw(x | {"camera_from_world": p}, VIEW))(poses)

    twice = {name: np.stack([value, value]) for name, value in cotangents.items()}
    outputs, gradients = jax.jit(lambda x: scenes.with_gradients(both_views, x, twice))(inputs)
    alone = scenes.draw_with_gradients(inputs | {"camera_from_world": pose}, VIEW, cotangents)
    assert not np.any(outputs["alpha"][0])
    np.testing.assert_array_equal(outputs["image"][1], alone[0]["image"])
    for name in set(inputs) - {"background"}:
        assert scenes.relative_error(gradients[name], alone[1][name]) < scenes.SUMMATION_ERROR
