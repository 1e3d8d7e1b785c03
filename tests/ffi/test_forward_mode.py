"""Tangents: against the reference's, as the transpose of gradients, and under JAX's transforms."""

import functools

import additive_reference as additive
import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from jax.sharding import PartitionSpec

import jax_splat as js

VIEW = scenes.View(21, 35)
FULL = VIEW._replace(depth="surface", normal=True)
COUNT = 70
OPTICS = scenes.as_float32({"distortion": scenes.RATIONAL, "shutter": scenes.SHUTTER})
MOTION = scenes.as_float32(
    {
        "world_from_part": np.eye(4) + 0.2 * np.random.default_rng(0).normal(size=(3, 4, 4)),
        "parts": np.arange(COUNT) % 4,
    }
)


def inputs_for(view, seed=0, **keywords):
    inputs = scenes.random_inputs(seed, COUNT, view, scale=0.2, **keywords)
    if view.model == "equirectangular":
        inputs["focal"][0] = view.width / (2 * np.pi)
        inputs["camera_from_world"][2, 3] = -1.5
    return inputs


def random_like(tree, seed=1, batch=()):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: rng.normal(size=batch + x.shape).astype(x.dtype), tree)


@functools.partial(jax.jit, static_argnames=("view", "draw"))
def tangents_of(inputs, tangents, view, draw=scenes.draw):
    return jax.jvp(lambda x: draw(x, view), (inputs,), (tangents,))[1]


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("view", "more", "draw"),
    [
        (FULL, {}, scenes.draw),
        (FULL._replace(depth="median").having(antialias=True, max_alpha=0.6), {}, scenes.draw),
        (FULL, {}, scenes.draw_in_two_steps),
        (FULL.having(radial=True), OPTICS | MOTION, scenes.draw),
        (FULL._replace(model="equirectangular"), {}, scenes.draw),
        (FULL._replace(variance=True).having(footprint="ray"), OPTICS, scenes.draw),
    ],
)
def test_tangents_match_the_reference(view, more, draw):
    inputs = inputs_for(view, degree=3) | more
    tangents = random_like(inputs)
    expected.assert_tangents_match(
        tangents_of(inputs, tangents, view, draw), inputs, tangents, view
    )


def assert_transposes(function, inputs, seed):
    """⟨J·v, w⟩ = ⟨v, Jᵀw⟩, for each input alone. Each w leans towards J·v, so no sum cancels."""
    floats = {name: x for name, x in inputs.items() if name != "parts"}
    directions = random_like(floats, seed)
    units = np.eye(len(floats), dtype=np.float32)
    stack = {
        name: np.multiply.outer(unit, directions[name])
        for name, unit in zip(floats, units, strict=True)
    }

    @jax.jit
    def both(floats, stack):
        own = lambda x: function(inputs | x)  # noqa: E731
        pushed = jax.vmap(lambda v: jax.jvp(own, (floats,), (v,))[1])(stack)
        seeds = jax.tree.map(
            lambda x, noise: x * (1 + 0.5 * noise), pushed, random_like(pushed, seed)
        )
        return pushed, seeds, jax.vmap(jax.vjp(own, floats)[1])(seeds)[0]

    pushed, seeds, pulled = jax.tree.map(np.float64, both(floats, stack))
    for i, name in enumerate(floats):
        forward = sum(
            jax.tree.leaves(jax.tree.map(lambda a, b, i=i: np.vdot(a[i], b[i]), pushed, seeds))
        )
        assert forward > 0, name
        assert np.vdot(directions[name], pulled[name][i]) == pytest.approx(forward, rel=1e-4), name


@pytest.mark.sanitizer
@pytest.mark.parametrize("seed", range(18))
def test_tangents_are_the_transpose_of_gradients(seed):
    rng = np.random.default_rng(seed)
    footprint = "projected" if seed < 12 else ("surfel", "ray", "surfel")[seed % 3]
    view = VIEW._replace(
        model=("pinhole", "fisheye", "equirectangular", "orthographic")[seed % 4],
        depth=(None, "center", "surface", "median")[rng.integers(4)],
        normal=seed % 5 == 0,
        window=(3, -2, 17, 30) if rng.random() < 0.3 else None,
    ).having(
        footprint=footprint,
        antialias=rng.random() < 0.5 and footprint == "projected",
        radial=rng.random() < 0.5,
        max_alpha=rng.choice([0.7, 0.999, 1]),
        capacity=0 if rng.random() < 0.3 else None,
    )
    view = view._replace(variance=view.depth in ("center", "surface") and seed % 3 != 1)
    colors = [{"degree": int(rng.integers(1, 4))}, {}, {"channels": int(rng.choice([1, 21]))}]
    inputs = inputs_for(view, seed, **colors[seed % 3])
    distortion = {"pinhole": scenes.RATIONAL, "fisheye": scenes.FISHEYE}.get(view.model)
    if distortion is not None and seed >= 4 and seed != 12:
        inputs["distortion"] = np.float32(distortion)
    inputs |= {"shutter": OPTICS["shutter"]} if rng.random() < 0.5 else {}
    inputs |= MOTION if rng.random() < 0.5 else {}
    draw = scenes.draw_in_two_steps if seed in (2, 5, 7, 8, 16) else scenes.draw
    assert_transposes(lambda x: draw(x, view), inputs, seed)


