"""Times `js.io.save` of playbot as SOG, compilation included, and scores what it wrote.

    python benchmarks/write_sog.py

playbot came from a SOG, so its values already lie on codebooks and a palette, and saving it needs
no clustering. The second case moves every value off them, as in a scene fresh from training.

splat-transform is too slow for that on a CPU. So on a GPU the last line scores its method in its
place: ten rounds of exact k-means from random rows, with every other value left as it is.
"""

import tempfile
import time
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from workloads import ring, shared_folder

import jax_splat as js


def unquantized(scene: js.Gaussians) -> js.Gaussians:
    """Adds noise of a step or a few, and blends each row's harmonics with its neighbours'."""
    rng = np.random.default_rng(0)
    *fields, rest = map(np.asarray, jax.tree.leaves(scene))
    deviations = [1e-4, 0.02, 0.003, 0.03, 0.02]
    *geometry, base = (
        field + deviation * rng.standard_normal(field.shape, np.float32)
        for field, deviation in zip(fields, deviations, strict=True)
    )
    near, far = rng.random((2, len(rest), 1, 1), np.float32)
    behind = [np.roll(rest, shift, axis=0) for shift in (1, 2, 3)]
    rest = rest + 0.5 * near * (behind[0] - rest) + 0.3 * far * (behind[1] - behind[2])
    return js.Gaussians(*geometry, js.Harmonics(base, rest))


def exactly_clustered(scene: js.Gaussians, size: int = 2**16) -> js.Gaussians:
    assert isinstance(scene.colors, js.Harmonics)
    rest = scene.colors.rest
    points = rest.reshape(scene.count, -1)

    @jax.jit
    def lloyd(points: jax.Array, palette: jax.Array) -> tuple[jax.Array, jax.Array]:
        def nearest(block: jax.Array) -> jax.Array:
            products = jnp.matmul(block, palette.T, precision="highest")
            return jnp.argmin(jnp.sum(palette**2, axis=1) / 2 - products, axis=1)

        labels = jax.lax.map(nearest, points.reshape(-1, 2000, points.shape[1])).ravel()
        counts = jnp.bincount(labels, length=size)[:, None]
        means = jax.ops.segment_sum(points, labels, size) / counts
        return jnp.where(counts > 0, means, palette), means[labels]

    palette, chosen = points[np.random.default_rng(0).permutation(scene.count)[:size]], points
    for _ in range(10):
        palette, chosen = lloyd(points, palette)
    return eqx.tree_at(lambda s: s.colors.rest, scene, chosen.reshape(rest.shape))


def psnr(scene: js.Gaussians, original: js.Gaussians) -> float:
    """Over four views of 480×480."""
    errors = []
    for camera in ring(4, height=480, width=480, focal=500):
        got, wanted = (np.clip(js.render(s, camera).image, 0, 1) for s in (scene, original))
        errors.append(np.mean((got - wanted) ** 2))
    return -10 * np.log10(np.mean(errors))


def main() -> None:
    folder = shared_folder("data/scenes/playbot")
    playbot = js.io.load(folder)
    stored = sum(file.stat().st_size for file in folder.iterdir())
    print(f"{jax.devices()[0].device_kind}; splat-transform's playbot has {stored:,} bytes")
    fresh = unquantized(playbot)
    for name, scene in {"playbot": playbot, "unquantized": fresh}.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "scene.sog")
            start = time.perf_counter()
            js.io.save(path, scene)
            seconds = time.perf_counter() - start
            size, score = path.stat().st_size, psnr(js.io.load(path), scene)
        print(f"{name:<12}{seconds:6.2f} s  {size:,} bytes ({size / stored:.3f}×)  {score:.2f} dB")
    if jax.default_backend() == "gpu":
        print(f"unquantized, with exact k-means: {psnr(exactly_clustered(fresh), fresh):.2f} dB")


if __name__ == "__main__":
    main()
