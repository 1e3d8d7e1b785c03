"""Parts that move inside the kernels."""

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

import jax_splat as js

VIEW = scenes.View(depth="surface", normal=True)
COUNT = 131


def moving(seed=0, matrices=4, *, parts=True):
    """Sheared and stretched parts. The second is mirrored, and the third flattened."""
    rng = np.random.default_rng(seed)
    maps = np.eye(4) + 0.25 * rng.normal(size=(matrices, 4, 4))
    maps[1, :, 0] *= -1
    maps[2, :, 2] = 0
    motion = {"world_from_part": maps}
    if parts:
        motion["parts"] = np.sort(rng.integers(-1, matrices + 1, COUNT))
        motion["parts"][::5] = rng.integers(0, matrices, len(motion["parts"][::5]))
    return scenes.random_inputs(seed, COUNT, VIEW, degree=2) | scenes.as_float32(motion)


@pytest.mark.sanitizer
def test_parts_match_the_reference():
    wanted = expected.assert_renders_as_reference(moving(), VIEW)
    assert np.all(np.abs(wanted.gradients["world_from_part"][:, :3]).sum(axis=(1, 2)) > 0)


def test_a_matrix_for_each_gaussian_matches_the_reference_through_a_real_lens():
    optics = scenes.as_float32({"distortion": scenes.RATIONAL, "shutter": scenes.SHUTTER})
    expected.assert_renders_as_reference(moving(1, COUNT, parts=False) | optics, VIEW)


def test_the_two_steps_match_the_reference():
    inputs = moving()
    wanted = expected.render(inputs, VIEW)
    draw = jax.jit(lambda x: scenes.draw_in_two_steps(x, VIEW))
    expected.assert_matches(*scenes.with_gradients(draw, inputs, wanted.cotangents), wanted)


def test_a_rotation_with_a_scale_is_transform():
    inputs = scenes.random_inputs(2, COUNT, VIEW, degree=3)
    turn, shift = Rotation.from_rotvec([0.4, -0.7, 0.2]), np.array([0.1, -0.2, 0.3])
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([0.8 * turn.as_matrix(), shift])
    scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, VIEW)
    moved = js.transform(scene, rotation=turn.as_matrix(), translation=shift, scale=0.8)
    got = js.render(scene, camera, motion=js.Motion(matrix[None], [0] * COUNT), normal=True)
    wanted = js.render(moved, camera, normal=True)
    scenes.assert_close(scenes.pictures(got), scenes.pictures(wanted), 1e-4)


def test_a_zero_matrix_draws_dots_with_finite_gradients():
    inputs = moving()
    inputs["world_from_part"][0, :3, :3] = 0
    outputs, gradients = scenes.draw_with_gradients(inputs, VIEW, scenes.cotangents(VIEW))
    assert all(np.isfinite(x).all() for x in [*outputs.values(), *gradients.values()])
    assert scenes.render(inputs, VIEW).stats.invalid == 0


@pytest.mark.parametrize(("entry", "value"), [((0, 1), np.nan), ((2, 3), np.inf)])
def test_a_matrix_that_is_not_finite_makes_its_gaussians_bad_rows(entry, value):
    inputs, seeds = moving(), scenes.cotangents(VIEW)
    is_bad = inputs["parts"] == 3
    hidden = inputs | {"opacity_logits": np.where(is_bad, -np.inf, inputs["opacity_logits"])}
    spoiled = inputs | {"world_from_part": inputs["world_from_part"].copy()}
    spoiled["world_from_part"][3][entry] = value
    scenes.assert_same_run(*(scenes.draw_with_gradients(x, VIEW, seeds) for x in (spoiled, hidden)))
    assert scenes.render(spoiled, VIEW).stats.invalid == is_bad.sum() > 0


@pytest.mark.sanitizer
@pytest.mark.parametrize("deterministic", [False, True])
def test_mapped_matrices_share_the_scene_and_sum_its_gradient(deterministic):
    view, inputs = VIEW.having(deterministic=deterministic), moving()
    stack = np.stack([moving(seed)["world_from_part"] for seed in range(3)])
    seeds = scenes.cotangents(view, batch=(3,))

    def draw_all(x):
        return jax.vmap(lambda m: scenes.draw(x | {"world_from_part": m}, view))(
            x["world_from_part"]
        )

    run = jax.jit(lambda x: scenes.with_gradients(draw_all, x, seeds))
    outputs, gradients = run(inputs | {"world_from_part": stack})
    alone = [
        scenes.draw_with_gradients(
            inputs | {"world_from_part": stack[i]}, VIEW, {k: x[i] for k, x in seeds.items()}
        )
        for i in range(3)
    ]
    pictures, parts = jax.tree.map(lambda *leaves: np.stack(leaves), *alone)
    sums = {k: x if k == "world_from_part" else x.sum(axis=0) for k, x in parts.items()}
    scenes.assert_same_run((outputs, gradients), (pictures, sums))
    if deterministic:
        scenes.assert_identical(run(inputs | {"world_from_part": stack})[1], gradients)


