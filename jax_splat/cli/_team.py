"""The processes that share a run, and how they agree. Usually there is one."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from jax_splat.cli._flags import check_range
from jax_splat.cli._text import explanation, printable

_TEXT_BYTES = 4096


@dataclasses.dataclass(frozen=True)
class Team:
    """Every process must call `highest`, `texts` and `together` at the same points."""

    size: int = 1
    index: int = 0

    @classmethod
    def joined(
        cls, detect: bool, coordinator: str | None, processes: int | None, index: int | None
    ) -> "Team":
        """Must come before anything starts a backend."""
        by_hand = (coordinator, processes, index)
        if not detect and by_hand == (None, None, None):
            return cls()
        if not detect and None in by_hand:
            raise ValueError(
                "--coordinator, --processes and --process-id go together: pass all three, or "
                "--distributed to let JAX detect the rest."
            )
        if coordinator is not None and not re.fullmatch(r"\S+:\d{1,5}", coordinator):
            raise ValueError(f"--coordinator is {coordinator!r}: pass HOST:PORT of process 0.")
        check_range("--processes", processes, 1, 2**20)
        check_range("--process-id", index, 0, (processes or 2**20) - 1)
        try:
            jax.distributed.initialize(coordinator, processes, index)
        except (ValueError, RuntimeError) as error:
            raise ValueError(
                f"the processes cannot be joined ({error}): start them with Slurm or Open MPI, or "
                "pass --coordinator, --processes and --process-id."
            ) from error
        return cls(jax.process_count(), jax.process_index())

    @property
    def is_first(self) -> bool:
        """The first process alone prints, and writes all but the checkpoints."""
        return self.index == 0

    def say(self, line: str) -> None:
        if self.is_first:
            print(printable(line), flush=True)

    def mesh(self, count: int | None) -> Mesh | None:
        """None for a single device, unless a count was asked for."""
        devices = jax.devices()
        if count is None:
            return Mesh(np.array(devices), ("slots",)) if len(devices) > 1 else None
        check_range("--devices", count, self.size, len(devices))
        owned = [[d for d in devices if d.process_index == i] for i in range(self.size)]
        chosen = [device for own in owned for device in own[: count // self.size]]
        if len(chosen) != count:
            raise ValueError(
                f"--devices is {count}: pass a number that {self.size} processes can share evenly."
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
            raise
        for index, message in enumerate(self.texts("")):
            if message:
                raise ValueError(f"process {index}: {message}")

    @contextlib.contextmanager
    def leaving_if_broken(self) -> Iterator[None]:
        """An orderly end would wait minutes for a process that has died."""
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            # JAX reports some failures of the CPU's collectives as a ValueError.
            if self.size == 1 or (isinstance(error, ValueError) and "Gloo" not in str(error)):
                raise
            print(
                f"jax-splat: error: a device or another process has failed ({printable(error)}): "
                "start every process again with --resume.",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)

    def _gathered(self, row: np.ndarray) -> np.ndarray:
        return row[None] if self.size == 1 else multihost_utils.process_allgather(row)
