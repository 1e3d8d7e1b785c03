"""What is not built yet raises, and is never ignored."""

import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 7, VIEW)


@pytest.mark.parametrize(
    ("keywords", "word"),
    [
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
