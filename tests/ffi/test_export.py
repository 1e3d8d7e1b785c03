"""A function saved with `jax.export` runs in a process that has only imported jax_splat."""

import subprocess
import sys

import equinox as eqx
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js
from jax_splat._ffi import native

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 30, VIEW)

LOADER = """
import sys
import jax
import numpy as np

if sys.argv[1] == "backend first":
    jax.devices()
import jax_splat


def load(name):
    with open(name, "rb") as file:
        return jax.export.deserialize(bytearray(file.read()))


everything, loss = load("everything.bin"), load("loss.bin")
arguments, _ = everything.in_tree.unflatten(np.load("arguments.npz").values())
results = everything.call(*arguments), jax.grad(loss.call)(*arguments)
assert isinstance(results[0][0], jax_splat.Rendering)
np.savez("results.npz", *jax.tree.leaves(results))
"""


def pictures(scene, camera, window, options):
    splats = js.project(scene, camera, options=options)
    sigmas = jnp.broadcast_to(jnp.array([0.2, 0.1, 0.3]), (scene.count, 3))
    return (
        js.render(scene, camera, depth="surface", window=window, options=options),
        splats,
        js.rasterize(splats, height=camera.height, width=camera.width),
        js.render_additive(sigmas, scene.means[:, :2], scene.log_scales, height=9, width=11),
    )


def loss(*arguments):
    rendered, _, rasterized, summed = pictures(*arguments)
    return rendered.image.sum() + rasterized.alpha.sum() + 1e-2 * summed.sum()


def everything(*arguments):
    return *pictures(*arguments), jax.grad(loss)(*arguments)


def export(function, *arguments, **keywords):
    checks = js.export_checks()
    return jax.export.export(jax.jit(function), disabled_checks=checks, **keywords)(*arguments)


@pytest.fixture(scope="module")
def arguments():
    window, options = js.Window(2, 3, 12, 16), js.Options(antialias=True, far=np.inf)
    return scenes.gaussians(INPUTS), scenes.camera(INPUTS, VIEW), window, options


@pytest.fixture(scope="module")
def saved(arguments, tmp_path_factory):
    """A folder with the exported functions, and what they give when called directly."""
    folder = tmp_path_factory.mktemp("exported")
    (folder / "everything.bin").write_bytes(export(everything, *arguments).serialize())
    (folder / "loss.bin").write_bytes(export(loss, *arguments).serialize(vjp_order=1))
    np.savez(folder / "arguments.npz", *jax.tree.leaves(arguments))
    results = jax.jit(everything)(*arguments)
    assert results[0].alpha.max() > 0.1 and np.abs(results[-1].means).max() > 0.1
    return folder, jax.tree.leaves((results, results[-1]))


@pytest.mark.parametrize("order", ["import first", "backend first"])
def test_pictures_and_gradients_are_the_same_in_a_fresh_process(saved, order):
    folder, expected = saved
    command = [sys.executable, "-c", LOADER, order]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with np.load(folder / "results.npz") as found:
        for value, wanted in zip(found.values(), expected, strict=True):
            np.testing.assert_allclose(value, wanted, atol=1e-5 * np.abs(wanted).max())


def test_a_function_is_exported_for_cuda_and_the_cpu_on_any_machine(arguments):
    for platforms in (("cuda",), ("cpu", "cuda")):
        serialized = export(everything, *arguments, platforms=platforms).serialize()
        loaded = jax.export.deserialize(serialized)
        assert loaded.platforms == platforms
        assert "jax_splat_render_backward" in loaded.mlir_module()
    np.testing.assert_allclose(
        loaded.call(*arguments)[0].image, jax.jit(pictures)(*arguments)[0].image, atol=1e-6
    )


def test_static_fields_and_harmonics_survive(arguments):
    scene, camera, window, options = arguments
    colors = js.Harmonics(np.ones((scene.count, 3), "f4"), np.ones((scene.count, 3, 3), "f4"))
    fisheye = js.Camera(camera.camera_from_world, camera.focal, camera.center, 5, 7, "fisheye")
    tree = eqx.tree_at(lambda s: s.colors, scene, colors), fisheye, window, options
    loaded = jax.export.deserialize(export(lambda x: x, tree).serialize())
    assert loaded.out_tree == jax.tree.structure(tree)


def test_a_function_exported_for_a_later_kernel_interface_is_refused(arguments, monkeypatch):
    scene, camera, *_ = arguments
    with monkeypatch.context() as later:
        later.setattr(native, "INTERFACE_VERSION", 99)
        allowed = jax.export.DisabledSafetyCheck.custom_call("jax_splat_render_forward_v99")
        later.setattr(js, "export_checks", lambda: [allowed])
        typed = export(lambda s: js.render(s, camera), scene).serialize()
        plain = export(lambda: js.render(scene, camera).image).serialize()
    jax.clear_caches()
    with pytest.raises(ValueError, match=r"exported for version 99 .* upgrade jax-splat"):
        jax.export.deserialize(typed)
    with pytest.raises(jax.errors.JaxRuntimeError, match="jax_splat_render_forward_v99"):
        jax.export.deserialize(plain).call()


def rows_of(scene, like):
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf[0], like.shape + leaf.shape[1:]), scene)


def views_of(camera, like):
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*like.shape, *leaf.shape)), camera)


SYMBOLIC = {
    "rows": lambda s, c, x: js.render(rows_of(s, x), c),
    "project": lambda s, c, x: js.project(rows_of(s, x), c),
    "height": lambda s, c, x: js.rasterize(js.project(s, c), height=x.shape[0], width=4),
    "vmap": lambda s, c, x: jax.vmap(js.render, (None, 0))(s, views_of(c, x)),
    "deferred": lambda s, c, x: js.render_deferred(s, views_of(c, x)),
    "additive": lambda s, c, x: js.render_additive(*[rows_of(s, x).means] * 3, height=4, width=4),
    "ssim": lambda s, c, x: js.train.ssim(*[jnp.zeros((x.shape[0] + 11, 12, 3))] * 2),
}


@pytest.mark.parametrize("case", SYMBOLIC)
def test_a_symbolic_shape_is_told_that_shapes_must_be_fixed(arguments, case):
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    with pytest.raises(TypeError, match=r"symbolic size .*shapes must be fixed"):
        export(SYMBOLIC[case], *arguments[:2], symbolic)
