"""One browser tab: its camera, its own controls, and what it asks to see."""

import io
import math
import time
from collections.abc import Callable

import numpy as np
import viser
from jaxtyping import UInt8
from PIL import Image
from viser.transforms import SO3

from jax_splat._base.text import printable
from jax_splat._geometry.framing import Vector
from jax_splat.viewer._frames import MODES, FrameRequest
from jax_splat.viewer._page import Page
from jax_splat.viewer._panel import paragraph
from jax_splat.viewer._scene_controls import AT_PHOTO, SceneControls, Viewpoint

_NO_PHOTO = "None"
_MAX_SCREENSHOT_SIDE = 4096


class Tab:
    """Calls `on_change` when `request`, `wants_screenshot` or `double_click` changes.

    The handlers that are coroutines run on viser's event loop, in the order of the page's messages.
    """

    def __init__(
        self, client: viser.ClientHandle, controls: SceneControls, on_change: Callable[[], None]
    ) -> None:
        self._client, self._controls, self._on_change = client, controls, on_change
        self.page = Page(client)
        self.request: FrameRequest | None = None
        self.moved_at = -math.inf
        self.wants_screenshot = False
        self.double_click: tuple[float, float] | None = None
        self._camera_state: tuple[float, ...] = ()
        self._photo_index: int | None = None
        self._photo_eye, self._is_at_photo = None, False
        # Where Reset View leads, as long as that is the first photo.
        self._first_eye = None

        gui = client.gui
        self._mode = gui.add_dropdown("Show", MODES, order=10)
        self._mode.on_update(self._on_mode)
        self._up = gui.add_dropdown("Up", list(controls.ups), initial_value=controls.up, order=11)
        self._up.on_update(self._on_up)
        # Numbered, since a list that holds a name twice breaks the page.
        self._names = [f"{n}. {printable(view.name)}" for n, view in enumerate(controls.views, 1)]
        has_photos = bool(self._names)
        self._photo = gui.add_dropdown(
            "Photo", [_NO_PHOTO, *self._names], visible=has_photos, order=12
        )
        if controls.opens_on_photo:
            self._photo.value, self._photo_index = self._names[0], 0
            self._photo_eye = self._first_eye = controls.to_page(controls.opening.eye)
            # A slow page reports a camera of viser's own before it takes up ours.
            self._is_at_photo = self._is_at(self._photo_eye)
        self._photo.on_update(self._on_photo)
        self._step = gui.add_button_group(
            "Go to", ["Previous", "Next"], visible=has_photos, order=13
        )
        self._step.on_click(self._on_step)
        gui.add_button("Frame the scene", order=14).on_click(self._frame_scene)
        gui.add_button("Save screenshot", order=15).on_click(self._on_screenshot)
        self._status = gui.add_html(paragraph("Starting…"), order=16)

        self._read_camera()
        if self.request is not None:
            client.camera.fov = controls.opening.fov(client.camera.aspect)
        client.camera.on_update(self._on_camera)
        self.page.on_double_click(self._on_double_click)

    def show(self, frame: UInt8[np.ndarray, "H W 3"], *, is_final: bool) -> None:
        quality = 95 if is_final else 80
        self._client.scene.set_background_image(frame, "jpeg", jpeg_quality=quality)
        self._client.flush()

    def say(self, status: str) -> None:
        self._status.content = paragraph(status, "opacity: 0.7")

    def send_screenshot(self, frame: UInt8[np.ndarray, "H W 3"], request: FrameRequest) -> None:
        shrink = max(1, max(request.width, request.height) / _MAX_SCREENSHOT_SIDE)
        size = math.ceil(request.width / shrink), math.ceil(request.height / shrink)
        file = io.BytesIO()
        Image.fromarray(frame).resize(size, Image.Resampling.LANCZOS).save(file, "PNG")
        name = f"jax-splat-{request.mode.lower()}-{time.strftime('%Y%m%d-%H%M%S')}.png"
        self._client.send_file_download(name, file.getvalue(), save_immediately=True)

    def orbit_around(self, point: Vector) -> None:
        """The camera stays where it is, and turns to face the point."""
        self._photo_eye, self._photo.value = None, _NO_PHOTO
        self._client.camera.look_at = self._controls.to_page(point)

    def _read_camera(self) -> None:
        camera = self._client.camera
        width, height = camera.image_width, camera.image_height
        state = (*camera.wxyz, *camera.position, camera.fov, width, height)
        # A window may be dragged down to nothing.
        if state == self._camera_state or min(width, height) < 1 or not np.isfinite(state).all():
            return
        self._camera_state = state
        pose = np.eye(4)
        pose[:3, :3] = SO3(camera.wxyz).as_matrix().T
        pose[:3, 3] = -pose[:3, :3] @ self._controls.from_page(camera.position)
        self.moved_at = time.monotonic()
        photo = self._controls.lens_at(pose)
        self.request = FrameRequest(pose, camera.fov, width, height, self._mode.value, photo)
        self._on_change()

    def _is_at(self, eye: Vector) -> bool:
        return math.dist(self._client.camera.position, eye) < AT_PHOTO

    async def _on_camera(self, _: object) -> None:
        self._read_camera()
        faces_as_photo = self.request is not None and self.request.photo is not None
        if self._photo_eye is not None:
            was_at_photo, self._is_at_photo = self._is_at_photo, self._is_at(self._photo_eye)
            # The list sends nothing for the entry it shows, so clear it to allow the way back.
            if was_at_photo and not self._is_at_photo:
                self._photo_eye, self._photo.value = None, _NO_PHOTO
        elif self._first_eye is not None and self._is_at(self._first_eye) and faces_as_photo:
            self._photo.value = self._names[0]

    def _on_double_click(self, pointer: tuple[float, float]) -> None:
        self.double_click = pointer
        self._on_change()

    async def _on_mode(self, _: object) -> None:
        if self.request is not None:
            self.request = self.request._replace(mode=self._mode.value)
            self._on_change()

    async def _on_photo(self, _: object) -> None:
        if self._photo.value in self._names:
            self._photo_index = self._names.index(self._photo.value)
            viewpoint = self._controls.photo(self._photo_index, self._controls.ups[self._up.value])
            self._photo_eye = self._controls.to_page(viewpoint.eye)
            self._is_at_photo = self._is_at(self._photo_eye)
            self._go_to(viewpoint)

    async def _on_step(self, _: object) -> None:
        step = 1 if self._step.value == "Next" else -1
        index = min(step, 0) if self._photo_index is None else self._photo_index + step
        self._photo.value = self._names[index % len(self._names)]

    async def _on_screenshot(self, _: object) -> None:
        self.wants_screenshot = True
        self._on_change()

    def _on_up(self, _: object) -> None:
        viewpoint, to_page = self._overview(), self._controls.to_page
        self._first_eye = None
        self.page.set_reset_view(to_page(viewpoint.eye), to_page(viewpoint.target), viewpoint.up)
        self._go_to(viewpoint)

    def _frame_scene(self, _: object) -> None:
        self._go_to(self._overview())

    def _overview(self) -> Viewpoint:
        """For a worker thread, since it waits for the device."""
        return self._controls.overview(self._controls.ups[self._up.value])

    def _go_to(self, viewpoint: Viewpoint) -> None:
        camera = self._client.camera
        with self._client.atomic():
            camera.up_direction = viewpoint.up
            camera.position = self._controls.to_page(viewpoint.eye)
            camera.look_at = self._controls.to_page(viewpoint.target)
            if self.request is not None:
                camera.fov = viewpoint.fov(self.request.width / self.request.height)
