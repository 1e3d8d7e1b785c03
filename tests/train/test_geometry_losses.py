"""The losses of depth and normals, on renderings that are made up from a known plane."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

import jax_splat as js

SIZE = 12, 16
NORMAL = np.float32([0.36, 0.48, -0.8])
DEPTH = np.float32(np.random.default_rng(0).uniform(2, 4, SIZE))


def camera(model="pinhole", focal=20.0):
    return js.Camera(np.eye(4), (focal, focal), (8, 6), *SIZE, model)


def rendering(depth, normal=NORMAL, alpha=1.0):
    normal, alpha = np.broadcast_to(normal, (*SIZE, 3)), np.full(SIZE, alpha, np.float32)
    return js.Rendering(np.zeros((*SIZE, 3)), alpha, depth, normal, None)


def target(depth=None, mask=None, lens=None):
    return js.train.Target(lens or camera(), np.zeros((*SIZE, 3)), mask, depth=depth)


@functools.partial(jax.jit, static_argnums=2)
def loss_and_slope(depth, wanted, kind):
    def loss(depth):
        return js.train.depth_loss(rendering(depth), wanted, kind=kind)

    return jax.value_and_grad(loss)(depth)


def test_the_metric_loss_is_the_mean_relative_error_where_the_depth_is_known():
    drawn, given, mask = 1.1 * DEPTH, DEPTH.copy(), np.ones(SIZE, bool)
    given[0], given[1], mask[2], drawn[2], drawn[3] = 0, np.nan, False, 50, 0
    loss, slope = loss_and_slope(drawn, target(given, mask), "metric")
    assert loss == pytest.approx((8 * 0.1 + 1) / 9, rel=1e-5)
    assert not slope[:4].any() and (slope[4:] > 0).all()


@pytest.mark.parametrize(("kind", "power"), [("relative", 1), ("disparity", -1)])
def test_a_monocular_map_is_forgiven_its_scale_and_shift_but_not_its_sign(kind, power):
    values = DEPTH**power
    assert loss_and_slope(DEPTH, target(700 * values + 30), kind)[0] < 1e-5
    mirrored = 2 * np.abs(values / values.mean() - 1).mean()
    assert loss_and_slope(DEPTH, target(9 - values), kind)[0] == pytest.approx(mirrored, rel=1e-3)


def test_a_relative_map_does_not_pull_the_scene_flat():
    _, slope = loss_and_slope(DEPTH, target(DEPTH[::-1]), "relative")
    along = slope * (DEPTH - DEPTH.mean())
    assert abs(along.sum()) < 1e-3 * np.abs(along).sum()


@pytest.mark.parametrize("kind", ["metric", "relative", "disparity"])
def test_empty_and_flat_pictures_have_finite_gradients(kind):
    for drawn, given in [(0 * DEPTH, DEPTH), (DEPTH, 0 * DEPTH), (DEPTH**0, DEPTH**0)]:
        loss, slope = loss_and_slope(drawn, target(given), kind)
        assert loss == (not drawn.any()) and np.isfinite(slope).all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_variance_loss_is_the_logarithm_of_the_spread_as_a_share_of_the_depth(unit):
    depth, variance, mask = unit * DEPTH, (0.1 * unit * DEPTH) ** 2, np.ones(SIZE, bool)
    depth[0], variance[:2], mask[2], variance[2] = 0, 0, False, 9e12

    def loss(out):
        return js.train.depth_variance_loss(out, target(None, mask))

    out = dataclasses.replace(rendering(depth, alpha=0.5), depth_variance=variance)
    value, slope = jax.jit(jax.value_and_grad(loss))(out)
    assert value == pytest.approx(0.5 * 0.01 * np.log(1 + 0.1 / 0.01) * 9 / 11, rel=2e-3)
    assert np.isfinite(slope.depth_variance).all() and (slope.depth_variance[3:] > 0).all()
    assert not (slope.alpha.any() or slope.depth.any() or slope.depth_variance[2].any())


@pytest.mark.parametrize(
    ("lens", "radial", "unit"),
    [
        (camera(), False, 1e-6),
        (camera(), True, 1e6),
        (camera("fisheye", 15.0), False, 1),
        (camera("equirectangular", 15.0), False, 1),
        (camera("orthographic", 9.0), False, 1),
    ],
)
def test_a_plane_agrees_with_its_normal_through_every_lens(lens, radial, unit):
    rays = np.asarray(lens.rays())
    starts = np.dstack([(np.indices(SIZE)[::-1].transpose(1, 2, 0) + 0.5 - (8, 6)) / 9, 0 * DEPTH])
    distance = (-2 - (starts @ NORMAL) * (lens.model == "orthographic")) / (rays @ NORMAL)
    is_radial = radial or lens.model == "equirectangular"
    depth = np.float32(unit * distance * (1 if is_radial else rays[..., 2]))
    loss = jax.jit(js.train.normal_loss)
    wanted, options = target(lens=lens), js.Options(radial=radial)
    assert abs(loss(rendering(depth), wanted, options=options)) < 1e-5
    tilted = loss(rendering(depth, np.float32([0, 0, -1]), 0.5), wanted, options=options)
    assert tilted == pytest.approx(0.5 * (1 - 0.8) * (10 * 14) / (12 * 16), rel=1e-3)


def test_pixels_with_no_ray_no_depth_or_a_mask_send_no_gradient_to_normals_or_depth():
    lens, depth, mask = camera("fisheye", 4.0), DEPTH.copy(), np.ones(SIZE, bool)
    depth[5, 7], mask[7, 9] = 0, False
    slope = jax.jit(
        jax.grad(lambda d: js.train.normal_loss(rendering(d), target(None, mask, lens)))
    )
    slope = np.asarray(slope(depth))
    assert np.isfinite(slope).all() and slope.any()
    assert not slope[(lens.rays()[..., 2] <= 0) | (depth == 0) | ~mask].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.train.depth_loss(rendering(None), target(DEPTH)), 'pass depth="surface"'),
        (lambda: js.train.depth_loss(rendering(DEPTH), target()), "target.depth is None"),
        (lambda: js.train.depth_loss(rendering(DEPTH), target(DEPTH), kind="z"), "kind is 'z'"),
        (
            lambda: js.train.normal_loss(
                dataclasses.replace(rendering(DEPTH), normal=None), target()
            ),
            "normal=True",
        ),
        (lambda: js.train.depth_variance_loss(rendering(DEPTH), target()), "depth_variance=True"),
        (lambda: js.train.Recipe(surface=True, depth="median"), "has no variance"),
        (lambda: js.train.Recipe(surface_start=7000), "a share of the run"),
        (lambda: js.train.Settings(footprint="2dgs"), "footprint is '2dgs'"),
        (lambda: js.train.Settings(footprint="ray", antialias=True), "has no antialiasing"),
        (lambda: js.train.Recipe(depth="metric"), "pass depth_maps"),
        (lambda: js.train.Recipe(depth_maps=True), "depth_maps is True"),
        (lambda: js.train.Settings(depth="surface"), "depth is 'surface'"),
    ],
)
def test_what_is_missing_or_wrong_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