@pytest.mark.sanitizer
@pytest.mark.parametrize("channels", [3, 5])
def test_additive_tangents_are_the_transpose_of_gradients(channels):
    inputs = additive.random_inputs(0, channels=channels)
    assert_transposes(lambda x: additive.draw(x, dmax=0.3), inputs, 0)


def test_a_needles_tangent_along_its_length_does_not_cancel():
    inputs = scenes.placed(VIEW, np.array([[17.2, 10.1]]), 4, np.array([5000, 0.7, 0.7]))
    inputs["quats"] = np.float32([[1, 0, 0, 0.3]])
    tangents = jax.tree.map(np.zeros_like, inputs) | {"log_scales": np.float32([[1, 0, 0]])}
    expected.assert_tangents_match(tangents_of(inputs, tangents, VIEW), inputs, tangents, VIEW)


@pytest.mark.parametrize("draw", [scenes.draw, scenes.draw_in_two_steps])
def test_bad_rows_give_zero_tangents(draw):
    inputs = inputs_for(FULL, degree=3)
    inputs["means"][0], inputs["quats"][1], inputs["rest"][2] = np.nan, 0, np.inf
    zeros = jax.tree.map(np.zeros_like, inputs)
    tangents = zeros | {name: zeros[name].copy() for name in ("means", "log_scales", "base")}
    for name in ("means", "log_scales", "base"):
        tangents[name][:3] = np.nan
    for name, value in tangents_of(inputs, tangents, FULL, draw).items():
        np.testing.assert_array_equal(value, 0, err_msg=name)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision_gives_the_tangents_of_the_same_numbers(dtype):
    inputs = inputs_for(FULL, degree=3)
    half = inputs | {name: inputs[name].astype(dtype) for name in inputs.keys() & scenes.ROW_FIELDS}
    pair = half, random_like(half)
    wanted = tangents_of(*jax.tree.map(np.float32, pair), FULL)
    scenes.assert_close(tangents_of(*pair, FULL), wanted, 1e-5)


def moved(twist, inputs, view=VIEW):
    camera = scenes.camera(inputs, view).moved(twist)
    return js.render(scenes.gaussians(inputs), camera, depth=view.depth).image


def custom_calls(function, *arguments):
    text = jax.jit(function).lower(*arguments).as_text()
    return [line for line in text.splitlines() if "custom_call @jax_splat" in line]


def test_a_poses_jacobian_is_two_calls_with_one_set_of_lists_and_no_other_tangents():
    forward, tangent = custom_calls(jax.jacfwd(moved), np.zeros(6, np.float32), inputs_for(VIEW))
    assert "render_forward" in forward
    assert "tensor<6x" not in forward
    assert "d_camera_from_world" in tangent
    assert "d_means" not in tangent
    assert "d_alpha" not in tangent


@pytest.mark.sanitizer
@pytest.mark.parametrize("group_bytes", [1, 2**30])
@pytest.mark.parametrize("depth", [None, "center"])
def test_nested_maps_of_cameras_and_tangents_are_their_members(monkeypatch, group_bytes, depth):
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", str(group_bytes))
    view, inputs = VIEW._replace(depth=depth), inputs_for(VIEW, degree=1)
    poses = np.stack([inputs_for(VIEW, seed)["camera_from_world"] for seed in range(4)])
    tangents = random_like(inputs, batch=(8,))

    def two_views(x, poses):
        return jax.vmap(lambda pose: scenes.draw(x | {"camera_from_world": pose}, view))(poses)

    def pushed(poses):
        return jax.vmap(lambda t: jax.jvp(lambda x: two_views(x, poses), (inputs,), (t,))[1])(
            tangents
        )

    got = jax.jit(jax.vmap(pushed))(poses.reshape(2, 2, 4, 4))
    for outer, index, inner in [(0, 0, 0), (0, 5, 1), (1, 6, 0), (1, 7, 1)]:
        own = inputs | {"camera_from_world": poses[2 * outer + inner]}
        tangent = {name: x[index] for name, x in tangents.items()}
        wanted = tangents_of(
            own, tangent | {"camera_from_world": np.zeros((4, 4), np.float32)}, view
        )
        scenes.assert_close({name: x[outer, index, inner] for name, x in got.items()}, wanted, 1e-5)


