"""`Appearance`: what a camera did to each photo, so that the scene need not explain it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jax_splat import Camera, Rendering
from jax_splat._base.checks import static_int
from jax_splat.train._model import Model, nodes_of
from jax_splat.train._target import Target

# A photo's row: its exposure, white balance, shading and colour mixing. Adam moves all numbers
# alike, so each has a unit that suits how much photos differ in it.
_PARTS = [3.0], [1.0] * 3, [0.1, 0.1, 1.5, 0.3], [0.05] * 12
_UNITS = np.concatenate(_PARTS, dtype=np.float32)
_ENDS = np.cumsum([len(part) for part in _PARTS])
# A scene can hold a lens's mild vignetting, as it does in any other run, and then looks like its
# photos. These weights on the shared vignetting leave some to it. The linear one must be small:
# a large scene takes in all the vignetting whose gradient falls below it.
_LINEAR_PENALTY, _SQUARE_PENALTY = 1e-3, 5e-3


class Appearance(Model):
    """Each training photo's exposure, white balance, colour response and vignetting.

    The scene keeps the photos' average look, and a view with no `index` is left as it is drawn.

    Attributes:
        differences: How each photo differs from the others. One array, since every further one
            would add kernels to a step.
        vignetting: What all photos share: the logarithm of a gain, as multiples of r² and r⁴.
    """

    differences: Float[Array, "P 20"]
    vignetting: Float[Array, "2"]

    def __init__(self, photos: int) -> None:
        """`photos` is the number of training views, as `split_views` gives them."""
        self.differences = jnp.zeros((static_int("photos", photos, 1), len(_UNITS)), jnp.float32)
        self.vignetting = jnp.zeros(2, jnp.float32)

    def after_render(self, rendering: Rendering, target: Target) -> Rendering:
        if target.index is None:
            return rendering
        image, alpha = rendering.image, rendering.alpha[..., None]
        if image.shape[-1] != 3:
            raise ValueError(
                f"the rendering has {image.shape[-1]} channels: give Appearance its RGB alone."
            )
        exposure, balance, shading, mixing = jnp.split(self._row(target.index), _ENDS[:-1])
        matrix = (mixing.reshape(4, 3) + np.eye(4, 3, dtype=np.float32)) * jnp.exp(
            exposure + balance
        )
        shading += jnp.pad(self.vignetting, (2, 0))
        # A photo is composited after it was exposed.
        behind = 0 if target.background is None else (1 - alpha) * target.background
        drawn = jnp.concatenate([image - behind, alpha], axis=-1)
        gain = jnp.exp(_product(_shading_terms(target.camera), shading[:, None]))
        image = gain * _product(drawn, matrix) + behind
        # A clipped pixel says only that the scene is at least that bright.
        image = jnp.where((target.photo >= 1) & (image > 1), 1, image)
        return dataclasses.replace(rendering, image=image)

    def penalty(self) -> Float[Array, ""]:
        size, at_corner = jnp.sum(jnp.abs(self.vignetting)), jnp.sum(self.vignetting)
        return _LINEAR_PENALTY * size + _SQUARE_PENALTY * at_corner**2

    def _row(self, index: Int[Array, ""]) -> Float[Array, "20"]:
        rows = jnp.asarray(self.differences)
        # Through the mean, every row would get a tiny gradient, which Adam would make a full step.
        return (rows[index] - jax.lax.stop_gradient(jnp.mean(rows, axis=0))) * _UNITS


def check_appearance(model: Model | None, photos: int) -> None:
    for appearance in nodes_of(Appearance, model):
        if (own := len(appearance.differences)) != photos:
            raise ValueError(
                f"the Appearance is for {own:,} photos, and there are {photos:,} to train on: make "
                "it for the first list of split_views(capture, test_every)."
            )


def _product(pixels: Float[Array, "H W 4"], matrix: Float[Array, "4 C"]) -> Float[Array, "H W C"]:
    """On a GPU a sum of products fuses with its neighbours. On a CPU its gradient is very slow."""
    return jax.lax.platform_dependent(
        pixels, matrix, cpu=jnp.matmul, default=lambda x, m: jnp.sum(x[..., None] * m, axis=-2)
    )


def _shading_terms(camera: Camera) -> Float[Array, "H W 4"]:
    """x, y, r² and r⁴ from the principal point, in half diagonals.

    Each is less its mean over a centred picture, so that it leaves the brightness alone.
    """
    unit = float(np.hypot(camera.width, camera.height)) / 2
    rows, columns = jnp.indices((camera.height, camera.width), jnp.float32) + 0.5
    center = jax.lax.stop_gradient(camera.center)  # Shading must not move a lens that is learned.
    x, y = (columns - center[0]) / unit, (rows - center[1]) / unit
    squared = x**2 + y**2
    corner = camera.width * camera.height / (2 * unit) ** 2  # Its x·y.
    return jnp.stack([x, y, squared - 1 / 3, squared**2 - (1 / 5 - 8 / 45 * corner**2)], axis=-1)
