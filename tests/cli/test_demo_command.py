"""`jax-splat demo`, in a short run."""

import re

import numpy as np
import pytest
from PIL import Image

import jax_splat as js
from jax_splat.cli import main


def test_the_demo_learns_and_leaves_its_results_in_a_new_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jax-splat-demo").mkdir()
    assert main(["demo", "--steps", "80"]) == 0
    scores = [float(x) for x in re.findall(r"held-out PSNR (\S+) dB", capsys.readouterr().out)]
    assert len(scores) == 11
    assert scores[0] < 15 < 21 < scores[-1]

    folder = tmp_path / "jax-splat-demo-2"
    with Image.open(folder / "comparison.png") as sheet:
        tiles = np.asarray(sheet).reshape(2, 192, 2, 2, 192, 3) / 255
    tiles[:, :20, :, 1, :45] = tiles[:, :20, :, 0, :45]  # The labels differ.
    errors = ((tiles[:, :, :, 0] - tiles[:, :, :, 1]) ** 2).mean(axis=(1, 3, 4))
    assert np.mean(-10 * np.log10(errors)) == pytest.approx(scores[-1], abs=0.2)

    # The file holds the fit: it shows the knot above the plate, and nothing in the corners.
    camera = js.Camera.look_at((0, 0, -5), (0, 0, 0), (0, -1, 0), fov_degrees=30, height=9, width=9)
    alpha = js.render(js.io.load(folder / "fitted.ply"), camera).alpha
    assert alpha[3, 4] > 0.9
    assert alpha[0, 0] < 0.1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-o .", "--overwrite"), ("-o fitted.ply", "not a folder"), ("--steps 0", "--steps")],
)
def test_the_demo_refuses_before_it_starts(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fitted.ply").write_bytes(b"mine")
    assert main(["demo", *flags.split()]) == 1
    printed = capsys.readouterr()
    assert cause in printed.err
    assert not printed.out
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]
