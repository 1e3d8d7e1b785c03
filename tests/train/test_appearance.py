"""`Appearance`, and colour-corrected scores."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import pytest
import staged

import jax_splat as js

ROWS, COLUMNS = np.indices((staged.HEIGHT, staged.WIDTH)) + 0.5
SQUARED_RADII = ((COLUMNS - 16) ** 2 + (ROWS - 12) ** 2)[..., None] / 20**2


def capture_of(cameras, images, **keywords):
    pairs = zip(cameras, images, strict=True)
    return js.io.Capture([js.io.View.from_arrays(*pair, **keywords) for pair in pairs])


def test_it_learns_each_photo_s_look_and_leaves_the_scene_their_average():
    scene, cameras = staged.blobs(scale=0.5), staged.ring(4)
    clean = np.asarray(staged.draw(scene, cameras).image)
    logs = np.array([[0.3, 0.2, 0.1], [-0.3, -0.2, -0.3], [0.1, 0.1, 0.2], [-0.1, -0.1, 0]])
    falloff = np.array([0.2, 0.5, 0.3, 0.4])[:, None, None, None] * (SQUARED_RADII - 1 / 3)
    photos = np.minimum(clean * np.exp(logs[:, None, None] - falloff), 1)
    capture, still = capture_of(cameras, photos), js.train.Relocation(stop=0, noise=0)
    rates = js.train.Rates(means=0, log_scales=0, quats=0, opacity_logits=0)
    recipe = js.train.Recipe(300, 12, test_every=0, degree=0, strategy=still, rates=rates)
    state = js.train.fit(capture, recipe, start=scene, model=js.train.Appearance(4))
    scores = js.train.evaluate(state.scene, capture, recipe, model=state.parameters.model)
    assert min(score.psnr for score in scores) > 45
    assert np.abs(staged.draw(state.scene, cameras).image - clean).mean() < 0.005
    assert np.abs(photos - clean).mean() > 0.04
    with pytest.raises(ValueError, match="Appearance is for 4 photos, and there are 2"):
        js.train.fit(capture, dataclasses.replace(recipe, test_every=2), start=state)


def test_vignetting_that_all_photos_share_is_learned_from_a_faint_gradient():
    """As under a large scene, which explains most of it by itself."""

    def loss(rendering, target):
        return 0.1 * js.train.photometric_loss(rendering, target)

    scene, cameras = staged.blobs(scale=0.5), staged.ring(4)
    photos = np.asarray(staged.draw(scene, cameras).image) * np.exp(-0.3 * (SQUARED_RADII - 1 / 3))
    still = js.train.Relocation(stop=0, noise=0)
    rates = js.train.Rates(means=0, log_scales=0, quats=0, opacity_logits=0, base=0)
    recipe = js.train.Recipe(
        300, 12, test_every=0, degree=0, strategy=still, rates=rates, loss=loss
    )
    capture = capture_of(cameras, np.minimum(photos, 1))
    state = js.train.fit(capture, recipe, start=scene, model=js.train.Appearance(4))
    assert -0.35 < np.sum(state.parameters.model.vignetting) < -0.1


def test_it_leaves_alone_the_background_held_out_views_and_the_mean_brightness():
    image = np.full((24, 32, 3), 0.25, "f4")
    rendering = js.Rendering(image, np.float32(ROWS > 12), None, None, None)
    target = js.train.Target(staged.ring(4)[0], image, index=1, background=image[0, 0])
    random = np.random.default_rng(0).normal(0, 0.1, (2, 20)).astype("f4")
    model = eqx.tree_at(lambda m: m.differences, js.train.Appearance(2), random)
    after_render = jax.jit(js.train.Appearance.after_render)
    changed = np.asarray(after_render(model, rendering, target).image)
    assert np.all(changed[:12] == 0.25) and np.abs(changed[12:] - 0.25).mean() > 0.01
    assert model.after_render(rendering, dataclasses.replace(target, index=None)) is rendering

    model = eqx.tree_at(lambda m: m.vignetting, js.train.Appearance(2), np.float32([-0.3, -0.5]))
    rendering = dataclasses.replace(rendering, alpha=np.ones((24, 32), "f4"))
    gains = np.log(after_render(model, rendering, target).image / 0.25)
    assert abs(gains.mean()) < 2e-3 and gains[0, 0, 0] < -0.5


def test_corrected_scores_are_those_after_a_least_squares_fit_to_the_unmasked_pixels():
    scene, cameras = staged.blobs(scale=0.5), staged.ring(4)
    image, random = np.asarray(staged.draw(scene, cameras).image)[0], np.random.default_rng(0)
    photo = image @ (0.6 * np.eye(3) + random.uniform(0, 0.1, (3, 3))) + 0.05
    photo += random.normal(0, 0.01, photo.shape)
    mask = COLUMNS < 25
    photo[~mask] = 1
    capture = capture_of([cameras[0]], [photo], mask=mask)
    (score,) = js.train.evaluate(scene, capture)
    inputs = np.column_stack([image[mask], np.ones(mask.sum())])
    squared_error = np.linalg.lstsq(inputs, photo[mask])[1].sum() / photo[mask].size
    assert score.corrected_psnr == pytest.approx(-10 * np.log10(squared_error), abs=0.01)
    assert score.psnr < 30 and score.ssim < score.corrected_ssim
    # A picture of one colour becomes the photo's mean.
    (score,) = js.train.evaluate(dataclasses.replace(scene, means=scene.means + 1e3), capture)
    assert score.corrected_psnr == pytest.approx(
        -10 * np.log10(photo[mask].var(0).mean()), abs=0.01
    )
