"""`fit` and `evaluate` on captures."""

import dataclasses
import itertools
import re
from types import SimpleNamespace

import equinox as eqx
import jax
import numpy as np
import pytest
import staged

import jax_splat as js
from jax_splat.train import _canvases, _fit, _memory, _photos

SIZE = staged.HEIGHT, staged.WIDTH
RECIPE = js.train.Recipe(400, 400, degree=1, options=js.Options(deterministic=True))


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return staged.write_capture(tmp_path_factory.mktemp("capture"), [SIZE] * 17, alpha=True)


def mean_psnr(scene, capture, recipe=RECIPE):
    return np.mean([score.psnr for score in js.train.evaluate(scene, capture, recipe)])


def views_of(sizes):
    cameras = (SimpleNamespace(height=h, width=w, model="pinhole") for h, w in sizes)
    return [SimpleNamespace(camera=camera) for camera in cameras]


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


def test_random_points_fill_a_fisheyes_whole_picture():
    camera = js.Camera(np.eye(4), (50.0, 50.0), (50.0, 50.0), 100, 100, "fisheye")
    view, nothing = SimpleNamespace(camera=camera, split=None), np.zeros((0, 3))
    capture = SimpleNamespace(views=[view], points=nothing, point_colors=nothing)
    scene = js.train.first_scene(capture, js.train.Recipe(max_gaussians=4000))
    counts, *_ = np.histogram2d(*js.project(scene, camera).means.T, bins=4, range=[(0, 100)] * 2)
    np.testing.assert_allclose(counts, 2000 / 16, rtol=0.3)


def test_the_true_scene_scores_to_the_rounding_of_its_photos_whatever_their_sizes(tmp_path):
    sizes = [(24, 32), (23, 32), (24, 30)]
    capture = staged.write_capture(tmp_path, sizes, alpha=True)
    recipe = js.train.Recipe(background=(1, 0.5, 0), test_every=0)
    scores = list(js.train.evaluate(staged.blobs(), capture, recipe))
    assert [score.image.shape[:2] for score in scores] == sizes
    for score in scores:
        assert score.psnr > 52 and score.ssim > 0.999
        np.testing.assert_array_equal(score.photo[0, 0], [1, 0.5, 0])


@pytest.mark.parametrize(
    ("splits", "every", "training", "held_out"),
    [
        ([None] * 10, 8, [1, 2, 3, 4, 5, 6, 7, 9], [0, 8]),
        ([None] * 3, 0, [0, 1, 2], []),
        ([None], 8, [0], []),
        (["train", "val", "test", "train"], 8, [0, 3], [2]),
        (["train", "val", "train"], 8, [0, 2], [1]),
    ],
)
def test_the_captures_own_split_wins_over_every_eighth(splits, every, training, held_out):
    views = [SimpleNamespace(index=i, split=split) for i, split in enumerate(splits)]
    parts = js.train.split_views(SimpleNamespace(views=views), every)
    assert [[view.index for view in part] for part in parts] == [training, held_out]


def test_any_mix_of_sizes_lies_on_at_most_four_canvases():
    sizes = np.random.default_rng(0).integers(100, 2000, (500, 2))
    canvases = _canvases.canvases_for(views_of(sizes))
    assert len(canvases) == 4
    assert sorted(i for canvas in canvases for i in canvas.members) == list(range(500))
    assert all(np.all(sizes[list(c.members)] <= (c.height, c.width)) for c in canvases)
    turned = _canvases.canvases_for(views_of([(400, 600), (600, 400), (399, 600), (600, 401)]))
    assert {(c.height, c.width, c.members) for c in turned} == {
        (400, 600, (0, 2)),
        (600, 401, (1, 3)),
    }


def test_each_round_shows_every_photo_and_a_step_keeps_to_one_canvas():
    views = views_of([(10, 40)] * 5 + [(40, 10)] * 2)
    steps = list(itertools.islice(_photos.shuffled(views, 2, seed=1, first=0), 12))
    assert all(len({index < 5 for index in step}) == 1 and len(step) == 2 for step in steps)
    assert all(set(np.ravel(steps[i : i + 4])) == set(range(7)) for i in (0, 4, 8))
    assert steps[:4] != steps[4:8]
    assert list(itertools.islice(_photos.shuffled(views, 2, seed=1, first=6), 6)) == steps[6:]


def test_a_budget_too_large_is_refused_with_about_the_largest_that_fits(capture):
    with pytest.raises(ValueError, match="would fit") as caught:
        js.train.fit(capture, js.train.Recipe(max_gaussians=10**10))
    most = int(re.search(r"at most ([\d,]+)", str(caught.value))[1].replace(",", ""))
    js.train.check_memory(capture, js.train.Recipe(max_gaussians=most))
    with pytest.raises(ValueError, match="would fit"):
        js.train.check_memory(capture, js.train.Recipe(max_gaussians=int(1.11 * most)))


@pytest.mark.parametrize(
    ("slots", "side", "strategy"),
    [(2_000_000, 64, js.train.CloneAndSplit()), (1000, 2000, js.train.Relocation())],
)
def test_the_memory_estimate_covers_the_compiled_step_closely(slots, side, strategy):
    recipe = js.train.Recipe(max_gaussians=slots, extent=1.0, strategy=strategy, views_per_step=2)
    state = jax.eval_shape(lambda: js.train.init(staged.blobs(), recipe))
    photos, masks = np.zeros((2, side, side, 4), np.uint8), np.ones((2, side, side), bool)
    targets = js.train.Target(staged.ring(2, height=side, width=side), photos, masks)
    memory = _fit._compiled_step(recipe).lower(state, 0.0, targets).compile().memory_analysis()
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    assert held <= _memory.step_bytes(recipe, slots, side, side) < 1.8 * held
