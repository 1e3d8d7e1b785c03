"""`init` and `step` in a loop of one's own."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import staged

import jax_splat as js

RECIPE = js.train.Recipe(300, 100, extent=staged.DISTANCE, degree=2)
STILL = js.train.Relocation(stop=0, noise=0, opacity_penalty=0, scale_penalty=0)


def squared_error(rendering, target):
    return jnp.mean((rendering.image - target.photo) ** 2)


@pytest.fixture(scope="module")
def targets():
    return staged.targets(staged.blobs(), staged.ring(4))


def start(recipe=RECIPE, **keywords):
    return js.train.init(staged.blobs(20, seed=1, opacity=0.3, scale=0.15), recipe, **keywords)


def is_finite(state):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def steps_of(state, targets, recipe, count):
    for _ in range(count):
        state, (loss,) = staged.run(state, targets, recipe, 1)
        yield state, loss


@functools.partial(jax.jit, static_argnums=(2, 3))
def scanned(state, targets, recipe, steps):
    return jax.lax.scan(lambda s, _: js.train.step(s, targets, recipe), state, length=steps)


@pytest.mark.parametrize(
    ("strategy", "run"),
    [(js.train.Relocation(), staged.run), (js.train.CloneAndSplit(), scanned)],
    ids=["moved", "split in a scan"],
)
def test_a_loop_grows_the_scene_to_its_budget_and_fits_the_photos(targets, strategy, run):
    recipe = dataclasses.replace(RECIPE, strategy=strategy)
    state, losses = run(start(recipe), targets, recipe, 300)
    assert state.step == 300 and is_finite(state)
    assert np.sum(state.scene.opacity_logits > -30) == 100
    assert losses[-1] < losses[0] / 8
    compact = state.compact_scene()
    assert compact.count == state.visible_count
    drawn = (staged.draw(scene, targets.camera).image for scene in (compact, state.scene))
    np.testing.assert_allclose(*drawn, atol=1e-6)


def test_harmonics_join_one_degree_at_a_time(targets):
    states = [state for state, _ in steps_of(start(), targets, RECIPE, 21)]
    moved = [np.flatnonzero(np.abs(s.scene.colors.rest).sum(axis=(0, 2))).size for s in states]
    assert moved == [0] * 10 + [3] * 10 + [8]


def test_a_row_that_is_renewed_starts_its_optimiser_state_afresh(targets):
    *_, (before, _), (after, _) = steps_of(start(), targets, RECIPE, 7)
    assert (before.visible_count, after.visible_count) == (20, 21)
    first, second = (np.asarray(s.scene.colors.base)[:21] for s in (before, after))
    source = np.linalg.norm(first[:20] - second[20], axis=1).argmin()
    # After one step from zero, Adam's second moment is a fixed multiple of its first, squared.
    moments = after.optimizer_state
    mean, squared = (np.asarray(x.scene.colors.base)[:21, 0] for x in (moments.mu, moments.nu))
    is_fresh = np.isclose(squared / mean**2, 0.001 / 0.1**2, rtol=1e-3)
    assert np.flatnonzero(is_fresh).tolist() == [source, 20]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_halts_the_run_in_its_last_good_state(targets, bad):
    *_, (good, _) = steps_of(start(), targets, RECIPE, 2)
    spoiled = dataclasses.replace(targets, photo=targets.photo.at[0, 12, 16].set(bad))
    ((halted, loss),) = steps_of(good, spoiled, RECIPE, 1)
    *_, (later, _) = steps_of(halted, targets, RECIPE, 8)
    assert not np.isfinite(loss) and later.halted
    assert eqx.tree_equal(dataclasses.replace(later, halted=good.halted), good)


def test_own_loss_and_optimiser_work_and_weight_decay_never_wakes_a_free_slot(targets):
    def depth_loss(rendering, target):
        return jnp.mean(rendering.alpha * (rendering.depth - target.extra) ** 2)

    def labels(parameters):
        return eqx.tree_at(
            lambda p: p.scene.means, jax.tree.map(lambda _: "rest", parameters), "means"
        )

    parts = {"means": optax.adam(0.02), "rest": optax.adamw(0.01, weight_decay=5)}
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.multi_transform(parts, labels))
    strategy = dataclasses.replace(STILL, start=0, stop=0.01)
    recipe = dataclasses.replace(
        RECIPE, loss=depth_loss, depth="center", optimizer=optimizer, strategy=strategy
    )
    targets = jax.tree.map(lambda x: x[:1], dataclasses.replace(targets, extra=np.full(4, 5.0)))
    state, losses = staged.run(start(recipe), targets, recipe, 100)
    assert losses[-1] < losses[0] / 5
    assert state.visible_count == 23 and np.all(state.scene.opacity_logits[23:] == -30)


def test_a_transparent_photo_teaches_alpha_whatever_its_hidden_colours_are(targets):
    truth = staged.draw(staged.blobs(), targets.camera)
    alpha = truth.alpha[..., None]
    colors = jnp.where(alpha > 0, truth.image / alpha, jnp.array([1.0, 0, 1]))
    clear = js.train.Target(targets.camera, jnp.concatenate([colors, alpha], axis=-1))
    recipe = dataclasses.replace(RECIPE, loss=squared_error)
    _, (loss,) = staged.run(js.train.init(staged.blobs(), recipe), clear, recipe, 1)
    assert loss < 1e-12
    # Over a black background, any black scene would match these.
    black = js.train.Target(targets.camera, clear.photo.at[..., :3].set(0))
    dark = eqx.tree_at(lambda s: s.colors.base, staged.blobs(20, 1), jnp.full((20, 3), -2.0))
    before = js.train.init(dark, recipe)
    after, _ = staged.run(before, black, recipe, 300)
    errors = [
        np.abs(staged.draw(s.scene, targets.camera).alpha - truth.alpha).mean()
        for s in (before, after)
    ]
    assert errors[1] < errors[0] / 4


def test_poses_and_exposures_of_photos_are_recovered():
    scene, cameras = staged.blobs(40, scale=0.12), staged.ring(4, height=48, width=48)
    random = np.random.default_rng(0)
    twists, gains = random.normal(size=(4, 6)) / 150, random.normal(size=(4, 3)) / 8
    gains -= gains.mean(axis=0)
    true_cameras = cameras.moved(np.float32(twists))
    photos = staged.draw(scene, true_cameras).image * np.exp(gains)[:, None, None]
    # In another order than their indices.
    order = np.array([2, 0, 3, 1])
    targets = jax.tree.map(lambda x: x[order], js.train.Target(cameras, photos, index=np.arange(4)))
    rates = js.train.Rates(
        means=0, log_scales=0, quats=0, opacity_logits=0, base=0, rest=0, poses=1e-4
    )
    recipe = dataclasses.replace(
        RECIPE, steps=500, strategy=STILL, refine_poses=True, refine_exposure=True, rates=rates
    )
    state, _ = staged.run(js.train.init(scene, recipe, photos=4), targets, recipe, 500)
    found = js.train.refined_cameras(cameras, state.parameters.twists, recipe)

    @jax.jit
    def pixel_error(cameras):
        wanted, got = (
            jax.vmap(js.project, (None, 0))(scene, c).means for c in (true_cameras, cameras)
        )
        return jnp.abs(got - wanted).mean()

    assert pixel_error(found) < pixel_error(cameras) / 5
    log_gains = state.parameters.exposures[:, 0]
    np.testing.assert_allclose(log_gains - log_gains.mean(axis=0), gains, atol=0.02)

    for index in ([2, 0, 4, 1], [2, 0, -1, 1]):
        strays = dataclasses.replace(targets, index=np.array(index))
        halted, _ = staged.run(state, strays, recipe, 2)
        assert halted.halted and halted.step == state.step


def test_the_unit_of_length_does_not_change_a_run(targets):
    unit = 2.0**-12  # All of the scene lies before the default near plane.
    recipe = dataclasses.replace(RECIPE, extent=unit * RECIPE.extent)
    small = js.train.init(staged.blobs(20, seed=1, opacity=0.3, scale=0.15, unit=unit), recipe)
    small_targets = dataclasses.replace(targets, camera=staged.ring(4, unit=unit))
    losses = [
        [loss for _, loss in steps_of(*run, 12)]
        for run in ((start(), targets, RECIPE), (small, small_targets, recipe))
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_init_widens_a_scene_and_frees_its_bad_rows():
    scene = jax.tree.map(jnp.float16, staged.blobs(4))
    logits = jnp.array([jnp.inf, 0, 0, -jnp.inf], jnp.float16)
    means = scene.means.at[1, 0].set(jnp.nan)
    state = js.train.init(dataclasses.replace(scene, means=means, opacity_logits=logits), RECIPE)
    assert is_finite(state) and state.scene.colors.rest.shape == (100, 8, 3)
    assert {leaf.dtype for leaf in jax.tree.leaves(state.scene)} == {np.dtype("float32")}
    assert np.flatnonzero(state.scene.opacity_logits > -30).tolist() == [0, 2]
    assert staged.draw(state.scene, staged.ring(1)).stats.invalid == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"extent": None}, "for_capture"),
        ({"extent": 0}, "extent"),
        ({"max_gaussians": 5}, "raise the budget"),
        ({"refine_exposure": True}, "photos="),
        ({"steps": 0}, "steps"),
        ({"degree": 4}, "degree"),
        ({"test_every": 1}, "every photo"),
        ({"background": (1, 1)}, "three finite"),
    ],
)
def test_a_bad_recipe_is_refused_with_a_remedy(changes, words):
    with pytest.raises(ValueError, match=words):
        start(dataclasses.replace(RECIPE, **changes))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (js.train.Relocation, "start", 500),
        (js.train.Relocation, "every", -0.1),
        (js.train.Relocation, "noise", np.inf),
        (js.train.Relocation, "min_opacity", 2),
        (js.train.CloneAndSplit, "stop", 15_000),
        (js.train.CloneAndSplit, "reset_every", 3000),
        (js.train.CloneAndSplit, "min_opacity", 0),
        (js.train.CloneAndSplit, "min_pull", np.nan),
        (js.train.Rates, "means", -1e-4),
        (js.train.Rates, "exposures", "0.1"),
        (js.train.Recipe, "optimizer", optax.adam),
        (js.train.Recipe, "strategy", js.train.Relocation),
        (js.train.Recipe, "rates", 1e-3),
        (js.train.Recipe, "loss", "l1"),
        (js.train.Recipe, "options", None),
    ],
)
def test_a_senseless_field_is_refused_by_name(kind, name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} is .*: pass"):
        kind(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_gaussians", 101),
        ("degree", 3),
        ("strategy", js.train.CloneAndSplit()),
        ("refine_poses", True),
        ("refine_exposure", True),
        ("optimizer", optax.sgd(0.1)),
    ],
)
def test_a_state_is_refused_with_a_recipe_that_needs_other_arrays(targets, name, value):
    with pytest.raises(ValueError, match=f"made for another {name}:"):
        js.train.step(start(), targets, dataclasses.replace(RECIPE, **{name: value}))


def test_a_strategy_that_marks_rows_and_not_fields_is_told_what_to_return(targets):
    class Careless(js.train.Strategy):
        def refine(self, scene, statistics, room, moment):
            return scene, scene.opacity_logits < 0

    with pytest.raises(TypeError, match=r"Careless\.refine .* jax\.tree\.map"):
        staged.step(start(), targets, dataclasses.replace(RECIPE, strategy=Careless()))


def test_a_nan_under_the_mask_changes_nothing(targets):
    mask = np.ones(targets.photo.shape[:-1], bool)
    mask[:, 12, 16] = False
    (wanted, _), (state, _) = (
        staged.run(start(), dataclasses.replace(targets, photo=photo, mask=mask), RECIPE, 1)
        for photo in (targets.photo, targets.photo.at[:, 12, 16].set(np.nan))
    )
    assert state.step == 1
    np.testing.assert_allclose(state.scene.means, wanted.scene.means, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mask", np.ones((4, 24, 32), np.uint8)),
        ("mask", np.ones((24, 32), bool)),
        ("index", np.zeros(4)),
        ("index", 0),
        ("extra", {"weight": 0.5}),
    ],
)
def test_a_bad_part_of_the_targets_is_refused_by_name(targets, name, value):
    with pytest.raises(ValueError, match=f"targets.{name}"):
        js.train.step(start(), dataclasses.replace(targets, **{name: value}), RECIPE)


def test_bad_targets_are_refused_with_a_remedy(targets):
    with pytest.raises(ValueError, match="stack"):
        js.train.step(start(), jax.tree.map(lambda x: x[0], targets), RECIPE)
    with pytest.raises(ValueError, match=r"\[4, 24, 32\]"):
        js.train.step(start(), dataclasses.replace(targets, photo=targets.photo[:, 1:]), RECIPE)


@pytest.mark.parametrize("strategy", [js.train.Relocation(), js.train.CloneAndSplit()])
def test_a_step_keeps_its_types_with_64_bit_numbers_on(targets, strategy):
    recipe = dataclasses.replace(RECIPE, strategy=strategy, refine_poses=True, refine_exposure=True)
    scene = staged.blobs()
    with jax.enable_x64():
        state = jax.eval_shape(lambda: js.train.init(scene, recipe, photos=4))
        after, _ = staged.step.eval_shape(state, targets, recipe)
    assert [x.dtype for x in jax.tree.leaves(after)] == [x.dtype for x in jax.tree.leaves(state)]
