"""What a run carries from step to step."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int, UInt32

from jax_splat import Gaussians
from jax_splat._base.pickles import set_state
from jax_splat.train._appearance import Appearance
from jax_splat.train._densify.strategy import Statistics
from jax_splat.train._model import Model, map_per_gaussian, nodes_of, unpacked
from jax_splat.train._slots import is_visible, map_rows


class Parameters(eqx.Module):
    """Everything that a run learns. Each field but the scene is None unless it is asked for.

    Attributes:
        twists: A pose correction for each photo, as `Camera.moved` takes it, but in extents.
        exposures: The logarithm of a gain, and a bias, for each photo and channel. Only their
            differences from the mean count, so the scene keeps the photos' mean exposure.
        model_arrays: The model, with static nodes in place of the leaves that are not arrays.
        lenses, shutters: What `refined_lenses` adds to each physical camera and to each photo.
    """

    scene: Gaussians
    twists: Float[Array, "P 6"] | None
    exposures: Float[Array, "P 2 3"] | None
    model_arrays: Any = None
    lenses: Float[Array, "L 14"] | None = None
    shutters: Float[Array, "P 6"] | None = None

    __setstate__ = set_state

    @property
    def model(self) -> Model | None:
        """The model as it has been trained, with a row for each slot in each `PerGaussian`."""
        return unpacked(self.model_arrays)


class State(eqx.Module):
    """The parameters and the optimiser's state after `step` steps of a run.

    Attributes:
        statistics: What the strategy keeps for each slot.
        halted: Whether a loss or its gradient was not finite. That step made no update, and later
            ones change nothing.
        mesh: The devices that share the slots, if any.
        model_optimizer_state: The state of the recipe's `model_optimizer`, if there is a model.
    """

    parameters: Parameters
    optimizer_state: optax.OptState
    statistics: Statistics
    step: Int[Array, ""]
    seed: UInt32[Array, ""]
    halted: Bool[Array, ""]
    mesh: Mesh | None = eqx.field(static=True)
    model_optimizer_state: optax.OptState | None = None

    __setstate__ = set_state

    @property
    def scene(self) -> Gaussians:
        """All the slots, ready to render. The free ones are invisible."""
        return self.parameters.scene

    @property
    def visible_count(self) -> Int[Array, ""]:
        """How many Gaussians are opaque enough to be drawn."""
        return jnp.sum(is_visible(self.scene), dtype=jnp.int32)

    def compact_scene(self) -> Gaussians:
        """The visible Gaussians alone, as NumPy arrays for `jax_splat.io.save`.

        Every process of a distributed run must call it.
        """
        scene = jax.tree.map(_on_host, self.scene)
        kept = is_visible(scene)
        return jax.tree.map(lambda leaf: leaf[kept], scene)

    def compact_model(self) -> Model | None:
        """The model on the host, with the rows of `compact_scene()` in each `PerGaussian`.

        Every process of a distributed run must call it.
        """
        kept, arrays = jax.tree.map(
            _on_host, (is_visible(self.scene), self.parameters.model_arrays)
        )
        return unpacked(map_per_gaussian(lambda rows: rows[kept], arrays))


def photo_count(parameters: Parameters) -> int:
    """How many photos have a pose, an exposure, a shutter or an appearance of their own."""
    appearances = nodes_of(Appearance, parameters.model_arrays)
    own = parameters.twists, parameters.exposures, parameters.shutters
    per_photo = jax.tree.leaves((own, appearances))
    return len(per_photo[0]) if per_photo else 0


def automatic(mesh: Mesh | None) -> Mesh | None:
    """The same devices, on which XLA partitions the optimiser and the loss by itself."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh) or len(mesh.axis_names) != 1:
        raise ValueError(
            "mesh needs exactly one axis: pass jax.make_mesh((jax.device_count(),), ('slots',))."
        )
    return Mesh(mesh.devices, mesh.axis_names, axis_types=(AxisType.Auto,))


def row_spec(mesh: Mesh) -> PartitionSpec:
    return PartitionSpec(mesh.axis_names[0])


def specs_of(state: State, mesh: Mesh) -> State:
    """What has a row to a slot is split among the devices, and the rest is on each."""
    specs = map_rows(lambda *_: row_spec(mesh), lambda _: PartitionSpec(), state.scene, state)
    return dataclasses.replace(specs, statistics=row_spec(mesh))


def shardings_of(state: State, mesh: Mesh) -> State:
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs_of(state, mesh))


def placed(state: State) -> State:
    if state.mesh is None:
        return state
    return jax.lax.with_sharding_constraint(state, shardings_of(state, state.mesh))


def off_mesh(state: State) -> State:
    """The same state for one device. All of it must be in this process."""
    if state.mesh is None:
        return state
    if not state.step.is_fully_addressable:
        raise TypeError("the state is spread over several processes: save it with Checkpoints.")
    return dataclasses.replace(jax.tree.map(_on_host, state), mesh=None)


def _on_host(rows: Any) -> Any:
    # A model may have a random key, which NumPy cannot hold.
    if jnp.issubdtype(rows.dtype, jax.dtypes.prng_key):
        data = _on_host(jax.random.key_data(rows))
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(rows))
    if not rows.size:  # JAX cannot fetch an empty array from several devices.
        return np.zeros(rows.shape, rows.dtype)
    if isinstance(rows, np.ndarray) or rows.is_fully_addressable or rows.is_fully_replicated:
        return np.asarray(rows)
    # A part of every shard at a time, so that no device holds more than two shards' worth.
    devices = len(rows.sharding.device_set)
    parts = rows.reshape(devices, devices, -1, *rows.shape[1:])
    gathered = [multihost_utils.process_allgather(parts[:, i], tiled=True) for i in range(devices)]
    return np.stack(gathered, axis=1).reshape(rows.shape)
