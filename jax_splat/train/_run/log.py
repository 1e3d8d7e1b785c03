"""A run's loss and time so far, which its checkpoints carry from one process to the next."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax.monitoring

_MAX_ENTRIES = 1000
_COMPILING = "/jax/core/compile/"


class TrainingLog:
    """Its clock starts when it is made.

    Attributes:
        history: Rows of a step, the mean loss since the row before, and the count of Gaussians.
        stepping_seconds: Without start-up, compilation, checkpoints and scoring.
    """

    def __init__(self) -> None:
        self.history: list[tuple[int, float, int]] = []
        self.stepping_seconds = 0.0
        self._origin = time.monotonic()
        self._thread = threading.current_thread()
        self._stepping_since: float | None = None
        self._compilations: list[tuple[float, float]] = []

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def notes(self) -> dict[str, Any]:
        times = {"seconds": self.seconds, "stepping_seconds": self.stepping_seconds}
        return times | {"history": list(self.history)}

    def restore(self, notes: dict[str, Any]) -> None:
        self._origin -= notes["seconds"]
        self.stepping_seconds = notes["stepping_seconds"]
        self.history = [tuple(row) for row in notes["history"]]

    def add(self, step: int, loss: float, count: int, steps: int) -> None:
        """Reports that lie close together in a run of `steps` share a row."""
        if len(self.history) > 1:
            (before, *_), (last, last_loss, _) = self.history[-2:]
            if last - before < steps / _MAX_ENTRIES:
                loss += (last_loss - loss) * (last - before) / (step - before)
                self.history.pop()
        self.history.append((step, loss, count))

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Counts from the first `between_steps` on, since the time before it is start-up."""
        jax.monitoring.register_event_time_span_listener(self._note_compilation)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_time_span_listener(self._note_compilation)

    @contextlib.contextmanager
    def between_steps(self) -> Iterator[None]:
        if self._stepping_since is not None:
            compiling = sum(end - start for start, end in self._compilations)
            self.stepping_seconds += max(0, time.monotonic() - self._stepping_since - compiling)
        yield
        self._stepping_since, self._compilations = time.monotonic(), []

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._origin += time.monotonic() - start

    def _note_compilation(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        """A further size of photo compiles in the middle of a run."""
        if event.startswith(_COMPILING) and threading.current_thread() is self._thread:
            # Traces nest, and the outer one ends last.
            earlier = [span for span in self._compilations if span[0] < start_time]
            self._compilations = [*earlier, (start_time, end_time)]
