"""Scores a scene against a capture's photos, and writes each render beside its photo."""

import collections
import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from jax.sharding import Mesh
from PIL import Image

import jax_splat as js
from jax_splat._base.atomic import filling, replacing
from jax_splat._base.output import check_new_folder, picture_name, write_json
from jax_splat._base.pixels import to_rgb_bytes
from jax_splat._base.progress import progress_bar
from jax_splat.train._data.split import scored_views
from jax_splat.train._evaluate import Score, evaluate
from jax_splat.train._model import Model
from jax_splat.train._recipe import Recipe

_MAX_THREADS = 16
MEASURES = "psnr", "ssim", "corrected_psnr", "corrected_ssim"


def compute_metrics(
    scene: js.Gaussians,
    capture: js.io.Capture,
    recipe: Recipe = Recipe(),  # noqa: B008  It is frozen.
    *,
    output: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    model: Model | None = None,
    align: bool = False,
) -> dict[str, Any]:
    """Does what `jax-splat eval` does: the scores of `evaluate`, and their means.

    Args:
        output: A new or empty folder for `metrics.json`, and each render beside its photo.
        quiet: Shows no progress bar.
        model, align: As in `evaluate`.
    """
    folder = None if output is None else Path(os.path.expanduser(output))
    if folder is not None:
        check_new_folder(folder)
    with contextlib.nullcontext() if folder is None else filling(folder) as draft:
        scores, pictures = scores_of(
            scene, capture, recipe, draft, model=model, align=align, hidden=quiet
        )
        for picture in pictures:
            picture.result()
        scores = {"gaussians": scene.count} | scores
        if draft is not None:
            write_json(draft / "metrics.json", scores)
    return scores


def scores_of(
    scene: js.Gaussians,
    capture: js.io.Capture,
    recipe: Recipe,
    folder: Path | None,
    *,
    mesh: Mesh | None = None,
    model: Model | None = None,
    align: bool = False,
    hidden: bool = False,
    after_each: Callable[[], None] = lambda: None,
) -> tuple[dict[str, Any], list[Future[None]]]:
    """The scores as `metrics.json` holds them, and the pictures, which may have failed."""
    views, held_out = scored_views(capture, recipe.test_every)
    numbers = {view.name: number for number, view in enumerate(capture.views)}
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    photos, pictures, pending = [], [], collections.deque[Future[None]]()
    with ThreadPoolExecutor(threads) as pool, progress_bar(hidden=hidden) as bar:
        scores = evaluate(scene, capture, recipe, views=views, mesh=mesh, model=model, align=align)
        for score in bar.track(scores, len(views), description="Scoring"):
            name = score.view.name
            photos.append({"name": name} | {key: getattr(score, key) for key in MEASURES})
            if score.depth_error is not None:
                photos[-1]["depth_error"] = score.depth_error
            if score.alignment is not None:
                photos[-1]["converged"] = bool(score.alignment.converged)
            if folder is not None:
                photos[-1]["picture"] = picture_name(numbers[name], len(numbers), name)
                pictures.append(pool.submit(_write, folder / photos[-1]["picture"], score))
                pending.append(pictures[-1])
                if len(pending) > 2 * threads:
                    pending.popleft().exception()  # Waits, so that pictures do not pile up.
            after_each()
    if not photos:
        raise ValueError("the masks hide every photo that would be scored: check the masks.")
    means = {key: fmean(photo[key] for photo in photos) for key in MEASURES}
    if errors := [photo["depth_error"] for photo in photos if "depth_error" in photo]:
        means["depth_error"] = fmean(errors)
    return means | {"held_out": held_out, "aligned": align, "photos": photos}, pictures


def _write(path: Path, score: Score) -> None:
    if path.exists():  # A resumed run has drawn it before, and it may have been edited since.
        return
    levels = to_rgb_bytes(np.hstack([score.image, score.photo]))
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        # Several times quicker than the default, for a tenth more bytes.
        Image.fromarray(levels).save(file, "PNG", compress_level=1)
