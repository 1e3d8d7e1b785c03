"""The processes that share a run, and how they agree. Usually there is one."""

import contextlib
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from jax_splat._base.arguments import argument, check_range
from jax_splat._base.text import explanation, say
from jax_splat.train._fit import TrainingError

_TEXT_BYTES = 4096


class Processes:
    """Every process must call `highest`, `texts` and `together` at the same points.

    Attributes:
        is_first: The first process alone prints, and writes all but the checkpoints.
    """

    def __init__(self, *, quiet: bool) -> None:
        self.size, self.is_first = jax.process_count(), jax.process_index() == 0
        self.is_quiet = quiet or not self.is_first
        self._is_error_shared = False

    def say(self, line: str) -> None:
        say(line, quiet=self.is_quiet)

    def mesh(self, count: int | None) -> Mesh | None:
        """None for a single device, unless a count was asked for."""
        devices = jax.devices()
        if count is None:
            return Mesh(np.array(devices), ("slots",)) if len(devices) > 1 else None
        check_range("devices", count, self.size, len(devices))
        owned = [[d for d in devices if d.process_index == i] for i in range(self.size)]
        chosen = [device for own in owned for device in own[: count // self.size]]
        if len(chosen) != count:
            raise ValueError(
                f"{argument('devices')} is {count}: pass a number that {self.size} processes can "
                "share evenly."
            )
        return Mesh(np.array(chosen), ("slots",))

    def highest(self, values: Sequence[int]) -> list[int]:
        """The highest of each value over the processes."""
        return self._gathered(np.array(values, np.int32)).max(axis=0).tolist()

    def texts(self, text: str) -> list[str]:
        """The start of each process's text."""
        data = text.encode(errors="backslashreplace")[:_TEXT_BYTES].ljust(_TEXT_BYTES, b"\0")
        rows = self._gathered(np.frombuffer(data, np.uint8))
        return [row.tobytes().rstrip(b"\0").decode(errors="ignore") for row in rows]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """An error in this block ends every process, so that none waits for another in vain."""
        try:
            yield
        except (ValueError, OSError) as error:
            self.texts(explanation(error) or repr(error))
            self._is_error_shared = True
            raise
        for index, message in enumerate(self.texts("")):
            if message:
                self._is_error_shared = True
                raise ValueError(f"process {index}: {message}")

    def is_out_of_step(self, error: Exception) -> bool:
        """Whether other processes may be dead after this error, or still waiting for this one."""
        return self.size > 1 and not (self._is_error_shared or isinstance(error, TrainingError))

    def _gathered(self, row: np.ndarray) -> np.ndarray:
        return row[None] if self.size == 1 else multihost_utils.process_allgather(row)
