"""Seeded scenes as flat dicts of NumPy arrays, ways to draw them, and comparisons.

A flat dict lets a test map, differentiate or spoil any one input by name.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
from reference import ROW_FIELDS
from scipy.spatial.transform import Rotation

import jax_splat as js

CAMERA_FIELDS = ("camera_from_world", "focal", "center")
RATIONAL = np.array([-0.15, 0.04, 0.004, -0.003, 0.01, 0.02, -0.01, 0.005])
FISHEYE = np.array([0.05, -0.02, 0.004, -0.0004])
SHUTTER = np.array([0.1, 0.05, -0.05, 0.03, 0.08, -0.02])

# Relative L2 errors against float64. The camera's gradient is a few sums that cancel, and sets
# the limit for gradients.
OUTPUT_ERROR = 1e-5
GRADIENT_ERROR = 3e-4
# Between two float32 runs, which differ only in the order of their sums.
SUMMATION_ERROR = 1e-4


class View(NamedTuple):
    """Everything about a picture that is static."""

    height: int = 37
    width: int = 45
    options: js.Options = js.Options()
    model: str = "pinhole"
    depth: str | None = None
    normal: bool = False
    window: tuple | None = None  # top, left, height, width
    variance: bool = False

    def having(self, **options):
        return self._replace(options=js.Options(**options))

    def keywords(self):
        window = self.window and js.Window(*self.window)
        outputs = dict(depth=self.depth, normal=self.normal, depth_variance=self.variance)
        return dict(outputs, window=window, options=self.options)


def as_float32(arrays):
    return {name: np.array(value, np.float32) for name, value in arrays.items()}


def random_camera(rng, view):
    """Any orientation, the origin about 4 ahead, unequal focal lengths and an offset centre."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    pose[:3, 3] = np.array([0, 0, 4]) + rng.uniform(-0.3, 0.3, 3)
    size = np.array([view.width, view.height])
    focal = max(size.max(), 16) * rng.uniform(0.9, 1.3, 2)
    focal /= {"orthographic": 4, "fisheye": 1.5, "equirectangular": 2}.get(view.model, 1)
    center = size * rng.uniform(0.4, 0.6, 2)
    return as_float32({"camera_from_world": pose, "focal": focal, "center": center})


def random_inputs(seed, count, view, *, degree=None, channels=3, spread=1.0, scale=0.12, logit=0.0):
    """A cloud around the origin, with plain colours or harmonics of the given degree."""
    rng = np.random.default_rng(seed)
    inputs = {
        "means": spread * rng.normal(size=(count, 3)),
        "log_scales": np.log(scale) + 0.6 * rng.normal(size=(count, 3)),
        "quats": rng.normal(size=(count, 4)),
        "opacity_logits": logit + 2 * rng.normal(size=count),
        "background": rng.uniform(size=channels),
    }
    if degree is None:
        inputs["colors"] = rng.uniform(-0.2, 1.2, (count, channels))
    else:
        inputs["base"] = 1.5 * rng.normal(size=(count, 3))
        inputs["rest"] = 0.4 * rng.normal(size=(count, (degree + 1) ** 2 - 1, 3))
    return as_float32(inputs) | random_camera(rng, view)


def placed(view, pixels, depths, sigmas, *, opacities=0.5, focal=64.0, seed=0):
    """Unrotated Gaussians at (x, y) in `pixels`, with `sigmas` in pixels, before a camera at rest.

    Depths reach the kernels unrounded, so their order is beyond doubt.
    """
    rng = np.random.default_rng(seed)
    count = len(pixels)
    depths = np.broadcast_to(np.float32(depths), count).astype(np.float64)[:, None]
    opacities = np.broadcast_to(opacities, count)
    center = np.array([view.width, view.height]) / 2
    return as_float32(
        {
            "means": np.hstack([(pixels - center) / focal * depths, depths]),
            "log_scales": np.log(np.broadcast_to(sigmas, (count, 3)) / focal * depths),
            "quats": np.tile([1, 0, 0, 0], (count, 1)),
            "opacity_logits": np.log(opacities / (1 - opacities)),
            "colors": rng.uniform(size=(count, 3)),
            "background": rng.uniform(size=3),
            "camera_from_world": np.eye(4),
            "focal": [focal, focal],
            "center": center,
        }
    )


