"""Whether a run fits, told from shapes."""

import dataclasses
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


def geometric_loss(rendering, target):
    geometry = (rendering.depth**2).mean() + (rendering.normal**2).mean()
    return js.train.photometric_loss(rendering, target) + geometry


ALL_OUTPUTS = {"depth": "surface", "normal": True, "strategy": js.train.CloneAndSplit()}


@pytest.mark.parametrize("name", ALL_OUTPUTS)
def test_depth_normals_and_a_probe_each_count_as_the_plan_says(name):
    plain = js.train.Recipe(options=js.Options(deterministic=True))
    recipe = dataclasses.replace(plain, **{name: ALL_OUTPUTS[name]})
    asked = {"probe": True} if name == "strategy" else {name: ALL_OUTPUTS[name]}
    plans = [js.plan(10**6, 500, 500, options=plain.options, **k) for k in ({}, asked)]
    before, after = (plan.residual_bytes + plan.scratch_bytes for plan in plans)
    estimates = [_memory.step_bytes(each, 10**6, 500, 500) for each in (plain, recipe)]
    # The probe and its gradient are ten floats a slot.
    assert estimates[1] - estimates[0] == after - before + 40 * 10**6 * (name == "strategy") > 0


@pytest.mark.parametrize(
    ("slots", "side", "views", "changes"),
    [
        (2_000_000, 64, 2, {"strategy": js.train.CloneAndSplit()}),
        (2_000_000, 64, 8, ALL_OUTPUTS | {"loss": geometric_loss, "degree": 0}),
        (
            2_000_000,
            64,
            1,
            {"strategy": js.train.LongAxisSplit(), "adam": js.train.Adam(lean=True)},
        ),
        (1000, 2000, 2, {}),
        (1000, 2000, 2, {"surface": True, "options": js.Options(footprint="ray")}),
    ],
)
def test_the_memory_estimate_covers_the_compiled_step_closely(slots, side, views, changes):
    recipe = js.train.Recipe(max_gaussians=slots, extent=1.0, views_per_step=views, **changes)
    state = jax.eval_shape(lambda: js.train.init(staged.blobs(), recipe))
    photos, masks = np.zeros((views, side, side, 4), np.uint8), np.ones((views, side, side), bool)
    targets = js.train.Target(staged.ring(views, height=side, width=side), photos, masks)
    programs = _fit._programs(recipe)
    lowered = programs.optimize.lower(state, 0.0, targets), programs.refine.lower(state)
    memories = [program.compile().memory_analysis() for program in lowered]
    held = max(memory.argument_size_in_bytes + memory.temp_size_in_bytes for memory in memories)
    assert held <= _memory.step_bytes(recipe, slots, side, side) < 1.8 * held
