"""A second derivative is right or is refused. It is never silently zero."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View(12, 14)
INPUTS = scenes.random_inputs(0, 20, VIEW, scale=0.3)


def deferred(x, view):
    cameras = js.stack([scenes.camera(x, view)])
    return {
        "image": js.render_deferred(scenes.gaussians(x), cameras, background=x["background"]).image
    }


def second(draw, inner, outer, power):
    """The gradient for `outer` of the sum of the gradient for `inner`."""

    def loss(value, x):
        return jnp.sum(draw(x | {inner: value}, VIEW)["image"] ** power)

    def summed(value):
        x = INPUTS | {outer: value}
        return jax.grad(loss)(x[inner], x).sum()

    return jax.grad(summed)(INPUTS[outer])


@pytest.mark.parametrize("draw", [scenes.draw, scenes.draw_in_two_steps, deferred])
@pytest.mark.parametrize("outer", ["background", "colors", "focal"])
@pytest.mark.parametrize("power", [1, 2])
def test_the_gradient_of_a_scenes_gradient_is_refused(draw, outer, power):
    with pytest.raises(TypeError, match="first derivatives only"):
        second(draw, "opacity_logits", outer, power)


def test_the_second_derivative_for_the_background_alone_is_right():
    through = 1 - scenes.draw(INPUTS, VIEW)["alpha"]
    got = second(scenes.draw, "background", "background", 2)
    np.testing.assert_allclose(got, np.full(3, 2 * np.sum(through**2)), rtol=1e-5)


def test_the_scenes_gradient_of_the_backgrounds_gradient_is_right():
    def uncovered(logits):
        return 3 * jnp.sum(1 - scenes.draw(INPUTS | {"opacity_logits": logits}, VIEW)["alpha"])

    got = second(scenes.draw, "background", "opacity_logits", 1)
    assert scenes.relative_error(got, jax.grad(uncovered)(INPUTS["opacity_logits"])) < 1e-4
