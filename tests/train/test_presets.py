"""`Recipe.preset`: what it fits to a capture, and how it trains."""

import dataclasses
import pickle

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
import staged

import jax_splat as js

NAMES = "quick", "standard", "best"
RECIPE = dataclasses.replace(
    js.train.Recipe.preset("standard"),
    steps=300,
    max_gaussians=400,
    degree=1,
    options=js.Options(deterministic=True),
)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    sizes = [(staged.HEIGHT, staged.WIDTH)] * 17
    return staged.write_capture(tmp_path_factory.mktemp("capture"), sizes, alpha=True)


def blank(photos, side):
    camera, image = staged.ring(1, height=side, width=side)[0], np.zeros((side, side, 3), np.uint8)
    views = [js.io.View.from_arrays(camera, image, name=str(i)) for i in range(photos)]
    return js.io.Capture(views)


def fitted(name, capture, **changes):
    recipe = dataclasses.replace(js.train.Recipe.preset(name), extent=1.0, **changes)
    recipe = pickle.loads(pickle.dumps(recipe)).for_capture(capture)
    return np.array([recipe.steps, recipe.max_gaussians])


def test_presets_grow_with_their_name_the_capture_and_the_device(monkeypatch):
    few, many = blank(10, 300), blank(200, 700)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    on_cpu = fitted("standard", many)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    quick, standard, best = (fitted(name, many) for name in NAMES)
    assert np.all((on_cpu < quick) & (quick < standard) & (standard < best))
    assert np.all(fitted("standard", few) < standard)


def test_numbers_that_are_set_are_kept_even_if_they_are_the_presets_own():
    capture, steps = blank(3, 50), int(js.train.Recipe.preset("best").steps)
    own = fitted("best", capture)
    assert own[0] != steps
    assert fitted("best", capture, steps=steps).tolist() == [steps, own[1]]


def test_an_unknown_preset_is_refused():
    with pytest.raises(ValueError, match="'fast': pass quick, standard or best"):
        js.train.Recipe.preset("fast")
    with pytest.raises(ValueError, match="preset is 'fast'"):
        js.train.Settings(preset="fast")


def test_settings_stand_for_the_standard_preset_unless_they_name_an_older_strategy(capture):
    def recipe(**settings):
        return js.train.Settings(**settings).recipe(capture)

    standard, quick = (js.train.Recipe.preset(name) for name in ("standard", "quick"))
    assert recipe() == standard.for_capture(capture)
    assert recipe(strategy="mcmc") == js.train.Recipe().for_capture(capture)
    wanted = dataclasses.replace(quick, steps=7, strategy=js.train.Relocation())
    assert recipe(preset="quick", strategy="mcmc", steps=7) == wanted.for_capture(capture)


def test_a_preset_fits_photos_it_never_saw_and_stopping_changes_no_bit(capture):
    whole = js.train.fit(capture, RECIPE, seed=3)
    assert np.mean([score.psnr for score in js.train.evaluate(whole.scene, capture, RECIPE)]) > 26
    part = js.train.fit(capture, RECIPE, seed=3, report=lambda progress: progress.step >= 100)
    assert eqx.tree_equal(js.train.fit(capture, RECIPE, start=part), whole)


def test_a_preset_halts_on_a_bad_step(capture):
    scene = staged.blobs()
    glaring = eqx.tree_at(lambda s: s.colors.base, scene, 1e30 * abs(scene.colors.base))
    with pytest.raises(js.train.TrainingError, match="step 1, or its gradient") as caught:
        js.train.fit(capture, RECIPE, start=glaring)
    np.testing.assert_array_equal(caught.value.state.scene.means[:12], scene.means)


def test_a_preset_takes_a_loss_and_an_optimiser_of_ones_own(capture):
    def loss(rendering, target):
        return ((rendering.image - target.photo) ** 2).mean()

    recipe, losses = dataclasses.replace(RECIPE, loss=loss, optimizer=optax.adam(0.02)), []
    state = js.train.fit(capture, recipe, report=lambda progress: losses.append(progress.loss))
    assert losses[-1] < losses[0] / 5 and np.abs(state.scene.colors.rest).max() > 0
