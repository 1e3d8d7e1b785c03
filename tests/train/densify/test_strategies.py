"""What each strategy does to the slots."""

import math
from fractions import Fraction

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import staged
from scipy.spatial.transform import Rotation
from scipy.special import expit

import jax_splat as js
from jax_splat.train._densify.morton import morton_order
from jax_splat.train._densify.relocation import share_out

RELOCATION, CLONE_AND_SPLIT = js.train.Relocation(), js.train.CloneAndSplit()
SLOTS = 4000


def slots(scene):
    """Padded on the host, since `init` would compile for each count."""
    padded = jax.tree.map(
        lambda x: np.pad(
            x, [(0, SLOTS - len(x)), *[(0, 0)] * (x.ndim - 1)], constant_values=np.nan
        ),
        scene,
    )
    # Rows that are not finite become free slots.
    return js.train.init(padded, js.train.Recipe(1, SLOTS, extent=1.0, degree=0)).scene


def moment(step=1000):
    return js.train.Moment(jnp.int32(step), 30_000, 1.0, jax.random.key(0))


@eqx.filter_jit
def _refine(strategy, scene, statistics, room, moment):
    return strategy.refine(scene, statistics, room, moment)


def refine(strategy, scene, room, *, gradients=(), step=1000):
    statistics = np.zeros((SLOTS, strategy.statistics_size), np.float32)
    for row, gradient in enumerate(gradients):
        statistics[row] = 3 * gradient, 3
    return jax.device_get(_refine(strategy, scene, statistics, jnp.int32(room), moment(step)))


def used(scene):
    return np.asarray(scene.opacity_logits) > -30


def sources(scene, original):
    """Colours are copied unchanged, so they tell where a row came from."""
    origin = {tuple(color): row for row, color in enumerate(np.asarray(original.colors.base))}
    return np.array([origin[tuple(color)] for color in scene.colors.base[used(scene)]])


@pytest.mark.parametrize("copies", [1, 2, 5, 51])
def test_copies_take_the_opacity_and_scale_of_the_paper(copies):
    opacities = np.array([0.006, 0.3, 0.9, 0.999], np.float32)
    got = jax.device_get(jax.jit(share_out)(opacities, np.full(4, copies)))
    for opacity, shared, shrink in zip(opacities.tolist(), *got, strict=True):
        wanted = 1 - (1 - opacity) ** (1 / copies)
        series = sum(
            math.comb(i, k) * (-Fraction(wanted)) ** k / math.sqrt(k + 1)
            for i in range(copies)
            for k in range(i + 1)
        )
        assert shared == pytest.approx(wanted, rel=1e-4)
        assert shrink == pytest.approx(opacity / (wanted * series), rel=1e-3)


def test_faint_gaussians_move_onto_strong_ones_in_proportion_to_opacity():
    before = staged.blobs(3003, opacity=np.array([0.1, 0.3, 0.6] + [0.001] * 3000))
    after, renewed = refine(RELOCATION, slots(before), room=0)
    origin = sources(after, before)
    assert len(origin) == 3003
    np.testing.assert_allclose(np.bincount(origin) / 3003, [0.1, 0.3, 0.6], atol=0.03)
    np.testing.assert_array_equal(after.means[:3003], np.asarray(before.means)[origin])
    np.testing.assert_array_equal(renewed.means, used(after))


@pytest.mark.parametrize(("room", "added"), [(1000, 10), (3, 3), (0, 0)])
def test_relocation_grows_by_a_twentieth_within_the_room_and_keeps_the_picture(room, added):
    before = staged.blobs(200, opacity=0.5, scale=0.1)
    after, renewed = refine(RELOCATION, slots(before), room)
    origin = sources(after, before)
    assert len(origin) == 200 + added
    is_shared = np.bincount(origin)[origin] > 1
    np.testing.assert_array_equal(renewed.quats[used(after)], is_shared)
    pictures = [staged.draw(scene, staged.ring(1)).image for scene in (slots(before), after)]
    assert np.abs(pictures[0] - pictures[1]).max() < 0.02


def test_relocation_leaves_a_scene_with_no_strong_gaussian_alone():
    before = slots(staged.blobs(200, opacity=0.001))
    after, _ = refine(RELOCATION, before, room=100)
    assert eqx.tree_equal(after, jax.device_get(before))


def test_noise_follows_the_covariance_of_faint_gaussians_and_spares_the_rest():
    quat, scales = np.array([0.9, -0.5, 1.2, 0.4]), np.array([0.1, 0.05, 0.02])
    opacities = np.array([0.005] * 3000 + [0.5] * 500)
    fields = np.zeros((3500, 3)), np.tile(scales, (3500, 1)), np.tile(quat, (3500, 1)), opacities
    before = slots(jax.jit(js.Gaussians.from_activated)(*fields, np.ones((3500, 3))))
    after, _ = jax.device_get(
        eqx.filter_jit(js.train.Relocation(noise=2.0).after_step)(before, None, None, moment(0))
    )
    axes = Rotation.from_quat(quat, scalar_first=True).as_matrix()
    # At the threshold the gate is half open.
    whitened = np.asarray(after.means[:3000]) @ axes / scales**2
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(3), atol=0.1)
    assert np.abs(after.means[3000:]).max() < 1e-12


