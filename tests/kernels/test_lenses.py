"""Every lens that Python lists draws as the reference does."""

import expected
import pytest
import scenes

from jax_splat._geometry.lenses import LENSES


@pytest.mark.parametrize("model", LENSES)
def test_pictures_and_gradients_match_the_reference(model):
    view = scenes.View(model=model, depth="surface", normal=True)
    wanted = expected.assert_renders_as_reference(
        scenes.random_inputs(0, 131, view, degree=1), view
    )
    assert wanted.outputs["alpha"].mean() > 0.1
