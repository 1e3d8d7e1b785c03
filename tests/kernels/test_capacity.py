"""Capacity changes speed and memory, never the result, and `plan` says what is reserved."""

import expected
import jax
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View(150, 270)
CELLS = 5 * 9
COUNT = 131
SOME_PIXELS = np.random.default_rng(0).random((VIEW.height, VIEW.width)) < 0.03


def veils(view, count, opacities):
    """Gaussians that each reach every pixel."""
    rng = np.random.default_rng(1)
    size = np.array([view.width, view.height])
    pixels = size * rng.uniform(0.3, 0.7, (count, 2))
    sigmas = size.max() * rng.uniform(0.6, 1.5, (count, 3))
    depths = rng.uniform(1, 9, count)
    return scenes.placed(view, pixels, depths, sigmas, opacities=opacities, focal=2.0 * view.width)


SCENES = {
    "cloud": lambda: scenes.random_inputs(0, COUNT, VIEW, scale=0.08),
    "every Gaussian covers the image": lambda: veils(VIEW, COUNT, 0.04),
}


@pytest.mark.parametrize("scene", SCENES)
def test_every_capacity_gives_the_same_picture_and_gradients(scene):
    inputs = SCENES[scene]()
    wanted = expected.render(inputs, VIEW, only=SOME_PIXELS)
    expected.assert_matches(*scenes.draw_with_gradients(inputs, VIEW, wanted.cotangents), wanted)

    cotangents = scenes.cotangents(VIEW)
    by_default = scenes.draw_with_gradients(inputs, VIEW, cotangents)
    # For the veils these fit cells of 512, 256, 128, 64 and 32 pixels, with no entry to spare.
    for capacity in (0, 2 * COUNT, 6 * COUNT, 15 * COUNT, CELLS * COUNT - 1, 2**40):
        got = scenes.draw_with_gradients(inputs, VIEW.having(capacity=capacity), cotangents)
        scenes.assert_same_run(got, by_default)


def test_views_of_one_batch_choose_their_cells_apart():
    view = VIEW.having(capacity=6 * COUNT)
    members = [make() for make in SCENES.values()]
    members.append(scenes.random_inputs(1, COUNT, VIEW, scale=0.005))
    scenes.assert_batch_runs_as_its_members(members, view, VIEW)


def test_more_pairs_than_32_bits_can_count_are_drawn_right():
    view = scenes.View(2048, 2048)
    count = 2**20 + 64  # Times 4,096 cells: a sum that wrapped would seem to fit.
    inputs = veils(view, count, 0.95)
    front = np.sort(np.argsort(inputs["means"][:, 2], kind="stable")[:64])
    some_pixels = np.zeros((view.height, view.width), bool)
    some_pixels[::89, ::89] = True
    wanted = expected.render(scenes.take_rows(inputs, front), view, only=some_pixels)
    assert not wanted.gradients["colors"][inputs["means"][front, 2].argmax()].any()

    for capacity in (None, 0):
        outputs, gradients = jax.device_get(
            scenes.draw_with_gradients(inputs, view.having(capacity=capacity), wanted.cotangents)
        )
        expected.assert_matches(outputs, scenes.take_rows(gradients, front), wanted)
        hidden = scenes.take_rows(gradients, np.delete(np.arange(count), front))
        assert not any(hidden[name].any() for name in scenes.ROW_FIELDS if name in hidden)
    stats = scenes.render(inputs, view).stats
    assert (stats.visible, stats.wanted_capacity) == (count, 2**31 - 1)


@pytest.mark.parametrize("capacity", [None, 0])
def test_wanted_capacity_counts_the_cells_that_each_gaussian_reaches(capacity):
    view = VIEW.having(capacity=capacity)
    within_one, on_an_edge, on_a_corner, outside = [16, 16], [64, 48], [96, 96], [-40, 16]
    pixels = np.array([within_one, on_an_edge, on_a_corner, outside, [135, 75]], float)
    sigmas = np.array([[1], [1], [1], [1], [500]])
    stats = scenes.render(scenes.placed(view, pixels, 2.0, sigmas, focal=512.0), view).stats
    assert (stats.visible, stats.wanted_capacity) == (4, 1 + 2 + 4 + CELLS)


def kept_bytes(count, capacity):
    inputs, view = scenes.random_inputs(0, count, VIEW), VIEW.having(capacity=capacity)
    pull_back = jax.eval_shape(lambda x: jax.vjp(lambda x: scenes.draw(x, view), x)[1], inputs)
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(pull_back))


@pytest.mark.parametrize(
    ("count", "asked", "capacity"),
    [
        (10_000, None, 2 * 10_000 + 1024 * CELLS),
        (10_000, 0, 10_000),
        (10_000, 12_345, 12_345),
        (10_000, 2**40, 10_000 * CELLS),
        (7, None, 7 * CELLS),
        (0, None, 0),
    ],
)
def test_planned_capacity_is_the_request_within_what_can_be_needed(count, asked, capacity):
    options = js.Options(capacity=asked)
    assert js.plan(count, VIEW.height, VIEW.width, options=options).capacity == capacity
    # The plan is worth nothing unless `render` keeps that many entries, of 8 bytes each.
    more = kept_bytes(count, asked) - kept_bytes(count, 0)
    assert more == pytest.approx(8 * (capacity - count), abs=1024)


def test_planned_bytes_grow_with_views_and_capacity():
    def reserved(views=1, capacity=None):
        plan = js.plan(10**5, 480, 640, views=views, options=js.Options(capacity=capacity))
        return plan.residual_bytes + plan.scratch_bytes

    assert reserved(capacity=0) < reserved() < reserved(capacity=10**7)
    assert 4 * reserved() < reserved(views=8) <= 8.1 * reserved()


@pytest.mark.parametrize("views", [1, 4])
def test_plan_predicts_the_temporaries_of_the_compiled_gradient(views):
    view, count = scenes.View(64, 64), 100_000
    inputs = scenes.random_inputs(0, count, view)
    focals = np.tile(inputs["focal"], (views, 1))

    def loss(x):
        return jax.vmap(lambda f: scenes.draw(x | {"focal": f}, view))(focals)["image"].sum()

    used = jax.jit(jax.grad(loss)).lower(inputs).compile().memory_analysis().temp_size_in_bytes
    plan = js.plan(count, view.height, view.width, views=views)
    assert used == pytest.approx(plan.residual_bytes + plan.scratch_bytes, rel=0.1)
    assert used < views * (160 * count + 64 * view.height * view.width)
