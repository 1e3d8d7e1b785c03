"""Outputs and gradients of random scenes against the float64 reference."""

import expected
import jax
import numpy as np
import pytest
import scenes

import jax_splat as js


def random_case(seed):
    rng = np.random.default_rng([seed, 1])
    options = js.Options(
        near=rng.choice([0.2, 3.0]),
        far=rng.choice([5.0, 1e10]),
        blur=rng.choice([0.1, 0.3, 2.0]),
        antialias=bool(rng.integers(2)),
        max_alpha=rng.choice([0.6, 0.95, 0.999]),
        capacity=[None, 0, 900][rng.integers(3)],
    )
    view = scenes.View(*rng.integers(8, 90, 2).tolist(), options)
    inputs = scenes.random_inputs(
        seed,
        rng.integers(20, 500),
        view,
        degree=[None, 0, 1, 2, 3][seed % 5],
        spread=rng.choice([0.5, 1.0, 2.0]),
        scale=rng.choice([0.04, 0.12, 0.25]),
        logit=rng.choice([-2, 0, 3]),
    )
    return inputs, view


@pytest.mark.parametrize("seed", range(20))
def test_random_scenes_cameras_and_options_match_the_reference(seed):
    wanted = expected.assert_renders_as_reference(*random_case(seed))
    assert wanted.outputs["alpha"].max() > 0.1


@pytest.mark.parametrize("degree", [None, 3])
def test_every_cpu_vector_width_matches_the_reference(degree):
    view = scenes.View().having(antialias=degree is None)
    inputs = scenes.random_inputs(1, 403, view, degree=degree, spread=0.7, logit=3)
    wanted = expected.render(inputs, view)
    expected.assert_every_cpu_vector_width_matches(inputs, view, wanted)


def test_long_list_of_faint_gaussians_matches_the_reference():
    view = scenes.View(24, 24)
    rng = np.random.default_rng(0)
    count = 6000
    inputs = scenes.placed(
        view,
        rng.uniform(0, 24, (count, 2)),
        rng.uniform(1, 9, count),
        rng.uniform(0.1, 0.6, (count, 3)),
        opacities=rng.uniform(0.05, 0.25, count),
    )
    wanted = expected.assert_renders_as_reference(inputs, view)
    assert 0.9 < np.median(wanted.outputs["alpha"]) < 0.999


def test_pose_that_is_not_rigid_is_used_as_it_is():
    view = scenes.View()
    inputs = scenes.random_inputs(2, 131, view, degree=3)
    inputs["camera_from_world"][:3, :3] += np.random.default_rng(0).uniform(-0.2, 0.2, (3, 3))
    expected.assert_renders_as_reference(inputs, view)


def test_bottom_row_of_the_pose_is_ignored_and_gets_no_gradient():
    view = scenes.View()
    inputs = scenes.random_inputs(3, 131, view, degree=3)
    wanted, _ = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    inputs["camera_from_world"][3] = [7, np.nan, -2, 0]
    got, gradients = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    scenes.assert_identical(got, wanted)
    np.testing.assert_array_equal(gradients["camera_from_world"][3], 0)


def test_background_is_black_by_default_and_extra_outputs_are_absent():
    view = scenes.View()
    inputs = scenes.random_inputs(4, 131, view) | {"background": np.zeros(3, np.float32)}
    out = js.render(scenes.gaussians(inputs), scenes.camera(inputs, view))
    scenes.assert_identical(scenes.pictures(out), scenes.draw(inputs, view))
    assert out.image.dtype == out.alpha.dtype == np.float32
    assert out.depth is None
    assert out.normal is None
    for count in (out.stats.visible, out.stats.invalid, out.stats.wanted_capacity):
        assert (count.shape, count.dtype) == ((), np.int32)


def test_x64_mode_changes_nothing_for_float32_inputs():
    view = scenes.View()
    inputs = scenes.random_inputs(5, 131, view, degree=3)
    wanted = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    with jax.enable_x64(True):
        got = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    scenes.assert_same_run(got, wanted)
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(got))
