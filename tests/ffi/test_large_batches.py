"""Memory for many views: groups when no gradient is wanted, and no copies of shared colours."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View(depth="surface", normal=True)
COUNT = 131
CAMERA = scenes.CAMERA_FIELDS
SCENE = scenes.ROW_FIELDS


def scratch_bytes(views):
    return js.plan(
        COUNT,
        VIEW.height,
        VIEW.width,
        channels=9,
        views=views,
        depth=VIEW.depth,
        normal=True,
        gradient=False,
    ).scratch_bytes


def nested(function, levels, names):
    for level in reversed(levels):
        function = jax.vmap(function, ({name: 0 if name in level else None for name in names},))
    return function


@pytest.mark.parametrize(
    ("levels", "sizes", "group", "two_steps"),
    [
        pytest.param([CAMERA], [7], 3, False, id="cameras"),
        pytest.param([SCENE], [3], 0, False, id="less than one view"),
        pytest.param([SCENE, CAMERA], [3, 5], 4, True, id="rasterize"),
        pytest.param([CAMERA, SCENE], [3, 5], 2, False, id="cameras of scenes"),
        pytest.param(
            [("focal", "quats"), ("means", "colors", "background", "top"), ("center", "quats")],
            [2, 3, 2],
            5,
            False,
            id="three mixed levels",
            marks=pytest.mark.sanitizer,
        ),
    ],
)
def test_views_drawn_in_groups_equal_views_drawn_alone(
    monkeypatch, levels, sizes, group, two_steps
):
    members = [
        scenes.random_inputs(seed, COUNT, VIEW, channels=9) | {"top": np.int32(seed)}
        for seed in range(15)
    ]
    inputs = {}
    for name, example in members[0].items():
        shape = [size for level, size in zip(levels, sizes, strict=True) if name in level]
        values = [member[name] for member in members[: np.prod(shape, dtype=int)]]
        inputs[name] = np.reshape(values, (*shape, *example.shape))

    def render(x):
        view = VIEW._replace(window=(x["top"], 0, VIEW.height, VIEW.width))
        if two_steps:
            return scenes.rasterize(scenes.project(x, view), x["background"], view)
        return scenes.render(x, view)

    views = int(np.prod(sizes))
    at_once = scratch_bytes(views)
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", str(scratch_bytes(group) if group else 1))
    assert scratch_bytes(views) < at_once / 2
    got = jax.device_get(jax.jit(nested(render, levels, inputs))(inputs))
    alone = jax.jit(render)
    for index in np.ndindex(*sizes):
        member = {
            name: x[tuple(i for level, i in zip(levels, index, strict=True) if name in level)]
            for name, x in inputs.items()
        }
        for batched, wanted in zip(*map(jax.tree.leaves, (got, alone(member))), strict=True):
            np.testing.assert_array_equal(batched[index], wanted)


def test_gradients_are_right_however_small_the_groups(monkeypatch):
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", "1")
    members = [scenes.random_inputs(seed, COUNT, VIEW) for seed in range(3)]
    scenes.assert_batch_runs_as_its_members(members, VIEW, VIEW)


@pytest.mark.sanitizer
@pytest.mark.parametrize("draw", [scenes.draw, scenes.draw_in_two_steps])
def test_a_batch_of_scenes_goes_backward_in_slices_with_the_same_result(monkeypatch, draw):
    members = [scenes.random_inputs(seed, COUNT, VIEW, degree=1) for seed in range(10)]
    inputs = {name: np.stack([m[name] for m in members[:5]]) for name in members[0]}
    inputs |= {
        name: np.stack([m[name] for m in members]).reshape(5, 2, *members[0][name].shape)
        for name in CAMERA
    }
    function = nested(lambda x: draw(x, VIEW), [tuple(inputs), CAMERA], inputs)
    seeds = scenes.cotangents(VIEW, batch=(5, 2))

    def run():
        compiled = jax.jit(lambda x: scenes.with_gradients(function, x, seeds)).lower(inputs)
        scratch = re.findall(r"backward_v\d.*tensor<(\d+)xui8>", compiled.as_text())
        return compiled.compile()(inputs), int(scratch[0])

    wanted, at_once = run()
    # A quarter of this is room for the sums of two scenes, so the last slice is shorter.
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", str(2 * at_once))
    got, sliced = run()
    assert sliced == pytest.approx(0.4 * at_once, rel=0.02)
    scenes.assert_same_run(got, wanted)


@pytest.mark.sanitizer
@pytest.mark.parametrize("count", [100, 101, 104])
@pytest.mark.parametrize(("dtype", "group_bytes"), [(np.float16, 2**30), (np.float32, 1)])
def test_scenes_of_any_size_keep_their_sums_aligned(monkeypatch, count, dtype, group_bytes):
    """The sums may lie in the harmonics' gradient, where a scene need not start on 16 bytes."""
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", str(group_bytes))
    members = [scenes.random_inputs(seed, count, VIEW, degree=3) for seed in range(2)]
    members = [
        m | {name: members[0][name] for name in CAMERA} | {"rest": dtype(m["rest"])}
        for m in members
    ]
    own = members[0].keys() - set(CAMERA)
    inputs = members[0] | {name: np.stack([m[name] for m in members]) for name in own}
    seeds = scenes.cotangents(VIEW)
    alone = [scenes.draw_with_gradients(member, VIEW, seeds)[1] for member in members]
    twice = {name: np.stack([value] * 2) for name, value in seeds.items()}
    draw = nested(lambda x: scenes.draw(x, VIEW), [own], inputs)
    # A gradient of the shared camera rules out slices.
    for varied in (own, inputs):
        some = {name: inputs[name] for name in varied}
        _, got = scenes.with_gradients(lambda x: draw(inputs | x), some, twice)
        wanted = {name: np.stack([each[name] for each in alone]) for name in own}
        scenes.assert_close({name: got[name] for name in own}, wanted, scenes.SUMMATION_ERROR)


