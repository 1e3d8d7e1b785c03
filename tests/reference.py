"""The picture, defined by dense formulas in plain JAX: every Gaussian meets every pixel.

Nothing here comes from jax_splat, and every derivative is automatic. `expected.py` runs it in
float64. `inputs` is a dict with the fields of Gaussians and Camera, with either `colors` or
`base` and `rest`, and perhaps those of Motion.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import lens_reference
import numpy as np

MIN_ALPHA = 1 / 255
MIN_TRANSMITTANCE = 1e-4
ROW_FIELDS = ("means", "log_scales", "quats", "opacity_logits", "colors", "base", "rest")


class Settings(NamedTuple):
    """All may be traced, so that one compilation serves many cases."""

    height: int
    width: int
    near: float
    far: float
    blur: float
    antialias: bool
    max_alpha: float
    radial: bool


def normalized(vectors):
    """Zero stays zero."""
    squared = jnp.sum(vectors**2, axis=-1, keepdims=True)
    return vectors / jnp.sqrt(jnp.where(squared > 0, squared, 1))


def rotation(quat):
    unit = quat / jnp.linalg.norm(quat)
    skew = jnp.cross(jnp.eye(3), unit[1:])
    return jnp.eye(3) + 2 * unit[0] * skew + 2 * skew @ skew


def harmonic_basis(direction):
    """Real spherical harmonics to degree 3, with the signs of 3DGS PLY files."""
    x, y, z = direction
    squared_norms_and_polynomials = [
        (1 / 4, 1.0),
        (3 / 4, -y),
        (3 / 4, z),
        (3 / 4, -x),
        (15 / 4, x * y),
        (15 / 4, -y * z),
        (5 / 16, 3 * z * z - 1),
        (15 / 4, -x * z),
        (15 / 16, x * x - y * y),
        (35 / 32, -y * (3 * x * x - y * y)),
        (105 / 4, x * y * z),
        (21 / 32, -y * (5 * z * z - 1)),
        (7 / 16, z * (5 * z * z - 3)),
        (21 / 32, -x * (5 * z * z - 1)),
        (105 / 16, z * (x * x - y * y)),
        (35 / 32, -x * (x * x - 3 * y * y)),
    ]
    squared_norms, polynomials = zip(*squared_norms_and_polynomials, strict=True)
    return np.sqrt(np.array(squared_norms) / np.pi) * jnp.array(polynomials)


def _color(row, sight):
    if "colors" in row:
        return row["colors"]
    coefficients = jnp.concatenate([row["base"][None], row["rest"]])
    basis = harmonic_basis(normalized(sight))
    return jnp.maximum(0, 0.5 + basis[: len(coefficients)] @ coefficients)


def _normal(log_scales, axes, ray):
    """With the adjugate in place of the inverse of `axes`, which may be singular."""
    is_flat = log_scales == -jnp.inf
    smallest = jax.lax.stop_gradient(log_scales.min())  # A common factor, normalised away.
    weights = jnp.where(is_flat, 1, jnp.exp(2 * (smallest - jnp.where(is_flat, 0, log_scales))))
    adjugate = jnp.cross(jnp.roll(axes.T, -1, axis=0), jnp.roll(axes.T, -2, axis=0))
    return -normalized(adjugate.T @ (weights * (adjugate @ ray)))


def _project_row(row, camera, settings, model, footprint):
    if footprint == "surfel":
        row = row | {"log_scales": row["log_scales"].at[2].set(-jnp.inf)}
    linear = row["motions"][:3, :3]
    mean = linear @ row["means"] + row["motions"][:3, 3]
    pose = lens_reference.pose_for(model, camera, mean, settings)
    turn, shift = pose[:3, :3], pose[:3, 3]
    point = turn @ mean + shift
    axes = turn @ linear @ rotation(row["quats"])
    factor = axes * jnp.exp(row["log_scales"])
    flat = lens_reference.jacobian(model, camera, point, settings) @ factor
    radial = settings.radial | (model == "equirectangular")
    forward = jnp.where(radial, normalized(point), jnp.array([0, 0, 1]))

    sharp = flat @ flat.T
    sharp_det = jnp.sum(jnp.cross(flat[0], flat[1]) ** 2)
    det = sharp_det + settings.blur * jnp.trace(sharp) + settings.blur**2
    (a, b), (_, c) = sharp + settings.blur * jnp.eye(2)
    inverse = jnp.array([[c, -b], [-b, a]]) / det
    has_area = sharp_det > 0
    dimming = jnp.where(has_area, jnp.sqrt(jnp.where(has_area, sharp_det, 1) / det), 0)
    ray = jnp.array([0.0, 0.0, 1.0]) if model == "orthographic" else point
    traced = {} if footprint == "projected" else {"points": point, "factors": factor}
    return traced | {
        "means": lens_reference.pixel(model, camera, point),
        "periods": 2 * np.pi * camera["focal"][0] * (model == "equirectangular"),
        "variances": jnp.array([a, c]),
        "conics": jnp.array([c, -b, a]) / det,
        "opacities": jax.nn.sigmoid(row["opacity_logits"])
        * jnp.where(settings.antialias, dimming, 1),
        "colors": _color(row, linear.T @ (mean + jnp.linalg.solve(turn, shift))),
        "depths": forward @ point,
        "slopes": forward @ factor @ flat.T @ inverse,
        "normals": _normal(row["log_scales"], axes, ray),
        "has_place": lens_reference.has_place(model, camera, point, radial),
    }


def _select_rows(keep, rows, others):
    return {
        name: jnp.where(keep.reshape(-1, *[1] * (value.ndim - 1)), value, others.get(name, 0))
        for name, value in rows.items()
    }


def project(inputs, settings, model, footprint="projected"):
    """A dict of 2D splats. Bad rows, and those outside near and far, are all zero."""
    rows = {name: inputs[name] for name in ROW_FIELDS if name in inputs}
    count, matrices = len(inputs["means"]), inputs.get("world_from_part", jnp.zeros((0, 4, 4)))
    parts = inputs.get("parts", jnp.arange(count))
    parts = jnp.where((parts >= 0) & (parts < len(matrices)), parts, len(matrices)).astype(int)
    rows["motions"] = jnp.concatenate([matrices, jnp.eye(4)[None]])[parts]
    project_rows = jax.vmap(lambda row: _project_row(row, inputs, settings, model, footprint))

    trial = jax.lax.stop_gradient(project_rows(rows))
    keep = (settings.near <= trial["depths"]) & (trial["depths"] <= settings.far)
    keep &= trial["has_place"]
    for name in ("means", "variances", "conics", "opacities", "colors"):
        in_range = jnp.abs(trial[name]) <= np.finfo(np.float32).max
        keep &= in_range.all(axis=tuple(range(1, in_range.ndim)))

    # Skipped rows are replaced before use, since 0 · NaN would reach the camera's gradient.
    pose = jax.lax.stop_gradient(inputs["camera_from_world"])
    ahead = jnp.linalg.inv(pose[:3, :3]) @ (jnp.array([0, 0, 1]) - pose[:3, 3])
    harmless = _select_rows(keep, rows, {"means": ahead, "quats": 1, "motions": jnp.eye(4)})
    splats = _select_rows(keep, project_rows(harmless), {})
    del splats["has_place"]
    return splats


def tracer(inputs, pixels, settings, model, footprint):
    """What gives q and the depth, as [pixel, splat], from splats and δ. None if it is projected."""
    if footprint == "projected":
        return None
    origins = jnp.zeros((len(pixels), 3))
    if model == "orthographic":
        origins = origins.at[:, :2].set(
            (pixels[:, ::-1] + 0.5 - inputs["center"]) / inputs["focal"]
        )
        rays = jnp.broadcast_to(jnp.array([0.0, 0, 1]), origins.shape)
    else:
        rays = jax.vmap(lambda pixel: lens_reference.ray(model, inputs, pixel[::-1] + 0.5))(pixels)
    radial = settings.radial | (model == "equirectangular")

    def meet(origin, ray, point, factor):
        point, columns = point - origin, factor.T
        adjugate = jnp.cross(jnp.roll(columns, -1, axis=0), jnp.roll(columns, -2, axis=0))
        a, b = adjugate @ point, adjugate @ ray
        is_ahead = a @ b > 0
        divisor = jnp.where(is_ahead, b @ b, 1)
        q = jnp.sum((columns @ jnp.cross(point, ray)) ** 2) / divisor
        return jnp.where(is_ahead, q, 1e9), a @ b / divisor * jnp.where(radial, 1, ray[2])

    def trace(splats, offsets):
        pairs = jax.vmap(jax.vmap(meet, (None, None, 0, 0)), (0, 0, None, None))
        q, depths = pairs(origins, rays, splats["points"], splats["factors"])
        filtered = 2 * jnp.sum(offsets**2, axis=-1)
        wins = (footprint == "surfel") & (filtered < q) & rays.any(axis=1)[:, None]
        is_close = (footprint == "surfel") & (jnp.abs(filtered - q) < 1e-4 * q) & (q < 12)
        return jnp.where(wins, filtered, q), jnp.where(wins, splats["depths"], depths), is_close

    return trace


def _coverage(splats, pixels, settings, trace):
    """By rising depth: the splats, and as [pixel, splat] the surface's depth, α before any cut-off,
    and whether a surfel's filter nearly ties."""
    order = jnp.argsort(splats["depths"], stable=True)
    splats = {name: value[order] for name, value in splats.items()}
    offsets = pixels[:, None, ::-1] + 0.5 - splats["means"]
    periods = splats.get("periods", 0.0)
    turns = jnp.round(offsets[..., 0] / jnp.where(periods == 0, jnp.inf, periods))
    offsets = offsets.at[..., 0].add(-jax.lax.stop_gradient(turns) * periods)
    dx, dy, (a, b, c) = offsets[..., 0], offsets[..., 1], splats["conics"].T
    q, is_close = a * dx * dx + 2 * b * dx * dy + c * dy * dy, jnp.zeros(dx.shape, bool)
    surface = splats["depths"] + jnp.sum(splats["slopes"] * offsets, axis=-1)
    if trace:
        q, surface, is_close = trace(splats, offsets)
    coverage = splats["opacities"] * jnp.exp(-q / 2)
    inside = ((pixels >= 0) & (pixels < jnp.array([settings.height, settings.width]))).all(axis=1)
    return splats, surface, jnp.where(inside[:, None], coverage, 0), is_close


