"""`render_additive` against GSASR's own results and a dense reference."""

import math

import additive_reference as additive
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from additive_reference import COUNT, FIELDS, SIZE

import jax_splat as js
from jax_splat._ffi import native

COTANGENT = additive.random_cotangent(*SIZE, 3)


@pytest.mark.parametrize("name", ["additive", "additive_dmax"])
def test_kernels_and_reference_match_gsasr(shared, name):
    with np.load(shared / "goldens" / f"{name}.npz") as archive:
        golden = dict(archive)
    inputs = {field: golden[field] for field in FIELDS}
    wanted = golden["image"], {field: golden[f"grad_{field}"] for field in FIELDS}
    arguments = inputs, golden["cotangent_image"], float(golden["dmax"]), golden["image"].shape[:2]
    additive.assert_matches(additive.dense(*arguments), wanted)
    additive.assert_matches(additive.draw_with_gradients(*arguments), wanted)


@pytest.mark.sanitizer
@pytest.mark.parametrize("dmax", [math.inf, 0.21])
def test_small_and_large_gaussians_match_the_reference(dmax):
    additive.assert_draws_as_dense(additive.random_inputs(0), dmax)


@pytest.mark.parametrize("pixels", [(0.05, 0.3), (50, 500), (1e4, 1e6)])
def test_sizes_from_far_below_a_pixel_to_far_above_the_image(pixels):
    additive.assert_draws_as_dense(additive.random_inputs(1, pixels=pixels))


def test_needles_with_rho_near_one():
    inputs = additive.random_inputs(2, pixels=(5, 40))
    inputs["sigmas"][:, 2] = np.resize([0.999, -0.999, 0.9999, -0.9999], COUNT)
    additive.assert_draws_as_dense(inputs)


def test_the_widest_and_narrowest_that_float32_holds():
    inputs = additive.random_inputs(3)
    inputs["sigmas"][:4, :2] = [[3e38, 3e38], [1e30, 0.1], [1e-30, 1e-30], [0.1, 1e-30]]
    inputs["coords"][[1, 4, 5], 0] = [1e30, 3e38, -1e20]
    additive.assert_draws_as_dense(inputs, math.inf)


def test_a_thin_gaussian_far_along_the_widest_image_keeps_its_place():
    # There float32 holds a position to a thousandth of a pixel, which is σ.
    size = (2, 16_384)
    inputs = additive.random_inputs(4, 24, pixels=(1e-3, 2e-3), size=size)
    inputs["coords"][:] = np.column_stack([additive.positions(size[1])[-384::16], np.ones(24)])
    cotangent = additive.random_cotangent(*size, 3)
    image, _ = additive.draw_with_gradients(inputs, cotangent, size=size)
    wanted, _ = additive.dense(inputs, cotangent, size=size)
    assert np.abs(wanted).max() > 1
    assert scenes.relative_error(image, wanted) < 1e-4


def test_a_thousand_faint_gaussians_on_one_pixel_add_up_to_one():
    rows = {"sigmas": [1e-4, 1e-4, 0], "coords": [0.5, -0.5], "colors": [0.001]}
    inputs = {name: np.tile(np.float32(row), (1000, 1)) for name, row in rows.items()}
    wanted = np.zeros((9, 9, 1))
    wanted[2, 6] = 1
    np.testing.assert_allclose(additive.draw(inputs, size=(9, 9)), wanted, rtol=2e-5)