def take_rows(inputs, rows):
    return {name: value[rows] if name in ROW_FIELDS else value for name, value in inputs.items()}


def cotangents(view, seed=0, *, channels=3, batch=()):
    rng = np.random.default_rng(seed)
    size = (*batch, *(view.window[2:] if view.window else (view.height, view.width)))
    shapes = {"image": (*size, channels), "alpha": size}
    shapes |= {view.depth: size} if view.depth else {}
    shapes |= {f"{view.depth}_variance": size} if view.variance else {}
    shapes |= {"normal": (*size, 3)} if view.normal else {}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def gaussians(inputs):
    colors = js.Harmonics(inputs["base"], inputs["rest"]) if "base" in inputs else inputs["colors"]
    return js.Gaussians(*(inputs[name] for name in ROW_FIELDS[:4]), colors)


def camera(inputs, view):
    optics = {name: inputs.get(name) for name in ("distortion", "shutter")}
    size = view.height, view.width
    return js.Camera(*(inputs[name] for name in CAMERA_FIELDS), *size, view.model, **optics)


def motion(inputs):
    """`parts` is held as floats, so that the dict can be differentiated whole."""
    if "world_from_part" not in inputs:
        return None
    parts = inputs["parts"].astype(np.int32) if "parts" in inputs else None
    return js.Motion(inputs["world_from_part"], parts)


def render(inputs, view):
    scene, background = gaussians(inputs), inputs["background"]
    return js.render(
        scene, camera(inputs, view), background=background, motion=motion(inputs), **view.keywords()
    )


def project(inputs, view):
    scene, lens = gaussians(inputs), camera(inputs, view)
    return js.project(
        scene,
        lens,
        depth=view.depth,
        normal=view.normal,
        options=view.options,
        motion=motion(inputs),
    )


def rasterize(splats, background, view):
    return js.rasterize(
        splats, height=view.height, width=view.width, background=background, **view.keywords()
    )


def pictures(rendering, depth=None):
    """A depth goes by the name of its kind, as in the reference."""
    named = {name: getattr(rendering, name) for name in ("image", "alpha", "normal")}
    named |= {depth: rendering.depth, f"{depth}_variance": rendering.depth_variance}
    return {name: x for name, x in named.items() if x is not None}


def draw(inputs, view):
    return pictures(render(inputs, view), view.depth)


def draw_in_two_steps(inputs, view):
    return pictures(rasterize(project(inputs, view), inputs["background"], view), view.depth)


def with_gradients(function, inputs, cotangents):
    outputs, pull_back = jax.vjp(function, inputs)
    return outputs, pull_back(cotangents)[0]


@functools.partial(jax.jit, static_argnames="view")
def draw_with_gradients(inputs, view, cotangents):
    return with_gradients(lambda x: draw(x, view), inputs, cotangents)


def relative_error(got, wanted):
    """NaN if `got` holds one. Where `wanted` is all zero, only zero is near it."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / max(np.linalg.norm(wanted), 1e-30)


def assert_close(got, wanted, tolerance):
    """Compares two dicts of arrays, each array by its relative L2 error."""
    assert got.keys() == wanted.keys()
    errors = {name: relative_error(got[name], wanted[name]) for name in wanted}
    too_large = {name: f"{error:.1e}" for name, error in errors.items() if not error <= tolerance}
    assert not too_large, f"relative errors above {tolerance:.0e}: {too_large}"


def assert_identical(got, wanted):
    assert got.keys() == wanted.keys()
    for name, value in wanted.items():
        assert np.isfinite(value).all(), name
        np.testing.assert_array_equal(got[name], value, err_msg=name)


def assert_same_run(got, wanted):
    """For pairs of outputs and gradients. Only gradients are summed in no fixed order."""
    assert_identical(got[0], wanted[0])
    assert_close(got[1], wanted[1], SUMMATION_ERROR)


def assert_batch_runs_as_its_members(members, batch_view, member_view):
    seeds = cotangents(member_view)
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    got = jax.vmap(lambda x: draw_with_gradients(x, batch_view, seeds))(batch)
    alone = [draw_with_gradients(member, member_view, seeds) for member in members]
    assert_same_run(got, jax.tree.map(lambda *leaves: np.stack(leaves), *alone))
