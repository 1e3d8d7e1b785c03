"""Clusters harmonics into a SOG's palette, by weighted k-means in JAX.

Comparing each point with each of 65,536 entries would take a CPU minutes a round. So a round splits
the entries into groups of neighbours, and a point chooses within the group of its present entry.
The groups differ from round to round, which lets points cross their borders.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int

# Labels have two bytes.
_MAX_ENTRIES = 2**16
_GROUP_ENTRIES = 512
# Points that choose within one group, and are compared with it in one matrix product.
_BLOCK_POINTS = 256
_ROUNDS = 8


def clustered(
    points: Float32[np.ndarray, "N D"], weights: Float[np.ndarray, " N"]
) -> tuple[Float32[np.ndarray, "K D"], Int[np.ndarray, " N"]]:
    """A palette with similar entries side by side, which packs well, and each point's entry."""
    rng = np.random.default_rng(0)
    size = min(_MAX_ENTRIES, 1 << (len(points).bit_length() - 1))
    rows = np.ascontiguousarray(points).view(f"V{points[0].nbytes}").ravel()
    _, firsts, copies = np.unique(rows, return_index=True, return_inverse=True)
    points, weights = points[firsts], np.bincount(copies, weights).astype(np.float32)
    if len(points) <= size:  # As in a scene that came from a SOG.
        palette, labels = points, np.arange(len(points))
    else:
        palette, labels = _k_means(points, weights, size, rng)
    order = _neighbourly_order(palette, 2, rng)
    return palette[order], np.argsort(order)[labels][copies]


def _k_means(
    points: Float32[np.ndarray, "N D"],
    weights: Float32[np.ndarray, " N"],
    size: int,
    rng: np.random.Generator,
) -> tuple[Float32[np.ndarray, "K D"], Int[np.ndarray, " N"]]:
    # A weighted sample without replacement.
    seeds = np.argpartition(rng.exponential(size=len(points)) / weights, size)[:size]
    seeds = seeds[_neighbourly_order(points[seeds], _GROUP_ENTRIES, rng)]
    groups = points[seeds].reshape(-1, min(size, _GROUP_ENTRIES), points.shape[1])
    on_device = jax.device_put((points, weights))

    def next_round(groups: np.ndarray, homes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(_round(*on_device, groups, *_blocks(homes, len(groups))))

    # A point starts in the group with the nearest mean, found by a round over copies of the means.
    means = np.resize(groups.mean(axis=1), groups.shape)
    homes = next_round(means, np.zeros(len(points), int))[1] % len(groups)
    homes[seeds] = np.arange(size) // groups.shape[1]
    palette, labels = next_round(groups, homes)
    for _ in range(_ROUNDS - 1):
        order = _neighbourly_order(palette, _GROUP_ENTRIES, rng)
        homes = np.argsort(order)[labels] // groups.shape[1]
        palette, labels = next_round(palette[order].reshape(groups.shape), homes)
    return palette, labels


def _nearest(points: Float[Array, "N D"], entries: Float[Array, "K D"]) -> Int[Array, " N"]:
    """K is a power of two."""
    products = jnp.matmul(entries, points.T, precision="highest")
    squares = jnp.sum(entries**2, axis=1)[:, None] + jnp.sum(points**2, axis=1) - 2 * products
    # Positive floats sort as their bits do. With the index in the lowest ones, a plain minimum
    # finds it, in a third of the time that argmin takes on the CPU.
    bits = jax.lax.bitcast_convert_type(jnp.abs(squares), jnp.int32) & -len(entries)
    return jnp.min(bits | jnp.arange(len(entries), dtype=jnp.int32)[:, None], axis=0) % len(entries)


@jax.jit
def _round(
    points: Float[Array, "N D"],
    weights: Float[Array, " N"],
    groups: Float[Array, "G entries D"],
    block_groups: Int[Array, " blocks"],
    block_rows: Int[Array, "blocks points"],
) -> tuple[Float[Array, "K D"], Int[Array, " N"]]:
    """One round of Lloyd's algorithm: the new palette, and each point's entry in it."""

    def choose(block: tuple[Array, Array]) -> Array:
        group, rows = block
        return group * groups.shape[1] + _nearest(points[rows], groups[group])

    chosen = jax.lax.map(choose, (block_groups, block_rows))
    labels = jnp.zeros(len(points), chosen.dtype).at[block_rows].set(chosen, mode="drop")
    palette = groups.reshape(-1, points.shape[1])
    masses = jax.ops.segment_sum(weights[:, None], labels, len(palette))
    moments = jax.ops.segment_sum(weights[:, None] * points, labels, len(palette))
    return jnp.where(masses > 0, moments / masses, palette), labels


def _blocks(
    homes: Int[np.ndarray, " N"], group_count: int
) -> tuple[Int[np.ndarray, " blocks"], Int[np.ndarray, "blocks points"]]:
    """Each block's group and rows, padded with N to a shape that is the same in every round."""
    counts = np.bincount(homes, minlength=group_count)
    gaps = -counts % _BLOCK_POINTS
    order = np.argsort(homes.astype(np.uint16), kind="stable")
    places = np.arange(len(homes)) + np.repeat(np.cumsum(gaps) - gaps, counts)
    rows = np.full((len(homes) // _BLOCK_POINTS + group_count, _BLOCK_POINTS), len(homes), np.int32)
    rows.flat[places] = order
    return homes.take(rows[:, 0], mode="clip").astype(np.int32), rows


def _neighbourly_order(
    entries: Float32[np.ndarray, "K D"], run: int, rng: np.random.Generator
) -> Int[np.ndarray, " K"]:
    """Halves the entries along a wide direction, again and again, down to runs of this length."""
    # Copies fill the count up to a power of two.
    order = np.arange(1 << (len(entries) - 1).bit_length())[None]
    while order.shape[1] > run:
        parts = entries[order % len(entries)]
        parts -= parts.mean(axis=1, keepdims=True)
        # A step of power iteration from a random start: wide, yet not the same each time.
        along = parts @ rng.standard_normal((len(parts), parts.shape[2], 1), np.float32)
        along = parts @ (parts.mT @ along)
        order = np.take_along_axis(order, along[..., 0].argsort(axis=1), axis=1)
        order = order.reshape(2 * len(order), -1)
    return order[order < len(entries)]
