"""`render_additive` under `vmap`, with any operand shared or mapped."""

import additive_reference as additive
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from additive_reference import FIELDS

import jax_splat as js

SIZE, WINDOW, COUNT = (20, 40), (14, 35), 25


def members(channels):
    return [
        additive.random_inputs(seed, COUNT, channels, size=SIZE) | {"dmax": dmax, "top": top}
        for seed, (dmax, top) in enumerate([(0.33, 0), (100.0, 5), (0.61, 3)])
    ]


def draw(x):
    return additive.draw(x, x["dmax"], SIZE, window=js.Window(x["top"], 2, *WINDOW))


def dense(x, seeds):
    part = np.s_[x["top"] : x["top"] + WINDOW[0], 2 : 2 + WINDOW[1]]
    cotangent = np.zeros((*SIZE, seeds.shape[-1]))
    cotangent[part] = seeds
    image, gradients = additive.dense(x, cotangent, x["dmax"], SIZE)
    return image[part], gradients


def with_gradients(function, inputs, cotangent):
    image, pull_back = jax.vjp(lambda x: function(inputs | x), {n: inputs[n] for n in FIELDS})
    return image, pull_back(cotangent)[0]


def assert_matches(got, images, gradients):
    flat = {name: np.reshape(x, (-1, x.shape[-1])) for name, x in got[1].items()}
    wanted = {name: np.reshape(x, flat[name].shape) for name, x in gradients.items()}
    additive.assert_matches((got[0], flat), (np.asarray(images), wanted))


@pytest.mark.parametrize(
    ("mapped", "channels"),
    [
        (FIELDS, 3),
        (("dmax",), 3),
        (("top",), 18),
        (("colors",), 18),
        (("coords", "dmax", "top"), 3),
    ],
)
def test_shared_operands_get_the_sum_of_the_gradients(mapped, channels):
    items = members(channels)
    items = [items[0] | {name: item[name] for name in mapped} for item in items]
    inputs = items[0] | {name: np.stack([item[name] for item in items]) for name in mapped}
    cotangent = additive.random_cotangent(len(items), *WINDOW, channels)
    batched = jax.vmap(draw, ({name: 0 if name in mapped else None for name in inputs},))
    got = jax.jit(with_gradients, static_argnums=0)(batched, inputs, cotangent)
    images, each = zip(*map(dense, items, cotangent), strict=True)
    gradients = {name: np.stack([g[name] for g in each]) for name in FIELDS}
    gradients |= {name: gradients[name].sum(0) for name in FIELDS if name not in mapped}
    assert_matches(got, images, gradients)


def test_vmap_of_grad_keeps_the_gradients_apart():
    inputs, cotangent = members(3)[0], additive.random_cotangent(2, *WINDOW, 3)
    got = jax.jit(jax.vmap(lambda seeds: with_gradients(draw, inputs, seeds)))(cotangent)
    images, each = zip(*(dense(inputs, seeds) for seeds in cotangent), strict=True)
    assert_matches(got, images, {name: np.stack([g[name] for g in each]) for name in FIELDS})


def test_nested_maps_drawn_one_view_at_a_time(monkeypatch):
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", "1")
    items, tops = members(3), np.array([1, 6])
    inputs = jax.tree.map(lambda *x: np.stack(x), *items)
    cotangent = additive.random_cotangent(3, 2, *WINDOW, 3)
    batched = jax.vmap(lambda x: jax.vmap(lambda top: draw(x | {"top": top}))(tops))
    got = jax.jit(with_gradients, static_argnums=0)(batched, inputs, cotangent)
    runs = [
        [dense(item | {"top": top}, cotangent[i, j]) for j, top in enumerate(tops)]
        for i, item in enumerate(items)
    ]
    gradients = {n: np.stack([sum(g[n] for _, g in row) for row in runs]) for n in FIELDS}
    assert_matches(got, [[image for image, _ in row] for row in runs], gradients)


def test_one_gradient_can_be_asked_for_alone_and_that_of_dmax_is_zero():
    inputs, seeds = members(3)[0], additive.random_cotangent(*WINDOW, 3)
    loss = jax.jit(jax.grad(lambda x: jnp.sum(draw(inputs | x) * seeds)))
    got = loss({"coords": inputs["coords"], "dmax": inputs["dmax"]})
    wanted = dense(inputs, seeds)[1]["coords"]
    np.testing.assert_allclose(got["coords"], wanted, atol=1e-4 * np.abs(wanted).max())
    assert got["dmax"] == 0


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_a_batch_is_one_call_each_way_and_copies_no_shared_operand(platform):
    inputs = members(7)[0]

    def loss(colors):
        images = jax.vmap(lambda top: draw(inputs | {"colors": colors, "top": top}))(jnp.arange(32))
        return jnp.sum(images**2)

    traced = jax.jit(jax.grad(loss)).trace(inputs["colors"])
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert text.count("stablehlo.custom_call") == 2
    assert f"tensor<1x{COUNT}x7xf32>" in text
    assert f"tensor<32x{COUNT}x7xf32>" not in text
