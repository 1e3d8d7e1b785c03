"""No traced Gaussian is clipped by its bound, however close, large, flat or edge on."""

import jax
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

import jax_splat as js

COUNT, HEIGHT, WIDTH = 300, 64, 96
LENSES = {
    "pinhole": ({"focal": (60, 70)}, False),
    "barrel": ({"focal": (50, 50), "distortion": (-0.25, 0.02, 0.004, -0.003)}, False),
    "pincushion": ({"focal": (45, 45), "distortion": (0.2, 0.1, 0.004, 0.003, 0.05)}, True),
    "fisheye": ({"focal": (22, 22), "model": "fisheye", "distortion": scenes.FISHEYE}, True),
    "whole fisheye": ({"focal": (11, 11), "model": "fisheye"}, True),
    "panorama": ({"focal": (WIDTH / 2 / np.pi, HEIGHT / np.pi), "model": "equirectangular"}, True),
}


def awkward_gaussians(seed):
    """All around a camera at rest, and many near its plane, its poles and the axis behind it."""
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(COUNT, 3)) * rng.choice([1, 1, 0.05], (COUNT, 3))
    directions[: COUNT // 2, 2] = np.abs(directions[: COUNT // 2, 2]) + 0.3
    distances = np.exp(rng.uniform(-2, 2, (COUNT, 1)))
    means = distances * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    scales = distances * np.exp(rng.uniform(-4, 0, (COUNT, 1)) - rng.exponential(1.2, (COUNT, 3)))
    turns = Rotation.from_quat(rng.normal(size=(COUNT, 4)))
    # A third lie nearly along their own line of sight, with their third axis across it.
    across = (
        np.cross(means, rng.normal(size=(COUNT, 3)))
        + 0.01 * rng.normal(size=(COUNT, 3)) * distances
    )
    for i in range(0, COUNT, 3):
        turns[i] = Rotation.align_vectors(across[i], [0, 0, 1])[0]
    fields = means, np.log(scales), turns.as_quat(scalar_first=True), rng.uniform(-3, 6, COUNT)
    return js.Gaussians(*map(np.float32, (*fields, np.ones((COUNT, 3)))))


def alphas_by_the_formula(scene, camera, footprint):
    """[N, H, W], for a mean that the camera keeps."""
    means, scales = np.float64(scene.means), np.exp(np.float64(scene.log_scales))
    scales[:, 2] *= footprint == "ray"
    turns = Rotation.from_quat(np.float64(scene.quats), scalar_first=True)
    axes = turns.as_matrix().mT * scales[..., None]
    adjugates = np.cross(np.roll(axes, -1, axis=1), np.roll(axes, -2, axis=1))
    rays = np.float64(camera.rays()).reshape(-1, 3).T
    b = adjugates @ rays
    a = adjugates @ means[..., None]
    # Where the two are at a right angle to within rounding, either answer is right.
    is_ahead = np.sum(a * b, axis=1) > 1e-6 * np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    squared = np.sum((np.cross(axes, means[:, None]) @ rays) ** 2, axis=1)
    q = np.where(is_ahead, squared / np.maximum(np.sum(b * b, axis=1), 1e-300), np.inf)
    if footprint == "surfel":
        pixels = np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1) + 0.5
        x, y = np.moveaxis(pixels - np.float64(camera.project(scene.means))[..., None], 1, 0)
        x = (x + WIDTH / 2) % WIDTH - WIDTH / 2 if camera.model == "equirectangular" else x
        q = np.where(rays.any(axis=0), np.fmin(q, 2 * (x * x + y * y)), np.inf)
    opacities = 1 / (1 + np.exp(-np.float64(scene.opacity_logits)))
    return np.minimum(opacities[:, None] * np.exp(-q / 2), 0.999).reshape(-1, HEIGHT, WIDTH)


@pytest.mark.parametrize("footprint", ["ray", "surfel"])
@pytest.mark.parametrize("lens", LENSES)
def test_each_gaussian_covers_all_that_the_formula_says(lens, footprint, seed=0):
    keywords, radial = LENSES[lens]
    size = {"height": HEIGHT, "width": WIDTH, "center": (WIDTH / 2, HEIGHT / 2)}
    camera = js.Camera(np.eye(4), **size, **keywords)
    options = js.Options(footprint=footprint, radial=radial)
    scene = awkward_gaussians(seed)
    alone = jax.tree.map(lambda x: x[:, None], scene)
    got = jax.jit(jax.vmap(lambda x: js.render(x, camera, options=options).alpha))(alone)

    depths = np.linalg.norm(scene.means, axis=1) if radial else scene.means[:, 2]
    is_kept = np.isfinite(camera.project(scene.means)).all(axis=1) & (depths > options.near)
    wanted = alphas_by_the_formula(scene, camera, footprint)[is_kept]
    is_drawn = wanted > 1.01 / 255
    assert is_drawn.any(axis=(1, 2)).sum() > 50
    np.testing.assert_allclose(np.asarray(got)[is_kept][is_drawn], wanted[is_drawn], rtol=0.01)