@pytest.fixture(scope="module")
def jacobian():
    """Of the image in the twist, by reverse mode, in a window."""
    inputs = inputs_for(VIEW)
    function = lambda twist: moved(twist, inputs)[8:12, 14:20].ravel()  # noqa: E731
    return function, np.asarray(jax.jit(jax.jacrev(function))(jnp.zeros(6)))


def _linearized(function, v):
    return jax.linearize(function, jnp.zeros(6))[1](v)


def _scanned(function, v):
    summed = lambda x: jax.lax.scan(lambda _, s: (None, function(s * x)), None, jnp.ones(2))[1]  # noqa: E731
    return jax.jvp(summed, (jnp.zeros(6),), (v,))[1].mean(axis=0)


def _on_each_device(function, v):
    mesh = jax.make_mesh((jax.device_count(),), ("x",), (jax.sharding.AxisType.Auto,))
    each = jax.shard_map(
        jax.vmap(function), mesh=mesh, in_specs=PartitionSpec("x"), out_specs=PartitionSpec("x")
    )
    return jax.jvp(each, (jnp.zeros((mesh.size, 6)),), (jnp.tile(v, (mesh.size, 1)),))[1][-1]


WAYS = {
    "eager": lambda f, v: jax.jvp(f, (jnp.zeros(6),), (v,))[1],
    "eager jacfwd": lambda f, v: jax.jacfwd(f)(jnp.zeros(6)) @ v,
    "linearize": jax.jit(_linearized, static_argnums=0),
    "checkpoint": jax.jit(lambda f, v: _linearized(jax.checkpoint(f), v), static_argnums=0),
    "scan": jax.jit(_scanned, static_argnums=0),
    "shard_map": jax.jit(_on_each_device, static_argnums=0),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_push_a_tangent_agrees_with_reverse_mode(jacobian, way):
    function, matrix = jacobian
    v = np.float32([1, -2, 0.5, 0.3, 0.1, -1])
    with jax.default_matmul_precision("highest"):
        assert scenes.relative_error(WAYS[way](function, v), matrix @ v) < 1e-4


def test_a_linearised_render_transposes_and_differentiates(jacobian):
    function, matrix = jacobian
    vectors = np.float32(np.random.default_rng(0).normal(size=(2, 6)))

    @jax.jit
    def normal_products(vectors):
        linear = jax.linearize(function, jnp.zeros(6))[1]
        return {
            "transposed": jax.vmap(lambda v: jax.linear_transpose(linear, v)(linear(v))[0])(
                vectors
            ),
            "mapped first": jax.linear_transpose(jax.vmap(linear), vectors)(
                jax.vmap(linear)(vectors)
            )[0],
            "gradient": jax.grad(lambda v: 0.5 * jnp.sum(jax.vmap(linear)(v) ** 2))(vectors),
        }

    got = normal_products(vectors)
    scenes.assert_close(got, dict.fromkeys(got, vectors @ matrix.T @ matrix), 1e-4)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_are_refused(outer, inner):
    with pytest.raises(TypeError, match="first derivatives only"):
        jax.eval_shape(outer(inner(lambda x: moved(x, inputs_for(VIEW)).sum())), jnp.zeros(6))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
@pytest.mark.parametrize("name", ["render_deferred", "render_sharded"])
def test_stacked_cameras_refuse_forward_mode_with_a_remedy(name, wrap):
    inputs = inputs_for(VIEW)
    mesh = {"mesh": jax.make_mesh((1,), ("x",))} if name == "render_sharded" else {}

    def draw(focal):
        cameras = js.stack([scenes.camera(inputs | {"focal": focal}, VIEW)])
        return getattr(js, name)(scenes.gaussians(inputs), cameras, **mesh).image

    with pytest.raises(TypeError, match=rf"{name} has no forward-mode.*jax\.grad"):
        wrap(jax.jacfwd(draw))(inputs["focal"])


def test_an_empty_scene_has_only_the_backgrounds_tangent():
    inputs = scenes.take_rows(inputs_for(VIEW), slice(0))
    tangents = random_like(inputs)
    image = tangents_of(inputs, tangents, VIEW)["image"]
    np.testing.assert_array_equal(image, np.broadcast_to(tangents["background"], image.shape))
