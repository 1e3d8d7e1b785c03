"""Products of many 3-vectors, spelled out: XLA's CPU code sums along a short axis slowly."""

from jaxtyping import Array, Float

Points = Float[Array, "*points 3"]


def dot(a: Points, b: Points) -> Float[Array, "..."]:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def carried(pose: Float[Array, "*batch 4 4"], points: Points) -> Points:
    return dot(pose[..., :3, :3], points[..., None, :]) + pose[..., :3, 3]
