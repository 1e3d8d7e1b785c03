"""SSIM, PSNR and the default loss, against scikit-image."""

import jax
import numpy as np
import pytest
from skimage import metrics

import jax_splat as js

ssim, psnr = jax.jit(js.train.ssim), jax.jit(js.train.psnr)


def pictures(shape=(29, 41, 3), seed=0):
    random = np.random.default_rng(seed)
    photo = np.cumsum(random.normal(size=shape), axis=1) / 20 + 0.5
    return np.float32(photo + random.normal(size=shape) / 15), np.float32(photo)


def their_ssim(image, photo):
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    return metrics.structural_similarity(
        np.float64(image), np.float64(photo), channel_axis=-1, **settings
    )


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "shape", [(29, 41, 3), (11, 11, 1), (50, 12, 4), (12, 700, 3), (90, 13, 7)]
)
def test_ssim_and_psnr_equal_scikit_image(shape):
    image, photo = pictures(shape)
    assert ssim(image, photo) == pytest.approx(their_ssim(image, photo), abs=1e-5)
    wanted = metrics.peak_signal_noise_ratio(photo, image, data_range=1)
    assert psnr(image, photo) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("argument", "shape"), [(0, (29, 41, 3)), (1, (12, 700, 3)), (0, (80, 14, 5))]
)
def test_ssim_gradient_equals_differences_of_scikit_image(argument, shape):
    pair = pictures(shape)
    gradient = np.asarray(jax.jit(jax.grad(js.train.ssim, argument))(*pair))
    for way in np.random.default_rng(1).normal(size=(3, *gradient.shape)):
        moved = [
            [x + step * way * (i == argument) for i, x in enumerate(pair)] for step in (1e-5, -1e-5)
        ]
        wanted = (their_ssim(*moved[0]) - their_ssim(*moved[1])) / 2e-5
        assert np.sum(gradient * way) == pytest.approx(wanted, rel=2e-3, abs=1e-5)


def test_ssim_maps_over_pictures_and_its_tangent_is_that_of_both():
    images, photo = np.stack([pictures(seed=seed)[0] for seed in range(2)]), pictures()[1]
    ways = np.float32(np.random.default_rng(1).normal(size=(2, *photo.shape)))
    values, slopes = jax.jit(jax.vmap(lambda x: jax.jvp(ssim, (x, photo), tuple(ways))))(images)
    for image, value, slope in zip(np.float64(images), values, slopes, strict=True):
        moved = [
            their_ssim(image + h * np.float64(ways[0]), photo + h * np.float64(ways[1]))
            for h in (1e-5, -1e-5)
        ]
        assert value == pytest.approx(their_ssim(image, photo), abs=1e-5)
        assert slope == pytest.approx((moved[0] - moved[1]) / 2e-5, rel=2e-3, abs=1e-5)


@pytest.mark.sanitizer
def test_masked_pixels_count_as_cropped_away_and_get_no_gradient():
    image, photo = pictures()
    mask = np.zeros(image.shape[:2], bool)
    kept = np.s_[3:20, :30]
    mask[kept] = True

    def loss(image):
        rendering = js.Rendering(image, None, None, None, None)
        return js.train.photometric_loss(rendering, js.train.Target(None, photo, mask))

    value, gradient = jax.jit(jax.value_and_grad(loss))(image)
    error = np.abs(image - photo)[kept].mean()
    wanted = 0.8 * error + 0.2 * (1 - their_ssim(image[kept], photo[kept]))
    assert value == pytest.approx(wanted, abs=1e-6)
    assert np.all(np.asarray(gradient)[~mask] == 0) and np.all(np.asarray(gradient)[mask] != 0)
    wanted = metrics.peak_signal_noise_ratio(photo[kept], image[kept], data_range=1)
    assert psnr(image, photo, mask) == pytest.approx(wanted, abs=1e-4)


def test_scores_stay_finite_with_nothing_to_compare():
    image, photo = pictures()
    assert ssim(image, photo, np.zeros(image.shape[:2], bool)) == 1
    assert ssim(image[:5], photo[:5]) == 1
    assert psnr(image, image) == pytest.approx(100)


@pytest.mark.parametrize("score", [js.train.ssim, js.train.psnr])
def test_unlike_pictures_are_refused(score):
    image, photo = pictures()
    with pytest.raises(ValueError, match="same"):
        score(image, photo[1:])
    with pytest.raises(TypeError, match="255"):
        score(image, np.uint8(photo))
    with pytest.raises(ValueError, match="mask"):
        score(image, photo, np.ones(image.shape[:2]))
