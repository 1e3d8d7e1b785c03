"""What a preset starts with: far Gaussians, and few random ones where there are no points."""

import dataclasses

import numpy as np
import pytest
import staged

import jax_splat as js

POINTS = np.float32(np.random.default_rng(0).uniform(-0.5, 0.5, (100, 3)))
RECIPE = js.train.Recipe(1, 5000, test_every=0, backdrop=600)
SKY, GROUND = (0.2, 0.4, 1.0), (0.0, 0.8, 0.2)


def capture(*, alpha=None, mask=None):
    photo = np.float32([[SKY] * staged.WIDTH] * 12 + [[GROUND] * staged.WIDTH] * 12)
    if alpha is not None:
        photo = np.dstack([photo, np.full(photo.shape[:2], alpha, np.float32)])
    cameras = staged.ring(3)
    views = [js.io.View.from_arrays(cameras[i], photo, mask=mask) for i in range(3)]
    return js.io.Capture(views, POINTS, np.full((100, 3), 0.5, np.float32))


def test_the_backdrop_stands_behind_the_points_and_draws_the_photos():
    scene, camera = js.train.first_scene(capture(), RECIPE), staged.ring(3)[0]
    np.testing.assert_array_equal(scene.means[:100], POINTS)
    distances = np.linalg.norm(scene.means - np.asarray(camera.position), axis=1)
    assert scene.count == 700 and np.linalg.norm(scene.means[100:], axis=1).min() > 1
    assert np.median(distances[100:]) > distances[:100].max()
    drawn = js.render(scene[100:], camera)
    for rows, color in ((np.s_[:6], SKY), (np.s_[-6:], GROUND)):
        mean = drawn.image[rows].sum(axis=(0, 1)) / drawn.alpha[rows].sum()
        np.testing.assert_allclose(mean, color, atol=0.05)


@pytest.mark.parametrize(("alpha", "count"), [(1, 700), (0.5, 100)])
def test_transparent_photos_give_none(alpha, count):
    assert js.train.first_scene(capture(alpha=alpha), RECIPE).count == count


def test_masked_pixels_give_none():
    mask = np.broadcast_to(np.arange(staged.HEIGHT)[:, None] < 12, (staged.HEIGHT, staged.WIDTH))
    base = js.train.first_scene(capture(mask=mask), RECIPE).colors.base[100:]
    assert 250 < len(base) < 350
    np.testing.assert_allclose(base / (2 * np.sqrt(np.pi)) + 0.5, [SKY] * len(base), atol=1e-6)


@pytest.mark.parametrize("budget", [1, 7, 50])
def test_it_fits_the_budget_with_the_points(budget):
    recipe = dataclasses.replace(RECIPE, max_gaussians=budget)
    assert js.train.first_scene(capture(), recipe).count == budget


@pytest.mark.parametrize(
    ("preset", "alpha", "budget", "count"),
    [
        (True, None, 12_000, 2000),
        (True, 1, 12_000, 2000),
        (True, 0.5, 12_000, 6000),
        (True, None, 1000, 500),
        (False, None, 12_000, 6000),
    ],
)
def test_a_preset_starts_opaque_photos_from_few_random_points(preset, alpha, budget, count):
    recipe = js.train.Recipe.preset("standard") if preset else js.train.Recipe()
    recipe = dataclasses.replace(recipe, max_gaussians=budget, backdrop=0)
    assert js.train.first_scene(js.io.Capture(capture(alpha=alpha).views), recipe).count == count
