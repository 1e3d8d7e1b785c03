"""How surely and how fast `align` finds a camera, beside BFGS and Adam.

python benchmarks/align.py
python benchmarks/align.py --width 96 --every 100 --starts 2 --max-steps 20

Each start is turned by 5° and shifted by 5% of its distance from playbot, in random directions.
All three searches are compiled whole. BFGS and Adam get two favours: their settings are the best of
a grid on the first starts, and they stop the moment that they pass near enough to the true camera,
whereas `align` has to tell by itself when it is done.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from measure import print_table
from workloads import changed, playbot, ring

import jax_splat as js

_DEGREES, _SHARE, _WANTED_DEGREES = 5, 0.05, 0.02
_DISTANCE = float(np.hypot(1.6, 0.6))  # From the ring to what it looks at.
_TUNING_STARTS = 4


def misses(camera: js.Camera, truth: js.Camera) -> jax.Array:
    """In degrees: the turn, and the shift as it looks from the scene."""
    difference = (camera.camera_from_world - truth.camera_from_world)[:3, :3]
    turn = 2 * jnp.arcsin(jnp.linalg.norm(difference) / 8**0.5)
    shift = jnp.linalg.norm(camera.position - truth.position) / _DISTANCE
    return jnp.degrees(jnp.stack([turn, shift]))


def bfgs(slope: Callable, first_length: jax.Array) -> tuple[Any, Callable]:
    """One gradient for each step, with backtracking by a parabola."""

    def advance(trial: jax.Array, state: Any) -> Any:
        point, loss, gradient, inverse = state
        new_loss, new_gradient = slope(trial)
        s, y = trial - point, new_gradient - gradient
        is_first, is_lower = jnp.isinf(loss), new_loss <= loss + 1e-4 * (gradient @ s)
        factor = jnp.eye(6) - jnp.outer(s, y) / (s @ y)
        updated = factor @ inverse @ factor.T + jnp.outer(s, s) / (s @ y)
        inverse = jnp.where(is_lower & (s @ y > 0), updated, inverse)
        first = jnp.eye(6) * first_length / jnp.linalg.norm(new_gradient)
        inverse = jnp.where(is_first, first, inverse)
        share = jnp.clip(-(gradient @ s) / (2 * (new_loss - loss - gradient @ s)), 0.1, 0.5)
        accepted = trial - inverse @ new_gradient, (trial, new_loss, new_gradient, inverse)
        return optax.tree.where(is_lower, accepted, (point + share * s, state))

    return (jnp.zeros(6), jnp.float32(jnp.inf), jnp.zeros(6), jnp.eye(6)), advance


def adam(slope: Callable, rate: jax.Array, half_life: jax.Array) -> tuple[Any, Callable]:
    optimizer = optax.adam(lambda step: rate * 0.5 ** (step / half_life), b2=0.99, eps=1e-15)

    def advance(point: jax.Array, state: Any) -> Any:
        update, state = optimizer.update(slope(point)[1], state)
        return point + update, state

    return optimizer.init(jnp.zeros(6)), advance


@functools.partial(jax.jit, static_argnums=(0, 1))
def descend(
    method: Callable, max_steps: int, settings: jax.Array, scene: js.Gaussians, case: Any
) -> tuple[js.Camera, jax.Array]:
    """The first setting is the weight of the errors of blocks of pixels, which widen the basin."""
    start, photo, truth = case

    def camera_at(point: jax.Array) -> js.Camera:
        return start.moved(point * np.float32([_DISTANCE] * 3 + [1] * 3))

    def loss(point: jax.Array) -> jax.Array:
        error = js.render(scene, camera_at(point)).image - photo
        side = start.width // 16
        blocks = error.reshape(-1, side, 16, side, 3).mean(axis=(1, 3))
        return jnp.mean(error**2) + settings[0] * jnp.mean(blocks**2)

    def goes_on(carry: Any) -> jax.Array:
        is_near = jnp.all(misses(camera_at(carry[0]), truth) <= _WANTED_DEGREES)
        return ~is_near & (carry[2] < max_steps)

    with jax.default_matmul_precision("highest"):
        state, advance = method(jax.value_and_grad(loss), *settings[1:])
        point, _, steps = jax.lax.while_loop(
            goes_on, lambda c: (*advance(c[0], c[1]), c[2] + 1), (jnp.zeros(6), state, 0)
        )
    return camera_at(point), steps


@jax.jit
def align(scene: js.Gaussians, case: Any) -> tuple[js.Camera, jax.Array]:
    found = js.train.align(scene, *case[:2])
    return found.camera, found.steps


def report(search: Callable, cases: list[Any]) -> list[str]:
    jax.block_until_ready(search(cases[0]))
    rows = []
    for case in cases:
        before = time.perf_counter()
        camera, steps = jax.block_until_ready(search(case))
        seconds = time.perf_counter() - before
        rows.append((float(jax.jit(misses)(camera, case[2]).max()), int(steps), 1e3 * seconds))
    miss, steps, milliseconds = np.median(rows, axis=0)
    near = sum(row[0] <= _WANTED_DEGREES for row in rows)
    return [f"{near} of {len(rows)}", f"{miss:.5f}°", f"{steps:g}", f"{milliseconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=640, help="a multiple of 16")
    parser.add_argument("--every", type=int, default=1, help="keeps every so many Gaussians")
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--max-steps", type=int, default=400, help="of BFGS and Adam; 0 skips them")
    flags = parser.parse_args()

    scene = js.select(playbot(), slice(None, None, flags.every)) if flags.every > 1 else playbot()
    scene = jax.device_put(changed(scene, log_scales=scene.log_scales + np.log(flags.every) / 3))
    size = {"width": flags.width, "height": flags.width * 3 // 4}
    truths = ring(flags.starts, **size, focal=flags.width * 1400 / 1920)
    twists = np.random.default_rng(0).normal(size=(flags.starts, 2, 3))
    twists /= np.linalg.norm(twists, axis=-1, keepdims=True)
    twists *= [[_SHARE * _DISTANCE], [np.radians(_DEGREES)]]
    posed = jax.jit(lambda s, truth, twist: (truth.moved(twist), js.render(s, truth).image, truth))
    cases = [posed(scene, *pair) for pair in zip(truths, twists.reshape(-1, 6), strict=True)]

    rows = [("align", report(functools.partial(align, scene), cases))]
    rivals = {
        "BFGS, blocks ×{:g}, first step {:g}": (bfgs, (0, 3, 30), (0.03, 0.1, 0.3)),
        "Adam, blocks ×{:g}, rate {:g}, halved every {:g}": (adam, (0, 3), (0.01, 0.03), (50, 150)),
    }
    for label, (method, *axes) in rivals.items() if flags.max_steps else ():
        search = functools.partial(descend, method, flags.max_steps)
        steps = {
            own: sum(int(search(np.float32(own), scene, c)[1]) for c in cases[:_TUNING_STARTS])
            for own in itertools.product(*axes)
        }
        print(f"Steps while tuning {method.__name__}: {steps}", flush=True)
        best = min(steps, key=steps.__getitem__)
        tuned = functools.partial(search, jnp.float32(np.array(best)), scene)
        rows.append((label.format(*best), report(tuned, cases)))
    print(jax.devices()[0].device_kind)
    print_table([f"within {_WANTED_DEGREES}°", "median miss", "median steps", "median ms"], rows)


if __name__ == "__main__":
    main()
