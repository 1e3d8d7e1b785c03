"""A window is a slice of the full picture, gradients included."""

import functools

import jax
import numpy as np
import pytest
import scenes

VIEW = scenes.View(70, 83, depth="surface", normal=True)
SIZE = (21, 35)
# Many Gaussians lie where the pinhole's Jacobian is clamped, which a shifted centre would move.
INPUTS = scenes.random_inputs(0, 301, VIEW, degree=1, spread=1.5, scale=0.2)
INPUTS["quats"][:2] = 0
COTANGENTS = scenes.cotangents(VIEW._replace(window=(0, 0, *SIZE)))
CORNERS = [(0, 0), (16, 32), (13, 7), (49, 48), (-5, -9), (60, 70), (-20, 82), (70, 0), (-99, 40)]
MARGIN = 100


@jax.jit
def windowed(inputs, corner):
    view = VIEW._replace(window=(*corner, *SIZE))
    return scenes.with_gradients(lambda x: scenes.draw(x, view), inputs, COTANGENTS)


def sliced(corner):
    """From the full picture, set in a margin of background."""
    at = tuple(slice(MARGIN + c, MARGIN + c + size) for c, size in zip(corner, SIZE, strict=True))
    inside = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    shape = (VIEW.height + 2 * MARGIN, VIEW.width + 2 * MARGIN)
    canvases = {name: np.zeros(shape + x.shape[2:], np.float32) for name, x in COTANGENTS.items()}
    for name, canvas in canvases.items():
        canvas[at] = COTANGENTS[name]
    seeds = {name: canvas[inside].copy() for name, canvas in canvases.items()}
    full, gradients = jax.device_get(scenes.draw_with_gradients(INPUTS, VIEW, seeds))
    canvases["image"][inside] = 0
    gradients["background"] = gradients["background"] + canvases["image"].sum((0, 1), np.float64)
    for name, canvas in canvases.items():
        canvas[:] = INPUTS["background"] if name == "image" else 0
        canvas[inside] = full[name]
    return {name: canvas[at] for name, canvas in canvases.items()}, gradients


@pytest.mark.parametrize("corner", CORNERS, ids=str)
def test_window_at_a_traced_corner_is_a_slice_with_background_past_the_image(corner):
    scenes.assert_same_run(windowed(INPUTS, corner), sliced(corner))


@pytest.mark.parametrize("corner", [(2**31 - 1, 2**31 - 9), (-(2**31), 0)], ids=str)
def test_window_at_the_end_of_int32_shows_only_background(corner):
    scenes.assert_same_run(windowed(INPUTS, corner), sliced((-99, 40)))


@pytest.mark.parametrize("draw", [scenes.draw, scenes.draw_in_two_steps])
def test_vmap_over_corners_gives_each_slice_and_sums_their_gradients(draw):
    def all_windows(x):
        corners = tuple(np.int32(CORNERS).T)
        return jax.vmap(lambda corner: draw(x, VIEW._replace(window=(*corner, *SIZE))))(corners)

    seeds = {name: np.stack([x] * len(CORNERS)) for name, x in COTANGENTS.items()}
    outputs, gradients = jax.jit(functools.partial(scenes.with_gradients, all_windows))(
        INPUTS, seeds
    )
    slices, parts = jax.tree.map(lambda *leaves: np.stack(leaves), *map(sliced, CORNERS))
    scenes.assert_close(outputs, slices, scenes.OUTPUT_ERROR)
    sums = {name: part.sum(axis=0) for name, part in parts.items()}
    scenes.assert_close(gradients, sums, scenes.SUMMATION_ERROR)


@pytest.mark.parametrize("window", [(35, 40, 1, 1), (-10, -10, 90, 100)], ids=["pixel", "larger"])
def test_window_of_any_size_has_the_full_images_pixels_and_counts(window):
    render = jax.jit(scenes.render, static_argnums=1)
    got, full = jax.device_get([render(INPUTS, VIEW._replace(window=w)) for w in (window, None)])
    np.testing.assert_array_equal(got.image[35 - window[0], 40 - window[1]], full.image[35, 40])
    assert got.image.shape == (*window[2:], 3)
    assert (got.stats.visible, got.stats.invalid) == (full.stats.visible, 2)
