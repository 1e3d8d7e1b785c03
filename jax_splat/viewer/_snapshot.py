"""The viewer's own copy of a scene whose owner may donate its buffers."""

import contextlib
import threading
import time
from typing import NamedTuple, SupportsInt

import jax
import jax.numpy as jnp
import numpy as np

import jax_splat as js

# An offer that no other follows for this long is taken for the caller's last.
_LAST_OFFER_SECONDS = 1.0


class _Offer(NamedTuple):
    scene: js.Gaussians
    step: SupportsInt | None
    time: float


class Snapshot:
    """Holds `scene` whole on one device, so that drawing it launches no collective.

    Collectives from the viewer's thread and from the trainer's could wait for each other forever.
    """

    def __init__(self, scene: js.Gaussians) -> None:
        means = jnp.asarray(scene.means)
        if not means.is_fully_addressable:
            raise ValueError("the scene is spread over several processes: gather it into one.")
        self._device = min(means.devices(), key=lambda device: device.id)
        self._lock = threading.Lock()
        self._declined: _Offer | None = None
        self._step: int | None = None
        self._copy(scene, None)

    def offer(self, scene: js.Gaussians, step: SupportsInt | None, *, is_wanted: bool) -> None:
        with self._lock:
            self._declined = None if is_wanted else _Offer(scene, step, time.monotonic())
            if is_wanted:
                self._copy(scene, step)

    def catch_up(self) -> None:
        """Takes a declined offer after all if it was the last, and its buffers are still there."""
        with self._lock:
            offer = self._declined
            if offer is not None and time.monotonic() - offer.time > _LAST_OFFER_SECONDS:
                self._declined = None
                # What JAX raises for a donated array, depending on where it notices.
                with contextlib.suppress(RuntimeError, ValueError):
                    self._copy(offer.scene, offer.step)

    def _copy(self, scene: js.Gaussians, step: SupportsInt | None) -> None:
        step = None if step is None else int(step)
        if step is None or step != self._step:
            self.scene: js.Gaussians = jax.tree.map(self._copy_of, scene)
            self._step = step

    def _copy_of(self, array: jax.Array | np.ndarray) -> jax.Array:
        if not isinstance(array, jax.Array):
            return jax.device_put(np.array(array), self._device)
        # Copied in place first. Moved directly, whatever may_alias says, a replicated array shares
        # its buffer, and a sharded one on the CPU is pinned so that it cannot be donated.
        return jax.device_put(jax.device_put(array, array.sharding, may_alias=False), self._device)
