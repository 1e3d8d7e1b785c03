"""Scores a scene against a capture's photos, and writes each render beside its photo."""

import collections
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
from jax_splat._base.atomic import replacing
from jax_splat._base.pixels import to_bytes
from jax_splat.cli._pictures import picture_name
from jax_splat.cli._progress import progress_bar

_MAX_THREADS = 16


def scores_of(
    scene: js.Gaussians,
    capture: js.io.Capture,
    recipe: js.train.Recipe,
    folder: Path | None,
    *,
    mesh: Mesh | None = None,
    hidden: bool = False,
    after_each: Callable[[], None] = lambda: None,
) -> tuple[dict[str, Any], list[Future[None]]]:
    """The scores as `metrics.json` holds them, and the pictures, which may have failed."""
    held_out = js.train.split_views(capture, recipe.test_every)[1]
    views = held_out or capture.views
    numbers = {view.name: number for number, view in enumerate(capture.views)}
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    photos, pictures, pending = [], [], collections.deque[Future[None]]()
    with ThreadPoolExecutor(threads) as pool, progress_bar(hidden=hidden) as bar:
        scores = js.train.evaluate(scene, capture, recipe, views=views, mesh=mesh)
        for score in bar.track(scores, len(views), description="Scoring"):
            name = score.view.name
            photos.append({"name": name, "psnr": score.psnr, "ssim": score.ssim})
            if folder is not None:
                photos[-1]["picture"] = picture_name(numbers[name], len(numbers), name)
                pictures.append(pool.submit(_write, folder / photos[-1]["picture"], score))
                pending.append(pictures[-1])
                if len(pending) > 2 * threads:
                    pending.popleft().exception()  # Waits, so that pictures do not pile up.
            after_each()
    if not photos:
        raise ValueError("the masks hide every photo that would be scored: check the masks.")
    means = {key: fmean(photo[key] for photo in photos) for key in ("psnr", "ssim")}
    return means | {"held_out": bool(held_out), "photos": photos}, pictures


def summary(scores: dict[str, Any]) -> str:
    kind = "held-out" if scores["held_out"] else "training"
    count = len(scores["photos"])
    return (
        f"PSNR {scores['psnr']:.2f} dB and SSIM {scores['ssim']:.4f} "
        f"on {count:,} {kind} photo{'s' * (count != 1)}"
    )


def _write(path: Path, score: js.train.Score) -> None:
    levels = to_bytes(np.hstack([score.image, score.photo]))
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        # Several times quicker than the default, for a tenth more bytes.
        Image.fromarray(levels).save(file, "PNG", compress_level=1)
