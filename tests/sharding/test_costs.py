"""The collectives and memory of `render_sharded`, and what docs/scaling.md says of them."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import meshes
import optax
import pytest
import scenes
from jax.sharding import NamedSharding, PartitionSpec
from meshes import AUTO, EXPLICIT, Collective, cpu_mesh

import jax_splat as js

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "scaling.md").read_text()
COUNT, HEIGHT, WIDTH = 100_000_000, 1080, 1920


def documented(devices, views):
    names = {"js": js}
    exec(re.search(r"def bytes_per_device.*?(?=```)", PAGE, re.DOTALL)[0], names)
    return names["bytes_per_device"](COUNT, devices, views, HEIGHT, WIDTH)


def shapes(mesh, views, **colors):
    """A scene and cameras that are compiled for, and never made."""
    scene, cameras, _ = meshes.scene_and_cameras(1, 1, scenes.View(HEIGHT, WIDTH), **colors)

    def grown(size, spec, leaf):
        sharding = NamedSharding(mesh, PartitionSpec(*spec))
        return jax.ShapeDtypeStruct((size, *leaf.shape[1:]), leaf.dtype, sharding=sharding)

    return (
        jax.tree.map(functools.partial(grown, COUNT, ["cards"]), scene),
        jax.tree.map(functools.partial(grown, views, []), cameras),
    )


def loss(mesh, scene, cameras, probe=None, **keywords):
    out = js.render_sharded(scene, cameras, mesh=mesh, probe=probe, **keywords)
    return sum(jnp.sum(x**2) for x in (out.image, out.depth, out.normal) if x is not None)


@pytest.mark.parametrize(
    ("kind", "devices", "views"), [(AUTO, 4, 4), (AUTO, 2, 4), (AUTO, 4, 1), (EXPLICIT, 4, 6)]
)
def test_a_step_of_adam_exchanges_and_holds_what_the_page_says(kind, devices, views):
    mesh, adam = cpu_mesh(kind, cards=devices), optax.scale_by_adam()
    scene, cameras = shapes(mesh, views, degree=3)
    state = optax.ScaleByAdamState(jax.ShapeDtypeStruct((), jnp.int32), scene, scene)

    def step(scene, state, cameras):
        gradient = jax.grad(functools.partial(loss, mesh))(scene, cameras)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(scene, updates), state

    compiled = jax.jit(step, donate_argnums=(0, 1)).lower(scene, state, cameras).compile()
    page, memory = documented(devices, views), compiled.memory_analysis()
    *gathers, back, out = meshes.collectives(compiled)
    assert (back.kind, out.kind) == ("all-to-all", "all-to-all")
    assert back.bytes + out.bytes == page["All-to-all buffers"]
    # Four windows of 288 rows, or eight views of which two are spare.
    gathered_rows = {4: [], 1: [4 * 288], 6: [8 * HEIGHT]}[views]
    assert gathers == [Collective("all-gather", 12 * WIDTH * rows) for rows in gathered_rows]

    cameras_and_counter = 80 * views + 4
    held = page["Parameters"] + page["Adam's state"]
    assert memory.argument_size_in_bytes == held + cameras_and_counter
    bound = page["Gradient"] + page["All-to-all buffers"] + page["Drawing"]
    assert 0.5 * bound < memory.temp_size_in_bytes <= bound


def test_gradient_is_sharded_and_temporaries_lie_within_the_buffers_and_the_drawing():
    mesh, page = cpu_mesh(AUTO), documented(4, 4)
    gradient = jax.jit(jax.grad(functools.partial(loss, mesh)))
    memory = gradient.lower(*shapes(mesh, 4, degree=3)).compile().memory_analysis()
    # XLA counts a pointer to each result too.
    assert memory.output_size_in_bytes == pytest.approx(page["Gradient"], abs=64)
    assert 0 < memory.temp_size_in_bytes - page["Drawing"] <= page["All-to-all buffers"]


@pytest.mark.parametrize(
    ("channels", "keywords", "back", "out"),
    [(5, {"depth": "center"}, 12, 12), (3, {"depth": "surface", "normal": True}, 15, 15)],
)
def test_extra_outputs_and_camera_gradients_add_only_their_own_numbers(
    channels, keywords, back, out
):
    mesh = cpu_mesh(AUTO)
    gradient = jax.jit(jax.grad(functools.partial(loss, mesh, **keywords), (0, 1)))
    compiled = gradient.lower(*shapes(mesh, 4, channels=channels)).compile()
    exchanges = [Collective("all-to-all", 4 * numbers * COUNT) for numbers in (back, out)]
    assert meshes.collectives(compiled) == [Collective("all-reduce", 4 * 80), *exchanges]


def test_probe_adds_three_numbers_on_the_way_back_and_its_gradient_stays_with_its_rows():
    mesh = cpu_mesh(AUTO)
    by_row = NamedSharding(mesh, PartitionSpec(None, "cards"))
    probe = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=by_row),
        jax.eval_shape(lambda: js.Probe.zeros(COUNT, 4)),
    )
    gradient = jax.jit(jax.grad(functools.partial(loss, mesh), (0, 2)))
    compiled = gradient.lower(*shapes(mesh, 4, degree=3), probe).compile()
    assert meshes.collectives(compiled) == [Collective("all-to-all", n * COUNT) for n in (40, 48)]
    assert compiled.output_shardings[1].radii.is_equivalent_to(by_row, 2)


def test_table_for_100_million_gaussians_follows_the_formulas():
    columns = [documented(cards, cards) for cards in (1, 8, 64)]
    for column in columns:
        column["Held in all, at most"] = sum(column.values()) - column["Sent, and received"]
    for name in columns[0]:
        assert f"| {name} | {' | '.join(f'{c[name] / 1e9:.2f}' for c in columns)} |" in PAGE
