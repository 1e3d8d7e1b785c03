"""`fit` and `evaluate` on captures."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import pytest
import staged

import jax_splat as js

SIZE = staged.HEIGHT, staged.WIDTH
RECIPE = js.train.Recipe(400, 400, degree=1, options=js.Options(deterministic=True))


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return staged.write_capture(tmp_path_factory.mktemp("capture"), [SIZE] * 17, alpha=True)


def mean_psnr(scene, capture, recipe=RECIPE):
    return np.mean([score.psnr for score in js.train.evaluate(scene, capture, recipe)])


def test_a_capture_with_no_points_trains_from_random_ones_to_fit_photos_it_never_saw(capture):
    reports = []
    state = js.train.fit(capture, RECIPE, report=lambda p: reports.append((p.step, p.loss)))
    assert (reports[0][0], reports[-1][0]) == (1, 400) and reports[-1][1] < reports[0][1] / 3
    assert mean_psnr(js.train.first_scene(capture, RECIPE), capture) < 18
    assert mean_psnr(state.scene, capture) > 26


def test_stopping_and_streaming_change_no_bit_of_a_deterministic_run(capture):
    whole = js.train.fit(capture, RECIPE, seed=3)
    part = js.train.fit(capture, RECIPE, seed=3, report=lambda progress: progress.step >= 100)
    assert part.step == 100
    assert eqx.tree_equal(js.train.fit(capture, RECIPE, start=part, photo_bytes=0), whole)
    assert not eqx.tree_equal(js.train.fit(capture, RECIPE, seed=4).scene, whole.scene)


def test_a_capture_with_one_point_grows_a_scene_from_it(capture):
    point = np.zeros((1, 3), np.float32)
    lonely = dataclasses.replace(capture, points=point, point_colors=point + 0.5)
    with pytest.warns(UserWarning, match="only 1 point"):
        state = js.train.fit(lonely, RECIPE)
    assert mean_psnr(state.scene, capture) > 26


def test_a_scene_that_fades_away_stops_the_run_with_a_finite_state(capture):
    with pytest.raises(js.train.TrainingError, match="every Gaussian had faded") as caught:
        js.train.fit(capture, RECIPE, start=staged.blobs(opacity=1e-4))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(caught.value.state))


def test_a_loss_that_is_not_finite_stops_the_run_with_its_last_good_state(capture):
    scene = staged.blobs()
    glaring = eqx.tree_at(lambda s: s.colors.base, scene, 1e30 * abs(scene.colors.base))
    with pytest.raises(js.train.TrainingError, match="step 1, or its gradient") as caught:
        js.train.fit(capture, RECIPE, start=glaring)
    state = caught.value.state
    assert state.step == 0 and not state.halted
    np.testing.assert_array_equal(state.scene.means[:12], scene.means)


def test_a_photo_that_cannot_be_read_stops_the_run_with_a_state_to_go_on_from(capture, tmp_path):
    copy, photo = staged.write_capture(tmp_path, [SIZE] * 17, alpha=True), tmp_path / "05.png"
    whole, scene = photo.read_bytes(), jax.device_put(staged.blobs())
    photo.write_bytes(whole[:100])
    with pytest.raises(js.train.TrainingError, match=r"05\.png is damaged") as caught:
        js.train.fit(copy, RECIPE, start=scene)
    assert 0 < caught.value.state.step < 14
    photo.write_bytes(whole)
    mended = js.train.fit(copy, RECIPE, start=caught.value.state)
    assert eqx.tree_equal(mended, js.train.fit(capture, RECIPE, start=scene))


def test_poses_learned_for_other_photos_are_refused(capture):
    recipe = dataclasses.replace(RECIPE, refine_poses=True).for_capture(capture)
    state = js.train.init(staged.blobs(), recipe, photos=17)
    with pytest.raises(ValueError, match="for 17 photos, and there are 14"):
        js.train.fit(capture, recipe, start=state)


def test_the_true_scene_scores_to_the_rounding_of_its_photos_whatever_their_sizes(tmp_path):
    sizes = [(24, 32), (23, 32), (24, 30)]
    capture = staged.write_capture(tmp_path, sizes, alpha=True)
    recipe = js.train.Recipe(background=(1, 0.5, 0), test_every=0)
    scores = list(js.train.evaluate(staged.blobs(), capture, recipe))
    assert [score.image.shape[:2] for score in scores] == sizes
    for score in scores:
        assert score.psnr > 52 and score.ssim > 0.999
        np.testing.assert_array_equal(score.photo[0, 0], [1, 0.5, 0])
