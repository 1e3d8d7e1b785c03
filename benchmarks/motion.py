"""256 environments that share playbot and move its 12 parts, at 128×128.

python benchmarks/motion.py [--gsplat]
"""

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from measure import milliseconds, print_table
from scipy.spatial.transform import Rotation
from workloads import playbot, ring

import jax_splat as js

_ENVIRONMENTS, _PARTS, _SIDE = 256, 12, 128
_GSPLAT_BATCH = 32  # It holds a copy of the scene for each environment.


def _world() -> tuple[js.Gaussians, js.Camera, js.Motion]:
    """The parts are slices by height, each of which turns and shifts a little."""
    ranks = np.argsort(np.argsort(playbot().means[:, 1]))
    parts = ranks * _PARTS // len(ranks)
    order = np.argsort(parts, kind="stable")
    rng = np.random.default_rng(0)
    matrices = np.tile(np.eye(4), (_ENVIRONMENTS * _PARTS, 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(
        0.1 * rng.normal(size=(len(matrices), 3))
    ).as_matrix()
    matrices[:, :3, 3] = 0.02 * rng.normal(size=(len(matrices), 3))
    motions = js.Motion(matrices.reshape(_ENVIRONMENTS, _PARTS, 4, 4), parts[order])
    cameras = ring(_ENVIRONMENTS, height=_SIDE, width=_SIDE, focal=100)
    return js.select(playbot(), order), js.stack(cameras), motions


def _measured(function: Callable[..., Any], *arguments: Any) -> list[str]:
    compiled = jax.jit(function).lower(*arguments).compile()
    time = milliseconds(lambda _: compiled(*arguments), [None], rounds=3)
    return _cells(time, compiled.memory_analysis().temp_size_in_bytes)


def _cells(time: float, held: int) -> list[str]:
    return [f"{time:.2f}", f"{1e3 * _ENVIRONMENTS / time:,.0f}", f"{held / 1e9:.2f}"]


def _gsplat(scene: js.Gaussians, cameras: js.Camera, motions: js.Motion) -> list[str]:
    """Means and rotations are moved in PyTorch. Its harmonics are left unturned, in its favour."""
    import gsplat
    import torch

    def tensor(array: Any) -> torch.Tensor:
        return torch.tensor(np.asarray(array), device="cuda")

    assert isinstance(scene.colors, js.Harmonics)
    colors = jnp.concatenate([scene.colors.base[:, None], scene.colors.rest], axis=1)
    fields = scene.means, scene.quats, scene.scales, scene.opacities, colors
    means, quats, *unmoved = map(tensor, fields)
    unmoved = [x.expand(_GSPLAT_BATCH, *x.shape).contiguous() for x in unmoved]
    matrices = np.asarray(motions.world_from_part)
    w, x, y, z = (
        Rotation.from_matrix(matrices.reshape(-1, 4, 4)[:, :3, :3]).as_quat().T[[3, 0, 1, 2]]
    )
    products = np.float32([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    turns = products.transpose(2, 0, 1).reshape(matrices.shape)
    views = cameras.camera_from_world[:, None], cameras.intrinsics[:, None]
    batches = [tensor(x).split(_GSPLAT_BATCH) for x in (matrices, turns, *views)]
    sizes = np.bincount(np.asarray(motions.parts)).tolist()

    def times(maps: torch.Tensor, rows: torch.Tensor, shifts: Any) -> torch.Tensor:
        each = zip(maps.unbind(1), rows.split(sizes), shifts.unbind(1), strict=True)
        return torch.cat([own @ m.mT + shift[:, None] for m, own, shift in each], dim=1)

    def draw(_: None) -> None:
        for matrix, turn, pose, intrinsics in zip(*batches, strict=True):
            moved = times(matrix[..., :3, :3], means, matrix[..., :3, 3])
            turned = times(turn, quats, 0 * turn[..., 0])
            gsplat.rasterization(
                moved, turned, *unmoved, pose, intrinsics, _SIDE, _SIDE, sh_degree=3, packed=False
            )

    torch.cuda.reset_peak_memory_stats()
    time = milliseconds(draw, [None], wait=lambda _: torch.cuda.synchronize(), rounds=3)
    return _cells(time, torch.cuda.max_memory_allocated())


def main() -> None:
    scene, cameras, motions = _world()
    parts, matrices = motions.parts, motions.world_from_part
    edges = np.searchsorted(np.asarray(parts), np.arange(_PARTS + 1))

    def still(scene: js.Gaussians, camera: js.Camera, _: jax.Array) -> jax.Array:
        return js.render(scene, camera).image

    def moved(scene: js.Gaussians, camera: js.Camera, own: jax.Array) -> jax.Array:
        return js.render(scene, camera, motion=js.Motion(own, parts)).image

    def copied(scene: js.Gaussians, camera: js.Camera, own: jax.Array) -> jax.Array:
        pieces = (
            js.transform(scene[begin:end], rotation=own[i, :3, :3], translation=own[i, :3, 3])
            for i, (begin, end) in enumerate(itertools.pairwise(edges.tolist()))
        )
        return js.render(js.concatenate(pieces), camera).image

    def gradient(draw: Callable[..., jax.Array], of: int) -> Callable[..., Any]:
        return jax.grad(lambda *x: jnp.sum(jax.vmap(draw, (None, 0, 0))(*x) ** 2), of)

    mapped = functools.partial(jax.vmap, in_axes=(None, 0, 0))
    functions = {
        "a still scene": mapped(still),
        "`motion=`": mapped(moved),
        "a still scene, with the cameras' gradients": gradient(still, 1),
        "`motion=`, with the matrices' gradients": gradient(moved, 2),
        "`js.transform`": mapped(copied),
    }
    rows = [(name, _measured(f, scene, cameras, matrices)) for name, f in functions.items()]
    if "--gsplat" in sys.argv:
        rows.append(("gsplat", _gsplat(scene, cameras, motions)))
    print(jax.devices()[0].device_kind)
    print_table(["ms", "frames a second", "temporaries, GB"], rows)


if __name__ == "__main__":
    main()
