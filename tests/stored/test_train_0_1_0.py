"""The trainer's types, as release 0.1.0 stored them, load and give the results that they gave."""

import pickle
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jax_splat as js

STORED = Path(__file__).parent / "0.1.0" / "train"


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((STORED / "types.pickle").read_bytes())


@pytest.fixture(scope="module")
def results():
    return dict(np.load(STORED / "results.npz"))


@pytest.mark.parametrize("name", ["relocation", "split"])
def test_a_pickled_state_takes_the_same_next_step(stored, results, name):
    state, recipe = stored[name]["state"], stored[name]["recipe"]
    after, loss = jax.jit(js.train.step, static_argnums=2)(state, stored["target"], recipe)
    np.testing.assert_allclose(loss, results[f"{name}-loss"], rtol=1e-5)
    for i, leaf in enumerate(jax.tree.leaves(after)):
        wanted = np.float64(results[f"{name}-{i}"])
        assert np.linalg.norm(np.float64(leaf) - wanted) <= 1e-4 * np.linalg.norm(wanted), i


def test_pickled_recipes_equal_those_made_anew(stored):
    extent = stored["split"]["recipe"].extent
    shared = {"degree": 1, "test_every": 0, "rates": js.train.Rates(means=1e-3), "extent": extent}
    split = js.train.CloneAndSplit(min_pull=2e-4, start=0.1)
    assert {stored[name]["recipe"] for name in ("relocation", "split")} == {
        js.train.Recipe(20, 40, strategy=js.train.Relocation(growth=0.04), **shared),
        js.train.Recipe(20, 40, strategy=split, refine_poses=True, refine_exposure=True, **shared),
    }


def test_serialised_leaves_fill_a_new_state(stored):
    state, recipe = stored["split"]["state"], stored["split"]["recipe"]
    like = jax.eval_shape(lambda: js.train.init(state.scene, recipe, photos=3))
    assert eqx.tree_equal(eqx.tree_deserialise_leaves(STORED / "split.eqx", like), state)


def test_pickled_reports_hold_what_they_held(stored, results):
    progress, moment, score = stored["split"]["progress"], stored["moment"], stored["score"]
    assert isinstance(progress, js.train.Progress) and isinstance(moment, js.train.Moment)
    assert isinstance(progress.state.parameters, js.train.Parameters)
    assert (progress.step, progress.count) == (5, progress.state.visible_count)
    penalty = js.train.Relocation().penalty(progress.state.scene, moment)
    np.testing.assert_allclose(penalty, results["penalty"], rtol=1e-5)
    assert isinstance(score, js.train.Score)
    assert score.psnr == pytest.approx(-10 * np.log10(np.mean((score.image - score.photo) ** 2)))


@pytest.mark.parametrize("value", [2.0, "2", None])
def test_a_number_that_is_not_whole_is_a_value_error(value):
    for name in ("steps", "max_gaussians", "degree", "views_per_step", "test_every"):
        with pytest.raises(ValueError, match=f"{name} is"):
            js.train.Recipe(**{name: value})
    with pytest.raises(ValueError, match="seed is"):
        js.train.fit(None, seed=value)
