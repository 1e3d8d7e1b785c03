"""Inside `shard_map`, the gradient of a scene that devices share is the sum over the devices."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import scenes
from jax.sharding import AxisType, PartitionSpec

import jax_splat as js

VIEW = scenes.View()


def mapped(scene, cameras, background):
    return jax.vmap(lambda camera: js.render(scene, camera, background=background))(cameras).image


def deferred(scene, cameras, background):
    return js.render_deferred(scene, cameras, background=background).image


def compare_with_one_device():
    inputs = scenes.random_inputs(0, 50, VIEW, degree=1)
    camera = scenes.camera(inputs, VIEW)
    cameras = js.stack(camera.moved(jnp.full(6, 0.03 * i)) for i in range(4))
    arguments = scenes.gaussians(inputs), cameras, inputs["background"]
    mesh = jax.make_mesh((2,), ("views",), axis_types=(AxisType.Auto,))
    shared, split = PartitionSpec(), PartitionSpec("views")

    def gradients(draw):
        gradient = jax.grad(lambda *values: jnp.sum(draw(*values) ** 2), argnums=(0, 1, 2))
        return jax.tree.leaves(jax.jit(gradient)(*arguments))

    expected = gradients(mapped)
    for draw in (mapped, deferred):
        sharded = jax.shard_map(draw, mesh=mesh, in_specs=(shared, split, shared), out_specs=split)
        for got, wanted in zip(gradients(sharded), expected, strict=True):
            assert scenes.relative_error(np.asarray(got), wanted) < scenes.SUMMATION_ERROR


def test_gradients_over_two_devices_equal_those_on_one():
    # The number of devices is fixed when JAX starts.
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    run = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


if __name__ == "__main__":
    compare_with_one_device()
