"""Uses the viewer's page as a person would."""

import io
import time

import numpy as np
from PIL import Image

# Spent only when a test is about to fail.
PATIENCE_SECONDS = 90
WIDTH, HEIGHT = 620, 390
ONLY_CANVAS = "* { visibility: hidden !important } canvas { visibility: visible !important }"
SLOW_DRAG = """async () => {
    for (let frame = 0; frame < 24; frame++) {
        const move = { clientX: 60 + frame, clientY: 300, buttons: 1, pointerType: "mouse" };
        document.dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, ...move }));
        await new Promise(requestAnimationFrame);
        for (const start = performance.now(); performance.now() < start + 130; );
    }
}"""


def eventually(check):
    """Repeats `check` until its assertions hold."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def is_like(picture, wanted):
    """Within what JPEG and resampling do to smooth blobs. A shift of 3 pixels is past it."""
    return picture.shape == wanted.shape and np.quantile(np.abs(picture - wanted), 0.995) < 0.05


class Page:
    def __init__(self, tab, url):
        self.tab = tab
        self.resize(WIDTH, HEIGHT)
        tab.goto(url)
        self.wait_until_ready()

    def wait_until_ready(self):
        self.button("Save screenshot").wait_for()
        # The notice about WebGL in software would cover the controls.
        self.tab.add_style_tag(content=".mantine-Notifications-root { display: none }")

    def resize(self, width, height):
        self.tab.set_viewport_size({"width": width, "height": height})

    def button(self, name):
        return self.tab.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.tab.locator("input").and_(self.tab.get_by_label(label, exact=True))

    def choose(self, label, option):
        self.field(label).click()
        self.tab.get_by_role("option", name=option, exact=True).click()

    def drag(self):
        self.tab.mouse.move(60, 300)
        self.tab.mouse.down()
        self.tab.mouse.move(120, 320, steps=3)
        self.tab.mouse.up()

    def drag_slowly(self):
        """For the dozen slow frames in a row after which viser would shrink its canvas."""
        self.tab.mouse.move(60, 300)
        self.tab.mouse.down()
        self.tab.evaluate(SLOW_DRAG)
        self.tab.mouse.up()
        self.drag()

    def has(self, label, value):
        def check():
            assert self.field(label).input_value() == value

        eventually(check)

    def reset_view(self):
        self.tab.locator(".tabler-icon-adjustments").click()
        self.button("Reset View").click()
        self.tab.locator(".tabler-icon-arrow-back").click()

    def picture(self):
        with Image.open(io.BytesIO(self.tab.screenshot(style=ONLY_CANVAS))) as image:
            return np.asarray(image.convert("RGB")) / 255

    def shows(self, wanted):
        def check():
            assert is_like(self.picture(), wanted)

        eventually(check)

    def leaves(self, old):
        """Waits for a picture that is neither `old` nor blank."""

        def check():
            picture = self.picture()
            assert np.abs(picture - old).max() > 0.4 and picture.std(axis=(0, 1)).max() > 0.05

        eventually(check)
