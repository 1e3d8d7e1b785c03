"""Models of one's own: their hooks, their rows, their optimiser and their checkpoints."""

import dataclasses
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import staged

import jax_splat as js

STILL = js.train.Relocation(stop=0, noise=0, opacity_penalty=0, scale_penalty=0)
FROZEN = js.train.Rates(**dict.fromkeys(vars(js.train.Rates()), 0) | {"model": 2e-3})
SHIFTS = np.array([[0.1, 0, 0], [0, -0.1, 0]], "f4")


def squared_error(rendering, target):
    return jnp.mean((rendering.image - target.photo) ** 2)


RECIPE = js.train.Recipe(150, 16, extent=4.0, degree=0, strategy=STILL, loss=squared_error)


class Everything(js.train.Model):
    """Moves the scene by `extra` times a learned speed, and dims the picture."""

    speed: jax.Array
    gain: jax.Array
    pulled: js.train.PerGaussian
    labels: js.train.PerGaussian
    key: jax.Array
    squash: object = jax.nn.sigmoid
    copies: int = 2

    def before_render(self, scene, target):
        means = scene.means + self.speed * target.extra
        # Free slots would be drawn, if the trainer let them.
        logits = jnp.maximum(scene.opacity_logits, 0)
        return dataclasses.replace(scene, means=means, opacity_logits=logits), target

    def after_render(self, rendering, target):
        return dataclasses.replace(rendering, image=self.squash(self.gain) * rendering.image)

    def penalty(self):
        return sum(1e-3 * jnp.mean((self.pulled.value - 0.2) ** 2) for _ in range(self.copies))


def everything():
    rows = js.train.PerGaussian(np.zeros((1, 2), "f4")), js.train.PerGaussian(np.arange(12))
    return Everything(jnp.array(0.8), jnp.array(0.3), *rows, jax.random.key(3))


@pytest.fixture(scope="module")
def targets():
    scene, cameras = staged.blobs(), staged.ring(2)
    moved = [dataclasses.replace(scene, means=scene.means + shift) for shift in SHIFTS]
    photos = [staged.draw(each, cameras).image[i] / 2 for i, each in enumerate(moved)]
    return js.train.Target(cameras, np.stack(photos), extra=SHIFTS)


@pytest.fixture(scope="module")
def trained(targets):
    recipe, model = dataclasses.replace(RECIPE, rates=FROZEN), everything()
    state = js.train.init(staged.blobs(), recipe, model=model)
    return recipe, *staged.run(state, targets, recipe, 150)


def test_each_hook_is_trained_and_free_slots_stay_as_they_are(trained):
    _, state, losses = trained
    model = state.parameters.model
    assert type(model) is Everything and model.squash is jax.nn.sigmoid
    np.testing.assert_allclose([model.speed, model.gain], [1, 0], atol=0.01)
    np.testing.assert_allclose(model.pulled.value[:12], 0.2, atol=0.01)
    np.testing.assert_array_equal(model.pulled.value[12:], 0)
    # What is left is the penalty of the four free slots.
    np.testing.assert_allclose(losses[-1], 2e-3 * 0.2**2 * 4 / 16, rtol=0.05)


def test_a_checkpoint_holds_the_model_and_its_optimiser(trained, tmp_path):
    recipe, state, _ = trained
    with js.train.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(state)
        checkpoints.wait()
        assert eqx.tree_equal(checkpoints.restore(recipe, model=everything())[0], state)
        other = dataclasses.replace(everything(), gain=jnp.zeros(3))
        for model, name in ((None, "gain"), (other, "gain")):
            with pytest.raises(ValueError, match=rf"another model.*model\.{name}"):
                checkpoints.restore(recipe, model=model)
        mesh = jax.make_mesh((2,), ("slots",), devices=jax.devices("cpu")[:2])
        larger = dataclasses.replace(recipe, max_gaussians=24)
        spread = checkpoints.restore(larger, mesh=mesh, model=everything())[0]
    labels = spread.compact_model().labels.value
    assert sorted(labels) == list(range(12)) != labels.tolist()
    np.testing.assert_array_equal(spread.compact_scene().means, state.compact_scene().means[labels])


def test_a_model_that_gives_nan_halts_the_run_and_changes_nothing(trained, targets):
    recipe, state, _ = trained
    state = eqx.tree_at(lambda s: s.parameters.model.gain, state, jnp.float32(np.nan))
    after, _ = staged.step(state, targets, recipe)
    assert after.halted and after.parameters.model.speed == state.parameters.model.speed
    assert eqx.tree_equal(after.model_optimizer_state, state.model_optimizer_state)


def test_a_state_with_an_appearance_can_be_pickled_and_exported():
    state = js.train.init(staged.blobs(), RECIPE, model=js.train.Appearance(2))
    assert eqx.tree_equal(pickle.loads(pickle.dumps(state)), state)
    saved = jax.export.export(jax.jit(lambda state: state.step))(state)
    assert jax.export.deserialize(saved.serialize()).in_tree == saved.in_tree


