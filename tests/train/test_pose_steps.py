"""The steps that poses take if the recipe has a `pose_error`."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest
import staged

import jax_splat as js

STILL = js.train.Rates(means=0, log_scales=0, quats=0, opacity_logits=0, base=0, rest=0)
# Each of three photos comes up 25 times.
RECIPE = js.train.Recipe(
    75,
    60,
    strategy=js.train.Relocation(noise=0, growth=0),
    extent=staged.DISTANCE,
    degree=0,
    rates=STILL,
    refine_poses=True,
    pose_error=1.0,
)
SCENE, CAMERAS = staged.blobs(60, scale=0.12), staged.ring(3, height=48, width=48)


def view(targets, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[[index]], targets)


def test_few_visits_undo_an_orbit_that_hardly_moves_the_picture():
    twists = 0.03 * np.float32([[4, 0, 0, 0, -1, 0], [0, 4, 0, 1, 0, 0], [0, 0, 2, 0.3, 0, 0.5]])
    truths = CAMERAS.moved(twists)
    targets = dataclasses.replace(staged.targets(SCENE, truths), camera=CAMERAS)
    state = js.train.init(SCENE, RECIPE, photos=3)
    for step in range(RECIPE.steps):
        state, _ = staged.step(state, view(targets, step % 3), RECIPE)
    found = js.train.refined_cameras(CAMERAS, state.parameters.twists, RECIPE)
    before, after = (np.linalg.norm(c.position - truths.position, axis=1) for c in (CAMERAS, found))
    assert np.all(after < before / 10)


def test_only_a_photo_that_is_seen_moves():
    targets = dataclasses.replace(staged.targets(staged.blobs(), CAMERAS), camera=CAMERAS)
    targets.mask[2] = False
    state = js.train.init(SCENE, RECIPE, photos=3)
    for index in (1, 2):
        state, _ = staged.step(state, view(targets, index), RECIPE)
    assert not state.halted
    assert np.any(state.parameters.twists, axis=1).tolist() == [False, True, False]


def test_new_runs_take_such_steps_and_stored_ones_stay_with_adam():
    stored = Path(__file__).parents[1] / "stored"
    capture = js.io.load_capture(stored / "format-1/capture")
    assert js.train.Settings(refine_poses=True).recipe(capture).pose_error == 0.5
    old = js.train.RunFolder(stored / "format-2/run").settings().recipe(capture)
    assert old.refine_poses and old.pose_error == 0


@pytest.mark.parametrize("value", [-1, np.nan, 90])
def test_an_impossible_error_is_refused(value):
    for kind in (js.train.Recipe, js.train.Settings):
        with pytest.raises(ValueError, match="pose_error is"):
            kind(pose_error=value)
