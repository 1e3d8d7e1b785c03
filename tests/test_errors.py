"""Mistakes raise while tracing, and the message names the argument, what it got and what to do."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 7, VIEW)
HARMONIC_INPUTS = scenes.random_inputs(0, 7, VIEW, degree=1)
FIELDS = sorted(INPUTS | HARMONIC_INPUTS)


def raises(kind, *phrases):
    """Expects a message that holds every phrase."""
    return pytest.raises(kind, match="".join(f"(?=.*{re.escape(phrase)})" for phrase in phrases))


def inputs_with(field):
    return INPUTS if field in INPUTS else HARMONIC_INPUTS


def trace(inputs):
    return jax.eval_shape(lambda x: scenes.render(x, VIEW), inputs)


def scene_and_camera():
    return scenes.gaussians(INPUTS), scenes.camera(INPUTS, VIEW)


@pytest.mark.parametrize(
    ("field", "shape"),
    [
        ("means", [7, 2]),
        ("log_scales", [6, 3]),
        ("log_scales", [7]),
        ("quats", [7, 3]),
        ("opacity_logits", [7, 1]),
        ("colors", [8, 3]),
        ("base", [7, 4]),
        ("rest", [7, 4, 3]),
        ("rest", [6, 3, 3]),
        ("camera_from_world", [3, 4]),
        ("focal", []),
        ("center", [3]),
        ("background", [4]),
    ],
)
def test_wrong_shape_is_refused(field, shape):
    with raises(ValueError, field, str(shape), "pass"):
        trace(inputs_with(field) | {field: np.ones(shape, np.float32)})


@pytest.mark.parametrize("field", ["log_scales", "quats", "opacity_logits", "colors"])
def test_wrong_shape_that_bypassed_the_constructor_is_refused(field):
    scene, camera = scene_and_camera()
    short = eqx.tree_at(lambda s: getattr(s, field), scene, INPUTS[field][:5])
    with raises(ValueError, field, "[5", "pass"):
        jax.eval_shape(js.render, short, camera)


@pytest.mark.parametrize("field", FIELDS)
def test_batch_axis_without_vmap_is_refused(field):
    inputs = inputs_with(field)
    with raises(ValueError, field, "8", "jax.vmap"):
        trace(inputs | {field: np.stack([inputs[field]] * 8)})


@pytest.mark.parametrize("function", [js.render, js.project])
def test_stacked_cameras_without_vmap_are_refused(function):
    scene, camera = scene_and_camera()
    with raises(ValueError, "8 cameras", "jax.vmap"):
        jax.eval_shape(function, scene, js.stack([camera] * 8))


def test_list_of_cameras_is_refused():
    scene, camera = scene_and_camera()
    with raises(TypeError, "camera", "list", "stack", "jax.vmap"):
        js.render(scene, [camera, camera])


def test_arguments_of_the_wrong_kind_are_refused():
    scene, camera = scene_and_camera()
    with raises(TypeError, "gaussians", "Camera", "Gaussians"):
        js.render(camera, scene)
    with raises(TypeError, "options", "dict", "Options"):
        js.render(scene, camera, options={"near": 1.0})
    with raises(TypeError, "splats", "Gaussians", "Splats"):
        js.rasterize(scene, height=4, width=4)


@pytest.mark.parametrize("field", ["means", "colors", "rest", "camera_from_world"])
def test_integer_array_is_refused(field):
    inputs = inputs_with(field)
    with raises(TypeError, field, "int32", "astype"):
        trace(inputs | {field: inputs[field].astype(np.int32)})


@pytest.mark.parametrize("field", FIELDS)
def test_real_float64_array_is_refused(field):
    inputs = inputs_with(field)
    with jax.enable_x64(True), raises(TypeError, field, "float64", "astype(jnp.float32)"):
        trace(inputs | {field: inputs[field].astype(np.float64)})


def test_numpy_float64_is_taken_as_float32():
    wide = {name: value.astype(np.float64) for name, value in INPUTS.items()}
    scenes.assert_identical(scenes.draw(wide, VIEW), scenes.draw(INPUTS, VIEW))


def test_splats_of_the_wrong_shape_or_type_are_refused():
    splats = js.project(*scene_and_camera())
    with raises(ValueError, "conics", "[7, 2]", "pass"):
        js.rasterize(eqx.tree_at(lambda s: s.conics, splats, splats.means), height=4, width=4)
    with raises(TypeError, "radii", "float32", "int32"):
        js.rasterize(eqx.tree_at(lambda s: s.radii, splats, splats.means), height=4, width=4)


def abstract_inputs(count):
    return {
        name: jax.ShapeDtypeStruct((count, *value.shape[1:]), np.float32)
        if name in scenes.ROW_FIELDS
        else value
        for name, value in INPUTS.items()
    }


def test_sizes_at_the_limits_are_accepted():
    view = scenes.View(16_384, 16_384)
    out = jax.eval_shape(lambda x: scenes.render(x, view), abstract_inputs(2**28))
    assert out.image.shape == (16_384, 16_384, 3)
    assert js.plan(2**28, 16_384, 16_384).capacity >= 2**28


@pytest.mark.parametrize("function", [scenes.render, scenes.project])
def test_too_many_gaussians_are_refused(function):
    with raises(ValueError, "268,435,457", "268,435,456"):
        jax.eval_shape(lambda x: function(x, VIEW), abstract_inputs(2**28 + 1))


@pytest.mark.parametrize("side", ["height", "width"])
@pytest.mark.parametrize(
    ("value", "kind", "shown"),
    [(16_385, ValueError, "16,384"), (0, ValueError, "0"), (32.0, TypeError, "32.0")],
)
def test_bad_image_size_is_refused(side, value, kind, shown):
    size = {"height": 8, "width": 8} | {side: value}
    splats = js.project(*scene_and_camera())
    with raises(kind, side, shown, "pass"):
        js.Camera(np.eye(4), (1, 1), (0, 0), **size)
    with raises(kind, side, shown, "pass"):
        js.rasterize(splats, **size)
    with raises(kind, side, shown, "pass"):
        js.plan(10, **size)


@pytest.mark.parametrize("count", [-1, 2**28 + 1])
def test_plan_refuses_a_count_out_of_range(count):
    with raises(ValueError, "number of Gaussians", f"{count:,}", "pass"):
        js.plan(count, 8, 8)


def test_traced_size_or_option_is_refused():
    with raises(TypeError, "height", "traced", "Python int"):
        jax.eval_shape(lambda h: js.Camera(jnp.eye(4), (1, 1), (0, 0), h, 8), 8)
    with raises(TypeError, "near", "traced", "Python float"):
        jax.eval_shape(lambda near: js.Options(near=near), 0.1)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("near", 2e10, ValueError),
        ("far", float("nan"), ValueError),
        ("blur", -0.1, ValueError),
        ("max_alpha", 0.0, ValueError),
        ("max_alpha", 1.5, ValueError),
        ("capacity", -1, ValueError),
        ("capacity", 2.5, TypeError),
        ("antialias", "yes", TypeError),
    ],
)
def test_bad_option_is_refused(name, value, kind):
    with raises(kind, name, str(value), "pass"):
        js.Options(**{name: value})


def test_unknown_lens_is_refused():
    with raises(ValueError, "model", "'opencv'", "'pinhole'"):
        js.Camera(np.eye(4), (1, 1), (0, 0), 8, 8, "opencv")


@pytest.mark.parametrize("function", [scenes.render, scenes.project])
@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [("depth", "mean", "'median'"), ("depth", True, "'center'"), ("normal", "yes", "True")],
)
def test_unknown_output_is_refused(function, name, value, remedy):
    with raises((TypeError, ValueError), name, repr(value), remedy):
        jax.eval_shape(lambda: function(INPUTS, VIEW._replace(**{name: value})))


@pytest.mark.parametrize("channels", [0, 513])
def test_channel_count_out_of_range_is_refused(channels):
    with raises(ValueError, "colors", str(channels), "pass"):
        trace(scenes.random_inputs(0, 7, VIEW, channels=channels))
    with raises(ValueError, "channels", str(channels), "pass"):
        js.plan(7, 8, 8, channels=channels)


def test_background_must_have_as_many_channels_as_the_colours():
    with raises(ValueError, "background", "[3]", "[5]"):
        trace(INPUTS | {"colors": np.ones((7, 5), np.float32)})


@pytest.mark.parametrize(
    ("name", "value", "missing"),
    [
        ("depth", "surface", "depth_slopes"),
        ("depth", "median", "depth_slopes"),
        ("normal", True, "normals"),
    ],
)
def test_rasterize_refuses_an_output_that_project_was_not_asked_for(name, value, missing):
    splats = js.project(*scene_and_camera())
    with raises(ValueError, missing, "project"):
        js.rasterize(splats, height=4, width=4, **{name: value})


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("height", 0, ValueError),
        ("width", 16_385, ValueError),
        ("width", 4.0, TypeError),
        ("top", 1.5, TypeError),
        ("left", np.float32(1.5), TypeError),
        ("top", np.arange(3), ValueError),
    ],
)
def test_bad_window_is_refused(name, value, kind):
    fields = {"top": 0, "left": 0, "height": 4, "width": 4} | {name: value}
    with raises(kind, name):
        jax.eval_shape(lambda: js.render(*scene_and_camera(), window=js.Window(**fields)))


def test_window_of_the_wrong_kind_or_of_a_traced_size_is_refused():
    with raises(TypeError, "window", "tuple", "Window"):
        js.render(*scene_and_camera(), window=(0, 0, 4, 4))
    with raises(TypeError, "height", "traced", "Python int"):
        jax.eval_shape(lambda height: js.Window(0, 0, height, 4), 4)


def test_render_deferred_refuses_cameras_that_are_not_one_stack():
    scene, camera = scene_and_camera()
    cameras = js.stack([camera] * 2)
    with raises(TypeError, "cameras", "list", "stack"):
        js.render_deferred(scene, [camera] * 2)
    with raises(ValueError, "cameras", "[4, 4]", "stack"):
        js.render_deferred(scene, camera)
    with raises(ValueError, "cameras", "[3, 2, 4, 4]", "jax.vmap"):
        js.render_deferred(scene, js.stack([cameras] * 3))
    with raises(ValueError, "cameras.focal", "[2]", "[2, 2]"):
        js.render_deferred(scene, eqx.tree_at(lambda c: c.focal, cameras, camera.focal))
    with raises(ValueError, "3 scenes", "jax.vmap"):
        js.render_deferred(js.stack([scene] * 3), cameras)


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("patch_size", 0, "0"),
        ("patch_size", (4, 4), "(4, 4)"),
        ("background", np.ones((3, 3)), "[2, C]"),
        ("background", np.ones((2, 4)), "[4]"),
        ("depth", "mean", "'mean'"),
        ("options", {}, "dict"),
        ("window", (0, 0, 4, 4), "tuple"),
    ],
)
def test_render_deferred_refuses_a_bad_keyword(name, value, shown):
    scene, camera = scene_and_camera()
    with raises((TypeError, ValueError), name, shown, "pass"):
        js.render_deferred(scene, js.stack([camera] * 2), **{name: value})
