"""The controls that all tabs share: the title, training's progress and the pause button."""

import contextlib
import html
from typing import SupportsFloat, SupportsInt

import viser

from jax_splat._base.text import printable

_Report = tuple[SupportsInt | None, SupportsInt | None, SupportsFloat | None]


class Panel:
    def __init__(self, server: viser.ViserServer, title: str) -> None:
        self.paused = False
        self._report: _Report | None = None
        self._shown: _Report | None = None
        gui = self._gui = server.gui
        gui.add_html(paragraph(title, "font-weight: 600"), visible=bool(title), order=0)
        self._text = gui.add_html("", visible=False, order=1)
        self._bar = gui.add_progress_bar(0, visible=False, order=2)
        self._button = gui.add_button("Pause", visible=False, order=3)
        self._button.on_click(self._toggle)

    def report(
        self, step: SupportsInt | None, steps: SupportsInt | None, loss: SupportsFloat | None
    ) -> None:
        """Only takes note, since reading a value from the device would make the trainer wait."""
        self._report = step, steps, loss

    def refresh(self) -> None:
        report = self._report
        if report is None or report is self._shown:
            return
        self._shown = report
        self._button.visible = True
        step, steps, loss = report
        # A value whose buffer was donated cannot be read. The next report brings another.
        with contextlib.suppress(RuntimeError):
            parts = []
            if step is not None:
                total = "" if steps is None else f" of {int(steps):,}"
                parts.append(f"Step {int(step):,}{total}")
                if steps is not None and int(steps) > 0:
                    self._bar.value = min(max(100 * int(step) / int(steps), 0), 100)
                    self._bar.visible = True
            if loss is not None:
                parts.append(f"Loss {float(loss):.4g}")
            self._text.content = paragraph(" · ".join(parts))
            self._text.visible = bool(parts)

    def close(self) -> None:
        """The label takes the place of viser's claim that it is connecting."""
        self.refresh()
        self._button.visible = False
        self._gui.set_panel_label("Closed")

    async def _toggle(self, _: object) -> None:
        self.paused = not self.paused
        self._button.label = "Resume" if self.paused else "Pause"


def paragraph(text: str, style: str = "") -> str:
    """As HTML, since viser's markdown is MDX, which runs what it is given."""
    style = f"padding: 0 0.75em 0.5em; font-size: 0.875em; overflow-wrap: anywhere; {style}"
    return f'<div style="{style}">{html.escape(printable(text))}</div>'
