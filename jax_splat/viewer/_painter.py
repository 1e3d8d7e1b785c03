"""The thread that draws for every tab in turn, and only when something has changed."""

import dataclasses
import threading
import time
import warnings
import weakref
from collections.abc import Callable

import viser

import jax_splat as js
from jax_splat.viewer._frames import SIZES, Programs, Shot, Style
from jax_splat.viewer._mirror import Mirror
from jax_splat.viewer._pace import Pace
from jax_splat.viewer._panel import Panel
from jax_splat.viewer._stage import Stage
from jax_splat.viewer._tab import Tab

# A camera that has not moved for this long gets its frame at full size.
_STILL_SECONDS = 0.2
_POLL_SECONDS = 0.05
# After drawing a new scene, the device is left to the trainer this many times as long.
_REST_FACTOR, _MAX_REST_SECONDS = 4, 2.0


@dataclasses.dataclass
class _Canvas:
    """A tab, and what was last drawn for it."""

    tab: Tab
    pace: Pace = dataclasses.field(default_factory=Pace)
    shot: Shot | None = None
    # Weak, so that an old copy's memory is free as soon as a new one is made.
    scene: Callable[[], js.Gaussians | None] = lambda: None
    level: int = -1


class Painter:
    def __init__(
        self, server: viser.ViserServer, mirror: Mirror, stage: Stage, style: Style, panel: Panel
    ) -> None:
        self._mirror, self._stage, self._style, self._panel = mirror, stage, style, panel
        self._canvases: dict[int, _Canvas] = {}
        self._changed = threading.Event()
        self._is_stopped = False
        self._rest_until = 0.0
        self._programs = Programs(mirror.scene, style, self.wake)

        opening, camera = stage.opening, server.initial_camera
        camera.up, camera.fov = opening.up, opening.fov(aspect=float("inf"))
        camera.position, camera.look_at = stage.to_page(opening.eye), stage.to_page(opening.target)
        server.on_client_connect(self._on_connect)
        server.on_client_disconnect(self._on_disconnect)
        self._thread = threading.Thread(target=self._run, name="jax-splat-viewer", daemon=True)
        self._thread.start()

    def wants_scene(self) -> bool:
        """Whether a tab is open that has drawn the present copy and could show a newer one."""
        scene = self._mirror.scene
        has_drawn = any(canvas.scene() is scene for canvas in list(self._canvases.values()))
        return has_drawn and time.monotonic() >= self._rest_until

    def wake(self) -> None:
        if self._canvases:
            self._changed.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._changed.set()
        self._thread.join()
        self._programs.stop()
        self._canvases.clear()

    async def _on_connect(self, client: viser.ClientHandle) -> None:
        self._canvases[client.client_id] = _Canvas(Tab(client, self._stage, self.wake))
        self.wake()

    async def _on_disconnect(self, client: viser.ClientHandle) -> None:
        self._canvases.pop(client.client_id, None)

    def _run(self) -> None:
        while not self._is_stopped:
            self._changed.wait(_POLL_SECONDS if self._canvases else None)
            self._changed.clear()
            for canvas in list(self._canvases.values()):
                if self._is_stopped:
                    return
                try:
                    self._mirror.catch_up()
                    self._paint(canvas)
                    self._panel.refresh()
                # Such as running out of memory at one size. Training and other frames go on.
                except Exception as error:
                    canvas.tab.say(f"Could not draw: {error}")
                    warnings.warn(f"the viewer could not draw: {error}", stacklevel=1)

    def _paint(self, canvas: _Canvas) -> None:
        tab, scene = canvas.tab, self._mirror.scene
        shot = tab.shot
        if shot is None:
            return
        if not self._programs.suit(scene):
            self._programs.stop()
            self._programs = Programs(scene, self._style, self.wake)
        start = time.monotonic()
        is_moving = start - tab.moved_at < _STILL_SECONDS and not tab.wants_screenshot
        wanted = min(shot.level, canvas.pace.level) if is_moving else shot.level
        level = self._programs.largest_ready(wanted, shot.mode)
        if level is None:
            return
        is_final, is_new_scene = level == shot.level, canvas.scene() is not scene
        is_screenshot = tab.wants_screenshot and is_final
        if not (is_new_scene or shot is not canvas.shot or level > canvas.level or is_screenshot):
            return
        # Noted first, so that a frame that fails is not tried again and again.
        canvas.shot, canvas.scene, canvas.level = shot, weakref.ref(scene), level
        if is_new_scene:
            self._rest_until = start + _MAX_REST_SECONDS
        if is_screenshot:
            tab.wants_screenshot = False
        frame = self._programs.draw(scene, shot, level)
        tab.show(frame, is_final=is_final)
        end = time.monotonic()
        canvas.pace.record(level, end - start)
        if is_new_scene:
            self._rest_until = end + min(_REST_FACTOR * (end - start), _MAX_REST_SECONDS)
        width, height = SIZES[level]
        tab.say(f"{width}×{height} in {1000 * (end - start):,.0f} ms")
        if is_screenshot:
            tab.send_screenshot(frame, shot)
