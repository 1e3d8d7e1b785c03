"""Meshes of CPU devices, inputs for them, and what a compiled program does on each device."""

import contextlib
import math
import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scenes
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import jax_splat as js

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
_COLLECTIVES = "all-to-all|all-gather|all-reduce|reduce-scatter|collective-permute"


def cpu_mesh(kind, **sizes):
    sizes = sizes or {"cards": 4}
    devices = np.array(jax.devices("cpu")[: math.prod(sizes.values())])
    return Mesh(devices.reshape(*sizes.values()), tuple(sizes), axis_types=(kind,) * len(sizes))


def put(tree, mesh, *spec):
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(*spec)))


def scene_and_cameras(count, views, view, seed=0, **keywords):
    """On the host. Row 3 is bad, and the last row ties with the first in every view's order."""
    inputs = scenes.random_inputs(seed, count, view, **keywords)
    inputs["quats"][3:4] = 0
    inputs["means"][:1] = inputs["means"][-1:] = 0
    inputs["opacity_logits"][:1] = inputs["opacity_logits"][-1:] = 1
    rng = np.random.default_rng(seed)
    cameras = js.stack(scenes.camera(scenes.random_camera(rng, view), view) for _ in range(views))
    return jax.device_get((scenes.gaussians(inputs), cameras, inputs["background"]))


def mapped(scene, cameras, background, probe=None, **keywords):
    def draw(camera, background, probe):
        return js.render(scene, camera, background=background, probe=probe, **keywords)

    return jax.vmap(draw, (0, 0 if np.ndim(background) == 2 else None, 0))(
        cameras, background, probe
    )


def with_gradients(draw):
    """Gives the outputs and every argument's gradient, of a loss that weighs each pixel anew."""

    def loss(arguments):
        outputs = draw(*arguments)
        floats = [x for x in jax.tree.leaves(outputs) if x.dtype == jnp.float32]
        rng = np.random.default_rng(0)
        return sum(jnp.sum(x * rng.standard_normal(x.shape, np.float32)) for x in floats), outputs

    return lambda *arguments: jax.grad(loss, has_aux=True)(arguments)[::-1]


def named(tree):
    # JAX 0.10 cannot fetch an empty result that is sharded.
    leaves = [(path, leaf) for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size]
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in leaves}


def assert_equal_runs(got, wanted):
    """For pairs of outputs and gradients. Counts must be the same."""
    scenes.assert_close(named(got[0]), named(wanted[0]), scenes.OUTPUT_ERROR)
    scenes.assert_close(named(got[1]), named(wanted[1]), scenes.SUMMATION_ERROR)


class Collective(NamedTuple):
    kind: str
    bytes: int  # Of its results, on one device.


def collectives(compiled):
    found = re.findall(rf" = (.*?) ({_COLLECTIVES})(?:-start)?\(", compiled.as_text())
    return sorted(Collective(kind, _bytes(results)) for results, kind in found)


def kernel_batches(compiled, rank):
    """The leading axes of the buffers that kernels get on one device, at their largest."""
    calls = [x for x in compiled.as_text().splitlines() if 'custom_call_target="jax_splat' in x]
    operands = [re.search(r"operand_layout_constraints=\{(.*?\})\}", x)[1] for x in calls]
    return {tuple(np.max([s[:rank] for _, s in _arrays(x)], axis=0).tolist()) for x in operands}


def loop_lengths(compiled):
    return {int(n) for n in re.findall(r'"known_trip_count":\{"n":"(\d+)"', compiled.as_text())}


def _arrays(text):
    found = re.findall(r"\b[a-z]+(\d+)\[([\d,]*)\]", text)
    return [(int(bits), [int(n) for n in shape.split(",") if n]) for bits, shape in found]


def _bytes(text):
    return sum(bits // 8 * math.prod(shape) for bits, shape in _arrays(text))


@contextlib.contextmanager
def compilations():
    """Collects the names of the functions that XLA compiles."""
    names = []

    def listen(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
