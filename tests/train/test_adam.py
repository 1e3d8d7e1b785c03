"""The Adam kernel, against optax."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
import staged

import jax_splat as js
from jax_splat._ffi.adam import AdamStep, RestGradient, adam_rows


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


@pytest.mark.sanitizer
@pytest.mark.parametrize(("degree", "has_moments"), [(1, True), (3, True), (3, False)])
def test_the_kernel_finds_the_harmonics_gradient_from_that_of_the_base(degree, has_moments):
    random, camera = np.random.default_rng(0), staged.ring(2)[1]
    rest, firsts, seconds = np.float32(random.random((3, 301, (degree + 1) ** 2 - 1, 3)) / 10)
    scene = staged.blobs(301, opacity=0.1, scale=0.1)
    scene = dataclasses.replace(scene, colors=js.Harmonics(scene.colors.base, rest))
    weights = np.float32(random.normal(size=(camera.height, camera.width, 3)))
    d = jax.jit(jax.grad(lambda s: (js.render(s, camera).image * weights).sum()))(scene).colors
    moments = (firsts, seconds) if has_moments else (None, None)
    is_used, step = random.random(301) < 0.7, AdamStep(0.1, 0.8, 0.99, 1e-3, 5, 24)
    got, wanted = (
        jax.jit(adam_rows)(rest, *moments, gradient, is_used, step)
        for gradient in (RestGradient(d.base, scene.means, camera.camera_from_world), d.rest)
    )
    np.testing.assert_allclose(got, wanted, atol=1e-6)
    if not has_moments:
        is_updated = is_used[:, None, None] & (np.arange(15) < 8)[:, None]
        np.testing.assert_allclose(got[0], rest - 0.1 * d.rest * is_updated, atol=1e-6)
    assert np.abs(got[0] - rest).max() > 0.01


class Dulling(js.train.Relocation):
    def penalty(self, scene, moment):
        return scene.colors.rest.sum()


def test_a_penalty_on_the_harmonics_reaches_them():
    recipe = js.train.Recipe(30_000, 12, extent=3.0, strategy=Dulling(), degree=1)
    recipe = dataclasses.replace(recipe, adam=js.train.Adam(degree_every=0))
    photos = staged.targets(staged.blobs(), staged.ring(1))
    state, _ = staged.run(js.train.init(staged.blobs(), recipe), photos, recipe, 2)
    assert np.all(state.scene.colors.rest < 0)


@pytest.mark.parametrize("views", [1, 2])
def test_lean_harmonics_move_by_their_gradient_over_the_spread_of_the_bases(views):
    adam, rates = js.train.Adam(lean=True, last_rate=1), js.train.Rates(rest=0.01)
    recipe = js.train.Recipe(30_000, 12, extent=3.0, adam=adam, rates=rates)
    recipe = dataclasses.replace(recipe, strategy=js.train.Relocation(stop=0))
    before = js.train.init(staged.blobs(seed=1), recipe)
    before = dataclasses.replace(before, step=before.step + 5000)
    assert before.optimizer_state.mu.scene.colors.rest.size == 0
    photos = staged.targets(staged.blobs(), staged.ring(views))
    after, _ = staged.run(before, photos, recipe, 1)

    def loss(scene):
        renderings = staged.draw(scene, photos.camera)
        return jax.vmap(js.train.photometric_loss)(renderings, photos).mean()

    d = jax.jit(jax.grad(loss))(before.scene).colors
    wanted = -0.01 * np.clip(d.rest / (np.abs(d.base[:, None]) + 1e-15), -50, 50)
    np.testing.assert_allclose(after.scene.colors.rest, wanted, rtol=2e-3, atol=2e-5)
    with pytest.raises(ValueError, match="another optimizer"):
        js.train.step(after, photos, dataclasses.replace(recipe, adam=js.train.Adam()))
