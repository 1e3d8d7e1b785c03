"""Half-precision arrays give the float32 result on the same rounded values."""

import contextlib
import functools
import re

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from jax.sharding import AxisType, PartitionSpec
from scipy.special import expit

import jax_splat as js

VIEW = scenes.View(depth="surface", normal=True)
COUNT = 131  # Odd, so that under vmap the second scene starts in the middle of a word.
HALVES = (jnp.float16, jnp.bfloat16)
TYPES = (*HALVES, jnp.float32)


def cast(inputs, types):
    return {name: value.astype(types.get(name, np.float32)) for name, value in inputs.items()}


def mixed(names, shift):
    """Over shifts 0, 1 and 2 each array has each type, and neighbours never share one."""
    return {name: TYPES[(index + shift) % 3] for index, name in enumerate(names)}


def assert_rounded(got, wanted, inputs):
    """Each gradient has its input's type, and is as near to float32's as one rounding leaves it."""
    for name, exact in jax.device_get(wanted).items():
        assert got[name].dtype == inputs[name].dtype, name
        exact, limits = np.float64(exact), jnp.finfo(inputs[name].dtype)
        rounding = float(limits.eps) / 2 * np.maximum(np.abs(exact), float(limits.tiny))
        excess = np.maximum(np.abs(np.float64(got[name]) - exact) - rounding, 0)
        assert np.linalg.norm(excess) <= scenes.SUMMATION_ERROR * np.linalg.norm(exact), name


def assert_same_as_float32(run, inputs, cotangents):
    outputs, gradients = run(inputs, cotangents)
    wanted_outputs, wanted_gradients = run(cast(inputs, {}), cotangents)
    assert all(picture.dtype == np.float32 for picture in outputs.values())
    scenes.assert_identical(outputs, wanted_outputs)
    assert_rounded(gradients, wanted_gradients, inputs)


@functools.cache
def mapped(names, draw=scenes.draw):
    def run(inputs, cotangents):
        axes = {name: 0 if name in names else None for name in inputs}
        return scenes.with_gradients(jax.vmap(lambda x: draw(x, VIEW), (axes,)), inputs, cotangents)

    return jax.jit(run)


def batch(names, size=3, **kind):
    members = [scenes.random_inputs(seed, COUNT, VIEW, **kind) for seed in range(size)]
    stacked = {name: np.stack([m[name] for m in members]) for name in names if name in members[0]}
    channels = len(members[0]["background"])
    return members[0] | stacked, scenes.cotangents(VIEW, channels=channels, batch=[size])


@pytest.mark.parametrize("shift", [pytest.param(0, marks=pytest.mark.sanitizer), 1, 2])
@pytest.mark.parametrize("kind", [{"degree": 3}, {"channels": 7}], ids=["harmonics", "features"])
def test_each_array_of_a_batch_of_scenes_may_have_its_own_type(kind, shift):
    inputs, cotangents = batch(scenes.ROW_FIELDS, **kind)
    inputs = cast(inputs, mixed(inputs, shift))
    assert_same_as_float32(mapped(scenes.ROW_FIELDS), inputs, cotangents)


@pytest.mark.parametrize(
    ("dtype", "kind", "draw"),
    [
        (jnp.bfloat16, {"degree": 1}, scenes.draw),
        (jnp.bfloat16, {"channels": 33}, scenes.draw),
        (jnp.float16, {"channels": 3}, scenes.draw),
        (jnp.float16, {"channels": 9}, scenes.draw_in_two_steps),
    ],
)
def test_gradient_of_a_shared_scene_is_summed_over_cameras_before_it_is_rounded(dtype, kind, draw):
    inputs, cotangents = batch(scenes.CAMERA_FIELDS, size=12, **kind)
    inputs = cast(inputs, dict.fromkeys(inputs, dtype))
    assert_same_as_float32(mapped(scenes.CAMERA_FIELDS, draw), inputs, cotangents)