def test_mapping_the_matrices_takes_the_memory_of_mapping_cameras():
    inputs = scenes.random_inputs(0, 20_000, VIEW, degree=3)
    scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, VIEW)
    parts = np.arange(20_000) % 4

    def temporaries(draw, mapped):
        gradient = jax.grad(lambda x, scene: jax.vmap(draw, (0, None))(x, scene).image.sum())
        return jax.jit(gradient).lower(mapped, scene).compile().memory_analysis().temp_size_in_bytes

    moved = temporaries(
        lambda m, scene: js.render(scene, camera, motion=js.Motion(m, parts)),
        jnp.ones((16, 4, 4, 4)),
    )
    still = temporaries(lambda camera, scene: js.render(scene, camera), js.stack([camera] * 16))
    assert moved < 1.02 * still


@pytest.mark.parametrize("parts", [True, False])
@pytest.mark.parametrize("function", ["deferred", "sharded"])
def test_stacked_cameras_take_a_motion_for_each_view(function, parts):
    view = scenes.View(16, 32, model="equirectangular")
    inputs = moving(3, 4 if parts else COUNT, parts=parts) | {"focal": np.float32([5, 5])}
    inputs["world_from_part"] = np.stack([inputs["world_from_part"] * s for s in (1, -0.9, 0.7)])
    mesh = jax.make_mesh((jax.device_count(),), ("devices",))

    def draw(x, function):
        scene, cameras = scenes.gaussians(x), js.stack([scenes.camera(x, view)] * 3)
        motion = scenes.motion(x)
        if function == "deferred":
            return js.render_deferred(scene, cameras, motion=motion, patch_size=20).image
        if function == "sharded":
            return js.render_sharded(scene, cameras, motion=motion, mesh=mesh).image
        one = lambda camera, m: js.render(scene, camera, motion=js.Motion(m, motion.parts))  # noqa: E731
        return jax.vmap(one)(cameras, motion.world_from_part).image

    def run(function):
        with jax.set_mesh(mesh):
            loss = lambda x: jnp.sum(jnp.sin(7 * draw(x, function)))  # noqa: E731
            value, gradients = jax.jit(jax.value_and_grad(loss))(inputs)
        return gradients | {"loss": value}

    scenes.assert_close(run(function), run("mapped"), scenes.SUMMATION_ERROR)


@pytest.mark.parametrize(
    ("motion", "error", "words"),
    [
        (lambda: js.Motion(np.ones((2, 4, 4))), ValueError, "2 matrices for 131 Gaussians"),
        (lambda: js.Motion(np.ones((2, 3, 4))), ValueError, r"\[P, 4, 4\]"),
        (lambda: js.Motion(np.ones((2, 4, 4)), np.zeros(COUNT)), TypeError, "int32"),
        (lambda: js.Motion(np.ones((2, 4, 4)), [0, 1]), ValueError, r"\[131\]"),
        (lambda: js.Motion(np.ones((5, 2, 4, 4)), [0] * COUNT), ValueError, "jax.vmap"),
        (lambda: np.ones((2, 4, 4)), TypeError, "jax_splat.Motion"),
    ],
)
def test_a_wrong_motion_is_explained(motion, error, words):
    inputs = moving()
    with pytest.raises(error, match=words):
        js.render(scenes.gaussians(inputs), scenes.camera(inputs, VIEW), motion=motion())


@pytest.mark.parametrize("array", [list, np.array, jnp.array])
def test_part_numbers_of_any_integer_type_become_int32_and_huge_ones_stay_out_of_range(array):
    with jax.enable_x64(True):
        parts = js.Motion(np.ones((1, 4, 4)), array([2**32, -(2**32), 0, 5])).parts
        assert (parts.dtype, parts.tolist()) == (np.int32, [-1, -1, 0, 5])
        assert js.Motion(np.ones((1, 4, 4)), array([])).parts.dtype == np.int32


def test_motions_of_one_shape_stack():
    first, second = (js.Motion(np.full((2, 4, 4), x, np.float32), [0, 1, x]) for x in (0, 1))
    stacked = js.stack([first, second])
    assert stacked.parts.tolist() == [[0, 1, 0], [0, 1, 1]]
    assert stacked.world_from_part[:, 0, 0, 0].tolist() == [0, 1]
    with pytest.raises(ValueError, match="several shapes"):
        js.stack([first, js.Motion(np.ones((3, 4, 4)))])
