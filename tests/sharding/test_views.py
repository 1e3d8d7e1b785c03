"""Views across devices: each draws its own, and a shared scene's gradient is summed once."""

import functools

import jax
import jax.numpy as jnp
import meshes
import numpy as np
import pytest
import scenes
from jax.sharding import PartitionSpec
from meshes import AUTO, EXPLICIT, assert_equal_runs, cpu_mesh, mapped, put, with_gradients

import jax_splat as js

pytestmark = pytest.mark.usefixtures("on_cpu")

VIEW = scenes.View(21, 26)
SCENE, CAMERAS, BACKGROUND = meshes.scene_and_cameras(52, 8, VIEW, degree=1)


def two_steps(scene, cameras, background):
    def draw(camera):
        return scenes.rasterize(js.project(scene, camera), background, VIEW)

    return jax.vmap(draw)(cameras)


def deferred(scene, cameras, background):
    return js.render_deferred(scene, cameras, background=background)


def additive(sigmas, coords, colors):
    return jax.vmap(lambda own: js.render_additive(sigmas, own, colors, height=21, width=26))(
        coords
    )


def additive_inputs():
    rng = np.random.default_rng(0)
    limits = [(0.1, 0.4, (52, 3)), (-1, 1, (8, 52, 2)), (0, 1, (52, 3))]
    return tuple(np.float32(rng.uniform(*limit)) for limit in limits)


# The second argument is the one with an axis of views.
ARGUMENTS = dict.fromkeys([mapped, two_steps, deferred], (SCENE, CAMERAS, BACKGROUND))
ARGUMENTS[additive] = additive_inputs()


@functools.cache
def on_one_device(draw):
    return jax.jit(with_gradients(draw))(*ARGUMENTS[draw])


def spread(arguments, mesh):
    """The first stays on the host, and the last is on every device."""
    return arguments[0], put(arguments[1], mesh, "cards"), put(arguments[2], mesh)


def kinds(compiled):
    return [collective.kind for collective in meshes.collectives(compiled)]


@pytest.mark.parametrize("draw", ARGUMENTS)
@pytest.mark.parametrize("kind", [AUTO, EXPLICIT], ids=["shard_map", "explicit"])
def test_each_device_draws_its_own_views_and_one_all_reduce_sums_gradients(draw, kind):
    mesh, shared, split = cpu_mesh(kind), PartitionSpec(), PartitionSpec("cards")
    function = draw
    if kind == AUTO:
        function = jax.shard_map(draw, mesh=mesh, in_specs=(shared, split, shared), out_specs=split)
    arguments = spread(ARGUMENTS[draw], mesh)
    compiled = jax.jit(with_gradients(function)).lower(*arguments).compile()
    assert_equal_runs(compiled(*arguments), on_one_device(draw))
    assert kinds(compiled) == ["all-reduce"]
    if draw is deferred:
        assert meshes.loop_lengths(compiled) == {2}
    else:
        assert meshes.kernel_batches(compiled, 1) == {(2,)}


@pytest.mark.parametrize("draw", [mapped, deferred])
def test_auto_mesh_gives_the_right_numbers_for_sharded_views_and_rows(draw):
    mesh = cpu_mesh(AUTO)
    arguments = put(SCENE, mesh, "cards"), put(CAMERAS, mesh, "cards"), BACKGROUND
    assert_equal_runs(jax.jit(with_gradients(draw))(*arguments), on_one_device(draw))


@pytest.mark.parametrize("draw", [mapped, deferred])
def test_explicit_mesh_works_outside_jit(draw):
    with jax.set_mesh(mesh := cpu_mesh(EXPLICIT)):
        got = with_gradients(draw)(*spread(ARGUMENTS[draw], mesh))
    assert_equal_runs(got, on_one_device(draw))