@pytest.mark.parametrize("shift", range(3))
def test_rasterize_takes_splats_in_half_precision(shift):
    names = ("means", "conics", "opacities", "colors", "depths", "depth_slopes", "normals")
    splats = scenes.project(scenes.random_inputs(0, COUNT, VIEW), VIEW)
    inputs = cast({name: np.asarray(getattr(splats, name)) for name in names}, mixed(names, shift))

    def draw(x):
        rendering = scenes.rasterize(js.Splats(**x, radii=splats.radii), None, VIEW)
        return scenes.pictures(rendering, VIEW.depth)

    run = jax.jit(functools.partial(scenes.with_gradients, draw))
    assert_same_as_float32(run, inputs, scenes.cotangents(VIEW))


def test_float16_subnormals_infinities_and_nans_are_read_as_such():
    inputs, cotangents = batch(scenes.ROW_FIELDS, channels=7)
    inputs["quats"][:, :9] *= 2e-5
    inputs["quats"][:, 9] = np.nan
    inputs["log_scales"][:, 10:20, 0] = -np.inf
    inputs["opacity_logits"][:, 20:30] = np.inf
    inputs["colors"][:, 30:40, 6] = np.inf
    inputs = cast(inputs, dict.fromkeys(scenes.ROW_FIELDS, jnp.float16))
    quiet = {name: value / 2**12 for name, value in cotangents.items()}
    assert_same_as_float32(mapped(scenes.ROW_FIELDS), inputs, quiet)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", [{"degree": 3}, {"channels": 3}], ids=["harmonics", "rgb"])
def test_compiled_program_holds_no_float32_copy_of_the_scene_or_its_gradient(kind, dtype):
    inputs, cotangents = batch(scenes.CAMERA_FIELDS, **kind)
    inputs = cast(inputs, dict.fromkeys(scenes.ROW_FIELDS, dtype))
    text = mapped(scenes.CAMERA_FIELDS).lower(inputs, cotangents).compile().as_text()
    types = set(re.findall(rf"(\w+)\[(?:\d+,)*{COUNT}[,\]]", text))
    assert types == {"f16" if dtype == jnp.float16 else "bf16"}


@jax.jit
def draw_activated(inputs, cotangents):
    def draw(x):
        names = ("means", "scales", "quats", "opacities", "colors")
        scene = js.Gaussians.from_activated(*(x[name] for name in names))
        camera = scenes.camera(x, VIEW)
        out = js.render(scene, camera, background=x["background"], **VIEW.keywords())
        return scenes.pictures(out, VIEW.depth)

    return scenes.with_gradients(draw, inputs, cotangents)


def activated_inputs():
    inputs = scenes.random_inputs(0, COUNT, VIEW, spread=0.7)
    inputs["scales"] = np.exp(inputs.pop("log_scales"))
    inputs["opacities"] = expit(inputs.pop("opacity_logits"))
    return inputs


@pytest.mark.parametrize("dtype", TYPES)
def test_from_activated_has_the_references_gradients_at_scale_0_and_opacity_0_and_1(dtype):
    inputs = activated_inputs()
    inputs["scales"][np.arange(30), np.arange(30) % 3] = 0
    inputs["opacities"][20:50], inputs["opacities"][50:60] = 1, 0
    inputs = cast(inputs, {"scales": dtype, "opacities": dtype})

    # float64 can come much closer to the ends than the code under test does.
    raw = dict(inputs)
    scales = np.maximum(np.float64(raw.pop("scales")), 1e-20)
    opacities = np.clip(np.float64(raw.pop("opacities")), 1e-20, 1 - 1e-10)
    raw |= {"log_scales": np.log(scales), "opacity_logits": np.log(opacities / (1 - opacities))}
    wanted = expected.render(raw, VIEW)
    to_scales = wanted.gradients.pop("log_scales") / scales * (scales > 1e-20)  # Σ is even in each.
    to_opacities = wanted.gradients.pop("opacity_logits") / (opacities * (1 - opacities))
    assert np.abs(to_opacities[20:50]).max() > 1

    outputs, gradients = draw_activated(inputs, wanted.cotangents)
    got = {name: gradients.pop(name) for name in ("scales", "opacities")}
    expected.assert_matches(outputs, gradients, wanted)
    assert_rounded(got, {"scales": to_scales, "opacities": to_opacities}, inputs)


