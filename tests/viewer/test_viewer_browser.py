"""The viewer's page, in Chromium."""

import math
import threading

import jax
import numpy as np
import pytest
from PIL import Image
from viewer_page import HEIGHT, WIDTH, eventually, is_like
from viewer_scene import BACKGROUND, COLORS, MEANS, NAMES, blobs, camera, rendering, write_capture

import jax_splat as js
from jax_splat.viewer._frames import SIZES, Programs
from jax_splat.viewer._resolution import AdaptiveResolution

TITLE = "<b>a</b> {2 * 3} *b* `c` [d](e) &lt;.ply"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return js.io.load_capture(write_capture(tmp_path_factory.mktemp("capture")))


@pytest.fixture(scope="module")
def viewer(browser, capture):
    with js.viewer.Viewer(
        blobs(), capture=capture, background=BACKGROUND, title=TITLE, port=0
    ) as v:
        yield v


@pytest.fixture
def own_viewer(browser, capture):
    with js.viewer.Viewer(blobs(), capture=capture, background=BACKGROUND, port=0) as viewer:
        yield viewer


def from_photo(photo, scene=None):
    return rendering(blobs() if scene is None else scene, camera(photo, WIDTH, HEIGHT))


def test_the_comparison_of_pictures_notices_a_flip_a_shift_and_a_stretch():
    picture = from_photo(0).image
    stretched = picture[:, (WIDTH / 2 + 0.95 * (np.arange(WIDTH) - WIDTH / 2)).astype(int)]
    for wrong in (picture[::-1], picture[:, ::-1], np.roll(picture, 3, axis=0), stretched):
        assert not is_like(wrong, picture)


class TestOneTab:
    @pytest.fixture
    def page(self, class_page):
        """As a new tab opens, which is how it is put back for the next test."""
        class_page.shows(from_photo(0).image)
        yield class_page
        if class_page.tab.viewport_size != {"width": WIDTH, "height": HEIGHT}:
            class_page.resize(WIDTH, HEIGHT)
        for number in (2, 1):  # The list sends nothing for the entry that it shows.
            class_page.choose("Photo", f"{number}. {NAMES[number - 1]}")

    def test_names_stay_text_and_nothing_offers_to_share_or_pause(self, page):
        page.tab.get_by_text(TITLE, exact=True).wait_for()
        page.field("Photo").click()
        page.tab.get_by_role("option", name="None").wait_for()
        options = page.tab.get_by_role("option").all_inner_texts()
        assert options == ["None", f"1. {NAMES[0]}", f"2. {NAMES[1]}"]
        assert page.tab.locator("img[src=x], b, em, a[href=e]").count() == 0
        assert page.tab.locator(".tabler-icon-adjustments").count() == 1
        assert page.tab.locator(".tabler-icon-share").count() == 0
        assert page.button("Pause").count() == 0
        page.tab.keyboard.press("Escape")

    def test_a_screenshot_is_a_png_of_the_window_even_after_a_slow_drag(self, page):
        wanted = from_photo(1).image
        page.drag_slowly()
        page.choose("Photo", f"2. {NAMES[1]}")
        page.shows(wanted)
        with page.tab.expect_download() as download:
            page.button("Save screenshot").click()
        assert download.value.suggested_filename.endswith(".png")
        with Image.open(download.value.path()) as image:
            assert image.format == "PNG"
            assert image.size == (WIDTH, HEIGHT)
            assert is_like(np.asarray(image) / 255, wanted)

    def test_a_photo_can_be_chosen_again_after_moving_away(self, page):
        wanted = from_photo(1).image
        page.choose("Photo", f"2. {NAMES[1]}")
        page.shows(wanted)
        page.drag()
        page.leaves(wanted)
        page.choose("Photo", f"2. {NAMES[1]}")
        page.shows(wanted)

    def test_a_double_click_moves_the_centre_of_the_orbit_to_the_surface(self, page):
        def is_centred():
            picture = page.picture()
            rows, columns = np.nonzero(picture[..., 0] - picture[..., 1:].max(axis=-1) > 0.6)
            assert (
                len(rows) and math.dist((columns.mean(), rows.mean()), (WIDTH / 2, HEIGHT / 2)) < 4
            )
            return picture

        page.tab.mouse.dblclick(*np.array(camera(0, WIDTH, HEIGHT).project(MEANS[0])).tolist())
        turned = eventually(is_centred)
        page.has("Photo", "None")
        page.drag()
        page.leaves(turned)
        eventually(is_centred)

    def test_slow_frames_are_small_while_moving_and_full_at_rest(self, page, monkeypatch):
        levels = []
        page.tab.get_by_text("640×400").wait_for()
        draw, record = Programs.draw, AdaptiveResolution.record
        monkeypatch.setattr(Programs, "draw", lambda *args: levels.append(args[-1]) or draw(*args))
        monkeypatch.setattr(
            AdaptiveResolution,
            "record",
            lambda resolution, level, _: record(resolution, level, 1.0),
        )

        def dropped():
            page.drag()
            assert SIZES.index((320, 200)) in levels

        def recovered():
            assert SIZES[levels[-1]] == (640, 400)

        eventually(dropped)
        eventually(recovered)

    def test_a_frame_that_fails_is_reported_and_the_next_is_drawn(self, page, monkeypatch):
        def fail(*_):
            raise RuntimeError("<out of memory>")

        with pytest.warns(UserWarning, match="could not draw"), monkeypatch.context() as patch:
            patch.setattr(Programs, "draw", fail)
            page.choose("Show", "Depth")
            page.tab.get_by_text("Could not draw: <out of memory>").wait_for()
        page.choose("Show", "Colour")
        page.shows(from_photo(0).image)

    def test_each_tab_has_its_own_camera_and_mode(self, page, viewer, open_page):
        first, second = page, open_page(viewer.url)
        second.choose("Photo", f"2. {NAMES[1]}")
        second.choose("Show", "Alpha")
        second.shows(np.repeat(from_photo(1).alpha[..., None], 3, axis=-1))
        first.shows(from_photo(0).image)
        second.tab.close()
        first.button("Next").click()
        first.shows(from_photo(1).image)

    def test_the_picture_follows_a_drag_and_survives_a_reload(self, page):
        opening = from_photo(0).image
        page.drag()
        page.leaves(opening)
        page.has("Photo", "None")
        page.reset_view()
        page.has("Photo", f"1. {NAMES[0]}")
        page.drag()
        page.has("Photo", "None")
        page.tab.reload()
        page.shows(opening)
        page.has("Photo", f"1. {NAMES[0]}")

    def test_a_window_of_any_shape_shows_the_whole_photo_unstretched(self, page):
        page.resize(1000, 220)
        page.shows(rendering(blobs(), camera(0, 1000, 220)).image)
        page.resize(600, 800)
        page.tab.reload()
        # The square photo spans the window's width.
        fov = 2 * math.degrees(math.atan(math.tan(math.radians(20)) * 800 / 600))
        page.shows(rendering(blobs(), camera(0, 600, 800, fov)).image)


