"""A signal ends any command at once and in silence, and leaves no file half written."""

import os
import signal
import subprocess
import sys

import tiny_capture

import jax_splat as js
from jax_splat.cli import main

# In a finaliser, as when JAX collects garbage, an exception would be printed and then lost.
SIGNALLING = """
import signal
class Signalling:
    def __init__(self, number):
        self.number = number
    def __del__(self):
        signal.raise_signal(self.number)
"""
RENDERING = f"""{SIGNALLING}
import sys
from PIL import Image
from jax_splat.cli import main

signal.signal(signal.SIGHUP, signal.SIG_DFL)
save = Image.Image.save
Image.Image.save = lambda *arguments: [save(*arguments), Signalling(signal.SIGHUP)]
sys.exit(main())
"""


def status_and_output(*arguments, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, path), *sys.path])}
    command = [sys.executable, *map(str, arguments)]
    # A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    finally:
        signal.signal(signal.SIGINT, before)
    return result.returncode, result.stdout + result.stderr


def test_ctrl_c_while_jax_is_imported_ends_the_command_and_no_other_program(tmp_path):
    for name in ("jax", "equinox"):
        (tmp_path / f"{name}.py").write_text(f"{SIGNALLING}Signalling(2)\nraise SystemExit(7)")
    for name in ("jax-splat", "mine.py"):
        (tmp_path / name).write_text("from jax_splat.cli import main")
    for command in ([tmp_path / "jax-splat"], ["-m", "jax_splat.cli"], ["-Bmjax_splat.cli"]):
        assert status_and_output(*command, "info", "a.ply", path=[tmp_path]) == (130, "")
    assert status_and_output(tmp_path / "mine.py")[0] == 7


def test_a_signal_among_the_frames_of_an_orbit_leaves_nothing(tmp_path):
    js.io.save(scene := tmp_path / "a.ply", tiny_capture.blobs())
    flags = ["-o", tmp_path / "frames", "--orbit", 3, "--width", 16, "--height", 16]
    assert status_and_output("-c", RENDERING, "render", scene, *flags) == (129, "")
    assert list(tmp_path.iterdir()) == [scene]


def test_eval_that_is_interrupted_leaves_its_folder_free(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    capture = tiny_capture.write(tmp_path / "capture", names=["0.png", "1.png"])
    js.io.save(scene := tmp_path / "a.ply", tiny_capture.blobs())
    monkeypatch.setattr("jax_splat.train._run.metrics.write_json", interrupt)
    assert main(["eval", str(scene), str(capture), "-o", str(tmp_path / "scores")]) == 130
    assert sorted(tmp_path.iterdir()) == [scene, capture]
