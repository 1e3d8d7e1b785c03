"""Training with the slots spread over four devices."""

import dataclasses

import jax
import meshes
import numpy as np
import pytest
import scenes
import staged

import jax_splat as js
from jax_splat.train._densify.refinement import balanced
from jax_splat.train._memory import step_bytes

RECIPE = js.train.Recipe(
    60,
    203,
    extent=staged.DISTANCE,
    strategy=js.train.Relocation(noise=0, start=0.05),
    refine_poses=True,
    refine_exposure=True,
)
FLOATS_PER_ROW = 59


def start(recipe, mesh):
    scene = staged.blobs(21, seed=1, opacity=0.3, scale=0.15)
    return js.train.init(jax.device_get(scene), recipe, photos=4, mesh=mesh)


def targets(views):
    return jax.device_get(staged.targets(staged.blobs(), staged.ring(views)))


def by_color(state):
    """The used rows of the parameters and of Adam's moments, in an order that needs no slots."""
    moments = state.optimizer_state
    rows = jax.device_get((state.scene, moments.mu.scene, moments.nu.scene))
    used = np.flatnonzero(rows[0].opacity_logits > -30)
    order = used[np.argsort(rows[0].colors.base[used, 0])]
    return meshes.named(jax.tree.map(lambda leaf: leaf[order], rows))


@pytest.mark.parametrize(
    ("changes", "views"),
    [
        ({}, 4),
        ({"strategy": js.train.CloneAndSplit(start=0.05)}, 3),
        (
            {
                "strategy": js.train.LongAxisSplit(),
                "adam": js.train.Adam(lean=True),
                "max_gaussians": 45,
            },
            4,
        ),
    ],
)
def test_steps_equal_those_on_one_device_and_refinement_fills_the_devices_evenly(changes, views):
    recipe = dataclasses.replace(RECIPE, **changes)
    photos, mesh = targets(views), meshes.cpu_mesh(meshes.EXPLICIT)
    state, alone = start(recipe, mesh), start(recipe, None)
    for _ in range(4):
        (state, loss), (alone, wanted) = (staged.run(s, photos, recipe, 1) for s in (state, alone))
        np.testing.assert_allclose(loss, wanted, rtol=1e-4)
    scenes.assert_close(by_color(state), by_color(alone), 1e-3)
    np.testing.assert_allclose(state.parameters.twists, alone.parameters.twists, atol=1e-5)

    totals = []
    for _ in range(40):
        state, _ = staged.run(state, photos, recipe, 1)
        used = np.sum(np.asarray(state.scene.opacity_logits).reshape(4, -1) > -30, axis=1)
        assert used.max() - used.min() <= 1 or state.step <= recipe.strategy.interval(recipe.steps)
        totals.append(used.sum())
    assert max(totals) == recipe.max_gaussians


def test_dealing_rows_out_takes_their_optimiser_state_along():
    state = start(RECIPE, meshes.cpu_mesh(meshes.AUTO))
    moments = state.optimizer_state._replace(
        mu=state.parameters, nu=jax.tree.map(lambda leaf: leaf**2, state.parameters)
    )
    state = dataclasses.replace(state, optimizer_state=moments)
    dealt = jax.jit(balanced)(state)
    assert not np.array_equal(dealt.scene.means, state.scene.means)
    scenes.assert_identical(by_color(dealt), by_color(state))


def test_a_device_holds_its_share_of_the_state_and_nothing_gathers_the_scene():
    slots, devices, photos = 160_000, 4, targets(4)
    recipe = dataclasses.replace(RECIPE, max_gaussians=slots)
    step = jax.jit(js.train.step, static_argnums=2, donate_argnums=0)
    state = start(recipe, meshes.cpu_mesh(meshes.AUTO, cards=devices))
    compiled = step.lower(state, photos, recipe).compile()
    share = 3 * 4 * FLOATS_PER_ROW * slots // devices
    memory = compiled.memory_analysis()
    assert share <= memory.alias_size_in_bytes <= memory.argument_size_in_bytes < 1.01 * share
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    assert held <= step_bytes(dataclasses.replace(recipe, views_per_step=4), slots, 24, 32, devices)
    others = [c for c in meshes.collectives(compiled) if c.kind != "all-to-all"]
    assert max(collective.bytes for collective in others) < 1000
    assert f"f32[{slots},15,3]" not in compiled.as_text().split("\n", 1)[1]


def test_a_loss_with_a_loop_and_arrays_of_its_own_needs_no_change_on_a_mesh():
    def loss(rendering, target):
        return jax.lax.fori_loop(0, 2, lambda _, x: x + target.extra * rendering.alpha.mean(), 0.0)

    recipe = dataclasses.replace(RECIPE, loss=loss)
    state = start(recipe, meshes.cpu_mesh(meshes.AUTO))
    photos = dataclasses.replace(targets(4), extra=np.ones(4, np.float32))
    assert jax.eval_shape(lambda: js.train.step(state, photos, recipe))[1].shape == ()


def test_mesh_of_one_on_the_default_backend_trains_as_no_mesh_does():
    mesh = jax.make_mesh((1,), ("slots",), devices=jax.devices()[:1])
    runs = [staged.run(start(RECIPE, m), targets(4), RECIPE, 60) for m in (mesh, None)]
    (state, losses), (alone, wanted) = runs
    np.testing.assert_allclose(losses[:2], wanted[:2], rtol=1e-4)
    assert int(state.visible_count) == pytest.approx(int(alone.visible_count), rel=0.1)
    assert losses[-1] < losses[0] / 3


def test_seoul_bull_trains_to_within_half_a_decibel_of_one_device(shared):
    capture = js.io.load_capture(shared / "data/captures/seoul_bull", downscale=10)
    # In longer runs, whether the sky gets covered makes seeds differ by more than the bound.
    recipe = js.train.Recipe(80, 1500, views_per_step=4, degree=0, background=(0.45, 0.55, 0.3))

    def psnr(scene, mesh=None):
        return np.mean([s.psnr for s in js.train.evaluate(scene, capture, recipe, mesh=mesh)])

    def mean_psnr(mesh):
        with meshes.compilations() as names:
            states = [js.train.fit(capture, recipe, seed=seed, mesh=mesh) for seed in range(3)]
        assert names.count("jit(optimize)") == names.count("jit(refine)") == 1
        return np.mean([psnr(state.scene, mesh) for state in states])

    alone = mean_psnr(None)
    assert alone > psnr(js.train.first_scene(capture, recipe)) + 3
    assert mean_psnr(meshes.cpu_mesh(meshes.AUTO)) == pytest.approx(alone, abs=0.5)


def test_photos_are_aligned_on_a_mesh_as_on_one_device():
    scene, camera = staged.blobs(), staged.ring(1)
    photo = np.asarray(staged.draw(scene, camera).image)[0]
    capture = js.io.Capture([js.io.View.from_arrays(camera[0].moved([0.03] * 6), photo)])
    mesh = meshes.cpu_mesh(meshes.EXPLICIT)
    (score,) = js.train.evaluate(scene, capture, RECIPE, views=capture.views, mesh=mesh, align=True)
    assert score.psnr > 60
    np.testing.assert_allclose(score.alignment.camera.position, camera.position[0], atol=0.01)
