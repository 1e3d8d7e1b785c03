"""`render_sharded` and `shard`: a scene spread over devices draws as it does on one."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import meshes
import numpy as np
import pytest
import scenes
from jax.sharding import Mesh, PartitionSpec
from meshes import AUTO, EXPLICIT, assert_equal_runs, cpu_mesh, mapped, put, with_gradients

import jax_splat as js

# Two whole windows, a part of one, and one that lies below the picture.
VIEW = scenes.View(70, 45)
SCENE, CAMERAS, BACKGROUND = meshes.scene_and_cameras(50, 2, VIEW, degree=1)


def sharded(mesh, scene, cameras, background, probe=None, **keywords):
    return js.render_sharded(
        scene, cameras, mesh=mesh, background=background, probe=probe, **keywords
    )


def compare(mesh, arguments, **keywords):
    got, wanted = (
        jax.jit(with_gradients(functools.partial(draw, **keywords)))(*arguments)
        for draw in (functools.partial(sharded, mesh), mapped)
    )
    assert_equal_runs(got, wanted)
    return got


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    ("kind", "devices", "count", "views"),
    [
        (AUTO, 4, 48, 8),
        (AUTO, 4, 51, 3),
        (AUTO, 3, 5, 4),
        (EXPLICIT, 4, 50, 4),
        (EXPLICIT, 4, 49, 2),
    ],
)
def test_pictures_counts_and_gradients_equal_those_on_one_device(kind, devices, count, views):
    scene, cameras, background = meshes.scene_and_cameras(count, views, VIEW, degree=3)
    if views % 2 == 0:
        background = np.linspace(0, background, views, dtype=np.float32)
    rendering, _ = compare(cpu_mesh(kind, cards=devices), (scene, cameras, background))
    assert np.all(np.asarray(rendering.stats.invalid) == 1)
    own_views = views if views % devices else views // devices
    assert rendering.image.addressable_data(0).shape == (own_views, 70, 45, 3)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(("depth", "channels"), [("center", 5), ("median", 3)])
def test_depths_normals_and_any_channels_cross_the_devices(depth, channels):
    view = VIEW._replace(model="fisheye")
    scene, cameras, _ = meshes.scene_and_cameras(48, 2, view, channels=channels)
    options = js.Options(antialias=True, max_alpha=0.6)
    compare(cpu_mesh(AUTO), (scene, cameras, None), depth=depth, normal=True, options=options)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    ("kind", "footprint", "views", "parts"),
    [(AUTO, "ray", 2, np.arange(50) % 4 - 1), (EXPLICIT, "surfel", 4, None)],
)
def test_traced_footprints_cross_the_devices_with_their_motion_and_probe(
    kind, footprint, views, parts
):
    arguments = meshes.scene_and_cameras(50, views, VIEW._replace(model="fisheye"), degree=1)
    noise = np.random.default_rng(0).normal(size=(50 if parts is None else 3, 4, 4))
    compare(
        cpu_mesh(kind),
        (*arguments, js.Probe.zeros(50, views=views)),
        depth="surface",
        depth_variance=True,
        motion=js.Motion(np.float32(np.eye(4) + 0.1 * noise), parts),
        options=js.Options(footprint=footprint),
    )


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(("kind", "count", "views"), [(AUTO, 48, 1), (EXPLICIT, 50, 5)])
def test_probe_gets_each_views_statistics_however_the_view_is_cut(kind, count, views):
    arguments = meshes.scene_and_cameras(count, views, VIEW, degree=1, scale=0.3)
    _, (*_, probe) = compare(cpu_mesh(kind), (*arguments, js.Probe.zeros(count, views)))
    # Some reach across windows.
    assert np.max(np.asarray(probe.radii)) > 32


@pytest.mark.usefixtures("on_cpu")
def test_needles_cross_the_devices_with_every_bit():
    scene, cameras, _ = meshes.scene_and_cameras(48, 2, VIEW, channels=3)
    scene = dataclasses.replace(scene, log_scales=np.tile(np.float32([5, -8, -8]), (48, 1)))
    rendering, _ = compare(cpu_mesh(AUTO), (scene, cameras, None), depth="surface")
    wanted = mapped(scene, cameras, None, depth="surface")
    assert np.mean(wanted.alpha) > 0.2
    np.testing.assert_array_equal(rendering.image, wanted.image)


def test_mesh_of_one_on_the_default_backend_equals_render():
    mesh = Mesh(np.array(jax.devices()[:1]), ("cards",))
    compare(
        mesh,
        (js.shard(SCENE, mesh), CAMERAS, BACKGROUND, js.Probe.zeros(50, 2)),
        depth="surface",
        normal=True,
    )


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("kind", [AUTO, EXPLICIT])
def test_it_works_outside_jit_with_the_mesh_set_and_cameras_sharded(kind):
    scene, cameras, _ = meshes.scene_and_cameras(48, 4, VIEW, degree=0)
    wanted = jax.jit(with_gradients(mapped))(scene, cameras, None)
    with jax.set_mesh(mesh := cpu_mesh(kind)):
        arguments = js.shard(scene, mesh), put(cameras, mesh, "cards"), None
        assert_equal_runs(with_gradients(functools.partial(sharded, mesh))(*arguments), wanted)


@pytest.mark.parametrize(("count", "views"), [(0, 2), (50, 0)])
def test_no_rows_give_the_background_and_no_views_give_nothing(count, views):
    scene = jax.tree.map(lambda x: x[:count], SCENE)
    cameras = jax.tree.map(lambda x: x[:views], CAMERAS)
    image = sharded(cpu_mesh(AUTO), scene, cameras, BACKGROUND).image
    np.testing.assert_array_equal(image, np.broadcast_to(BACKGROUND, (views, 70, 45, 3)))


@pytest.mark.parametrize("kind", [AUTO, EXPLICIT])
@pytest.mark.parametrize(
    "shard", [js.shard, jax.jit(js.shard, static_argnums=1)], ids=["eager", "jit"]
)
def test_shard_keeps_rows_and_types_and_adds_invisible_rows(kind, shard):
    mesh, scene = cpu_mesh(kind), jax.tree.map(lambda x: x.astype(jnp.bfloat16), SCENE)
    rows = shard(put(scene, mesh), mesh)
    for leaf, original in zip(jax.tree.leaves(rows), jax.tree.leaves(scene), strict=True):
        assert leaf.dtype == jnp.bfloat16
        assert [len(part.data) for part in leaf.addressable_shards] == [13] * 4
        np.testing.assert_array_equal(np.asarray(leaf)[:50], original)
    rows = jax.device_get(rows)
    assert rows.opacity_logits[50:].tolist() == [-30] * 2
    assert rows.quats[50:].tolist() == [[1, 0, 0, 0]] * 2


@pytest.mark.parametrize("kind", [AUTO, EXPLICIT])
def test_shard_moves_a_sharded_scene_to_another_number_of_devices(kind):
    rows = js.shard(js.shard(SCENE, cpu_mesh(kind)), cpu_mesh(kind, cards=3))
    assert [len(part.data) for part in rows.means.addressable_shards] == [18] * 3
    np.testing.assert_array_equal(np.asarray(rows.means)[:50], SCENE.means)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"mesh": jax.devices()}, "mesh is a list: pass a jax.sharding.Mesh"),
        (lambda: {"mesh": cpu_mesh(AUTO, a=2, b=2)}, "pass a mesh with one axis"),
        (lambda: {"cameras": [CAMERAS]}, "join them with jax_splat.stack"),
        (lambda: {"cameras": jax.tree.map(lambda x: x[0], CAMERAS)}, r"pass \[V, 4, 4\]"),
        (lambda: {"background": np.zeros((3, 3))}, r"pass \[C\] or \[2, C\]"),
        (lambda: {"background": np.zeros(4)}, r"background has shape \[4\]"),
        (lambda: {"gaussians": "scene.ply"}, "pass a jax_splat.Gaussians"),
        (lambda: {"gaussians": js.stack([SCENE] * 2)}, "use jax.vmap to map over scenes"),
        (lambda: {"probe": js.Probe.zeros(50)}, r"Probe.zeros\(count, views=2\)"),
        (lambda: {"probe": js.Probe.zeros(49, 2)}, r"probe.means has shape \[49, 2\]"),
        (lambda: {"probe": True}, "pass a jax_splat.Probe"),
        (lambda: {"depth": "mean"}, "depth is 'mean'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.render_sharded(
            **{"gaussians": SCENE, "cameras": CAMERAS, "mesh": cpu_mesh(AUTO)} | change()
        )


def test_inside_shard_map_it_says_what_to_use():
    mesh, whole = cpu_mesh(AUTO), PartitionSpec()
    draw = jax.shard_map(
        functools.partial(sharded, mesh), mesh=mesh, in_specs=whole, out_specs=whole
    )
    with pytest.raises(ValueError, match="call it outside"):
        jax.jit(draw)(SCENE, CAMERAS, BACKGROUND)
