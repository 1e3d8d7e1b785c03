"""What the viewer needs of one tab's page, and viser has no public call for."""

import json
from collections.abc import Callable
from importlib import resources

import viser
from viser._messages import Message, RunJavascriptMessage, ScenePointerMessage

from jax_splat._base.text import printable
from jax_splat._geometry.framing import Vector


class Page:
    def __init__(self, client: viser.ClientHandle) -> None:
        self._client, self._send = client, client._websock_connection.queue_message
        script = resources.files("jax_splat.viewer").joinpath("page.js").read_text("utf-8")
        self._send(RunJavascriptMessage(script))

    def announce(self, text: str) -> None:
        """It stays readable once the server has gone, when viser dims its panel."""
        self._send(RunJavascriptMessage(f"jaxSplat.say({json.dumps(printable(text))})"))
        self._client.flush()

    def on_double_click(self, callback: Callable[[tuple[float, float]], None]) -> None:
        """`callback` gets the pointer's place, from 0 to 1 across and down the canvas."""
        self._client._websock_connection.register_handler(
            ScenePointerMessage, lambda _, message: callback(message.screen_pos[0])
        )

    def set_reset_view(self, eye: Vector, target: Vector, up: Vector) -> None:
        """`ViserServer.initial_camera` would set it for every tab."""
        camera = viser.InitialCameraConfig(self._send_apart)
        camera.position, camera.look_at, camera.up = eye, target, up

    def _send_apart(self, message: Message) -> None:
        """Or viser would drop a waiting message of the same type, which moves the camera."""
        vars(message)["_cached_redundancy_key"] = f"initial {type(message).__name__}"
        self._send(message)