def test_several_devices_take_the_same_steps_as_one(targets, trained, on_cpu):
    recipe, _, losses = trained
    mesh = jax.make_mesh((2,), ("slots",), devices=jax.devices("cpu")[:2])
    state = js.train.init(staged.blobs(), recipe, model=everything(), mesh=mesh)
    state, shared = staged.run(state, jax.device_get(targets), recipe, 5)
    np.testing.assert_allclose(shared, losses[:5], rtol=1e-3)
    assert state.parameters.model.pulled.value.addressable_shards[0].data.shape == (8, 2)
    np.testing.assert_array_equal(state.compact_model().labels.value, np.arange(12))


class Tagged(js.train.Model):
    tags: js.train.PerGaussian

    def penalty(self):
        return jnp.sum(self.tags.value)


@pytest.mark.parametrize(
    "strategy",
    [js.train.Relocation(start=0, growth=0.5), js.train.CloneAndSplit(start=0, min_pull=0)],
)
def test_rows_and_their_optimiser_state_follow_their_gaussians(targets, strategy):
    # Colours that no step changes tell where each row came from. The first is to be dropped.
    scene = staged.blobs(opacity=[1e-3] + [0.5] * 11)
    counting = optax.chain(optax.trace(1), optax.scale(0))
    recipe = dataclasses.replace(
        RECIPE, max_gaussians=40, strategy=strategy, rates=FROZEN, model_optimizer=counting
    )
    state = js.train.init(scene, recipe, model=Tagged(js.train.PerGaussian(scene.colors.base)))
    state, _ = staged.run(state, targets, recipe, 2)
    compact, tags = state.compact_scene(), state.compact_model().tags.value
    assert compact.count > 15 and scene.colors.base[0, 0] not in tags
    np.testing.assert_array_equal(tags, compact.colors.base)
    steps_since_renewed = state.model_optimizer_state[0].trace.tags.value[:, 0]
    assert set(steps_since_renewed[12 : compact.count].tolist()) == {1}
    assert not steps_since_renewed[compact.count :].any()


@pytest.mark.parametrize("channels", [1, 4])
def test_a_scene_learns_any_number_of_channels(channels, tmp_path):
    colors = np.random.default_rng(0).random((12, channels), "f4")
    truth, cameras = dataclasses.replace(staged.blobs(), colors=colors), staged.ring(2)
    recipe = dataclasses.replace(RECIPE, rates=dataclasses.replace(FROZEN, base=0.01))
    state = js.train.init(dataclasses.replace(truth, colors=0 * colors), recipe)
    state, losses = staged.run(state, staged.targets(truth, cameras), recipe, 100)
    assert losses[-1] < losses[0] / 500
    with js.train.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(state)
        checkpoints.wait()
        assert eqx.tree_equal(checkpoints.restore(recipe)[0], state)


class Labelled(js.Gaussians):
    labels: jax.Array

    def __init__(self, labels, **fields):
        super().__init__(**fields)
        self.labels = labels


def test_a_subclass_with_another_field_is_pointed_to_per_gaussian():
    scene = Labelled(jnp.zeros(12), **vars(staged.blobs()))
    with pytest.raises(TypeError, match=r"Labelled adds labels.*PerGaussian"):
        js.train.init(scene, RECIPE)
    # An optimiser of one's own has a rate for it.
    recipe = dataclasses.replace(RECIPE, optimizer=optax.sgd(1))
    assert jax.eval_shape(lambda: js.train.init(scene, recipe)).scene.labels.shape == (16,)


def overriding(**methods):
    return type("Mine", (js.train.Model,), methods)()


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (eqx.nn.Identity(), "model is a Identity"),
        (Tagged(js.train.PerGaussian(np.zeros((5, 2)))), r"shape \[5, 2\].*12 Gaussians"),
        (overriding(before_render=lambda _, scene, target: scene), "Mine.before_render"),
        (overriding(after_render=lambda _, out, target: out.image), "Mine.after_render"),
        (overriding(penalty=lambda _: jnp.zeros(2)), "Mine.penalty"),
        (js.train.Appearance(2), "pass targets.index"),
    ],
)
def test_a_model_s_mistakes_are_named(targets, model, complaint):
    def first_step():
        return js.train.step(js.train.init(staged.blobs(), RECIPE, model=model), targets, RECIPE)

    with pytest.raises((TypeError, ValueError), match=complaint):
        jax.eval_shape(first_step)


def test_photometric_loss_takes_a_photo_as_step_does():
    photo = np.random.default_rng(0).integers(256, size=(4, 5, 4), dtype=np.uint8)
    rendering = js.Rendering(np.zeros((4, 5, 3), "f4"), None, None, None, None)
    loss = jax.jit(js.train.photometric_loss)
    rgb, alpha = photo[..., :3] / 255, photo[..., 3:] / 255
    for target, wanted in [
        (js.train.Target(None, photo[..., :3]), rgb),
        (js.train.Target(None, photo, background=np.ones(3)), alpha * rgb + 1 - alpha),
    ]:
        np.testing.assert_allclose(loss(rendering, target), 0.8 * wanted.mean(), rtol=1e-5)
