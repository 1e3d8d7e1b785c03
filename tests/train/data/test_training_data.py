"""The split, the order of the photos, their padded sizes, and the first scene."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import jax_splat as js
from jax_splat._geometry.padding import padded_sizes
from jax_splat.train._data.photos import shuffled
from jax_splat.train._data.split import scored_views


def cameras_of(sizes):
    lens = {"model": "pinhole", "distortion": None, "shutter": None}
    return [SimpleNamespace(height=h, width=w, **lens) for h, w in sizes]


def test_random_points_fill_a_fisheyes_whole_picture():
    camera = js.Camera(np.eye(4), (50.0, 50.0), (50.0, 50.0), 100, 100, "fisheye")
    capture = js.io.Capture([js.io.View.from_arrays(camera, np.zeros((100, 100, 3)))])
    scene = js.train.first_scene(capture, js.train.Recipe(max_gaussians=4000))
    counts, *_ = np.histogram2d(*js.project(scene, camera).means.T, bins=4, range=[(0, 100)] * 2)
    np.testing.assert_allclose(counts, 2000 / 16, rtol=0.3)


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


def test_coincident_points_get_the_sizes_that_comparing_all_pairs_gives():
    random = np.random.default_rng(0)
    spots = random.normal(size=(30, 3)).astype(np.float32)
    points = random.permutation(spots.repeat(np.arange(30) % 7 + 1, axis=0))
    capture = js.io.Capture((), points, np.zeros_like(points), np.zeros(3))
    scene = js.train.first_scene(capture, js.train.Recipe(extent=100.0))
    nearest = np.sort(np.linalg.norm(points[:, None] - points, axis=-1))[:, 1:4]
    expected = np.maximum(0.7 * np.sqrt(np.mean(nearest**2, axis=1)), 1e-3)
    np.testing.assert_allclose(np.exp(scene.log_scales[:, 0]), expected, rtol=1e-5)


def test_any_mix_of_sizes_is_padded_to_at_most_four():
    sizes = np.random.default_rng(0).integers(100, 2000, (500, 2))
    padded = padded_sizes(cameras_of(sizes))
    assert len(padded) == 4
    assert sorted(i for size in padded for i in size.members) == list(range(500))
    assert all(np.all(sizes[list(c.members)] <= (c.height, c.width)) for c in padded)
    turned = padded_sizes(cameras_of([(400, 600), (600, 400), (399, 600), (600, 401)]))
    assert {(c.height, c.width, c.members) for c in turned} == {
        (400, 600, (0, 2)),
        (600, 401, (1, 3)),
    }


def test_each_round_shows_every_photo_and_a_step_keeps_to_one_padded_size():
    views = [SimpleNamespace(camera=c) for c in cameras_of([(10, 40)] * 5 + [(40, 10)] * 2)]
    steps = list(itertools.islice(shuffled(views, 2, seed=1, first=0), 12))
    assert all(len({index < 5 for index in step}) == 1 and len(step) == 2 for step in steps)
    assert all(set(np.ravel(steps[i : i + 4])) == set(range(7)) for i in (0, 4, 8))
    assert steps[:4] != steps[4:8]
    assert list(itertools.islice(shuffled(views, 2, seed=1, first=6), 6)) == steps[6:]


def view_at(eye, target=(0, 0, 0)):
    camera = js.Camera.look_at(eye, target, (0, 1, 0), fov_degrees=40, height=8, width=8)
    return js.io.View("", camera, None, *[None] * 4)


def test_a_stray_camera_changes_neither_the_extent_the_start_nor_what_is_scored():
    ring = [view_at((4 * np.cos(turn), 0, 4 * np.sin(turn))) for turn in np.arange(8) * np.pi / 4]
    stray, nothing = view_at((4000, 0, 0), (4000, 0, 1)), np.zeros((0, 3))
    clean, spoilt = (
        js.io.Capture(views, nothing, nothing, np.zeros(3)) for views in (ring, [*ring, stray])
    )
    recipe = js.train.Recipe(max_gaussians=200, test_every=0)
    assert recipe.for_capture(spoilt).extent == pytest.approx(4.4)
    starts = [js.train.first_scene(capture, recipe).means for capture in (clean, spoilt)]
    np.testing.assert_array_equal(*starts)
    assert scored_views(spoilt, 8) == ([ring[0]], True)
    assert scored_views(spoilt, 0) == (ring, False)
