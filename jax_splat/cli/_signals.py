"""Ends the process at once on a signal that a command has no reason to wait out.

An exception would be lost if it came up in a finaliser. A Python handler also waits for the main
thread, which a compilation can hold for long, so a thread of its own watches the signals too.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from jax_splat._base.atomic import abandon_drafts

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SHOW_CURSOR = b"\x1b[?25h\n"


def exit_status(number: int) -> int:
    """What a shell reports for a program that this signal ended."""
    return 128 + number


@contextlib.contextmanager
def exiting_at_once(has_work_to_save: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """On a second Ctrl-C, and on any of `STOP_SIGNALS` while there is no work to save."""

    def handle(number: int, _frame: object) -> None:
        if not has_work_to_save():
            _exit(number)

    if threading.current_thread() is not threading.main_thread():
        yield  # Signals belong to the main thread.
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    watcher = threading.Thread(target=_watch, args=(reader, has_work_to_save), daemon=True)
    watcher.start()
    with contextlib.ExitStack() as stack:
        stack.callback(watcher.join)
        stack.enter_context(writer)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in STOP_SIGNALS:
            # As under nohup, or in a script's background job.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


def drop_unread_output() -> None:
    """A terminal may have hung up, or Ctrl-C ended `tee`. Python would fail on that as it ends."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _watch(reader: socket.socket, has_work_to_save: Callable[[], bool]) -> None:
    is_repeated = False
    with reader:
        while received := reader.recv(1):
            if (number := received[0]) not in STOP_SIGNALS:
                continue
            if not has_work_to_save() or (is_repeated and number == signal.SIGINT):
                _exit(number)
            is_repeated = True


def _exit(number: int) -> NoReturn:
    abandon_drafts()
    with contextlib.suppress(OSError):
        os.write(2, _SHOW_CURSOR * os.isatty(2))
    os._exit(exit_status(number))