def test_weights_are_kept_down_to_a_millionth():
    inputs = additive.random_inputs(5)
    inputs["colors"][:] = 0
    inputs["colors"][0], inputs["sigmas"][0], inputs["coords"][0] = 1, (0.15, 0.1, 0.6), 0.03
    image, _ = additive.draw_with_gradients(inputs, COTANGENT)
    wanted, _ = additive.dense(inputs, COTANGENT)
    assert np.any((wanted > 1e-6) & (wanted < 1.2e-6))
    np.testing.assert_allclose(np.asarray(image)[wanted >= 1e-6], wanted[wanted >= 1e-6], rtol=1e-4)


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_a_pixel_exactly_dmax_away_is_decided_in_float32_as_gsasr_does(steps):
    random = np.random.default_rng(6)
    x, y = (np.float32(additive.positions(side)) for side in SIZE[::-1])
    inputs = {
        "sigmas": np.tile(np.float32([1e6, 1e6, 0]), (COUNT, 1)),
        "coords": np.column_stack([random.choice(x, COUNT), random.choice(y, COUNT)]),
        "colors": np.ones((COUNT, 3), np.float32),
    }
    dmax = np.float32(steps * 2 / (SIZE[1] - 1))
    near_x, near_y = (np.abs(at - inputs["coords"][:, [i]]) <= dmax for i, at in enumerate((x, y)))
    image, gradients = additive.draw_with_gradients(inputs, np.ones_like(COTANGENT), float(dmax))
    np.testing.assert_allclose(image[..., 0], np.float64(near_y.T) @ near_x, rtol=1e-5)
    np.testing.assert_allclose(gradients["colors"][:, 0], near_x.sum(1) * near_y.sum(1), rtol=1e-5)


@pytest.mark.parametrize("size", [(1, 37), (37, 1), (1, 1)])
def test_a_side_of_one_pixel_sits_at_zero(size):
    additive.assert_draws_as_dense(additive.random_inputs(7, 40, size=size), 0.8, size)


def test_no_gaussians_give_zeros():
    image, gradients = additive.draw_with_gradients(additive.random_inputs(0, 0), COTANGENT)
    np.testing.assert_array_equal(image, np.zeros((*SIZE, 3)))
    assert [gradients[name].shape for name in FIELDS] == [(0, 3), (0, 2), (0, 3)]


def test_thousands_of_gaussians_in_one_list():
    size = (12, 20)
    inputs = additive.random_inputs(8, 5001, pixels=(0.3, 2), size=size)
    additive.assert_draws_as_dense(inputs, size=size)


@pytest.mark.parametrize("channels", [3, 19])
def test_bad_rows_are_skipped_and_get_zero_gradient(channels):
    inputs = additive.random_inputs(9, channels=channels)
    faults = [("sigmas", i, value) for i in (0, 1) for value in (0, -0.1, np.inf, np.nan)]
    faults += [("sigmas", 2, value) for value in (1, -1, 1.5, np.nan)]
    faults += [(name, i, x) for name in FIELDS[1:] for i in (0, -1) for x in (-np.inf, np.nan)]
    for row, (name, column, value) in enumerate(faults):
        inputs[name][row, column] = value
    cotangent = additive.random_cotangent(*SIZE, channels)
    image, gradients = jax.device_get(additive.draw_with_gradients(inputs, cotangent))
    good, bad = slice(len(faults), None), slice(len(faults))
    wanted = additive.dense({name: x[good] for name, x in inputs.items()}, cotangent)
    additive.assert_matches((image, {name: x[good] for name, x in gradients.items()}), wanted)
    assert not any(x[bad].any() for x in gradients.values())


def test_a_cotangent_that_is_not_finite_reaches_only_the_gaussians_on_its_pixel():
    inputs, cotangent = additive.random_inputs(0), COTANGENT.copy()
    cotangent[22, 35] = np.nan
    _, gradients = additive.draw_with_gradients(inputs, cotangent, 0.21)
    is_far = np.abs(inputs["coords"]).max(1) > 0.23
    assert np.isfinite(np.asarray(gradients["sigmas"])[is_far]).all()
    assert np.isnan(gradients["sigmas"]).any()


@pytest.mark.parametrize("channels", [1, 2, 4, 7, 16, 33, 512])
def test_any_number_of_channels(channels):
    size = (13, 22)
    additive.assert_draws_as_dense(additive.random_inputs(10, 30, channels, size=size), 0.7, size)


@pytest.mark.parametrize(
    ("channels", "types"),
    [(3, (jnp.float16, jnp.float32, jnp.bfloat16)), (8, (jnp.bfloat16, jnp.bfloat16, jnp.float16))],
)
def test_half_precision_is_widened_and_each_gradient_has_its_input_type(channels, types):
    inputs = additive.random_inputs(11, 50, channels)
    inputs = {name: inputs[name].astype(kind) for name, kind in zip(FIELDS, types, strict=True)}
    cotangent = additive.random_cotangent(*SIZE, channels)
    image, gradients = additive.draw_with_gradients(inputs, cotangent)
    assert image.dtype == jnp.float32
    assert [gradients[name].dtype for name in FIELDS] == list(types)
    # Half a step of bfloat16.
    tolerances = scenes.OUTPUT_ERROR, 2**-8
    additive.assert_matches((image, gradients), additive.dense(inputs, cotangent), tolerances)


