"""The Adam kernel, against optax."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
import staged

import jax_splat as js
from jax_splat._ffi.adam import AdamStep, adam_rows


@pytest.mark.sanitizer
@pytest.mark.parametrize("shape", [(1,), (4099,), (4097, 3), (8194, 15, 3), (6, 4)])
def test_used_rows_follow_optax_and_the_others_do_not_change(shape):
    random = np.random.default_rng(0)
    values, firsts, seconds, gradient = np.float32(random.normal(size=(4, *shape)))
    old = values, firsts, seconds**2
    is_used = random.random(shape[0]) < 0.7
    is_used[-1] = True
    step = AdamStep(0.1, 0.8, 0.99, 1e-3, 5, 10)
    got = jax.device_get(jax.jit(adam_rows)(*old, gradient, is_used, step))

    state = optax.ScaleByAdamState(np.int32(4), *old[1:])
    update = jax.jit(optax.scale_by_adam(0.8, 0.99, 1e-3).update)
    way, state = jax.device_get(update(gradient, state))
    is_updated = (is_used[:, None] & (np.arange(values[0].size) < 10)).reshape(shape)
    for result, wanted, before in zip(
        got, (values - 0.1 * way, state.mu, state.nu), old, strict=True
    ):
        np.testing.assert_allclose(result[is_updated], wanted[is_updated], rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(result[~is_updated], before[~is_updated])


def test_a_gradient_that_would_spoil_a_number_leaves_it_alone():
    ones, gradient = np.ones(4, np.float32), np.array([np.nan, np.inf, 1e30, 1], np.float32)
    got = adam_rows(ones, ones / 2, ones / 2, gradient, ones > 0, AdamStep(0.1, 0.9, 0.99, 0, 1))
    changed = np.array(got) != [ones, ones / 2, ones / 2]
    np.testing.assert_array_equal(changed, [[False, False, False, True]] * 3)


def test_the_first_step_moves_each_field_by_its_own_rate_times_the_root_of_the_batch():
    rates = js.train.Rates(
        means=0.01,
        log_scales=0.02,
        quats=0.03,
        opacity_logits=0.04,
        base=0.05,
        poses=0.07,
        exposures=0.08,
    )
    recipe = js.train.Recipe(
        30_000, 20, extent=3.0, views_per_step=4, rates=rates, refine_exposure=True
    )
    recipe = dataclasses.replace(recipe, strategy=js.train.Relocation(noise=0), refine_poses=True)
    before = js.train.init(staged.blobs(seed=1), recipe, photos=4)
    after, _ = staged.run(before, staged.targets(staged.blobs(), staged.ring(4)), recipe, 1)
    moves = jax.tree.map(
        lambda a, b: np.abs(np.subtract(a, b)).max(), after.parameters, before.parameters
    )
    wanted = 2 * np.array([3 * 0.01, 0.02, 0.03, 0.04, 0.05, 0, 0.07, 0.08])
    np.testing.assert_allclose(jax.tree.leaves(moves), wanted, rtol=1e-3)
