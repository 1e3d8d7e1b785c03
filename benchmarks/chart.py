"""The charts that compare with gsplat."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_BARS = (("forward_ms", "forward", "#8fb8de"), ("both_ms", "forward and backward", "#1f5f9e"))


def draw_chart(results: dict[str, dict[str, Any]], card: str, path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(results))
    for shift, (key, label, color) in zip((-0.2, 0.2), _BARS, strict=True):
        ratios = [result["gsplat"][key] / result["ours"][key] for result in results.values()]
        bars = axes.bar(places + shift, ratios, 0.4, label=label, color=color)
        axes.bar_label(bars, fmt="%.1f×", fontsize=9)
    axes.axhline(1, color="0.2", linewidth=1, linestyle="--", label="gsplat 1.5.3")
    axes.set_xticks(places, list(results))
    axes.set_title(f"Speed over gsplat 1.5.3 on one {card} (higher is faster)")
    axes.margins(y=0.25)
    axes.legend(loc="upper left", ncols=3, frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def draw_training_chart(lines: dict[str, dict[str, list[dict[str, Any]]]], path: Path) -> None:
    """For each trainer, named points, each the mean of some runs."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for (label, points), color in zip(lines.items(), ("#1f5f9e", "#c8702a"), strict=True):
        means = {
            name: np.mean([(run["stepping_seconds"], run["psnr"]) for run in runs], axis=0)
            for name, runs in points.items()
        }
        axes.plot(*np.reshape(list(means.values()), (-1, 2)).T, "o-", label=label, color=color)
        for name, place in means.items():
            axes.annotate(name, place, (4, -12), textcoords="offset points", fontsize=9)
    axes.set(xlabel="Seconds of stepping", ylabel="Held-out PSNR, dB", xlim=0)
    axes.set_title("Training on bonsai (higher and further left is better)")
    axes.margins(0.12)
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
