"""The data types, and `stack`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes
from scipy.special import expit

import jax_splat as js

VIEW = scenes.View()


def activated(scales, opacities):
    inputs = scenes.random_inputs(0, len(opacities), VIEW)
    return js.Gaussians.from_activated(
        inputs["means"], scales, inputs["quats"], opacities, inputs["colors"]
    )


def test_only_arrays_are_leaves():
    inputs = scenes.random_inputs(0, 5, VIEW, degree=2)
    scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, VIEW)
    leaves = jax.tree.leaves((scene, camera, js.Options(capacity=3)))
    assert len(leaves) == 6 + 3
    assert all(isinstance(leaf, jax.Array) for leaf in leaves)
    assert (scene.count, scene.colors.degree) == (5, 2)


def test_default_options_are_gsplats():
    spelled_out = js.Options(0.01, 1e10, 0.3, False, 0.999, None, False)
    assert js.Options() == spelled_out


def test_from_activated_inverts_exp_and_sigmoid():
    scales, opacities = np.geomspace(1e-6, 1e3, 12).reshape(4, 3), np.array([1e-4, 0.3, 0.5, 0.999])
    scene = jax.jit(activated)(scales, opacities)
    np.testing.assert_allclose(np.exp(scene.log_scales), scales, rtol=1e-5)
    np.testing.assert_allclose(expit(scene.opacity_logits), opacities, rtol=1e-5)


def test_from_activated_stays_finite_and_passes_gradients_at_zero_and_one():
    def round_trip(scales, opacities):
        scene = activated(scales, opacities)
        # The derivative of a plain sigmoid cancels near 1.
        log_opacities = jax.nn.log_sigmoid(scene.opacity_logits)
        return jnp.exp(scene.log_scales).sum() + jnp.exp(log_opacities).sum(), scene

    differentiate = jax.jit(jax.grad(round_trip, (0, 1), has_aux=True))
    (to_scales, to_opacities), scene = differentiate(np.zeros((2, 3)), np.array([0.0, 1.0]))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(scene))
    np.testing.assert_allclose(expit(scene.opacity_logits), [0, 1], atol=1e-6)
    np.testing.assert_allclose(to_scales, 1, rtol=1e-4)
    np.testing.assert_allclose(to_opacities, 1, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "scales", "opacities"), [("scales", (2, 2), (2,)), ("opacities", (2, 3), (2, 1))]
)
def test_from_activated_names_its_own_arguments_in_errors(name, scales, opacities):
    with pytest.raises(ValueError, match=f"^{name} has shape"):
        activated(np.ones(scales), np.ones(opacities))


@pytest.mark.parametrize(("dtype", "rounding"), [(jnp.float32, 1e-6), (jnp.float16, 4e-3)])
@pytest.mark.parametrize("factor", [0, 0.25])
def test_scaled_multiplies_every_scale_and_changes_nothing_else(factor, dtype, rounding):
    inputs = scenes.random_inputs(0, 5, VIEW)
    scene = scenes.gaussians({name: value.astype(dtype) for name, value in inputs.items()})
    got = jax.jit(js.Gaussians.scaled)(scene, float(factor))
    wanted = factor * np.exp(np.float64(scene.log_scales))
    assert got.log_scales.dtype == dtype
    np.testing.assert_allclose(np.exp(np.float64(got.log_scales)), wanted, rounding, 1e-11)
    for name in ("means", "quats", "opacity_logits", "colors"):
        np.testing.assert_array_equal(getattr(got, name), getattr(scene, name))


@pytest.mark.parametrize("factor", [-1, np.nan, np.inf, (1, 2, 3)])
def test_scaled_refuses_what_is_not_one_size(factor):
    with pytest.raises(ValueError, match=r"factor.*pass"):
        scenes.gaussians(scenes.random_inputs(0, 5, VIEW)).scaled(factor)


def test_stack_pads_with_finite_invisible_rows():
    small, large = (scenes.gaussians(scenes.random_inputs(0, n, VIEW)) for n in (2, 5))
    stacked = jax.device_get(jax.jit(js.stack)([small, large]))
    np.testing.assert_array_equal(stacked.means[0, :2], small.means)
    np.testing.assert_array_equal(stacked.colors[1], large.colors)
    np.testing.assert_array_equal(stacked.opacity_logits[0, 2:], -30)
    np.testing.assert_array_equal(stacked.quats[0, 2:], [[1, 0, 0, 0]] * 3)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(stacked))


def test_stacked_scenes_of_different_counts_and_degrees_render_as_they_do_alone():
    members = [
        scenes.random_inputs(seed, count, VIEW, degree=degree)
        for seed, (count, degree) in enumerate([(33, 1), (131, 3), (0, 3)])
    ]
    scene_list = [scenes.gaussians(member) for member in members]
    cameras = [scenes.camera(member, VIEW) for member in members]
    got = jax.jit(lambda s, c: jax.vmap(js.render)(js.stack(s), js.stack(c)))(scene_list, cameras)
    got = jax.device_get(got)
    for index, (scene, camera) in enumerate(zip(scene_list, cameras, strict=True)):
        alone = js.render(scene, camera)
        np.testing.assert_allclose(got.image[index], alone.image, atol=1e-6)
        assert (got.stats.visible[index], got.stats.invalid[index]) == (alone.stats.visible, 0)


def test_stack_refuses_items_that_do_not_go_together():
    plain, harmonic = (scenes.random_inputs(0, 2, VIEW, degree=degree) for degree in (None, 0))
    camera = scenes.camera(plain, VIEW)
    with pytest.raises(ValueError, match="empty"):
        js.stack([])
    with pytest.raises(TypeError, match="Camera, Gaussians"):
        js.stack([camera, scenes.gaussians(plain)])
    with pytest.raises(ValueError, match=r"45×37.*8×8"):
        js.stack([camera, scenes.camera(plain, scenes.View(8, 8))])
    with pytest.raises(ValueError, match="Harmonics"):
        js.stack([scenes.gaussians(plain), scenes.gaussians(harmonic)])
