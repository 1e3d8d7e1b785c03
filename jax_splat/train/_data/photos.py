"""Feeds photos to the steps of a run, from the device, from the host, or from their files."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jax_splat import Options
from jax_splat._geometry.padding import padded_size_of_each, padded_sizes
from jax_splat.io import View
from jax_splat.train._data.layout import Layout
from jax_splat.train._state import row_spec
from jax_splat.train._target import Target

_MAX_THREADS = 16


def shuffled(views: Sequence[View], size: int, seed: int, first: int) -> Iterator[Sequence[int]]:
    """The photos of each step from `first` on. A round has each, and repeats only to fill up."""
    groups = [np.array(each.members) for each in padded_sizes([view.camera for view in views])]
    first_round, skipped = divmod(first, sum(-(-len(group) // size) for group in groups))
    for round_number in itertools.count(first_round):
        random = np.random.default_rng([seed, round_number])
        steps = [np.resize(random.permutation(g), (-(-len(g) // size), size)) for g in groups]
        yield from random.permutation(np.concatenate(steps))[skipped:].tolist()
        skipped = 0


def load_targets(
    views: Sequence[View],
    steps: Iterable[Sequence[int]],
    *,
    mesh: Mesh | None = None,
    device_bytes: int = 0,
    host_bytes: int = 0,
    channels: int = 3,
    lenses: Sequence[int] | None = None,
    options: Options = Options(),  # noqa: B008  It is frozen.
    reads_depth: bool = False,
) -> Generator[Target, None, None]:
    """The targets for each list of indices, decoded ahead by threads.

    Photos stay on the device up to `device_bytes`, and further ones on the host up to `host_bytes`.
    `channels` are the scene's, and `lenses` has each view's `Target.lens`.
    """
    sizes = padded_size_of_each([view.camera for view in views])
    layout = Layout.of(views, channels, options, reads_depth)
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="jax-splat-photos")
    kept: dict[int, Future[Target]] = {}
    # Which device draws a photo changes from step to step.
    room = {"device": device_bytes if mesh is None else 0, "host": host_bytes}

    def decoded(index: int, to_device: bool) -> Target:
        target = layout.target(views[index], index, sizes[index])
        if lenses is not None:
            target = dataclasses.replace(target, lens=np.array([lenses[index]], np.int32))
        return jax.device_put(target) if to_device else target

    def request(index: int) -> Future[Target]:
        if index in kept:
            return kept[index]
        size = layout.bytes(views[index], sizes[index])
        place = next((name for name, left in room.items() if left >= size), None)
        future = pool.submit(decoded, index, place == "device")
        if place:
            room[place] -= size
            kept[index] = future
        return future

    pending: collections.deque[list[Future[Target]]] = collections.deque()
    try:
        for indices in steps:
            pending.append([request(index) for index in indices])
            if len(pending) > max(1, 2 * threads // len(indices)):
                yield _joined([future.result() for future in pending.popleft()], mesh)
        for futures in pending:
            yield _joined([future.result() for future in futures], mesh)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _joined(targets: list[Target], mesh: Mesh | None) -> Target:
    if mesh is None:
        return targets[0] if len(targets) == 1 else _concatenated(targets)
    # As `render_sharded` splits its pictures.
    spec = PartitionSpec() if len(targets) % mesh.size else row_spec(mesh)
    return jax.tree.map(functools.partial(_spread, NamedSharding(mesh, spec)), *targets)


@jax.jit
def _concatenated(targets: list[Target]) -> Target:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *targets)


def _spread(sharding: NamedSharding, *leaves: np.ndarray) -> jax.Array:
    shape = (len(leaves), *leaves[0].shape[1:])
    return jax.make_array_from_callback(
        shape, sharding, lambda where: np.concatenate(leaves[where[0]] if where else leaves)
    )
