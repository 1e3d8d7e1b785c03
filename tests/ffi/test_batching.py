"""`vmap` in any arrangement agrees with a Python loop."""

import functools

import jax
import numpy as np
import pytest
import scenes

VIEW = scenes.View()  # An odd number of pixels and of rows, so that no batch member is aligned.
COUNT = 131
GEOMETRY = ("means", "log_scales", "quats", "opacity_logits")
SCENE = (*GEOMETRY, "colors", "base", "rest")
CAMERA = scenes.CAMERA_FIELDS


@functools.cache
def variant(seed, degree, count):
    return scenes.random_inputs(seed, count, VIEW, degree=degree)


def batch(levels, sizes, degree, count=COUNT):
    """Inputs with an axis for each of the levels that names them, outermost first."""
    inputs = {}
    for name, example in variant(0, degree, count).items():
        shape = [size for level, size in zip(levels, sizes, strict=True) if name in level]
        members = [variant(seed, degree, count)[name] for seed in range(np.prod(shape, dtype=int))]
        inputs[name] = np.array(members, np.float32).reshape(*shape, *example.shape)
    return inputs


def batch_cotangents(sizes):
    return scenes.cotangents(VIEW, batch=sizes)


def axes(level, inputs):
    return {name: 0 if name in level else None for name in inputs}


def nested_vmap(function, levels, inputs):
    for level in reversed(levels):
        function = jax.vmap(function, (axes(level, inputs),))
    return function


def draw(inputs):
    return scenes.draw(inputs, VIEW)


def looped(inputs, levels, sizes, cotangents):
    """Outputs, and gradients summed over the levels that share an input."""
    outputs = {name: np.zeros_like(value) for name, value in cotangents.items()}
    gradients = {name: np.zeros(value.shape) for name, value in inputs.items()}
    for index in np.ndindex(*sizes):
        at = {
            name: tuple(i for level, i in zip(levels, index, strict=True) if name in level)
            for name in inputs
        }
        member = {name: value[at[name]] for name, value in inputs.items()}
        seeds = {name: value[index] for name, value in cotangents.items()}
        pictures, parts = jax.device_get(scenes.draw_with_gradients(member, VIEW, seeds))
        for name in outputs:
            outputs[name][index] = pictures[name]
        for name in gradients:
            gradients[name][at[name]] += parts[name]
    return outputs, gradients


def assert_vmap_matches_loop(levels, sizes, degree, count=COUNT):
    inputs, cotangents = batch(levels, sizes, degree, count), batch_cotangents(sizes)
    mapped = nested_vmap(draw, levels, inputs)
    got = jax.jit(functools.partial(scenes.with_gradients, mapped))(inputs, cotangents)
    scenes.assert_same_run(got, looped(inputs, levels, sizes, cotangents))


@pytest.mark.parametrize("field", [*SCENE, *CAMERA, "background"])
def test_vmap_over_one_field_matches_a_loop(field):
    assert_vmap_matches_loop([(field,)], [3], degree=None if field == "colors" else 3)


@pytest.mark.parametrize(
    ("levels", "sizes", "degree"),
    [
        pytest.param([CAMERA], [5], 3, id="cameras"),
        pytest.param([CAMERA], [1], 3, id="one camera"),
        pytest.param([CAMERA], [35], None, id="many cameras"),
        pytest.param([SCENE], [3], None, id="scenes"),
        pytest.param([SCENE + CAMERA + ("background",)], [3], 3, id="pairs"),
        pytest.param([SCENE, CAMERA], [2, 3], 3, id="scenes of cameras"),
        pytest.param(
            [CAMERA, SCENE], [2, 3], 3, id="cameras of scenes", marks=pytest.mark.sanitizer
        ),
        pytest.param([SCENE + CAMERA, CAMERA], [2, 3], None, id="scenes with their own cameras"),
        pytest.param([CAMERA, CAMERA], [2, 2], 3, id="a grid of cameras"),
        pytest.param([("colors",), GEOMETRY], [2, 3], None, id="colours of shapes"),
        pytest.param([("background",), CAMERA], [2, 3], None, id="backgrounds of cameras"),
        pytest.param(
            [("focal", "quats"), ("means", "rest", "background"), ("camera_from_world", "quats")],
            [2, 3, 2],
            3,
            id="three mixed levels",
            marks=pytest.mark.sanitizer,
        ),
    ],
)
def test_nested_vmaps_match_a_loop(levels, sizes, degree):
    assert_vmap_matches_loop(levels, sizes, degree)


@pytest.mark.parametrize(("count", "degree"), [(1, 3), (33, 1), (258, 2), (67, 0), (0, 3)])
def test_vmap_over_scenes_needs_no_aligned_count(count, degree):
    assert_vmap_matches_loop([SCENE], [3], degree, count)


@pytest.mark.parametrize(
    ("levels", "sizes"), [([CAMERA], [0]), ([SCENE], [0]), ([SCENE, CAMERA], [2, 0])]
)
def test_empty_batch_gives_no_pictures_and_zero_gradients(levels, sizes):
    assert_vmap_matches_loop(levels, sizes, degree=3)


@pytest.mark.parametrize("level", [CAMERA, SCENE, ()], ids=["cameras", "scenes", "cotangents"])
def test_vmap_of_grad_keeps_a_gradient_for_each_member(level):
    inputs, cotangents = batch([level], [3], degree=3), batch_cotangents([3])
    each = functools.partial(scenes.with_gradients, draw)
    got = jax.jit(jax.vmap(each, (axes(level, inputs), 0)))(inputs, cotangents)
    spread = {name: x if name in level else np.stack([x] * 3) for name, x in inputs.items()}
    scenes.assert_same_run(got, looped(spread, [tuple(inputs)], [3], cotangents))


def test_grad_between_two_vmaps_sums_over_the_inner_one_only():
    levels, sizes = [CAMERA, CAMERA], [2, 3]
    inputs, cotangents = batch(levels, sizes, degree=3), batch_cotangents(sizes)
    inner = functools.partial(scenes.with_gradients, nested_vmap(draw, [CAMERA], inputs))
    got = jax.jit(jax.vmap(inner, (axes(CAMERA, inputs), 0)))(inputs, cotangents)
    spread = {name: x if name in CAMERA else np.stack([x] * 2) for name, x in inputs.items()}
    scenes.assert_same_run(got, looped(spread, [tuple(inputs), CAMERA], sizes, cotangents))


def test_mapped_axis_need_not_come_first():
    inputs = batch([("means", "focal")], [3], degree=3)
    moved = inputs | {"means": np.moveaxis(inputs["means"], 0, 1), "focal": inputs["focal"].T}
    got = jax.vmap(draw, (axes((), inputs) | {"means": 1, "focal": 1},))(moved)
    scenes.assert_identical(
        got, looped(inputs, [("means", "focal")], [3], batch_cotangents([3]))[0]
    )


def test_each_view_has_its_own_stats():
    inputs = batch([SCENE, CAMERA], [2, 2], degree=3)
    inputs["quats"][1, :5] = 0
    got = nested_vmap(lambda x: scenes.render(x, VIEW).stats, [SCENE, CAMERA], inputs)(inputs)
    assert got.invalid.tolist() == [[0, 0], [5, 5]]
    for i, j in np.ndindex(2, 2):
        at = dict.fromkeys(SCENE, i) | dict.fromkeys(CAMERA, j)
        alone = scenes.render(
            {name: x[at.get(name, ...)] for name, x in inputs.items()}, VIEW
        ).stats
        assert got.visible[i, j] == alone.visible
        assert got.wanted_capacity[i, j] == alone.wanted_capacity
