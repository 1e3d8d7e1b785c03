"""Selecting, joining and moving scenes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from reference import harmonic_basis
from scipy.spatial.transform import Rotation

import jax_splat as js

VIEW = scenes.View()
MOTION = {"rotation": (0.6, -1.4, 0.8, 1.0), "translation": (0.5, -2.0, 1.0), "scale": 1.7}

transform = jax.jit(js.transform)
picture = jax.jit(lambda scene, camera: js.render(scene, camera).image)


def scene_and_camera(seed=0, count=40, degree=3):
    inputs = scenes.random_inputs(seed, count, VIEW, degree=degree)
    return scenes.gaussians(inputs), scenes.camera(inputs, VIEW)


def assert_trees_close(got, wanted, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), got, wanted)


def matrices(quats):
    return Rotation.from_quat(np.asarray(quats), scalar_first=True).as_matrix()


@pytest.mark.parametrize("seed", range(8))
def test_transform_agrees_with_scipy_and_turns_the_harmonics(seed):
    scene, _ = scene_and_camera(seed, degree=seed % 4)
    rng = np.random.default_rng(seed)
    quat, shift, scale = rng.normal(size=4), rng.normal(size=3), rng.uniform(0.1, 5)
    turn = matrices(quat)
    moved = transform(scene, rotation=quat, translation=shift, scale=scale)
    assert_trees_close(moved.means, scale * np.asarray(scene.means) @ turn.T + shift)
    assert_trees_close(moved.log_scales, np.asarray(scene.log_scales) + np.log(scale))
    assert_trees_close(matrices(moved.quats), turn @ matrices(scene.quats))

    def color(harmonics, direction):
        basis = np.asarray(harmonic_basis(direction))[: 1 + harmonics.rest.shape[1]]
        return basis @ np.concatenate([np.asarray(harmonics.base)[:, None], harmonics.rest], axis=1)

    for direction in Rotation.random(random_state=seed).as_matrix():
        assert_trees_close(color(moved.colors, turn @ direction), color(scene.colors, direction))


@pytest.mark.parametrize("degree", [None, 3])
def test_moving_scene_and_camera_together_changes_no_pixel(degree):
    scene, camera = scene_and_camera(degree=degree)
    before = picture(scene, camera)
    moved = transform(scene, **MOTION)
    assert scenes.relative_error(picture(moved, transform(camera, **MOTION)), before) < 1e-5
    assert scenes.relative_error(picture(moved, camera), before) > 0.1


def test_an_orthographic_camera_keeps_each_point_on_its_pixel():
    scene, camera = scene_and_camera()
    camera = js.Camera(camera.camera_from_world, (5, 6), camera.center, 37, 45, "orthographic")

    def pixels(scene, camera):
        pose = np.asarray(camera.camera_from_world)
        return (np.asarray(scene.means) @ pose[:2, :3].T + pose[:2, 3]) * np.asarray(camera.focal)

    moved = pixels(transform(scene, **MOTION), transform(camera, **MOTION))
    assert_trees_close(moved, pixels(scene, camera), 1e-4)


@pytest.mark.parametrize("quat", [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 0.6, 0.8), (1, 2, -3, 4)])
def test_a_matrix_turns_as_its_quaternion_does(quat):
    scene, _ = scene_and_camera()
    by_matrix = transform(scene, rotation=matrices(quat))
    by_quat = transform(scene, rotation=np.float32(quat))
    assert_trees_close((by_matrix.means, by_matrix.colors), (by_quat.means, by_quat.colors))
    assert_trees_close(matrices(by_matrix.quats), matrices(by_quat.quats))


def test_transform_keeps_types_and_keeps_a_bad_row_to_itself():
    inputs = scenes.random_inputs(0, 40, VIEW, degree=3)
    inputs["quats"][0], inputs["rest"][1] = 0, np.nan
    scene = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), scenes.gaussians(inputs))
    moved = jax.jit(lambda scene: js.transform(scene, **MOTION))(scene)
    assert {leaf.dtype for leaf in jax.tree.leaves(moved)} == {jnp.dtype(jnp.bfloat16)}
    assert not moved.quats[0].any()
    assert all(np.isfinite(np.float32(leaf)[2:]).all() for leaf in jax.tree.leaves(moved))


def edited(scene, rotation, translation, scale):
    part = js.select(scene, np.array([3, 1, 1]))
    moved = js.transform(part, rotation=rotation, translation=translation, scale=scale)
    return js.concatenate([scene, moved])


@pytest.mark.parametrize("rotation", [np.float32([1, 0, 0, 0]), np.float32(matrices([1, 2, 3, 4]))])
def test_gradients_match_finite_differences(rotation):
    arguments = (scene_and_camera(count=4)[0], rotation, np.float32([1, 2, 3]), np.float32(1.5))
    leaves, structure = jax.tree.flatten(arguments)

    @jax.jit
    def loss_and_gradients(leaves):
        def loss(leaves):
            result = jax.tree.leaves(edited(*structure.unflatten(leaves)))
            return sum(jnp.sin(np.arange(leaf.size) + 1.0) @ leaf.ravel() for leaf in result)

        return jax.value_and_grad(loss)(leaves)

    rng = np.random.default_rng(0)
    for index, gradient in enumerate(loss_and_gradients(leaves)[1]):
        step = 2e-3 * rng.normal(size=gradient.shape).astype(np.float32)
        up, down = (
            loss_and_gradients([*leaves[:index], leaves[index] + s, *leaves[index + 1 :]])[0]
            for s in (step, -step)
        )
        np.testing.assert_allclose(np.sum(gradient * step), (up - down) / 2, rtol=1e-2, atol=2e-5)


def test_vmap_over_scenes_and_motions_equals_a_loop():
    rng = np.random.default_rng(0)
    members = [scene_and_camera(seed, count=4)[0] for seed in range(3)]
    motions = [rng.normal(size=(3, 4)), rng.normal(size=(3, 3)), rng.uniform(1, 2, 3)]
    looped = [jax.jit(edited)(*arguments) for arguments in zip(members, *motions, strict=True)]
    batch, wanted = (jax.tree.map(lambda *x: np.stack(x), *items) for items in (members, looped))
    assert_trees_close(jax.jit(jax.vmap(edited))(batch, *motions), wanted)


@pytest.mark.parametrize("rows", [slice(1, None, 3), [4, 0, 0, -1], np.arange(40) % 3 == 0, []])
def test_select_indexes_as_numpy_does(rows):
    inputs = scenes.random_inputs(0, 40, VIEW, degree=2)
    got = jax.jit(lambda scene: js.select(scene, rows))(scenes.gaussians(inputs))
    assert_trees_close(got, scenes.gaussians(scenes.take_rows(inputs, rows)), 0)


def test_a_traced_index_out_of_range_gives_a_row_that_is_never_drawn():
    scene, _ = scene_and_camera()
    means = jax.jit(js.select)(scene, np.array([39, 40])).means
    np.testing.assert_array_equal(means, [scene.means[39], [np.nan] * 3])


def test_joined_scenes_of_any_colours_look_as_they_did():
    parts = []
    for seed, degree in enumerate([None, 1, 3]):
        inputs = scenes.random_inputs(seed, 10, VIEW, degree=degree)
        if degree is None:
            inputs["colors"] = np.abs(inputs["colors"])
        parts.append(scenes.gaussians(inputs))
    camera = scene_and_camera()[1]
    joined = jax.jit(js.concatenate)(parts)
    assert (joined.count, joined.colors.degree) == (30, 3)
    for start, part in zip([0, 10, 20], parts, strict=True):
        piece = js.select(joined, slice(start, start + 10))
        assert scenes.relative_error(picture(piece, camera), picture(part, camera)) < 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: js.select(g, [40]), "rows holds 40"),
        (lambda g: js.select(g, [0.5]), "integer indices"),
        (lambda g: js.select(g, [True]), r"pass shape \[40\]"),
        (lambda g: jax.jit(lambda g: js.select(g, g.opacity_logits > 0))(g), "traced mask"),
        (lambda g: js.select(jax.tree.map(lambda x: x[None], g), [0]), "use jax.vmap"),
        (lambda g: js.concatenate([]), "empty"),
        (lambda g: js.concatenate([g, js.Gaussians(*jax.tree.leaves(g)[:4], g.quats)]), "channels"),
        (lambda g: js.transform(g, rotation=np.diag([1, 1, -1])), "mirrors"),
        (lambda g: js.transform(g, rotation=2 * np.eye(3)), "stretches"),
        (lambda g: js.transform(g, rotation=(0, 0, 0, 0)), "rotation is zero"),
        (lambda g: js.transform(g, rotation=(0, 90, 0)), "quaternion or a 3×3 matrix"),
        (lambda g: js.transform(g, scale=(1, 2, 3)), "one number"),
        (lambda g: jax.jit(lambda g: js.transform(g, scale=-1))(g), "positive"),
        (lambda g: js.transform(g, translation=(0, np.nan, 0)), "finite"),
    ],
)
def test_wrong_arguments_say_what_to_pass(call, message):
    with pytest.raises(ValueError, match=message):
        call(scene_and_camera()[0])
