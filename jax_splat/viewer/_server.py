"""viser's server: on a port that is known to work, silent, and with no way to the outside."""

import contextlib
import errno
import numbers
import socket
import warnings
from collections.abc import Iterator

import rich
import viser

_MAX_PORT = 65_535
_PORTS_TO_TRY = 100
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        free_port = _free_port(host, port)
        with _quiet():
            super().__init__(host, free_port, verbose=False)
        self.gui.configure_theme(
            control_width="small", dark_mode=True, show_logo=False, show_share_button=False
        )
        if port not in (0, self.get_port()):
            warnings.warn(
                f"port {port} is busy, so the viewer is on port {self.get_port()}.", stacklevel=3
            )

    @property
    def url(self) -> str:
        host = _WILDCARDS.get(self.get_host(), self.get_host())
        return f"http://{f'[{host}]' if ':' in host else host}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Refuses. With the button hidden, viser would still open a public tunnel on request."""

    def stop(self) -> None:
        with _quiet():
            super().stop()


def _free_port(host: str, port: int) -> int:
    """viser takes every failure to listen for a busy port, and in the end waits forever."""
    if not isinstance(port, numbers.Integral) or not 0 <= port <= _MAX_PORT:
        raise ValueError(f"port is {port!r}: pass a number from 0 to {_MAX_PORT}.")
    # To a socket, no name means every address.
    if not isinstance(host, str) or not host.strip():
        raise ValueError(f"host is {host!r}: pass an address of this machine, such as 127.0.0.1.")
    last = min(port + _PORTS_TO_TRY - 1, _MAX_PORT)
    for candidate in range(port, last + 1):
        try:
            _try_to_listen(host, candidate)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                raise OSError(
                    f"cannot listen on {host!r}, port {candidate} ({error}): pass an address of "
                    "this machine, such as 127.0.0.1, and a port above 1023."
                ) from None
        else:
            return candidate
    raise OSError(f"ports {port} to {last} are busy: pass another, or 0 for any free one.")


def _try_to_listen(host: str, port: int) -> None:
    """As in asyncio, a name such as localhost needs one usable address, and none that is busy."""
    addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    errors = []
    for family, *_, address in addresses:
        try:
            socket.create_server(address, family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise
            errors.append(error)
    if len(errors) == len(addresses):
        raise errors[0]


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """viser prints a banner and a farewell, whatever `verbose` says."""
    console = rich.get_console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet
