"""`jax-splat eval` and `render --capture`, on the scene that the capture's photos show."""

import dataclasses
import json

import numpy as np
import pytest
import tiny_capture
from PIL import Image, ImageSequence

import jax_splat as js
from jax_splat.cli import _frames, main

ORIGIN = np.array([4_000_000.0, -500_000.0, 30_000.0])
NAMES = ["a b/..x.png", "a/b.bmp", "a/b.png", "a_b.png", "é\x1b[0m.png", "z" * 250 + ".png"]
SIZES = [(24, 32), (32, 24), (25, 31), (26, 30), (27, 29), (28, 28)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The scene's offset is not the capture's, and float32 cannot hold it."""
    folder, scene = tmp_path_factory.mktemp("files"), tiny_capture.blobs()
    tiny_capture.write(folder / "capture", names=NAMES, sizes=SIZES, origin=ORIGIN)
    moved = dataclasses.replace(scene, means=scene.means - np.float32([10.1, 0, 0]))
    js.io.save(folder / "scene.ply", moved, offset=ORIGIN + np.array([10.1, 0, 0]))
    return folder / "scene.ply", folder / "capture"


def run(*arguments):
    return main(list(map(str, arguments)))


def assert_same_picture(got, path):
    np.testing.assert_allclose(np.array(got, int), np.array(Image.open(path), int), atol=1)


def test_the_true_scene_scores_as_rounding_allows_and_odd_names_stay_apart(files, tmp_path, capsys):
    assert run("eval", *files, "--test-every", 0, "-o", tmp_path / "out", "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores == json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert not scores["held_out"]
    assert [photo["name"] for photo in scores["photos"]] == sorted(NAMES)
    assert len(list((tmp_path / "out").glob("*.png"))) == len(NAMES)
    for photo in scores["photos"]:
        # Rounding to 8 bits leaves 20·log₁₀(255·√12) dB, or more where pixels are black.
        assert photo["psnr"] > 58.9
        assert photo["picture"].isprintable()
        for half in np.hsplit(np.array(Image.open(tmp_path / "out" / photo["picture"])), 2):
            assert_same_picture(half, files[1] / photo["name"])


def test_render_draws_each_photo_and_compiles_twice_for_six_sizes(files, tmp_path):
    before = _frames._render_group._cache_size()
    assert run("render", files[0], "--capture", files[1], "-o", tmp_path / "views") == 0
    assert _frames._render_group._cache_size() <= before + 2
    for path, name in zip(sorted((tmp_path / "views").iterdir()), sorted(NAMES), strict=True):
        assert_same_picture(Image.open(path), files[1] / name)


def test_an_animation_centres_photos_of_other_sizes(files, tmp_path):
    assert run("render", files[0], "--capture", files[1], "-o", tmp_path / "views.png") == 0
    frames = [np.array(f) for f in ImageSequence.Iterator(Image.open(tmp_path / "views.png"))]
    assert np.shape(frames) == (6, 32, 32, 3)
    assert_same_picture(frames[0][4:28], files[1] / NAMES[0])
    assert_same_picture(frames[1][:, 4:28], files[1] / NAMES[1])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("eval SCENE CAPTURE -o CAPTURE", "in use"),
        ("eval SCENE CAPTURE --downscale 0", "--downscale"),
        ("eval SCENE missing", "does not exist"),
        ("render SCENE --capture CAPTURE -o CAPTURE", "in use"),
        ("render SCENE --capture CAPTURE -o out --orbit 5", "own cameras"),
        ("render SCENE -o out.png --downscale 2", "--capture"),
    ],
)
def test_bad_flags_are_refused(files, tmp_path, monkeypatch, capsys, command, cause):
    monkeypatch.chdir(tmp_path)
    paths = dict(zip(("SCENE", "CAPTURE"), files, strict=True))
    assert run(*(paths.get(word, word) for word in command.split())) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
