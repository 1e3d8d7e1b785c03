"""Reads the lenses that a run has learned from its `cameras.json`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jax_splat.io._capture._view import View


def with_learned_lenses(views: Sequence[View], path: Path) -> list[View]:
    try:
        entries = {
            (entry["img_name"], entry["undistorted"]): entry
            for entry in json.loads(path.read_bytes())
            if entry.get("refined_lens")
        }
        found = [entries.get((view.name, view.is_undistorted)) for view in views]
        return [_changed(v, e) if e else v for v, e in zip(views, found, strict=True)]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged, or is another program's ({error!r}): move it away, and resume "
            "its run to write it again."
        ) from None


def _changed(view: View, entry: dict[str, Any]) -> View:
    scale = np.divide((view.camera.width, view.camera.height), (entry["width"], entry["height"]))
    focal, center = (scale * [[entry["fx"], entry["fy"]], [entry["cx"], entry["cy"]]]).tolist()
    optional = {key: entry.get(key) for key in ("distortion", "shutter")}
    return replace(view, camera=replace(view.camera, focal=focal, center=center, **optional))
