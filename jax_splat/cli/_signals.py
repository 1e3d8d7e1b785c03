"""Turns Ctrl-C and SIGTERM into a request to stop, which a run grants between two steps."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

_HEARD = (signal.SIGINT, signal.SIGTERM)
_SHOW_CURSOR = b"\x1b[?25h"


class Stopped(BaseException):
    """Ends a command with the status that a shell reports for a signal."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


class Signals:
    """What has been heard.

    Attributes:
        number: The first signal, or 0.
        is_patient: Whether there is anything to wait for. If not, a signal ends the process.
    """

    def __init__(self, *, is_patient: bool) -> None:
        self.number = 0
        self.is_patient = is_patient

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Replaces other handlers, such as the one that `jax.distributed` installs for SIGTERM."""
        # A Python handler would wait for the main thread, which a compilation can hold for long.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        listener = threading.Thread(target=self._listen, args=(reader,), daemon=True)
        listener.start()
        with contextlib.ExitStack() as stack:
            stack.callback(listener.join)
            stack.enter_context(writer)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
            for number in _HEARD:
                before = signal.signal(number, lambda *_: None)
                stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            yield

    def _listen(self, reader: socket.socket) -> None:
        with reader:
            while received := reader.recv(1):
                if received[0] in _HEARD:
                    self._hear(received[0])

    def _hear(self, number: int) -> None:
        # Launchers may pass one SIGTERM on more than once, so only Ctrl-C can insist.
        if not self.is_patient or (self.number and number == signal.SIGINT):
            if os.isatty(2):
                _write(_SHOW_CURSOR + b"\n")
            os._exit(Stopped(number).status)
        if not self.number:
            self.number = number
            _write(b"\n" * os.isatty(2) + b"Stopping after a checkpoint. Ctrl-C ends at once.\n")


def _write(text: bytes) -> None:
    """Past the buffer of standard error, whose lock the main thread may hold."""
    with contextlib.suppress(OSError):
        os.write(2, text)
