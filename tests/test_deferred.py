"""`render_deferred` equals `vmap(render)` over the views, in less memory."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from reference import ROW_FIELDS

import jax_splat as js

VIEW = scenes.View(depth="surface", normal=True)
# Normals must come out of two programs with the same bits, as users compile them.
pytestmark = pytest.mark.usefixtures("optimized")

PER_VIEW = (*scenes.CAMERA_FIELDS, "background")


def with_views(view, views=3, per_view=PER_VIEW, seed=0, **kind):
    members = [scenes.random_inputs(10 * seed + i, 131, view, **kind) for i in range(views)]
    return members[0] | {name: np.stack([m[name] for m in members]) for name in per_view}


def deferred(inputs, view, patch_size=None):
    scene, cameras = scenes.gaussians(inputs), scenes.camera(inputs, view)
    keywords = view.keywords() | {"background": inputs.get("background")}
    return js.render_deferred(scene, cameras, patch_size=patch_size, **keywords)


def direct(inputs, view):
    inputs = {"background": None} | inputs
    per_view = PER_VIEW if np.ndim(inputs["background"]) == 2 else scenes.CAMERA_FIELDS
    axes = {name: 0 if name in per_view else None for name in inputs}
    return jax.vmap(lambda x: scenes.render(x, view), (axes,))(inputs)


def run(render, inputs, view, cotangents):
    """The whole rendering, and the gradients from the outputs that `cotangents` names."""

    def draw(x):
        rendering = render(x, view)
        pictures = scenes.pictures(rendering, view.depth)
        return {name: pictures[name] for name in cotangents}, rendering

    _, pull_back, rendering = jax.vjp(draw, inputs, has_aux=True)
    return rendering, pull_back(cotangents)[0]


def assert_same(renders, inputs, view, cotangents, tolerance=scenes.SUMMATION_ERROR):
    (got, gradients), (wanted, wanted_gradients) = (
        jax.jit(run, static_argnums=(0, 2))(render, inputs, view, cotangents) for render in renders
    )
    jax.tree.map(np.testing.assert_array_equal, got, wanted)
    scenes.assert_close(gradients, wanted_gradients, tolerance)
    assert all(gradients[name].dtype == inputs[name].dtype for name in inputs)


def in_patches(patch_size):
    return functools.partial(deferred, patch_size=patch_size), direct


@pytest.mark.parametrize("patch_size", [None, 16, 40])
def test_every_output_and_gradient_equals_vmaps_whether_or_not_patches_divide(patch_size):
    inputs = with_views(VIEW, degree=2)
    inputs["quats"][:2] = 0
    assert_same(in_patches(patch_size), inputs, VIEW, scenes.cotangents(VIEW, batch=[3]))


def test_window_of_features_with_a_shared_background_equals_vmaps():
    view = scenes.View(model="fisheye", depth="median", window=(-4, 11, 30, 40))
    view = view.having(antialias=True)
    inputs = with_views(view, per_view=scenes.CAMERA_FIELDS, channels=9)
    assert_same(in_patches(10), inputs, view, scenes.cotangents(view, channels=9, batch=[3]))


def test_one_output_alone_is_differentiable_with_no_background():
    inputs = with_views(VIEW, views=1)
    del inputs["background"]
    cotangents = {"surface": scenes.cotangents(VIEW, batch=[1])["surface"]}
    assert_same(in_patches(1000), inputs, VIEW, cotangents)


@pytest.mark.parametrize(
    "own", [scenes.ROW_FIELDS, scenes.ROW_FIELDS + PER_VIEW], ids=["shared", "own"]
)
def test_vmap_over_scenes_and_their_windows_equals_nested_vmaps(own):
    members = [with_views(VIEW, seed=seed) for seed in range(2)]
    axes = {name: 0 if name in own else None for name in members[0]}
    inputs = members[0] | {n: np.stack([m[n] for m in members]) for n in axes if n in own}

    def over_scenes(render):
        def one(x, top):
            return render(x, VIEW._replace(window=(top, 5, 20, 30)))

        return lambda x, _: jax.vmap(one, (axes, 0))(x, np.int32([-3, 12]))

    cotangents = scenes.cotangents(VIEW._replace(window=(0, 0, 20, 30)), batch=[2, 3])
    assert_same(map(over_scenes, in_patches(16)), inputs, VIEW, cotangents)


def test_bfloat16_gradients_of_many_patches_are_summed_in_float32():
    view = scenes.View()
    inputs = with_views(view, views=40, per_view=scenes.CAMERA_FIELDS, scale=0.4, logit=-3)
    inputs = {name: value.astype(jnp.bfloat16) for name, value in inputs.items()}
    ones = {"image": np.ones((40, view.height, view.width, 3), np.float32)}
    # Either side rounds by up to 2⁻⁸. A sum in bfloat16 would stall after a few hundred terms.
    assert_same(in_patches(8), inputs, view, ones, tolerance=2**-8)


def test_no_views_give_no_pictures_and_zero_gradients():
    inputs = with_views(VIEW, views=1)
    inputs |= {name: inputs[name][:0] for name in PER_VIEW}
    assert_same(in_patches(16), inputs, VIEW, scenes.cotangents(VIEW, batch=[0]))


def test_only_the_inputs_are_kept_for_the_backward_pass():
    inputs = with_views(VIEW)
    kept = jax.eval_shape(lambda x: jax.vjp(lambda y: deferred(y, VIEW).image, x)[1], inputs)
    assert sum(x.size for x in jax.tree.leaves(kept)) <= sum(x.size for x in inputs.values())


def test_gradients_that_nobody_wants_are_not_computed():
    inputs = with_views(VIEW, degree=3)

    def lowered(name):
        def loss(value, others):
            return deferred(others | {name: value}, VIEW, 16).image.sum()

        text = jax.jit(jax.grad(loss)).lower(inputs[name], inputs).as_text()
        return [
            line.split("->")[-1]
            for line in text.splitlines()
            if "_backward" in line and "custom_call" in line
        ]

    (with_rest,), (without,) = lowered("rest"), lowered("means")
    assert "131x15x3xf32" in with_rest
    assert "131x15x3xf32" not in without
    assert "4x4xf32" not in without


@functools.cache
def compiled_step(render, views, dtype=np.float32):
    """Forward and backward for 8 scenes of 262,144 Gaussians at 256×256."""
    view = scenes.View(256, 256, depth="center")
    example = scenes.random_inputs(0, 1, view)
    rows = {
        n: jax.ShapeDtypeStruct((8, 2**18, *x.shape[1:]), dtype)
        for n, x in example.items()
        if n in scenes.ROW_FIELDS
    }
    cameras = {
        n: jax.ShapeDtypeStruct((8, views, *example[n].shape), np.float32)
        for n in scenes.CAMERA_FIELDS
    }

    def loss(rows, cameras):
        out = jax.vmap(lambda x: render(x, view))(rows | cameras)
        return sum(jnp.sum(picture**2) for picture in (out.image, out.alpha, out.depth))

    return jax.jit(jax.value_and_grad(loss)).lower(rows, cameras).compile()


def temporaries(*arguments):
    return compiled_step(*arguments).memory_analysis().temp_size_in_bytes


def test_8_scenes_of_8_views_take_a_quarter_of_vmaps_temporaries():
    assert temporaries(deferred, 8) <= temporaries(direct, 8) / 4


def test_more_views_add_only_their_outputs_and_cotangents_and_no_calls():
    outputs = 8 * (32 - 8) * 256 * 256 * 5 * 4
    assert temporaries(deferred, 32) - temporaries(deferred, 8) <= 2 * outputs
    few, many = (compiled_step(deferred, views).as_text() for views in (8, 32))
    assert 0 < few.count('target="jax_splat') == many.count('target="jax_splat')


def test_x64_mode_and_checkpoint_change_nothing():
    inputs, cotangents = with_views(VIEW), scenes.cotangents(VIEW, batch=[3])
    checkpointed = jax.checkpoint(in_patches(16)[0], static_argnums=1)
    with jax.enable_x64(True):
        assert_same((checkpointed, direct), inputs, VIEW, cotangents)


def test_float16_patches_that_would_overflow_are_summed_before_rounding():
    view = scenes.View(128, 128)
    inputs = scenes.placed(view, [[64.0, 64.0]], [2.0], [12.0])
    inputs = {k: np.float16(v) if k in ROW_FIELDS else v[None] for k, v in inputs.items()}
    # The mean's gradient cancels between the picture's halves, and is past 65,504 in each.
    cotangents = {"image": np.full((1, 128, 128, 3), 400, np.float32)}
    _, wanted = run(direct, inputs, view, cotangents)
    _, got = run(functools.partial(deferred, patch_size=64), inputs, view, cotangents)
    left_half = cotangents["image"] * (np.arange(128) < 64)[:, None]
    assert np.isinf(run(direct, inputs, view, {"image": left_half})[1]["means"][0, 0])
    assert np.allclose(got["means"][0, :2], wanted["means"][0, :2], atol=10)


@pytest.mark.parametrize("top", [np.uint32(2**32 - 1), 2**40])
def test_a_window_far_outside_the_image_gives_the_scene_no_gradient(top):
    view = scenes.View(window=(top, 0, 8, 8))
    cotangents = {"image": np.ones((3, 8, 8, 3), np.float32)}
    _, gradients = run(deferred, with_views(view), view, cotangents)
    assert not np.any(gradients["colors"])


def test_traced_rays_and_the_variance_alone_equal_vmaps():
    view = VIEW._replace(model="fisheye", normal=False, variance=True).having(footprint="ray")
    variance = {"surface_variance": scenes.cotangents(view, batch=[3])["surface_variance"]}
    # XLA works out the rays, and may round them another way in each program.
    got, wanted = (
        jax.jit(run, static_argnums=(0, 2))(render, with_views(view), view, variance)
        for render in in_patches(16)
    )
    pictures = (scenes.pictures(rendering, view.depth) for rendering, _ in (got, wanted))
    scenes.assert_close(*pictures, scenes.OUTPUT_ERROR)
    scenes.assert_close(got[1], wanted[1], scenes.SUMMATION_ERROR)
