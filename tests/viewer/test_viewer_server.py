"""Starting and stopping a viewer, from Python and from the command line."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import urllib.request

import jax
import numpy as np
import pytest
from viewer_page import HEIGHT, PATIENCE_SECONDS, WIDTH
from viewer_scene import blobs, camera, rendering, write_capture

import jax_splat as js
from jax_splat.cli import main


def port_of(viewer):
    return int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)", viewer.url)[1])


def serves_a_page(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return b"<html" in reply.read()


def test_it_listens_on_loopback_in_silence_and_leaves_nothing_behind(with_viser, capsys):
    with js.viewer.Viewer(blobs(), port=0) as viewer:
        assert serves_a_page(viewer.url)
        if sys.platform == "linux":
            with open("/proc/net/tcp") as table:
                assert f"0100007F:{port_of(viewer):04X} 00000000:0000 0A" in table.read()
    viewer.close()
    socket.create_server(("127.0.0.1", port_of(viewer))).close()
    names = [thread.name for thread in threading.enumerate()]
    assert not any(name.startswith(("jax-splat-viewer", "jax-splat-compile")) for name in names)
    assert capsys.readouterr().out == ""


def test_a_busy_port_gives_a_warning_that_names_the_one_in_use(with_viser):
    with socket.create_server(("127.0.0.1", 0)) as other:
        busy = other.getsockname()[1]
        with pytest.warns(UserWarning) as caught, js.viewer.Viewer(blobs(), port=busy) as viewer:
            assert serves_a_page(viewer.url)
    message = f"port {busy} is busy, so the viewer is on port {port_of(viewer)}."
    assert message in [str(warning.message) for warning in caught]


def test_an_address_that_cannot_be_used_is_an_error_and_not_a_hang(with_viser, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(OSError, match=r"cannot listen on '127.0.0.1', port 0 .*Permission denied"):
        js.viewer.Viewer(blobs(), port=0)


def test_a_request_to_share_opens_no_tunnel(with_viser, monkeypatch):
    from jax_splat.viewer._server import Server

    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *_: pytest.fail("opened a tunnel"))
    server = Server("127.0.0.1", 0)
    try:
        assert server.request_share_url() is None
    finally:
        server.stop()


def test_update_does_not_touch_the_device_while_no_one_watches(with_viser):
    with js.viewer.Viewer(blobs(), port=0) as viewer:
        scene, loss = blobs(), jax.numpy.ones(())
        # Any use of their values would raise.
        for array in (*jax.tree.leaves(scene), loss):
            array.delete()
        viewer.update(scene, step=1, steps=2, loss=loss)
        assert not viewer.paused


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(port=70_000), "port is 70000"),
        (dict(host=""), "host is ''"),
        (dict(up="+y"), "up is '\\+y'"),
        (dict(background=(1, 1)), "background is"),
        (dict(scene=lambda: blobs(np.ones((4, 5)))), "5 channels"),
        (dict(scene=lambda: js.stack([blobs(), blobs()])), "pass one scene"),
    ],
)
def test_bad_arguments_are_named(with_viser, arguments, message):
    arguments = {"scene": blobs, "port": 0} | arguments
    with pytest.raises(ValueError, match=message):
        js.viewer.Viewer(arguments.pop("scene")(), **arguments)


def test_without_viser_view_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "viser", None)
    assert main(["view", "a.ply"]) == 1
    assert 'pip install ".[viewer]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--background", "transparent"], "cannot be transparent"),
        (["--capture", "nowhere"], "nowhere does not exist"),
        (["--port", "-1"], "port is -1"),
    ],
)
def test_the_command_explains_bad_flags(with_viser, tmp_path, capsys, flags, message):
    js.io.save(tmp_path / "a.ply", blobs())
    assert main(["view", str(tmp_path / "a.ply"), *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("flags", "wanted"), [([], True), (["--no-antialias"], False)])
def test_the_command_antialiases_as_the_file_says(with_viser, tmp_path, monkeypatch, flags, wanted):
    def interrupt(_, *, options, **__):
        assert options.antialias == wanted
        raise KeyboardInterrupt

    js.io.save(tmp_path / "a.ply", blobs(), antialias=True)
    monkeypatch.setattr(js.viewer, "Viewer", interrupt)
    assert main(["view", str(tmp_path / "a.ply"), *flags]) == 130


@pytest.mark.parametrize(("flags", "wanted"), [([], "surfel"), (["--footprint", "ray"], "ray")])
def test_the_command_takes_the_file_s_footprint(with_viser, tmp_path, monkeypatch, flags, wanted):
    def interrupt(_, *, options, **__):
        assert options.footprint == wanted
        raise KeyboardInterrupt

    js.io.save(tmp_path / "a.ply", blobs(), footprint="surfel")
    monkeypatch.setattr(js.viewer, "Viewer", interrupt)
    assert main(["view", str(tmp_path / "a.ply"), *flags]) == 130


@pytest.mark.parametrize(("flags", "wanted"), [([], "z"), (["--up", "-y"], "-y")])
def test_the_command_follows_the_file_s_up_axis(with_viser, tmp_path, monkeypatch, flags, wanted):
    def interrupt(_, *, up, **__):
        assert up == wanted
        raise KeyboardInterrupt

    js.io.save(tmp_path / "a.ply", blobs(), up="z")
    monkeypatch.setattr(js.viewer, "Viewer", interrupt)
    assert main(["view", str(tmp_path / "a.ply"), *flags]) == 130


def test_the_command_lines_up_far_coordinates_and_stops_on_ctrl_c(open_page, tmp_path):
    # Neither file's offset is the place itself, and the two differ.
    place, local = np.array([4e6, -7e5, 300]), np.array([20.0, -30, 5])
    path = tmp_path / "<b>{a}*b*`c`.ply"
    js.io.save(path, blobs(shift=local), offset=place - local)
    capture = write_capture(tmp_path / "capture", shift=place)
    assert js.io.load_capture(capture).offset.any()
    # A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
    program = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += "from jax_splat.cli import main; sys.exit(main())"
    flags = ["--capture", capture, "--port", "0", "--background", "#330066"]
    with subprocess.Popen(
        [sys.executable, "-c", program, "view", path, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"},
    ) as process:
        try:
            page = open_page(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])
            page.tab.get_by_text(path.name, exact=True).wait_for()
            page.shows(rendering(blobs(), camera(0, WIDTH, HEIGHT)).image)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE_SECONDS) == ("", "")
            assert process.returncode == 130
        finally:
            process.kill()