def five_kinds():
    """Small, large, faint, huge and ordinary."""
    scales = np.array([0.005, 0.05, 0.05, 0.5, 0.05], np.float32)
    scene = staged.blobs(5, opacity=np.array([0.5, 0.5, 0.001, 0.5, 0.5]))
    return eqx.tree_at(lambda s: s.log_scales, scene, jnp.log(scales)[:, None].repeat(3, axis=1))


def test_gaussians_with_large_gradients_are_cloned_or_split_and_faint_ones_pruned():
    before = five_kinds()
    after, renewed = refine(CLONE_AND_SPLIT, slots(before), room=100, gradients=[0.01, 0.02, 0.03])
    origin = sources(after, before)
    assert sorted(origin) == [0, 0, 1, 1, 3, 4]
    rows, is_split = used(after), origin == 1
    shrink = np.exp(np.asarray(before.log_scales)[origin] - after.log_scales[rows])[:, 0]
    np.testing.assert_allclose(shrink, np.where(is_split, 1.6, 1), rtol=1e-5)
    moves = np.linalg.norm(after.means[rows] - np.asarray(before.means)[origin], axis=1)
    assert np.all(moves[~is_split] == 0) and np.all(
        (moves[is_split] > 0) & (moves[is_split] < 0.25)
    )
    assert sorted(origin[renewed.means[rows]]) == [0, 1, 1]


def test_the_largest_gradients_come_first_when_the_budget_is_short():
    before = five_kinds()
    after, _ = refine(CLONE_AND_SPLIT, slots(before), room=0, gradients=[0.01, 0.02, 0, 0, 0.03])
    assert sorted(sources(after, before)) == [0, 1, 3, 4, 4]


def test_a_reset_lowers_opacities_and_their_optimiser_state_and_the_huge_go_after_it():
    before = five_kinds()
    after, renewed = refine(CLONE_AND_SPLIT, slots(before), room=100, step=6000)
    assert sorted(sources(after, before)) == [0, 1, 4]
    np.testing.assert_allclose(expit(after.opacity_logits[used(after)]), 0.01, rtol=1e-4)
    assert renewed.opacity_logits.all() and not renewed.means.any()


@pytest.mark.parametrize("steps", [3000, 30_000])
def test_the_schedule_stretches_with_the_run(steps):
    due = np.flatnonzero(RELOCATION.is_due(np.arange(steps), steps))
    np.testing.assert_array_equal(due * 30_000 // steps, np.arange(600, 25_000, 100))


def test_a_split_lays_two_halves_end_to_end_along_the_longest_axis():
    before = staged.blobs(3, opacity=np.array([0.5, 0.5, 0.001]))
    strategy = js.train.LongAxisSplit(offset=0.25, fade=0.6)
    after, renewed = refine(strategy, slots(before), room=100, gradients=[0, 0.01, 0.01])
    origin, rows = sources(after, before), used(after)
    assert sorted(origin) == [0, 1, 1]
    np.testing.assert_array_equal(renewed.means[rows], origin == 1)
    halves = jax.tree.map(lambda leaf: leaf[rows][origin == 1], after)

    scales = np.exp(before.log_scales[1])
    longest = scales.argmax()
    axis = Rotation.from_quat(before.quats[1], scalar_first=True).as_matrix()[:, longest]
    moves = (halves.means - before.means[1]) / scales[longest]
    np.testing.assert_allclose(moves, np.outer([0.75, -0.75], axis), atol=1e-5)
    shrink = np.where(np.arange(3) == longest, 0.75, np.sqrt(15) / 4)
    np.testing.assert_allclose(np.exp(halves.log_scales), [scales * shrink] * 2, rtol=1e-5)
    np.testing.assert_allclose(expit(halves.opacity_logits), 0.3, rtol=1e-5)


@pytest.mark.parametrize(("step", "added"), [(9000, 25), (12_000, 100), (20_000, 100)])
def test_splits_use_the_room_evenly_until_the_scene_is_full_and_go_to_large_gradients(step, added):
    before = staged.blobs(1000, opacity=np.array([0.5] * 990 + [0.001] * 10))
    strategy = js.train.LongAxisSplit(full=0.4, every=1 / 30)
    after, _ = refine(strategy, slots(before), 100, gradients=[1e3] * 200 + [1e-3] * 800, step=step)
    copies = np.bincount(sources(after, before), minlength=1000)
    assert copies.sum() == 1000 + added
    assert np.all(copies[200:990] == 1) and not copies[990:].any()


def test_slots_in_spatial_order_have_near_neighbours_and_the_free_ones_last():
    scene = slots(staged.blobs(3000))
    shuffled = jax.tree.map(lambda x: x[np.random.default_rng(0).permutation(SLOTS)], scene)
    order = np.asarray(jax.jit(morton_order)(shuffled, 1.0))
    assert sorted(order) == list(range(SLOTS)) and used(shuffled)[order[:3000]].all()
    gaps = np.linalg.norm(np.diff(np.asarray(shuffled.means)[order[:3000]], axis=0), axis=1)
    # Random neighbours are 0.9 apart, and the nearest ones 0.05.
    assert gaps.mean() < 0.15
