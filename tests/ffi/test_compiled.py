"""What XLA is given for a batch of cameras: a few calls, and no copies of the scene."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

VIEW = scenes.View()
COUNT = 4096


@functools.cache
def traced_gradient(cameras, degree):
    inputs = scenes.random_inputs(0, COUNT, VIEW, degree=degree)
    inputs |= {name: np.stack([inputs[name]] * cameras) for name in scenes.CAMERA_FIELDS}
    axes = {name: 0 if name in scenes.CAMERA_FIELDS else None for name in inputs}
    draw = jax.vmap(lambda x: scenes.draw(x, VIEW), (axes,))
    return jax.jit(jax.grad(lambda x: jnp.sum(draw(x)["image"] ** 2))).trace(inputs)


@functools.cache
def compiled_gradient(cameras, degree):
    return traced_gradient(cameras, degree).lower().compile()


def test_32_cameras_take_as_many_custom_calls_as_2_and_no_loop():
    few, many = (compiled_gradient(cameras, 3).as_text() for cameras in (2, 32))
    assert 0 < few.count(" custom-call(") == many.count(" custom-call(")
    assert " while(" not in many


def test_harmonics_and_their_gradient_are_not_copied_for_each_camera():
    with_rest, without = (compiled_gradient(32, degree).memory_analysis() for degree in (3, 0))
    one_copy = COUNT * 15 * 3 * 4
    assert with_rest.temp_size_in_bytes - without.temp_size_in_bytes < 2 * one_copy


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_either_platform_can_be_lowered_for_on_any_machine(platform):
    few, many = (
        traced_gradient(cameras, 3).lower(lowering_platforms=(platform,)).as_text()
        for cameras in (2, 32)
    )
    assert 0 < few.count("stablehlo.custom_call") == many.count("stablehlo.custom_call")
    assert f"tensor<1x{COUNT}x15x3xf32>" in many
    assert f"tensor<32x{COUNT}x15x3xf32>" not in many


def results_of_forward(function):
    text = jax.jit(function).lower(scenes.random_inputs(0, 30, VIEW)).as_text()
    return set(re.search(r'render_forward.*results = "(.*?)"', text)[1].split())


@pytest.mark.parametrize("read", ["image", "alpha", "center", "normal"])
def test_a_picture_that_nothing_reads_is_not_written(read):
    def loss(x):
        return scenes.draw(x | {"background": None}, VIEW._replace(depth="center", normal=True))[
            read
        ].sum()

    needed = {"image": set(), "center": {"depth", "alpha"}}.get(read, {read})
    for function in (loss, jax.value_and_grad(loss)):
        assert results_of_forward(function) & {"alpha", "depth", "normal"} == needed


@pytest.mark.sanitizer
def test_an_image_alone_is_the_same_and_its_empty_pixels_still_send_no_gradient():
    inputs = scenes.random_inputs(0, 30, VIEW, degree=2, scale=0.05)
    inputs["background"][:] = 0
    seeds = scenes.cotangents(VIEW)
    seeds["alpha"][:] = 0
    outputs, wanted = scenes.draw_with_gradients(inputs, VIEW, seeds)
    assert 0.1 < np.mean(outputs["alpha"] == 0) < 0.9
    seeds["image"][np.asarray(outputs["alpha"]) == 0] = np.inf
    del inputs["background"], wanted["background"]

    def image(x):
        return scenes.draw(x | {"background": None}, VIEW)["image"]

    got, gradients = jax.jit(lambda x: scenes.with_gradients(image, x, seeds["image"]))(inputs)
    np.testing.assert_array_equal(got, outputs["image"])
    scenes.assert_close(gradients, wanted, scenes.SUMMATION_ERROR)


def test_one_views_sums_lie_in_the_gradient_of_the_harmonics():
    lending, without = (compiled_gradient(1, degree).memory_analysis() for degree in (3, 1))
    assert lending.temp_size_in_bytes < without.temp_size_in_bytes - 16 * COUNT


@pytest.mark.sanitizer
def test_a_pixel_that_its_first_splat_stops_is_empty_too():
    view = scenes.View(8, 8).having(max_alpha=1.0)
    inputs = scenes.placed(view, np.array([[3.5, 3.5]]), 2.0, [2, 3, 1], opacities=1 - 1e-6)
    del inputs["background"]

    def loss(x):
        image = scenes.draw(x | {"background": None}, view)["image"]
        return jnp.sqrt(image).sum(), image

    gradients, image = jax.jit(jax.grad(loss, has_aux=True))(inputs)
    assert not image[3, 3].any() and image[3, 4].all()
    assert all(np.isfinite(value).all() for value in gradients.values())
