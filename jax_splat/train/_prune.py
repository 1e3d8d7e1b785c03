"""Keeps the Gaussians that add most to a set of views."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

import jax_splat as js
from jax_splat._base.arguments import argument
from jax_splat._base.checks import check_instance
from jax_splat._base.progress import progress_bar
from jax_splat._geometry.framing import Subject, all_around, reaching
from jax_splat._geometry.padding import padded_with_masks
from jax_splat.io import Capture
from jax_splat.train._losses import decibels
from jax_splat.train._recipe import Recipe

# The views from all around: those that choose the rows, and those that score the choice.
_CHOOSING_VIEWS, _SCORING_VIEWS, _SIDE = 48, 12, 640
_DEFAULT_OPTIONS = js.Options()


@dataclasses.dataclass(frozen=True, eq=False)
class Pruned:
    """What `prune` kept.

    Attributes:
        rows: The rows of the original that `scene` has, in rising order.
        psnr: The PSNR of `scene` against the original, over all pixels of the views, on black.
    """

    scene: js.Gaussians
    rows: Int[np.ndarray, " M"]
    psnr: float


def prune(
    scene: js.Gaussians,
    keep: float,
    views: Capture | Sequence[js.Camera] | js.Camera | None = None,
    *,
    options: js.Options = _DEFAULT_OPTIONS,
    motion: js.Motion | None = None,
    progress: bool = False,
) -> Pruned:
    """Keeps the Gaussians whose weights, summed over all pixels of the views, are largest.

    It draws one view at a time. Among equal sums, the more opaque Gaussian is kept.

    Args:
        keep: The share of the rows to keep, above 0 and at most 1.
        views: A capture in the scene's frame, or cameras in a list or a stack. By default, cameras
            look at the scene from all around, and others between them measure the PSNR.
        options: With a capture, `near` and `far` count in its extent, as in training.
        motion: Poses the scene in all the views, which must be given. The result is not moved.
        progress: Shows a bar on a terminal.
    """
    check_instance("scene", scene, js.Gaussians)
    if not 0 < keep <= 1:
        raise ValueError(f"{argument('keep')} is {keep}: pass a share above 0 and at most 1.")
    if scene.count == 0:
        raise ValueError("the scene holds no Gaussians, so there is nothing to choose from.")
    if views is None and motion is not None:
        raise ValueError("motion needs views, since the default ones frame the scene at rest.")
    choosing, scoring, options = _cameras(scene, views, options)
    scene, totals = jax.device_put(scene), np.zeros(scene.count)
    with progress_bar(hidden=not progress) as bar:
        for view in bar.track(padded_with_masks(choosing), len(choosing), description="Weighing"):
            totals += np.asarray(_totals(scene, motion, *view, options))
        if not totals.any():
            raise ValueError("no view sees any Gaussian: pass cameras in the scene's own frame.")
        order = np.lexsort((-np.asarray(scene.opacity_logits, np.float32), -totals))
        rows = np.sort(order[: max(1, round(keep * scene.count))])
        kept, error = js.select(scene, rows), 0.0
        both = (scene, motion), (kept, _motion_of(rows, motion))
        for view in bar.track(padded_with_masks(scoring), len(scoring), description="Comparing"):
            error += float(_squared_error(both, *view, options))
    pixels = sum(camera.height * camera.width for camera in scoring)
    return Pruned(kept, rows, float(decibels(error / pixels)))


def _cameras(
    scene: js.Gaussians,
    views: Capture | Sequence[js.Camera] | js.Camera | None,
    options: js.Options,
) -> tuple[list[js.Camera], list[js.Camera], js.Options]:
    """Those that choose, those that score, and the options to draw them with."""
    if views is None:
        subject = Subject.of(scene)
        (choosing, distance), (scoring, _) = (
            all_around(subject, count, _SIDE) for count in (_CHOOSING_VIEWS, _SCORING_VIEWS)
        )
        return choosing, scoring, reaching(options, distance)
    if isinstance(views, js.Camera) and views.camera_from_world.ndim == 2:
        views = [views]
    cameras = [view.camera for view in views.views] if isinstance(views, Capture) else list(views)
    if not cameras:
        raise ValueError("views is empty: pass some, or None for views from all around.")
    for camera in cameras:
        check_instance("a member of views", camera, js.Camera)
    if isinstance(views, Capture):
        options = Recipe(options=options).for_capture(views).render_options
    return cameras, cameras, options


def _motion_of(rows: Int[np.ndarray, " M"], motion: js.Motion | None) -> js.Motion | None:
    if motion is None:
        return None
    return js.Motion(motion.world_from_part, rows if motion.parts is None else motion.parts[rows])


@jax.jit
def _totals(
    scene: js.Gaussians,
    motion: js.Motion | None,
    camera: js.Camera,
    mask: Bool[Array, "H W"],
    options: js.Options,
) -> Float[Array, " N"]:
    return js.contributions(scene, camera, mask=mask, options=options, motion=motion).total


@jax.jit
def _squared_error(
    both: Sequence[tuple[js.Gaussians, js.Motion | None]],
    camera: js.Camera,
    mask: Bool[Array, "H W"],
    options: js.Options,
) -> Float[Array, ""]:
    original, image = (
        js.render(scene, camera, options=options, motion=motion).image.clip(0, 1)
        for scene, motion in both
    )
    return jnp.sum(jnp.mean(jnp.float32(image - original) ** 2, axis=-1), where=mask)