def _transmittance_after(alphas):
    return jnp.exp(jnp.cumsum(jnp.log(jnp.maximum(1 - alphas, 0)), axis=1))


def _decisions(coverage, max_alpha):
    """Which splats each pixel draws, which of those it clamps, and which leave T above 0.5."""
    alphas = jnp.minimum(coverage, max_alpha)
    counts = alphas >= MIN_ALPHA
    after = _transmittance_after(jnp.where(counts, alphas, 0))
    # T only falls, so every splat behind the one that stops a pixel fails this test too.
    drawn = counts & (after > MIN_TRANSMITTANCE)
    return drawn, drawn & (coverage > max_alpha), drawn & (after > 0.5)


def blend(splats, background, pixels, settings, trace=None):
    """Every output at `pixels`, which are (row, column) pairs and may lie outside the image."""
    splats, surface, coverage, _ = _coverage(splats, pixels, settings, trace)
    drawn, clamped, in_front = _decisions(jax.lax.stop_gradient(coverage), settings.max_alpha)
    alphas = jnp.where(clamped, settings.max_alpha, jnp.where(drawn, coverage, 0))
    after = _transmittance_after(alphas)
    weights = alphas * after / (1 - alphas)
    alpha = 1 - after[:, -1]
    divisor = jnp.where(drawn.any(axis=1), alpha, 1)
    behind = drawn & ~in_front
    means = {}
    for name, depths in {"center": splats["depths"], "surface": surface}.items():
        means[name] = jnp.sum(weights * depths, axis=1) / divisor
        squares = (depths - means[name][:, None]) ** 2
        means[f"{name}_variance"] = jnp.sum(weights * squares, axis=1) / divisor
    return means | {
        "image": weights @ splats["colors"] + after[:, -1:] * background,
        "alpha": alpha,
        "median": jnp.sum(surface, axis=1, where=behind & (jnp.cumsum(behind, axis=1) == 1)),
        "normal": normalized(weights @ splats["normals"]),
    }