def test_32_half_precision_scenes_of_a_gigabyte_each_need_no_more_scratch_than_16():
    view, count = scenes.View(1080, 1920), 6_500_000
    few, many = (js.plan(count, 1080, 1920, views=views, gradient=False) for views in (16, 32))
    assert many.residual_bytes == 0
    assert many.scratch_bytes == few.scratch_bytes < 4e9

    inputs = {
        name: jax.ShapeDtypeStruct((32, count, *x.shape[1:]), jnp.float16) if name in SCENE else x
        for name, x in scenes.random_inputs(0, 1, view, degree=2).items()
    }
    draw = jax.jit(nested(lambda x: scenes.draw(x, view), [SCENE], inputs))
    used = draw.lower(inputs).compile().memory_analysis().temp_size_in_bytes
    assert many.scratch_bytes <= used < many.scratch_bytes + 2**20


def test_wide_colours_and_their_gradient_are_not_copied_for_each_camera():
    view, count, cameras = scenes.View(4, 4), 4096, 32

    def temporaries(channels):
        inputs = scenes.random_inputs(0, count, view, channels=channels)
        inputs |= {name: np.stack([inputs[name]] * cameras) for name in CAMERA}
        draw = nested(lambda x: scenes.draw(x, view), [CAMERA], inputs)
        gradient = jax.jit(jax.grad(lambda x: jnp.sum(draw(x)["image"] ** 2)))
        return gradient.lower(inputs).compile().memory_analysis().temp_size_in_bytes

    one_copy = count * 512 * 4
    assert temporaries(512) - temporaries(3) < 2 * one_copy


def test_shared_wide_colours_get_the_sum_of_each_cameras_gradient():
    members = [scenes.random_inputs(seed, COUNT, VIEW, channels=33) for seed in range(3)]
    members = [members[0] | {name: member[name] for name in CAMERA} for member in members]
    inputs = members[0] | {name: np.stack([m[name] for m in members]) for name in CAMERA}
    cotangents = scenes.cotangents(VIEW, channels=33)
    thrice = {name: np.stack([value] * 3) for name, value in cotangents.items()}
    draw = nested(lambda x: scenes.draw(x, VIEW), [CAMERA], inputs)
    got = jax.jit(lambda x, seeds: scenes.with_gradients(draw, x, seeds))(inputs, thrice)
    alone = [scenes.draw_with_gradients(member, VIEW, cotangents) for member in members]
    outputs, parts = jax.tree.map(lambda *leaves: np.stack(leaves), *alone)
    gradients = {name: x if name in CAMERA else x.sum(axis=0) for name, x in parts.items()}
    scenes.assert_same_run(got, (outputs, gradients))


@pytest.mark.parametrize("extras", [{"depth": "surface"}, {"normal": True}], ids=str)
def test_outputs_that_are_not_asked_for_reserve_nothing(extras):
    plain, with_extras = (js.plan(10**5, 64, 64, **keywords) for keywords in ({}, extras))
    assert (
        plain.residual_bytes + plain.scratch_bytes
        < with_extras.residual_bytes + with_extras.scratch_bytes
    )
