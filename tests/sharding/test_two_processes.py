"""`render_sharded` under `jax.distributed`, on two processes of two devices each."""

import sys

import jax
import meshes
import numpy as np
import processes
import scenes
from jax.experimental.multihost_utils import process_allgather

import jax_splat as js


def compare_with_one_device(address, count, index):
    jax.distributed.initialize(address, int(count), int(index))
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("cards",))

    def sharded(scene, cameras, background):
        return js.render_sharded(scene, cameras, mesh=mesh, background=background)

    for views in (4, 1):
        scene, *others = meshes.scene_and_cameras(50, views, scenes.View(70, 45), degree=1)
        rows = js.shard(scene, mesh)
        assert [part.data.shape for part in rows.means.addressable_shards] == [(13, 3)] * 2
        got = jax.jit(meshes.with_gradients(sharded))(js.shard(rows, mesh), *others)
        outputs, (gradient, *rest) = process_allgather(got, tiled=True)
        got = outputs, (jax.tree.map(lambda x: x[:50], gradient), *rest)
        meshes.assert_equal_runs(got, jax.jit(meshes.with_gradients(meshes.mapped))(scene, *others))
    print(f"equal on {mesh.size} devices")


def test_pictures_and_gradients_over_two_processes_equal_those_on_one_device(tmp_path):
    with processes.launched(lambda *place: [__file__, *place], tmp_path, devices=2) as both:
        assert all("equal on 4 devices" in log for log in processes.finish(both))


if __name__ == "__main__":
    compare_with_one_device(*sys.argv[1:])