@pytest.mark.parametrize("dtype", TYPES)
def test_from_activated_keeps_the_gradients_of_lines_and_points_finite(dtype):
    inputs = activated_inputs()
    inputs["scales"][:20, :2], inputs["scales"][20:40], inputs["scales"][40:60] = 0, 0, 1e-7
    inputs = cast(inputs, {"scales": dtype, "opacities": dtype})
    got = draw_activated(inputs, scenes.cotangents(VIEW))
    assert all(np.isfinite(np.float32(leaf)).all() for leaf in jax.tree.leaves(got))


def test_from_activated_passes_an_overflow_on_to_loss_scaling():
    def log_scales(scales):
        rows = np.ones((1, 4), np.float32)
        return js.Gaussians.from_activated(rows[:, :3], scales, rows, rows[:, 0], rows).log_scales

    differentiate = jax.jit(functools.partial(scenes.with_gradients, log_scales))
    _, got = differentiate(np.float16([[0, 1, 0.5]]), np.float32([[-1, np.inf, 3]]))
    np.testing.assert_array_equal(got, [[-65504, np.inf, 6]])


EDGE_ON = {"means": [[0, 0, 3]], "log_scales": [[-8, 0, 0]], "quats": [[1, 0, 0, 0]]}
EDGE_ON |= {"opacity_logits": [1], "colors": [[1, 1, 1]]}
CAMERA = js.Camera(np.eye(4, dtype="f4"), (20, 20), (8, 8), 16, 16)


def activated_normals(scene):
    rows = scene.means, jnp.exp(scene.log_scales), scene.quats, jax.nn.sigmoid(scene.opacity_logits)
    return js.render(js.Gaussians.from_activated(*rows, scene.colors), CAMERA, normal=True).normal


def normals_on_a_mesh(scene):
    cameras = jax.reshard(js.stack([CAMERA] * 2), PartitionSpec("views"))
    return jax.vmap(lambda camera: js.render(scene, camera, normal=True).normal)(cameras)


NORMALS = {
    "render": lambda scene: js.render(scene, CAMERA, normal=True).normal,
    "from_activated": activated_normals,
    "project": lambda scene: js.project(scene, CAMERA, normal=True).normals,
    "deferred": lambda scene: js.render_deferred(scene, js.stack([CAMERA]), normal=True).normal,
    "mesh": normals_on_a_mesh,
}


@pytest.mark.parametrize("way", NORMALS)
def test_float16_gradients_through_an_edge_on_normal_stop_at_the_largest_number(way):
    mesh = jax.make_mesh((2,), ("views",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    differentiate = jax.jit(jax.grad(lambda scene: NORMALS[way](scene).sum()))
    with jax.set_mesh(mesh) if way == "mesh" else contextlib.nullcontext():
        half, full = (
            jax.device_get(differentiate(js.Gaussians(*(np.array(x, t) for x in EDGE_ON.values()))))
            for t in (np.float16, np.float32)
        )
    assert np.abs(full.quats).max() > 1e6
    for got, wanted in zip(*map(jax.tree.leaves, (half, full)), strict=True):
        np.testing.assert_allclose(got, wanted.clip(-65504, 65504), rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(("normal", "field"), [(False, "log_scales"), (True, "colors")])
def test_a_loss_that_is_scaled_too_far_still_overflows(normal, field):
    def loss(scene):
        return 1e8 * js.render(scene, CAMERA, normal=normal).image.sum()

    gradient = jax.grad(loss)(js.Gaussians(*map(np.float16, EDGE_ON.values())))
    assert np.isinf(getattr(gradient, field)).any()