@pytest.mark.parametrize("dmax", [100.0, 0.21])
def test_capacity_changes_no_bit(dmax):
    inputs = additive.random_inputs(0)
    runs = [
        additive.draw_with_gradients(inputs, COTANGENT, dmax, capacity=capacity)
        for capacity in (None, 0, 2 * COUNT, 10**30)
    ]
    for image, gradients in runs[1:]:
        scenes.assert_identical({"image": image} | gradients, {"image": runs[0][0]} | runs[0][1])


@pytest.mark.sanitizer
def test_a_window_is_a_slice_with_zeros_outside_the_image():
    inputs = additive.random_inputs(12, 60, channels=5)
    height, width, margin = 41, 59, 200
    seeds = additive.random_cotangent(height, width, 5)
    whole = np.pad(additive.draw(inputs, 0.9), [(margin, margin)] * 2 + [(0, 0)])
    for top, left in [(3, 5), (-9, -13), (30, 41), (-100, 0), (0, 100)]:
        part = np.s_[margin + top :, margin + left :]
        window = js.Window(top, left, height, width)
        got = additive.draw_with_gradients(inputs, seeds, 0.9, window=window, capacity=0)
        np.testing.assert_array_equal(got[0], whole[part][:height, :width])
        cotangent = np.zeros_like(whole)
        cotangent[part][:height, :width] = seeds
        _, wanted = additive.dense(inputs, cotangent[margin:-margin, margin:-margin], 0.9)
        scenes.assert_close(got[1], wanted, scenes.GRADIENT_ERROR)


@pytest.mark.parametrize("channels", [3, 19])
def test_every_cpu_vector_width_matches_the_reference(channels):
    inputs = additive.random_inputs(13, channels=channels)
    cotangent = additive.random_cotangent(*SIZE, channels)
    wanted, kernels = additive.dense(inputs, cotangent, 0.4), native.cpu()
    try:
        for lanes in kernels.supported_lanes():
            kernels.use_lanes(lanes)
            with jax.default_device(jax.devices("cpu")[0]):
                got = additive.draw_with_gradients(inputs, cotangent, 0.4)
            additive.assert_matches(got, wanted)
    finally:
        kernels.use_lanes(kernels.supported_lanes()[0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"sigmas": np.ones((4, 2))}, ValueError, r"sigmas has shape \[4, 2\].*\[N, 3\]"),
        ({"sigmas": np.ones((2, 4, 3))}, ValueError, "got 2 images.*jax.vmap"),
        ({"coords": np.ones((5, 2))}, ValueError, r"coords has shape \[5, 2\].*\[4, 2\]"),
        ({"coords": None}, TypeError, "coords is a NoneType: pass an array"),
        ({"colors": np.ones((4, 3), int)}, TypeError, "colors is int32.*astype"),
        ({"colors": np.ones((4, 0))}, ValueError, "channels in colors is 0: pass 1 or more"),
        ({"colors": np.ones((4, 513))}, ValueError, "channels in colors is 513.*at most 512"),
        ({"height": 0}, ValueError, "height is 0: pass 1 or more"),
        ({"width": 2.5}, TypeError, "width is 2.5: pass a Python int"),
        ({"dmax": -1}, ValueError, "dmax is -1: pass a distance of 0 or more"),
        ({"dmax": math.nan}, ValueError, "dmax is nan"),
        ({"dmax": None}, TypeError, "dmax is None: pass a number"),
        ({"dmax": np.ones(2)}, ValueError, r"dmax has shape \[2\].*jax.vmap"),
        ({"window": (0, 0, 4, 4)}, TypeError, "window is a tuple: pass a jax_splat.Window"),
        ({"capacity": -1}, ValueError, "capacity is -1: pass 0 or more"),
    ],
)
def test_errors_name_the_argument_and_the_remedy(change, error, message):
    with pytest.raises(error, match=message):
        js.render_additive(**additive.random_inputs(0, 4) | {"height": 8, "width": 8} | change)
