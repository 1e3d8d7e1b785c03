"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, which a run grants between steps."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any


def interruption(number: int) -> BaseException:
    """What ends a Python program as that signal asks, with the status that a shell reports."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


class Signals:
    """What has been received.

    Attributes:
        number: The first signal, or 0.
        is_deferred: Whether there is anything to wait for. If not, a signal raises at once.
    """

    def __init__(self, *, is_deferred: bool, quiet: bool) -> None:
        self.number, self.is_deferred, self._is_quiet = 0, is_deferred, quiet
        self._handlers: dict[int, Any] = {}  # The program's own.

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Replaces other handlers, such as the one that `jax.distributed` installs for SIGTERM."""
        # Signals belong to the main thread.
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            numbers.append(signal.SIGHUP)
        with contextlib.ExitStack() as stack:
            for number in numbers if is_main else ():
                before = self._handlers[number] = signal.signal(number, self._handle)
                stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            yield
        if self.number:  # It came too late to stop the run, but was meant for the program too.
            raise interruption(self.number)

    def _handle(self, number: int, frame: object) -> None:
        # Launchers may pass one SIGTERM on more than once, so only Ctrl-C can insist.
        if not self.is_deferred or (self.number and number == signal.SIGINT):
            if callable(handler := self._handlers.get(number)):
                handler(number, frame)
            raise interruption(number)
        if not self.number:
            self.number = number
            # Past the buffer of standard error, whose lock the interrupted code may hold.
            text = b"\n" * os.isatty(2) + b"Stopping after a checkpoint. Ctrl-C ends at once.\n"
            with contextlib.suppress(OSError):
                os.write(2, b"" if self._is_quiet else text)
