"""Whether a run fits, told from shapes."""

import re

import jax
import numpy as np
import pytest
import staged

import jax_splat as js
from jax_splat.train import _fit, _memory


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    sizes = [(staged.HEIGHT, staged.WIDTH)] * 2
    return staged.write_capture(tmp_path_factory.mktemp("capture"), sizes)


def test_a_budget_too_large_is_refused_with_about_the_largest_that_fits(capture):
    with pytest.raises(ValueError, match="would fit") as caught:
        js.train.fit(capture, js.train.Recipe(max_gaussians=10**10))
    most = int(re.search(r"at most ([\d,]+)", str(caught.value))[1].replace(",", ""))
    js.train.check_memory(capture, js.train.Recipe(max_gaussians=most))
    with pytest.raises(ValueError, match="would fit"):
        js.train.check_memory(capture, js.train.Recipe(max_gaussians=int(1.11 * most)))


@pytest.mark.parametrize(
    ("slots", "side", "strategy"),
    [(2_000_000, 64, js.train.CloneAndSplit()), (1000, 2000, js.train.Relocation())],
)
def test_the_memory_estimate_covers_the_compiled_step_closely(slots, side, strategy):
    recipe = js.train.Recipe(max_gaussians=slots, extent=1.0, strategy=strategy, views_per_step=2)
    state = jax.eval_shape(lambda: js.train.init(staged.blobs(), recipe))
    photos, masks = np.zeros((2, side, side, 4), np.uint8), np.ones((2, side, side), bool)
    targets = js.train.Target(staged.ring(2, height=side, width=side), photos, masks)
    memory = _fit._compiled_step(recipe).lower(state, 0.0, targets).compile().memory_analysis()
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    assert held <= _memory.step_bytes(recipe, slots, side, side) < 1.8 * held
