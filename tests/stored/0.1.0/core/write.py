"""Wrote this folder with jax-splat 0.1.0 and JAX 0.10.2. It is kept as a record: do not run it."""

import functools
import json
import pickle
from pathlib import Path

import _jax_splat_cpu
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax_splat._adam import AdamStep, adam_rows

import jax_splat as js

jax.config.update("jax_traceback_in_locations_limit", 0)
rng = np.random.default_rng(0)
N, SIZE = 12, {"height": 9, "width": 11}
WINDOW = js.Window(jnp.int32(2), jnp.int32(3), 6, 7)


def normal(*shape):
    return jnp.asarray(rng.normal(size=shape), jnp.float32)


def camera(model="pinhole", x=0.5):
    return js.Camera.look_at(
        (x, -1, -3), (0, 0, 0), (0, -1, 0), fov_degrees=50, model=model, **SIZE
    )


rows = 0.5 * normal(N, 3), 0.4 * normal(N, 3) - 1.3, normal(N, 4), normal(N) + 1
scene = js.Gaussians(*rows, js.Harmonics(normal(N, 3), 0.3 * normal(N, 3, 3)))
wide = js.Gaussians(*rows, normal(N, 5))
half = js.Gaussians(*(row.astype(jnp.float16) for row in rows), normal(N, 3).astype(jnp.float16))
cameras = js.stack([camera(x=x) for x in (0.5, -1.0, 2.0)])
exact = js.Options(deterministic=True, antialias=True, capacity=0)
extras = {"depth": "surface", "normal": True}
splats = js.project(scene, camera(), **extras)
flat = jnp.abs(0.1 * normal(N, 3)) + 0.1, 0.5 * normal(N, 2), normal(N, 3)


def of_arrays(means, log_scales, quats, logits, colors, pose, focal, center):
    view = js.Camera(pose, focal, center, **SIZE)
    out = js.render(js.Gaussians(means, log_scales, quats, logits, colors), view, depth="center")
    return out.image, out.alpha, out.depth


def with_everything(scene, camera, background, window, probe, options):
    keywords = {"background": background, "window": window, "probe": probe, "options": options}
    return js.render(scene, camera, **keywords, **extras)


def rasterize(splats, background, probe):
    return js.rasterize(splats, background=background, probe=probe, **SIZE, **extras)


def adam(*arrays):
    return adam_rows(*arrays, AdamStep(0.1, 0.9, 0.99, 1e-8, 3))


probe = js.Probe.zeros(N)
EXPORTS = {
    "render_arrays": (of_arrays, *rows, normal(N, 3), *jax.tree.leaves(camera())),
    "render": (with_everything, scene, camera("fisheye"), normal(3), WINDOW, probe, exact),
    "render_views": (jax.vmap(js.render, (None, 0)), wide, cameras),
    "render_half": (functools.partial(js.render, depth="median"), half, camera("orthographic")),
    "render_deferred": (functools.partial(js.render_deferred, patch_size=8), scene, cameras),
    "project": (functools.partial(js.project, options=exact, **extras), scene, camera()),
    "project_arrays": (
        lambda m: js.project(js.Gaussians(m, *rows[1:], wide.colors), camera()).means,
        rows[0],
    ),
    "rasterize": (rasterize, splats, normal(3), probe),
    "rasterize_arrays": (
        lambda *x: js.rasterize(js.Splats(*x), **SIZE).image,
        *jax.tree.leaves(splats)[:6],
    ),
    "additive": (
        lambda *x: js.render_additive(*x[:3], window=x[3], dmax=0.6, **SIZE),
        *flat,
        WINDOW,
    ),
    "ssim": (js.train.ssim, normal(12, 13, 3), normal(12, 13, 3)),
    "adam": (adam, normal(N, 3), normal(N, 3), normal(N, 3) ** 2, normal(N, 3), normal(N) > 0),
}
arrays = {}


def keep(name, tree):
    leaves = jax.tree.leaves(tree)
    arrays.update({f"{name}/{i}": x for i, x in enumerate(leaves) if x.dtype != jax.dtypes.float0})


def like(leaf):
    is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
    return normal(*leaf.shape) if is_float else np.zeros(leaf.shape, jax.dtypes.float0)


for name, (function, *arguments) in EXPORTS.items():
    export = jax.export.export(
        jax.jit(function), platforms=("cpu", "cuda"), disabled_checks=js.export_checks()
    )
    Path(f"{name}.jax").write_bytes(export(*arguments).serialize(vjp_order=int(name != "adam")))
    results = function(*arguments)
    keep(f"{name}/arguments", arguments)
    keep(f"{name}/results", results)
    if name != "adam":
        cotangents = jax.tree.map(like, results)
        keep(f"{name}/cotangents", cotangents)
        keep(f"{name}/gradients", jax.vjp(function, *arguments)[1](cotangents))

rendering = with_everything(scene, camera("fisheye"), jnp.ones(3), WINDOW, probe, exact)
objects = [scene, camera("fisheye"), WINDOW, probe, exact, splats, rendering]
objects += [js.Plan(1, 2, 3), js.Backend(lanes=8)]
Path("objects.pickle").write_bytes(pickle.dumps({type(x).__name__: x for x in objects}))
keep("pickle/rendering", rendering)
keep("pickle/rasterized", rasterize(splats, None, None))


class Model(eqx.Module):
    scene: js.Gaussians
    camera: js.Camera
    window: js.Window
    options: js.Options


eqx.tree_serialise_leaves("model.eqx", Model(scene, camera(), WINDOW, exact))
keep("model/rendering", js.render(scene, camera(), window=WINDOW, options=exact))
np.savez_compressed("arrays.npz", **arrays)

# The bytes that exports of many other shapes would hold for their kernels.
sizes = []
for _ in range(150):
    count, height, width, views = (int(2 ** rng.uniform(0, most)) for most in (22, 12, 12, 8))
    case = {"count": count - 1, "height": height, "width": width}
    case["channels"] = int(rng.choice([3, 3, 3, 1, 7, 32]))
    case |= {name: bool(rng.integers(2)) for name in ("normal", "has_window")}
    case |= {"capacity": int(rng.choice([-1, -1, 0, 20 * count])), "group_bytes": 2**30}
    case |= {"views": views, "color_items": 1, "depth": int(rng.integers(4))}
    case |= {name: bool(rng.integers(2)) for name in ("is_probed", "deterministic")}
    sizes.append([*case.values(), *_jax_splat_cpu.plan(*case.values()).values()])
columns = [*case, *(f"planned_{name}" for name in _jax_splat_cpu.plan(*case.values()))]
Path("sizes.json").write_text(json.dumps({"columns": columns, "rows": sizes}))
