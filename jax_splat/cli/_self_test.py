"""One small render and its gradient, against the same worked out with NumPy in float64."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import jax_splat as js

_HEIGHT, _WIDTH, _FOCAL = 24, 40, 30.0
_CENTER = (_WIDTH / 2, _HEIGHT / 2)

# Two round Gaussians, the far one first: mean, log-scale, opacity logit and colour. They are wide
# and faint enough for no cut-off to apply anywhere in the picture.
_ROWS = np.array(
    [[0.4, -0.2, 3.0, 0.1, 1.5, 0.1, 0.5, 0.9], [-0.2, 0.1, 2.0, -0.4, 0.3, 0.8, 0.3, 0.2]]
)


class Errors(NamedTuple):
    """The largest differences, as shares of the largest expected values."""

    picture: float
    gradient: float


def measure_errors() -> Errors:
    """Runs on JAX's default device."""
    gradient, picture = jax.jit(jax.grad(_loss, has_aux=True))(_ROWS.astype(np.float32))
    return Errors(
        _difference(picture, _expected_picture(_ROWS)), _difference(gradient, _expected_gradient())
    )


def _loss(rows: Float[Array, "2 8"]) -> tuple[Float[Array, ""], Float[Array, "H W 3"]]:
    log_scales, quats = jnp.repeat(rows[:, 3:4], 3, axis=1), jnp.ones((len(rows), 4), jnp.float32)
    scene = js.Gaussians(rows[:, :3], log_scales, quats, rows[:, 4], rows[:, 5:])
    pose, intrinsics = np.eye(4, dtype=np.float32), np.array([(_FOCAL, _FOCAL), _CENTER], "float32")
    picture = js.render(scene, js.Camera(pose, intrinsics[0], intrinsics[1], _HEIGHT, _WIDTH)).image
    return jnp.sum(picture**2), picture


def _expected_picture(rows: Float[np.ndarray, "2 8"]) -> Float[np.ndarray, "H W 3"]:
    pixels = np.stack(np.meshgrid(np.arange(_WIDTH), np.arange(_HEIGHT)), axis=-1) + 0.5
    picture = np.zeros((_HEIGHT, _WIDTH, 3))
    for x, y, z, log_scale, logit, *color in rows:
        jacobian = _FOCAL / z * np.array([[1, 0, -x / z], [0, 1, -y / z]])
        covariance = np.exp(2 * log_scale) * jacobian @ jacobian.T + js.Options().blur * np.eye(2)
        offsets = pixels - (_FOCAL * np.array([x, y]) / z + _CENTER)
        squared = np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=-1, keepdims=True)
        alpha = np.exp(-squared / 2) / (1 + np.exp(-logit))
        picture = alpha * color + (1 - alpha) * picture
    return picture


def _expected_gradient() -> Float[np.ndarray, "2 8"]:
    step = 1e-6
    nudges = step * np.eye(_ROWS.size).reshape(-1, *_ROWS.shape)
    changes = [
        np.sum(_expected_picture(_ROWS + nudge) ** 2 - _expected_picture(_ROWS - nudge) ** 2)
        for nudge in nudges
    ]
    return np.reshape(changes, _ROWS.shape) / (2 * step)


def _difference(found: Array, expected: np.ndarray) -> float:
    return float(np.abs(np.asarray(found) - expected).max() / np.abs(expected).max())
