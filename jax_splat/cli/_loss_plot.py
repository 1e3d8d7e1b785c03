"""Plots a run's loss, and its count of Gaussians, against the step."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jax_splat._base.atomic import replacing

_SIZE = (900, 500)
_LEFT, _TOP, _RIGHT, _BOTTOM = 75, 45, 810, 445
# Pillow's lines have hard edges, so the plot is drawn larger and shrunk.
_ZOOM = 3
_LOSS, _COUNT, _GRID, _INK = "#1f5fa8", "#c2671b", "#e3e3e3", "#333333"
_LEAST_LOSS = 1e-8
_DIVISIONS = 6


def write_loss_plot(path: Path, history: Sequence[tuple[int, float, int]]) -> None:
    steps, losses, counts = np.array(history, np.float64).T
    logs = np.log10(np.maximum(losses, _LEAST_LOSS))
    low, high, most = logs.min() - 0.05, logs.max() + 0.05, 1.05 * max(counts.max(), 1)
    picture = Image.new("RGB", (_SIZE[0] * _ZOOM, _SIZE[1] * _ZOOM), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14 * _ZOOM)

    def line(xs: Sequence[float], ys: Sequence[float], color: str, width: int = 1) -> None:
        points = [(x * _ZOOM, y * _ZOOM) for x, y in zip(xs, ys, strict=True)]
        draw.line(points, color, width * _ZOOM, joint="curve")

    def label(x: float, y: float, text: str, color: str, anchor: str) -> None:
        draw.text((x * _ZOOM, y * _ZOOM), text, color, font, anchor)

    def across(step: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * step / steps[-1]

    def up(share: float) -> float:
        return _BOTTOM + (_TOP - _BOTTOM) * share

    for step in _round_numbers(0, steps[-1], least_gap=1):
        line([across(step)] * 2, [_TOP, _BOTTOM], _GRID)
        label(across(step), _BOTTOM + 8, f"{step:,.0f}", _INK, "ma")
    for loss in _logarithmic_marks(10**low, 10**high):
        y = up((math.log10(loss) - low) / (high - low))
        line([_LEFT, _RIGHT], [y, y], _GRID)
        label(_LEFT - 8, y, f"{loss:.3g}", _LOSS, "rm")
    for count in _round_numbers(0, most, least_gap=1):
        line([_RIGHT, _RIGHT + 4], [up(count / most)] * 2, _INK)
        label(_RIGHT + 8, up(count / most), f"{count:,.0f}", _COUNT, "lm")
    line([_LEFT, _LEFT, _RIGHT, _RIGHT], [_TOP, _BOTTOM, _BOTTOM, _TOP], _INK)
    # The first value is repeated at step 0, so that a run of one step has a line too.
    xs = [across(step) for step in (0, *steps)]
    for shares, color in ((counts / most, _COUNT), ((logs - low) / (high - low), _LOSS)):
        line(xs, [up(share) for share in (shares[0], *shares)], color, 2)
    label(_LEFT, _TOP - 14, "Training loss", _LOSS, "ls")
    label(_RIGHT, _TOP - 14, "Gaussians", _COUNT, "rs")
    label((_LEFT + _RIGHT) / 2, _BOTTOM + 30, "Step", _INK, "ma")
    with replacing(path) as file:
        picture.reduce(_ZOOM).save(file, "PNG")


def _round_numbers(low: float, high: float, least_gap: float = 0) -> list[float]:
    wanted = max((high - low) / _DIVISIONS, least_gap)
    unit = 10 ** math.floor(math.log10(wanted))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= wanted)
    return [gap * i for i in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def _logarithmic_marks(low: float, high: float) -> list[float]:
    if high < 10 * low:
        return _round_numbers(low, high)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    marks = (factor * 10.0**power for power in powers for factor in (1, 2, 5))
    return [mark for mark in marks if low <= mark <= high]
