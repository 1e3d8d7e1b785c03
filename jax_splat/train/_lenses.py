"""Learns the lens of each physical camera, and the shutter of each photo."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jax_splat import Camera
from jax_splat._base.arguments import argument
from jax_splat._base.arrays import grown
from jax_splat.io import Capture, View
from jax_splat.train._data.split import split_views
from jax_splat.train._recipe import Recipe, in_world_twists
from jax_splat.train._state import Parameters

# A lens's row: its aspect, its centre, five modes, and the shutter that its photos share.
_ENDS = [1, 3, 8]
LENS_SIZE = 14
# Zernike's radial polynomials, as multiples of r, r³, … r⁹. Each moves the picture in a way that
# the others cannot, whereas Adam would crawl along the valley between the focal length, k1 and k2.
# Each has a slope of ±1 at the centre, which makes the higher ones the slower.
_MODES = np.array(
    [
        [1, 0, 0, 0, 0],
        [-2, 3, 0, 0, 0],
        [3, -12, 10, 0, 0],
        [-4, 30, -60, 35, 0],
        [5, -60, 210, -280, 126],
    ],
    np.float32,
) / np.arange(1, 6, dtype=np.float32).reshape(5, 1)
# In radians. A fisheye's corners lie further out, but are dark.
_WIDEST = 1.8
_LEARNED_MODELS = ("pinhole", "fisheye")


def refined_lens(
    camera: Camera,
    lens: Float[Array, "14"],
    own_shutter: Float[Array, "6"] | None,
    recipe: Recipe,
) -> Camera:
    """One camera, after a row of `Parameters.lenses` and one of `Parameters.shutters`."""
    aspect, shift, modes, shutter = jnp.split(lens, _ENDS)
    if recipe.refine_shutter:
        twist = in_world_twists(shutter if own_shutter is None else shutter + own_shutter, recipe)
        given = 0 if camera.shutter is None else camera.shutter
        camera = dataclasses.replace(camera, shutter=given + twist)
    if not recipe.refine_lens or camera.model not in _LEARNED_MODELS:
        return camera
    # To the top left corner, in focal lengths: padding moves the other three.
    radius = jnp.linalg.norm(camera.center / camera.focal)
    if camera.model == "fisheye":
        radius = jnp.minimum(radius, _WIDEST)
        powers = jnp.sum(modes[:, None] * _MODES, axis=0)
        changes = powers[1:] / radius ** np.arange(2, 10, 2)
    else:  # The last two modes are tangential.
        powers = jnp.sum(modes[:3, None] * _MODES[:3], axis=0)
        changes = jnp.concatenate([powers[1:3] / radius ** np.array([2, 4]), modes[3:] / radius])
    given = jnp.zeros(4) if camera.distortion is None else camera.distortion
    return dataclasses.replace(
        camera,
        focal=camera.focal * jnp.exp(powers[0] + aspect * np.array([1, -1])),
        center=camera.center + shift * radius * camera.focal,
        distortion=given + grown(changes, len(given)),
    )


def refined_lenses(capture: Capture, parameters: Parameters, recipe: Recipe) -> Capture:
    """The capture with the lenses and shutters that were learned on it, and its own poses.

    A held-out photo gets the lens of its camera, and the shutter that its camera's photos share.
    """
    if parameters.lenses is None:
        return capture
    recipe = recipe.for_capture(capture)
    training = split_views(capture, recipe.test_every)[0]
    check_lenses(training, parameters)
    lenses, shutters = jax.device_get((parameters.lenses, parameters.shutters))
    rows = dict(zip(map(_key, training), lenses[lens_indices(training)], strict=True))
    own = {} if shutters is None else dict(zip(training, shutters, strict=True))

    def refined(view: View) -> View:
        if (row := rows.get(_key(view))) is None:
            return view
        size = {"height": view.camera.height, "width": view.camera.width}
        # Without its size, for each of which this would compile.
        camera = dataclasses.replace(view.camera, height=1, width=1)
        camera = _compiled(camera, row, own.get(view), recipe)
        return dataclasses.replace(view, camera=dataclasses.replace(camera, **size))

    return dataclasses.replace(capture, views=tuple(map(refined, capture.views)))


def lens_indices(views: Sequence[View]) -> list[int]:
    """The number of each view's physical camera, in the order in which they first appear."""
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(_key(view), len(numbers)) for view in views]


def lens_count(views: Sequence[View]) -> int:
    return len(set(map(_key, views)))


def check_lenses(views: Sequence[View], parameters: Parameters) -> None:
    if parameters.lenses is not None and len(parameters.lenses) != lens_count(views):
        raise ValueError(
            f"the state has {len(parameters.lenses):,} lenses, and the photos to train on have "
            f"{lens_count(views):,}: use its own capture and test_every."
        )


def ready_views(views: Sequence[View], recipe: Recipe) -> list[View]:
    """A shutter of zero, where one is to be learned, keeps padding from changing the height."""
    if recipe.refine_lens:
        check_learnable(views)

    def ready(view: View) -> View:
        if not recipe.refine_shutter or view.camera.shutter is not None:
            return view
        return dataclasses.replace(view, camera=dataclasses.replace(view.camera, shutter=[0] * 6))

    return list(map(ready, views))


def check_learnable(views: Sequence[View]) -> None:
    if not (learned := [view for view in views if view.camera.model in _LEARNED_MODELS]):
        raise ValueError(
            f"an {views[0].camera.model} camera has no lens to learn: leave "
            f"{argument('refine_lens')} out."
        )
    for view in learned:
        camera = view.camera
        if np.hypot(*np.asarray(camera.center)) < np.hypot(camera.width, camera.height) / 4:
            raise ValueError(
                f"the principal point of {view.name} lies too near its corner for "
                f"{argument('refine_lens')}: train on photos that are not cropped."
            )


def _key(view: View) -> tuple[Any, ...]:
    camera = view.camera
    numbers = jax.tree.leaves((camera.focal, camera.center, camera.distortion))
    lens = tuple(np.concatenate(jax.device_get(numbers)).tolist())
    return view.camera_id, camera.model, camera.height, camera.width, lens


_compiled = jax.jit(refined_lens, static_argnums=3)
