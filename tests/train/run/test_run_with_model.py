"""`js.train.run` with a model of one's own, on photos from memory."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import pytest
import runs
import staged

import jax_splat as js

SETTINGS = js.train.Settings(steps=12, max_gaussians=40, degree=0, deterministic=True)


class Swaying(js.train.Model):
    network: eqx.nn.MLP
    weights: js.train.PerGaussian

    def before_render(self, scene, target):
        means = scene.means + self.weights.value * self.network(target.extra)
        return dataclasses.replace(scene, means=means), target


def swaying(seed):
    network = eqx.nn.MLP("scalar", 3, 4, 1, key=jax.random.key(seed))
    return Swaying(network, js.train.PerGaussian(np.full((1, 1), 0.5)))


def capture_of(channels):
    cameras = staged.ring(4)
    photos = np.asarray(staged.draw(staged.blobs(), cameras).image)[..., :channels]
    return js.io.Capture(
        js.io.View.from_arrays(camera, photos[i], extra=i / 4) for i, camera in enumerate(cameras)
    )


def test_a_resumed_run_goes_on_with_the_model_of_its_checkpoint(tmp_path):
    capture, cut = capture_of(3), tmp_path / "cut"
    whole = runs.run(capture, tmp_path / "whole", SETTINGS, model=swaying(0))
    runs.run(capture, cut, SETTINGS, model=swaying(0), report=lambda at: at.step == 1)
    with pytest.raises(ValueError, match="pass model="):
        runs.run(capture, cut, resume=True)
    resumed = runs.run(capture_of(3), cut, resume=True, model=swaying(1))
    assert eqx.tree_equal(resumed.scene(), whole.scene())

    recipe = resumed.settings().recipe(capture)
    with js.train.Checkpoints(cut / "checkpoints") as checkpoints:
        state, _ = checkpoints.restore(recipe, model=swaying(1))
    scores = js.train.compute_metrics(whole.scene(), capture, recipe, model=state.compact_model())
    assert scores["psnr"] == pytest.approx(whole.metrics()["psnr"])


def test_what_a_run_cannot_hold_is_refused_before_it_starts(tmp_path):
    both = dataclasses.replace(SETTINGS, appearance=True)
    with pytest.raises(ValueError, match="both appearance and a model"):
        runs.run(capture_of(3), tmp_path, both, model=swaying(0))
    with pytest.raises(ValueError, match="1 channel"):
        runs.run(capture_of(1), tmp_path, SETTINGS)
    assert runs.contents(tmp_path) == {}
