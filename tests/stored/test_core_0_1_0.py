"""Exports, pickles and Equinox files that 0.1.0 wrote give the results that they gave then."""

import json
import pickle
import types
from pathlib import Path

import equinox as eqx
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js
from jax_splat._ffi.outputs import Outputs
from jax_splat._ffi.request import Request
from jax_splat._ffi.table import Role, scratch_bytes

STORED = Path(__file__).parent / "0.1.0" / "core"
ARRAYS = dict(np.load(STORED / "arrays.npz"))
EXTRAS = {"depth": "surface", "normal": True}


def stored(name, shapes):
    """The cotangent of an integer is not stored."""
    return [
        ARRAYS.get(f"{name}/{i}", np.zeros(leaf.shape, jax.dtypes.float0))
        for i, leaf in enumerate(shapes)
    ]


def assert_as_stored(name, tree):
    leaves = enumerate(jax.tree.leaves(tree))
    got = {f"{name}/{i}": leaf for i, leaf in leaves if leaf.dtype != jax.dtypes.float0}
    wanted = {key: value for key, value in ARRAYS.items() if key.startswith(f"{name}/")}
    assert wanted and all(got[key].dtype == value.dtype for key, value in wanted.items())
    # One float16 step, where a gradient was rounded to that.
    is_half = any(value.dtype == np.float16 for value in wanted.values())
    scenes.assert_close(got, wanted, 1e-3 if is_half else scenes.SUMMATION_ERROR)


@pytest.mark.sanitizer
@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.jax")))
def test_an_export_gives_its_results_and_gradients(name):
    loaded = jax.export.deserialize(bytearray((STORED / f"{name}.jax").read_bytes()))
    arguments, _ = loaded.in_tree.unflatten(stored(f"{name}/arguments", loaded.in_avals))
    assert_as_stored(f"{name}/results", loaded.call(*arguments))
    if name != "adam":
        cotangents = loaded.out_tree.unflatten(stored(f"{name}/cotangents", loaded.out_avals))
        assert_as_stored(f"{name}/gradients", jax.vjp(loaded.call, *arguments)[1](cotangents))


def test_every_target_of_the_release_is_in_some_export():
    everything = b"".join(path.read_bytes() for path in STORED.glob("*.jax"))
    operations = "render", "project", "rasterize", "additive"
    targets = [f"{name}_{way}" for name in operations for way in ("forward", "backward")]
    assert all(f"jax_splat_{t}_v3".encode() in everything for t in [*targets, "adam", "blur"])


def test_the_kernels_fit_in_the_buffers_of_an_export_of_any_shape():
    table = json.loads((STORED / "sizes.json").read_text())
    for row in table["rows"]:
        old = types.SimpleNamespace(**dict(zip(table["columns"], row, strict=True)))
        options = js.Options(capacity=old.planned_capacity, deterministic=old.deterministic)
        outputs = Outputs([None, "center", "surface", "median"][old.depth], old.normal)
        window = js.Window(0, 0, old.height, old.width) if old.has_window else None
        request = Request(old.count, old.channels, old.height, old.width, options, outputs, window)
        operation = request.operation("render")
        attributes = dict(operation.attributes) | {"group_bytes": 0, "slice_bytes": 2**62}
        views = {"window": (1,)} if window else {}
        views |= {"d_focal": (old.views,), "d_center": (1,), "d_camera_from_world": (1,)}
        sums = {"d_colors": (1,)} | ({"d_probe.absolute_means": (1,)} if old.is_probed else {})
        drawn = views | {"image": (old.views,)}
        needed = {
            "forward": ("render_forward", drawn | {"residuals": (old.views,)}),
            "forward_alone": ("render_forward", drawn),
            "backward": ("render_backward", views | sums),
            "project_backward": ("project_backward", views),
        }
        for name, (target, batches) in needed.items():
            size = scratch_bytes(target, tuple(attributes.items()), batches)
            assert size <= getattr(old, f"planned_{name}"), (name, old)
        assert attributes["capacity"] == old.planned_capacity
        assert 4 * operation.having(Role.RESIDUALS)["residuals"].shape[0] <= old.planned_drawing


def test_pickles_open_and_draw():
    objects = pickle.loads((STORED / "objects.pickle").read_bytes())
    assert all(type(item) is getattr(js, name) for name, item in objects.items())
    assert objects["Plan"] == js.Plan(1, 2, 3) and objects["Backend"] == js.Backend(lanes=8)
    assert_as_stored("pickle/rendering", objects["Rendering"])
    keywords = {name.lower(): objects[name] for name in ("Window", "Probe", "Options")}
    scene, camera = objects["Gaussians"], objects["Camera"]
    rendering = js.render(scene, camera, background=jnp.ones(3), **keywords, **EXTRAS)
    assert_as_stored("pickle/rendering", rendering)
    rasterized = js.rasterize(objects["Splats"], height=9, width=11, **EXTRAS)
    assert_as_stored("pickle/rasterized", rasterized)


class Model(eqx.Module):
    scene: js.Gaussians
    camera: js.Camera
    window: js.Window
    options: js.Options


def test_an_equinox_model_takes_its_leaves_back():
    zeros = [jnp.zeros((12, *row)) for row in ((3,), (3,), (4,), (), (3,), (3, 3))]
    blank = Model(
        js.Gaussians(*zeros[:4], js.Harmonics(*zeros[4:])),
        js.Camera(jnp.eye(4), (1, 1), (0, 0), height=9, width=11),
        js.Window(jnp.int32(0), jnp.int32(0), 6, 7),
        js.Options(deterministic=True, antialias=True, capacity=0),
    )
    model = eqx.tree_deserialise_leaves(STORED / "model.eqx", blank)
    rendering = js.render(model.scene, model.camera, window=model.window, options=model.options)
    assert_as_stored("model/rendering", rendering)