@pytest.mark.parametrize("draw", [mapped, deferred])
def test_scenes_and_cameras_each_take_an_axis_of_the_mesh(draw):
    mesh = cpu_mesh(EXPLICIT, scenes=2, views=2)
    several = [meshes.scene_and_cameras(20, 1, VIEW, seed)[0] for seed in range(6)]
    stacked = jax.device_get(js.stack(several))
    run = jax.jit(with_gradients(jax.vmap(draw, (0, None, None))))
    arguments = put(stacked, mesh, "scenes"), put(CAMERAS, mesh, "views"), put(BACKGROUND, mesh)
    with jax.set_mesh(mesh):
        compiled = run.lower(*arguments).compile()
        got = compiled(*arguments)
    assert_equal_runs(got, run(stacked, CAMERAS, BACKGROUND))
    assert set(kinds(compiled)) == {"all-reduce"}
    wanted = (3, 4) if draw is mapped else (3, 1)
    assert meshes.kernel_batches(compiled, 2) == {wanted}


def test_gradients_for_each_camera_stay_on_its_device():
    def gradients(scene, cameras):
        one = jax.grad(lambda scene, camera: js.render(scene, camera).image.sum())
        return jax.vmap(one, (None, 0))(scene, cameras)

    arguments = spread(ARGUMENTS[mapped], cpu_mesh(EXPLICIT))[:2]
    compiled = jax.jit(gradients).lower(*arguments).compile()
    got, wanted = compiled(*arguments), jax.jit(gradients)(SCENE, CAMERAS)
    scenes.assert_close(meshes.named(got), meshes.named(wanted), scenes.SUMMATION_ERROR)
    assert kinds(compiled) == []


def test_probe_of_sharded_views_gets_each_views_statistics():
    mesh, probe = cpu_mesh(EXPLICIT), jax.device_get(js.Probe.zeros(52, 8))
    run = jax.jit(with_gradients(mapped))
    got = run(*spread(ARGUMENTS[mapped], mesh), put(probe, mesh, "cards"))
    assert_equal_runs(got, run(*ARGUMENTS[mapped], probe))


def test_probe_that_alone_is_mapped_and_sharded_splits_the_views():
    camera, probes = jax.tree.map(lambda x: x[0], CAMERAS), jax.device_get(js.Probe.zeros(52, 8))

    @jax.jit
    def run(probes):
        draw = jax.vmap(lambda probe: js.render(SCENE, camera, probe=probe).image)
        images, pull_back = jax.vjp(draw, probes)
        return images, vars(pull_back(images)[0])

    images, statistics = run(put(probes, cpu_mesh(EXPLICIT), "cards"))
    assert images.sharding.spec[0] == "cards"
    scenes.assert_close(jax.device_get(statistics), run(probes)[1], scenes.SUMMATION_ERROR)


def test_half_precision_gradient_is_summed_over_devices_in_float32():
    half = jax.tree.map(lambda x: x.astype(jnp.bfloat16), SCENE)
    gradient = jax.jit(jax.grad(lambda *arguments: mapped(*arguments).image.sum()))
    got = gradient(*spread((half, CAMERAS, BACKGROUND), cpu_mesh(EXPLICIT)))
    wanted = gradient(half, CAMERAS, BACKGROUND)
    assert got.means.dtype == jnp.bfloat16
    # Rounding each device's share would change about every other number.
    assert np.mean(np.asarray(got.means) != np.asarray(wanted.means)) < 0.05


@pytest.mark.parametrize("draw", ARGUMENTS)
@pytest.mark.parametrize("views", [(), ("views",)], ids=["shared views", "sharded views"])
def test_rows_on_an_explicit_mesh_are_refused_with_the_remedy(draw, views):
    mesh, (rows, cameras, other) = cpu_mesh(EXPLICIT, rows=2, views=2), ARGUMENTS[draw]
    with pytest.raises(ValueError, match=r"use jax_splat\.render_sharded"):
        jax.jit(draw)(put(rows, mesh, "rows"), put(cameras, mesh, *views), put(other, mesh))


@pytest.mark.parametrize("draw", [mapped, deferred])
@pytest.mark.parametrize("is_placed", [True, False], ids=["sharded rows", "rows on the host"])
def test_explicit_mesh_of_one_takes_one_view(draw, is_placed):
    mesh, camera = cpu_mesh(EXPLICIT, rows=1, views=1), jax.tree.map(lambda x: x[:1], CAMERAS)
    run = jax.jit(with_gradients(draw))
    got = run(
        put(SCENE, mesh, "rows") if is_placed else SCENE, put(camera, mesh, "views"), BACKGROUND
    )
    assert_equal_runs(got, run(SCENE, camera, BACKGROUND))
