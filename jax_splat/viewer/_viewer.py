"""The viewer as a program sees it: start, update, pause and close."""

import atexit
import contextlib
import dataclasses
import importlib.util
from collections.abc import Sequence
from typing import Self, SupportsFloat, SupportsInt

from jaxtyping import ArrayLike, Float

import jax_splat as js
from jax_splat._geometry.framing import Axis, reaching
from jax_splat.viewer._frames import Style, check_drawable
from jax_splat.viewer._scene_controls import SceneControls
from jax_splat.viewer._snapshot import Snapshot

_DEFAULT_OPTIONS = js.Options()


class Viewer:
    """Serves a page that shows `scene`, from threads of its own, until it is closed.

    It draws from a copy, so the caller may donate a scene's buffers at any time.

    Args:
        capture: Offers its cameras as viewpoints, each with its own lens. It must be in the
            scene's coordinates.
        up: "x", "-x", "y", "-y", "z" or "-z". By default it follows the capture's cameras, and
            without a capture it is "-y".
        title: Shown as plain text above the controls.
        host: The address to listen on. Whoever can reach it can see the scene and pause.
        port: If it is busy, the next free one is taken, with a warning. 0 takes any free port.

    Attributes:
        url: Where to point a browser.
        farewell: What the open tabs say once the viewer has closed, as plain text.
    """

    url: str
    farewell: str = "The viewer has closed. Reload this page once it runs again."

    def __init__(
        self,
        scene: js.Gaussians,
        *,
        capture: "js.io.Capture | None" = None,
        options: js.Options = _DEFAULT_OPTIONS,
        background: Float[ArrayLike, "3"] | Sequence[float] = (0, 0, 0),
        up: Axis | None = None,
        title: str = "",
        host: str = "127.0.0.1",
        port: int = 8080,
    ) -> None:
        check_installed()
        from jax_splat.viewer._panel import Panel
        from jax_splat.viewer._render_thread import RenderThread
        from jax_splat.viewer._server import Server

        check_drawable(scene)
        self._snapshot = Snapshot(scene)
        controls = SceneControls(self._snapshot, capture, up)
        if capture is not None and capture.needs_radial:
            options = dataclasses.replace(options, radial=True)
        style = Style.checked(background, reaching(options, controls.distance))
        with contextlib.ExitStack() as stack:
            server = Server(host, port)
            stack.callback(server.stop)
            self._panel = Panel(server, title)
            self._render_thread = RenderThread(server, self._snapshot, controls, style, self._panel)
            stack.callback(lambda: self._render_thread.stop(self.farewell))
            self._cleanup = stack.pop_all()
        self.url = server.url
        # A thread that is inside XLA when the interpreter ends takes the process down.
        atexit.register(self.close)

    @property
    def paused(self) -> bool:
        """Whether the page asks training to wait. Waiting is up to the caller."""
        return self._panel.paused

    def update(
        self,
        scene: js.Gaussians,
        *,
        step: SupportsInt | None = None,
        steps: SupportsInt | None = None,
        loss: SupportsFloat | None = None,
    ) -> None:
        """Offers a newer scene, and makes the page show progress and a pause button.

        The scene is copied only if a tab is open and has drawn the last copy. A call with the
        `step` of that copy counts as the same scene.
        """
        check_drawable(scene)
        self._panel.report(step, steps, loss)
        self._snapshot.offer(scene, step, is_wanted=self._render_thread.wants_scene())
        self._render_thread.wake()

    def close(self) -> None:
        """Stops drawing and frees the port. Closing twice does no harm."""
        self._cleanup.close()
        atexit.unregister(self.close)
        self._panel.paused = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_installed() -> None:
    """Raises the ImportError that `Viewer` would, for a caller with slow work to do first."""
    if importlib.util.find_spec("viser") is None:
        raise ImportError(
            'the viewer needs viser: run pip install ".[viewer]" in jax-splat\'s source folder.'
        )