def weights(splats, pixels, settings, trace=None):
    """As [pixel, splat], with the splats in their own order."""
    colors = jnp.eye(len(splats["depths"]))
    return blend(splats | {"colors": colors}, 0, pixels, settings, trace)["image"]


def borderline(splats, pixels, settings, trace=None, *, rounding, median):
    """The pixels at which float32 may rightly fall on the other side of a cut-off or a tie.

    `rounding` is the relative error to allow in α.
    """
    splats, _, coverage, is_close = _coverage(splats, pixels, settings, trace)
    ulp = np.finfo(np.float32).eps
    low, high = (
        _decisions(coverage * (1 + sign * rounding), settings.max_alpha * (1 + sign * ulp))
        for sign in (-1, 1)
    )
    flips = (low[0] != high[0]) | (low[1] != high[1]) | (median & (low[2] != high[2]))

    depths = splats["depths"]
    errors = jnp.where(depths.astype(jnp.float32) == depths, 0, ulp * jnp.abs(depths))
    may_swap = jnp.diff(depths) < errors[:-1] + errors[1:]
    reaches = coverage >= MIN_ALPHA
    swaps = may_swap & reaches[:, 1:] & reaches[:, :-1] & (low[0][:, :-1] | low[0][:, 1:])
    return (flips | (is_close & low[0])).any(axis=1) | swaps.any(axis=1)
