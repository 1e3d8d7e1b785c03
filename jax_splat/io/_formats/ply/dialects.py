"""The ways in which trainers and editors depart from the PLY of the original 3DGS."""

import dataclasses
import re

import numpy as np
from jaxtyping import Float32

from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.ply.header import Header

# CloudCompare puts it before each property that is not a position, a normal or a colour.
_EDITOR_PREFIX = re.compile("^(scalar_)+", re.IGNORECASE)
# Fewer rows may be a scene made by hand, where any value is plausible.
_FEWEST_TO_JUDGE = 16


def without_prefixes(header: Header) -> Header:
    vertex = header.elements.get("vertex")
    if vertex is None:
        return header
    properties = {}
    for name, value in vertex.properties.items():
        short = _EDITOR_PREFIX.sub("", name)
        properties[name if short in vertex.properties or short in properties else short] = value
    renamed = dataclasses.replace(vertex, properties=properties)
    return dataclasses.replace(header, elements=header.elements | {"vertex": renamed})


def apply_3d_filter(
    log_scales: Float32[np.ndarray, "N axes"],
    logits: Float32[np.ndarray, " N"],
    deviations: Float32[np.ndarray, " N"],
) -> None:
    """Mip-Splatting's smoothing, in place: it adds a variance and keeps each Gaussian's mass."""
    rows = np.flatnonzero(deviations)
    sharp = log_scales[rows].astype(np.float64)
    smooth = np.logaddexp(2 * sharp, 2 * np.log(np.abs(deviations[rows, None]))) / 2
    log_opacity = (sharp - smooth).sum(axis=1) - np.logaddexp(0, -logits[rows], dtype=np.float64)
    log_scales[rows] = smooth
    logits[rows] = log_opacity - np.log(-np.expm1(log_opacity))


def activated_fields(scene: SceneArrays, *, has_logits: bool) -> list[str]:
    """The fields that seem to hold sizes and fractions, where logarithms and logits belong."""
    if len(scene.means) < _FEWEST_TO_JUDGE:
        return []
    scales, logits = scene.log_scales, scene.opacity_logits
    # Trained logits spread far past 0 and 1, and one logit for all rows is how training starts.
    are_fractions = has_logits and 0 <= np.fmin.reduce(logits) < np.fmax.reduce(logits) <= 1
    # As logarithms, these would make every Gaussian about one unit wide, and none narrower.
    are_sizes = not (scales < 0).any() and (are_fractions or 0 < np.nanmedian(scales) < 1)
    return ["scales"] * bool(are_sizes) + ["opacities"] * bool(are_fractions)
