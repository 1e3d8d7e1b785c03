"""Far points in the photos' colours, for the sky and all else that the capture's points miss.

Without them, Gaussians near the cameras grow to cover such parts, and float in every other view.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, Real

from jax_splat import Options
from jax_splat._geometry.extent import poses_of
from jax_splat.io import View
from jax_splat.train._data.rays import points_on_rays

_MOST_VIEWS, _SAMPLES = 32, 4000
# It stands this many times as far from a camera as this share of the points.
_BEYOND, _QUANTILE = 2, 0.95


def backdrop(
    views: Sequence[View],
    points: Float[np.ndarray, "P 3"],
    count: int,
    options: Options,
    random: np.random.Generator,
) -> tuple[Float[np.ndarray, "B 3"], Float[np.ndarray, "B 3"]]:
    """Up to `count` points, and their colours. Masked pixels and transparent photos give none."""
    views = [views[index] for index in random.permutation(len(views))[:_MOST_VIEWS]]
    shares = random.random((len(views), count // len(views), 2))
    with ThreadPoolExecutor() as pool:
        colors = np.vstack(list(pool.map(_colors_at, views, shares)))
    is_kept = np.isfinite(colors).all(axis=1)
    chosen = np.arange(len(views)).repeat(shares.shape[1])[is_kept]
    sample = points[random.integers(len(points), size=_SAMPLES)]
    eyes = poses_of([view.camera for view in views])[:, None, :3, 3]
    depths = _BEYOND * np.quantile(np.linalg.norm(sample - eyes, axis=2), _QUANTILE, axis=1)[chosen]
    far = points_on_rays(views, chosen, shares.reshape(-1, 2)[is_kept], depths, options)
    return far, colors[is_kept]


def is_opaque(image: Real[np.ndarray, "H W C"]) -> bool:
    """Whether it is a colour photo with no transparent pixel."""
    return image.shape[2] in (3, 4) and not np.any(image[..., 3:] < _white(image))


def _white(image: Real[np.ndarray, "H W C"]) -> int:
    return 255 if image.dtype == np.uint8 else 1


def _colors_at(view: View, shares: Float[np.ndarray, "B 2"]) -> Float[np.ndarray, "B 3"]:
    """NaN where the photo does not say what is far behind."""
    image, mask = view.image(), view.mask()
    if not is_opaque(image):
        return np.full((len(shares), 3), np.nan)
    rows, columns = (shares[:, ::-1] * image.shape[:2]).astype(int).T
    colors = image[rows, columns, :3] / _white(image)
    return colors if mask is None else np.where(mask[rows, columns, None], colors, np.nan)