def test_the_chosen_axis_points_up_and_the_scene_is_framed(browser, open_page):
    # Red, green and blue on the positive axes and grey on the negative, all tiny and far away.
    means = 1e-3 * np.concatenate([np.eye(3), -np.eye(3)]) + 0.5
    colors = np.concatenate([np.eye(3), np.full((3, 3), 0.4)])
    quats = np.tile([1.0, 0, 0, 0], (6, 1))
    scene = js.Gaussians.from_activated(means, np.full((6, 3), 1e-4), quats, np.ones(6), colors)

    def has_blob_at(channel, low, high):
        picture = page.picture()
        rows, columns = np.nonzero(picture[..., channel] - picture[..., channel - 1] > 0.5)
        assert len(rows) and low < rows.mean() / HEIGHT < high
        assert abs(columns.mean() / WIDTH - 0.5) < 0.05
        assert max(picture[[0, -1]].max(), picture[:, [0, -1]].max()) < 0.05

    with js.viewer.Viewer(scene, port=0) as viewer:
        page = open_page(viewer.url)
        eventually(lambda: has_blob_at(1, 0.75, 1))
        page.choose("Up", "y")
        eventually(lambda: has_blob_at(1, 0, 0.25))
        page.choose("Up", "z")
        eventually(lambda: has_blob_at(2, 0, 0.25))
        framed = page.picture()
        page.drag()
        page.leaves(framed)
        page.button("Frame the scene").click()
        eventually(lambda: has_blob_at(2, 0, 0.25))
        page.drag()
        page.leaves(framed)
        page.reset_view()
        page.shows(framed)


def test_training_shows_its_scene_step_and_loss_and_can_pause(own_viewer, open_page):
    viewer, stop, step, last = own_viewer, threading.Event(), 0, blobs(COLORS[::-1])
    finished = jax.tree.map(np.array, last)
    train = jax.jit(lambda scene: jax.tree.map(lambda x: x * 1, scene), donate_argnums=0)

    def trainer():
        nonlocal step, last
        while not stop.wait(0.02):
            viewer.update(last, step=step, steps=10**6, loss=np.float32(0.125))
            if not viewer.paused:
                step, last = step + 1, train(last)

    thread = threading.Thread(target=trainer)
    thread.start()
    try:
        page = open_page(viewer.url)
        page.shows(from_photo(0, finished).image)
        page.button("Pause").click()
        page.button("Resume").wait_for()
        assert viewer.paused
        page.tab.close()

        # A scene that arrives with no one watching, and is then only repeated.
        step, last = 123_456, blobs(COLORS[[1, 2, 3, 0]])
        page = open_page(viewer.url)
        page.tab.get_by_text("Step 123,456 of 1,000,000 · Loss 0.125").wait_for()
        page.shows(from_photo(0, last).image)
        page.button("Resume").click()
        page.button("Pause").wait_for()
        assert not viewer.paused
    finally:
        stop.set()
        thread.join()


def test_a_last_update_with_no_one_watching_shows_later_even_at_a_new_size(own_viewer, open_page):
    grown = js.concatenate([blobs(), blobs(COLORS[::-1], shift=0.4)])
    own_viewer.update(grown)
    open_page(own_viewer.url).shows(from_photo(0, grown).image)


def test_a_tab_says_why_the_server_has_gone_and_finds_the_next(own_viewer, open_page, monkeypatch):
    page, port = open_page(own_viewer.url), int(own_viewer.url.rpartition(":")[2])
    own_viewer.farewell = 'It is over"); <b>at 30 dB</b>'
    own_viewer.close()
    page.tab.get_by_text(own_viewer.farewell, exact=True).wait_for()
    page.tab.get_by_text("Closed", exact=True).wait_for()

    # As Chromium holds sockets back after half a minute of failures, until the page is reloaded.
    for worker in page.tab.workers:
        worker.evaluate("self.WebSocket = class { close() {} }; 0")
    with js.viewer.Viewer(blobs(), title="The next", port=port):
        page.tab.get_by_text("The next").wait_for()
        page.wait_until_ready()
        assert page.tab.get_by_text("It is over").count() == 0
        monkeypatch.setattr(
            "jax_splat.viewer._page.Page.announce", lambda *_: None
        )  # As if it were killed.
    page.tab.get_by_text("does not answer. Reload this page").wait_for()
