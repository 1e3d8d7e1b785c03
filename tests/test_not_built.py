"""What is not built yet raises, and is never ignored."""

import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 7, VIEW)


@pytest.mark.parametrize(
    ("keywords", "word"),
    [
        ({"depth": "center"}, "depth"),
        ({"depth": "surface"}, "depth"),
        ({"depth": "median"}, "depth"),
        ({"normal": True}, "normal"),
        ({"window": (0, 0, 4, 4)}, "window"),
        ({"probe": np.zeros(7, np.float32)}, "probe"),
        ({"options": js.Options(deterministic=True)}, "deterministic"),
    ],
)
def test_keyword_that_is_not_built_raises(keywords, word):
    with pytest.raises(NotImplementedError, match=word):
        js.render(scenes.gaussians(INPUTS), scenes.camera(INPUTS, VIEW), **keywords)
    splats = scenes.project(INPUTS, VIEW)
    with pytest.raises(NotImplementedError, match=word):
        js.rasterize(splats, height=8, width=8, **keywords)


@pytest.mark.parametrize("function", [scenes.render, scenes.project])
@pytest.mark.parametrize("model", ["orthographic", "fisheye"])
def test_other_lenses_raise(function, model):
    with pytest.raises(NotImplementedError, match=model):
        function(INPUTS, VIEW._replace(model=model))


@pytest.mark.parametrize("channels", [1, 4])
def test_other_channel_counts_raise(channels):
    colors = {"colors": np.ones((7, channels)), "background": np.ones(channels)}
    with pytest.raises(NotImplementedError, match="channels"):
        scenes.render(INPUTS | colors, VIEW)
    with pytest.raises(NotImplementedError, match="channels"):
        js.plan(7, 8, 8, channels=channels)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision_raises(dtype):
    with pytest.raises(NotImplementedError, match=r"quats.*half precision"):
        scenes.render(INPUTS | {"quats": INPUTS["quats"].astype(dtype)}, VIEW)
