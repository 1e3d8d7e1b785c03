"""The thread that draws for every tab in turn, and only when something has changed."""

import dataclasses
import threading
import time
import warnings
import weakref
from collections.abc import Callable

import viser

import jax_splat as js
from jax_splat.viewer._frames import SIZES, FrameRequest, Programs, Style
from jax_splat.viewer._panel import Panel
from jax_splat.viewer._resolution import AdaptiveResolution
from jax_splat.viewer._scene_controls import SceneControls
from jax_splat.viewer._snapshot import Snapshot
from jax_splat.viewer._surface import surface_under
from jax_splat.viewer._tab import Tab

# A camera that has not moved for this long gets its frame at full size.
_STILL_SECONDS = 0.2
_POLL_SECONDS = 0.05
# viser drops what it has not sent when it stops, and does not tell when it has sent it.
_SENDING_SECONDS = 0.3
# After drawing a new scene, the device is left to the trainer this many times as long.
_REST_FACTOR, _MAX_REST_SECONDS = 4, 2.0


@dataclasses.dataclass
class _TabState:
    """A tab, and what was last drawn for it."""

    tab: Tab
    resolution: AdaptiveResolution = dataclasses.field(default_factory=AdaptiveResolution)
    request: FrameRequest | None = None
    # Weak, so that an old copy's memory is free as soon as a new one is made.
    scene: Callable[[], js.Gaussians | None] = lambda: None
    level: int = -1


class RenderThread:
    def __init__(
        self,
        server: viser.ViserServer,
        snapshot: Snapshot,
        controls: SceneControls,
        style: Style,
        panel: Panel,
    ) -> None:
        self._snapshot, self._controls, self._style, self._panel = snapshot, controls, style, panel
        self._tabs: dict[int, _TabState] = {}
        self._changed = threading.Event()
        self._is_stopped = False
        self._rest_until = 0.0
        self._programs = Programs(snapshot.scene, style, self.wake)

        opening, camera = controls.opening, server.initial_camera
        camera.up, camera.fov = opening.up, opening.fov(aspect=float("inf"))
        camera.position, camera.look_at = (
            controls.to_page(opening.eye),
            controls.to_page(opening.target),
        )
        server.on_client_connect(self._on_connect)
        server.on_client_disconnect(self._on_disconnect)
        self._thread = threading.Thread(target=self._run, name="jax-splat-viewer", daemon=True)
        self._thread.start()

    def wants_scene(self) -> bool:
        """Whether a tab is open that has drawn the present copy and could show a newer one."""
        scene = self._snapshot.scene
        has_drawn = any(state.scene() is scene for state in list(self._tabs.values()))
        return has_drawn and time.monotonic() >= self._rest_until

    def wake(self) -> None:
        if self._tabs:
            self._changed.set()

    def stop(self, farewell: str) -> None:
        self._is_stopped = True
        self._changed.set()
        self._thread.join()
        if states := list(self._tabs.values()):
            self._panel.close()
            for state in states:
                state.tab.page.announce(farewell)
            time.sleep(_SENDING_SECONDS)
        self._programs.stop()
        self._tabs.clear()

    async def _on_connect(self, client: viser.ClientHandle) -> None:
        self._tabs[client.client_id] = _TabState(Tab(client, self._controls, self.wake))
        self.wake()

    async def _on_disconnect(self, client: viser.ClientHandle) -> None:
        self._tabs.pop(client.client_id, None)

    def _run(self) -> None:
        while not self._is_stopped:
            self._changed.wait(_POLL_SECONDS if self._tabs else None)
            self._changed.clear()
            for state in list(self._tabs.values()):
                if self._is_stopped:
                    return
                try:
                    self._snapshot.catch_up()
                    self._follow_double_click(state.tab)
                    self._draw(state)
                    self._panel.refresh()
                # Such as running out of memory at one size. Training and other frames go on.
                except Exception as error:
                    state.tab.say(f"Could not draw: {error}")
                    warnings.warn(f"the viewer could not draw: {error}", stacklevel=1)

    def _follow_double_click(self, tab: Tab) -> None:
        if tab.double_click is None or tab.request is None:
            return
        pointer, tab.double_click = tab.double_click, None
        point = surface_under(self._snapshot.scene, tab.request, pointer, self._style.options)
        if point is not None:
            tab.orbit_around(point)

    def _draw(self, state: _TabState) -> None:
        tab, scene = state.tab, self._snapshot.scene
        request = tab.request
        if request is None:
            return
        if not self._programs.suit(scene):
            self._programs.stop()
            self._programs = Programs(scene, self._style, self.wake)
        start = time.monotonic()
        is_moving = start - tab.moved_at < _STILL_SECONDS and not tab.wants_screenshot
        wanted = min(request.level, state.resolution.level) if is_moving else request.level
        level = self._programs.largest_ready(wanted, request)
        if level is None:
            return
        is_final, is_new_scene = level == request.level, state.scene() is not scene
        is_screenshot = tab.wants_screenshot and is_final
        if not (
            is_new_scene or request is not state.request or level > state.level or is_screenshot
        ):
            return
        # Noted first, so that a frame that fails is not tried again and again.
        state.request, state.scene, state.level = request, weakref.ref(scene), level
        if is_new_scene:
            self._rest_until = start + _MAX_REST_SECONDS
        if is_screenshot:
            tab.wants_screenshot = False
        frame = self._programs.draw(scene, request, level)
        tab.show(frame, is_final=is_final)
        end = time.monotonic()
        state.resolution.record(level, end - start)
        if is_new_scene:
            self._rest_until = end + min(_REST_FACTOR * (end - start), _MAX_REST_SECONDS)
        width, height = SIZES[level]
        tab.say(f"{width}×{height} in {1000 * (end - start):,.0f} ms")
        if is_screenshot:
            tab.send_screenshot(frame, request)
