"""Time of `render_additive`, forward and with backward, and on a GPU the time of each kernel.

python benchmarks/additive.py
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from measure import milliseconds, print_table, stage_milliseconds

import jax_splat as js


class Workload(NamedTuple):
    """It has one Gaussian for each pixel."""

    batch: tuple[int, ...]
    side: int
    dmax: float


WORKLOADS = {"image": Workload((), 720, 0.1), "batch": Workload((16,), 192, 0.5)}


def _inputs(workload: Workload) -> list[Float[Array, "..."]]:
    """Sigmas, coords, colours and a cotangent."""
    random, side = np.random.default_rng(0), workload.side
    rows, pixel = (*workload.batch, side**2), 2 / (side - 1)
    arrays = [
        random.uniform((0.3 * pixel, 0.3 * pixel, -0.8), (2 * pixel, 2 * pixel, 0.8), (*rows, 3)),
        random.uniform(-1, 1, (*rows, 2)),
        random.uniform(size=(*rows, 3)),
        random.normal(size=(*workload.batch, side, side, 3)),
    ]
    return [jax.device_put(array.astype(np.float32)) for array in arrays]


def _measure(workload: Workload) -> dict[str, float]:
    side = workload.side
    draw = functools.partial(js.render_additive, height=side, width=side, dmax=workload.dmax)
    draw = jax.vmap(draw) if workload.batch else draw

    @jax.jit
    def forward(inputs: list[Array]) -> Float[Array, "*batch H W 3"]:
        return draw(*inputs[:3])

    @jax.jit
    def both(inputs: list[Array]) -> Any:
        image, pull_back = jax.vjp(draw, *inputs[:3])
        return image, pull_back(inputs[3])

    calls = [_inputs(workload)]
    times = {"forward": milliseconds(forward, calls), "both": milliseconds(both, calls)}
    return times | (stage_milliseconds(both, calls * 5) if jax.default_backend() == "gpu" else {})


def main() -> None:
    results = [_measure(workload) for workload in WORKLOADS.values()]
    labels = dict.fromkeys(label for result in results for label in result)
    print(f"{jax.devices()[0].device_kind}, ms per call")
    print_table(
        list(WORKLOADS),
        [(label, [f"{result.get(label, 0):.3f}" for result in results]) for label in labels],
    )


if __name__ == "__main__":
    main()
