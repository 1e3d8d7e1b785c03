"""Gives every view's target the same arrays, so that all of a padded size run one program."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jax_splat import Options
from jax_splat._geometry.padding import PaddedSize
from jax_splat.io import View
from jax_splat.train._data.depths import depth_as_drawn
from jax_splat.train._target import Target


@dataclasses.dataclass(frozen=True)
class Layout:
    """Every target has a mask, and every RGB photo an alpha channel, whether it needs one or not.

    Attributes:
        maps: For each leaf of `extra`, whether it has the picture's size and is padded with it.
        options: Say how depth is measured.
    """

    dtype: np.dtype
    channels: int
    has_depth: bool
    maps: tuple[bool, ...]
    options: Options

    @classmethod
    def of(
        cls, views: Sequence[View], scene_channels: int, options: Options, reads_depth: bool
    ) -> "Layout":
        """Depth maps in memory are always passed on, and those in files if `reads_depth`."""
        # Files are not decoded for this: they give uint8 RGB or RGBA.
        images = [view.image() for view in views if view.is_in_memory]
        counts = {image.shape[2] for image in images} | ({3} if len(images) < len(views) else set())
        if counts <= {3, 4} and scene_channels != 4:
            counts = {4}
        if len(counts) > 1:
            raise ValueError(
                f"the photos have {sorted(counts)} channels: give all the same number."
            )
        dtype = np.result_type(np.uint8, *{image.dtype for image in images})
        has_depth = any(view.has_depth and (reads_depth or view.is_in_memory) for view in views)
        return cls(dtype, counts.pop(), has_depth, _maps(views), options)

    def bytes(self, view: View, size: PaddedSize) -> int:
        pixel = self.dtype.itemsize * self.channels + 1 + 4 * self.has_depth
        extra = sum(leaf.nbytes for leaf in jax.tree.leaves(view.extra))
        return pixel * size.height * size.width + extra

    def target(self, view: View, index: int, size: PaddedSize) -> Target:
        """With a leading axis of one view, on the host."""
        image, mask, camera = view.image(), view.mask(), view.camera
        height, width = camera.height, camera.width

        def padded(array: np.ndarray) -> np.ndarray:
            margins = [(0, size.height - height), (0, size.width - width)]
            return np.pad(array, margins + [(0, 0)] * (array.ndim - 2))

        white = 255 if self.dtype == np.uint8 else 1
        photo = np.full((size.height, size.width, self.channels), white, self.dtype)
        if image.shape[2] > self.channels:
            raise ValueError(
                f"{view.name} has an alpha channel, which a scene of four channels cannot tell "
                "from its fourth: keep that one in a PerGaussian, or pass the photos as arrays."
            )
        photo[:height, :width, : image.shape[2]] = (
            image if image.dtype == self.dtype else image / 255
        )
        used = padded(np.ones((height, width), bool) if mask is None else mask)
        depth = depth_as_drawn(view, self.options) if self.has_depth else None
        if depth is None and self.has_depth:
            depth = np.zeros((height, width), np.float32)
        leaves, structure = jax.tree.flatten(view.extra)
        extra = [padded(x) if is_map else x for x, is_map in zip(leaves, self.maps, strict=True)]
        fields: Any = (
            dataclasses.replace(camera, height=size.height, width=size.width),
            photo,
            used,
            np.int32(index),
            structure.unflatten(extra),
            None if depth is None else padded(depth),
        )
        return Target(*jax.tree.map(lambda leaf: np.asarray(leaf)[None], fields))


def _maps(views: Sequence[View]) -> tuple[bool, ...]:
    """Refuses views whose `extra` could not be stacked."""

    def refusal(view: View) -> ValueError:
        first, other = (jax.tree.map(np.shape, each.extra) for each in (views[0], view))
        return ValueError(
            f"the extra of {views[0].name} has shapes {first}, and that of {view.name} {other}: "
            "give every view the same arrays."
        )

    for view in views:
        if jax.tree.structure(view.extra) != jax.tree.structure(views[0].extra):
            raise refusal(view)
    maps, sizes = [], [(view.camera.height, view.camera.width) for view in views]
    for leaves in zip(*(jax.tree.leaves(view.extra) for view in views), strict=True):
        maps.append([leaf.shape[:2] for leaf in leaves] == sizes)
        start = 2 * maps[-1]
        for view, leaf in zip(views, leaves, strict=True):
            if leaf.shape[start:] != leaves[0].shape[start:]:
                raise refusal(view)
    return tuple(maps)
