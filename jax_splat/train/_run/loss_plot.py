"""Plots a run's loss, and its count of Gaussians, against the step."""

from collections.abc import Sequence
from pathlib import Path

from jax_splat._base.atomic import replacing

_LOSS, _COUNT = "#1f5fa8", "#c2671b"
_LEAST_LOSS = 1e-8


def write_loss_plot(path: Path, history: Sequence[tuple[int, float, int]]) -> None:
    # Here, since they are slow to load. pyplot is not used: it would show the plot in a notebook.
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    # The first row is repeated at step 0, so that a run of one step has a line too.
    steps, losses, counts = zip((0, *history[0][1:]), *history, strict=True)
    figure = Figure(figsize=(9, 5), layout="constrained")
    left = figure.subplots()
    right = left.twinx()
    left.semilogy(steps, [max(loss, _LEAST_LOSS) for loss in losses], color=_LOSS)
    left.set(xlabel="Step", xlim=(0, steps[-1]))
    left.yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
    left.yaxis.set_minor_formatter("{x:.3g}")
    left.yaxis.set_major_formatter("{x:.3g}")
    left.grid(which="both", alpha=0.3)
    right.plot(steps, counts, color=_COUNT)
    right.set_ylim(0, 1.05 * max(counts))
    for axis in (left.xaxis, right.yaxis):
        axis.get_major_locator().set_params(integer=True)  # pyright: ignore[reportCallIssue]
        axis.set_major_formatter("{x:,.0f}")
    for axes, label, color in ((left, "Training loss", _LOSS), (right, "Gaussians", _COUNT)):
        axes.set_ylabel(label, color=color)
        axes.tick_params("y", which="both", labelcolor=color)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
