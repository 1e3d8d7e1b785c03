"""Ends the process at once on a signal that a run has no reason to wait out.

A Python handler, such as the run's own, waits for the main thread, which a compilation can hold for
long. So a thread of its own watches the signals too.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

_SHOW_CURSOR = b"\x1b[?25h\n"


def exit_status(number: int) -> int:
    """What a shell reports for a program that this signal ended."""
    return 128 + number


@contextlib.contextmanager
def exiting_at_once(has_work_to_save: Callable[[], bool]) -> Iterator[None]:
    """On a second Ctrl-C, and on Ctrl-C or SIGTERM while there is no work to save."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    watcher = threading.Thread(target=_watch, args=(reader, has_work_to_save), daemon=True)
    watcher.start()
    with contextlib.ExitStack() as stack:
        stack.callback(watcher.join)
        stack.enter_context(writer)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        yield


def _watch(reader: socket.socket, has_work_to_save: Callable[[], bool]) -> None:
    is_repeated = False
    with reader:
        while received := reader.recv(1):
            if (number := received[0]) not in (signal.SIGINT, signal.SIGTERM):
                continue
            if not has_work_to_save() or (is_repeated and number == signal.SIGINT):
                with contextlib.suppress(OSError):
                    os.write(2, _SHOW_CURSOR * os.isatty(2))
                os._exit(exit_status(number))
            is_repeated = True
