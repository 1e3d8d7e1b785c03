"""`jax-splat train`: what it writes, what it chooses and what it refuses."""

import dataclasses
import errno
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
import runs
import tiny_capture
from PIL import Image
from runs import FLAGS, STEPS

import jax_splat as js
from jax_splat.cli import main

ORIGIN = np.array([4_000_000.0, -500_000.0, 30_000.0])


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tiny_capture.write(tmp_path_factory.mktemp("capture"), origin=ORIGIN)


@pytest.fixture(scope="module")
def finished(capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "new" / "out"
    assert runs.train(capture, "-o", folder, *FLAGS) == 0
    return folder


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def test_a_run_learns_and_scores_every_eighth_photo(capture, finished):
    metrics = runs.metrics(finished)
    assert (metrics["steps"], metrics["held_out"]) == (STEPS, True)
    assert metrics["gaussians"] == js.io.info(finished / "scene.ply").count
    assert metrics["history"][-1][1] < metrics["history"][0][1] / 2
    assert 0 < metrics["stepping_seconds"] < metrics["seconds"]
    assert [photo["name"] for photo in metrics["photos"]] == ["0.png", "8.png"]
    scores = []
    for photo in metrics["photos"]:
        drawn, shown = np.hsplit(np.array(Image.open(finished / "renders" / photo["picture"])), 2)
        np.testing.assert_array_equal(shown, Image.open(capture / photo["name"]))
        scores.append(-10 * np.log10(np.mean((drawn / 255 - shown / 255) ** 2)))
    assert metrics["psnr"] == pytest.approx(np.mean(scores), abs=0.05)
    assert Image.open(finished / "loss.png").size == (900, 500)


def test_the_scene_and_the_cameras_are_in_the_capture_s_frame_less_its_offset(finished):
    offset = js.io.info(finished / "scene.ply").offset
    means = np.asarray(js.io.load(finished / "scene.ply").means, np.float64)
    assert np.abs(offset - ORIGIN).max() < 5
    assert js.io.info(finished / "scene.ply").up == "y"  # As in tiny_capture.pose.
    assert np.abs(np.median(means + offset - ORIGIN, axis=0)).max() < 0.3
    cameras = json.loads((finished / "cameras.json").read_text())
    assert [camera["split"] for camera in cameras] == ["test", *["train"] * 7, "test"]
    for index, camera in enumerate(cameras):
        pose = tiny_capture.pose(index)
        np.testing.assert_allclose(camera["position"] + offset - ORIGIN, pose[:3, 3], atol=1e-5)
        np.testing.assert_allclose(camera["rotation"], pose[:3, :3] * [1, -1, -1], atol=1e-6)
        sizes = [camera[key] for key in ("width", "height", "fx", "fy", "cx", "cy")]
        assert (camera["id"], camera["img_name"]) == (index, f"{index}.png")
        assert sizes == [32, 24, 40, 40, 16, 12]


def test_eval_gives_the_scores_of_the_run(capture, finished, capsys):
    assert main(["eval", str(finished / "scene.ply"), str(capture), "--json"]) == 0
    scores, metrics = json.loads(capsys.readouterr().out), runs.metrics(finished)
    assert [scores["psnr"], scores["ssim"]] == pytest.approx([metrics["psnr"], metrics["ssim"]])


def test_the_other_options_reach_the_run_and_eval_finds_them(capture, tmp_path, capsys):
    flags = "--steps 10 --max-gaussians 60 --degree 0 --strategy clone-split --views-per-step 2"
    flags += " --test-every 4 --downscale 2 --background white --antialias"
    flags += " --refine-poses --refine-exposure --appearance"
    assert runs.train(capture, "-o", tmp_path, *flags.split()) == 0
    header, metrics = js.io.info(tmp_path / "scene.ply"), runs.metrics(tmp_path)
    assert (header.degree, header.antialias) == (0, True)
    labelled = (
        rf"Raw PSNR {metrics['psnr']:.2f} .* colour-corrected PSNR {metrics['corrected_psnr']:.2f}"
    )
    assert re.search(labelled, capsys.readouterr().out)
    assert [photo["name"] for photo in metrics["photos"]] == ["0.png", "4.png", "8.png"]
    assert metrics["aligned"]
    assert Image.open(tmp_path / "renders" / "0004-4.png").size == (32, 12)
    assert metrics["history"][0][1] > 0.6  # The photos are mostly black.
    for index, camera in enumerate(json.loads((tmp_path / "cameras.json").read_text())):
        moved = camera["position"] + header.offset - ORIGIN - tiny_capture.pose(index)[:3, 3]
        assert (np.abs(moved).max() > 1e-5) == (camera["split"] == "train")
    recipe = js.train.Recipe(
        10, 60, strategy=js.train.CloneAndSplit(), degree=0, refine_poses=True, refine_exposure=True
    )
    with js.train.Checkpoints(tmp_path / "checkpoints") as checkpoints:
        recipe = recipe.for_capture(js.io.load_capture(capture))
        state, _ = checkpoints.restore(recipe, model=js.train.Appearance(6))
    assert np.abs(state.parameters.exposures).max() > 0
    assert np.all(np.abs(state.parameters.model.differences).max(axis=1) > 0)
    assert main(["eval", str(tmp_path / "scene.ply"), str(capture)]) == 0
    assert re.search(labelled, capsys.readouterr().out)
    assert main(["eval", str(tmp_path / "scene.ply"), str(capture), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == pytest.approx(metrics["psnr"])


def test_init_honours_the_offset_of_its_file(capture, finished, tmp_path):
    # Neither this offset nor the capture's is a float32.
    offset, scene = ORIGIN + np.array([10.1, 0, 0]), tiny_capture.blobs()
    moved = dataclasses.replace(scene, means=scene.means - np.float32([10.1, 0, 0]))
    js.io.save(tmp_path / "true.ply", moved, offset=offset)
    assert runs.train(capture, "-o", tmp_path, *FLAGS, "--init", tmp_path / "true.ply") == 0
    assert runs.metrics(tmp_path)["history"][0][1] < 0.01 < runs.metrics(finished)["history"][0][1]


def test_overwrite_removes_only_the_run_s_files_and_keeps_the_scene_it_starts_from(capture, out):
    mine = [out / "notes.txt", out / "renders" / "mine.png", out / "checkpoints" / "notes.txt"]
    stale = out / "renders" / "0003-3.png"
    for path in (*mine, stale):
        path.write_text("mine")
    before, last_loss = (out / "scene.ply").read_bytes(), runs.metrics(out)["history"][-1][1]
    assert runs.train(capture, "-o", out, *FLAGS, "--init", out / "scene.ply", "--overwrite") == 0
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert not stale.exists()
    assert (out / "start-1.ply").read_bytes() == before != (out / "scene.ply").read_bytes()
    assert runs.metrics(out)["history"][0][1] < 2 * last_loss


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--resume"),
        ("--resume --steps 7", f"started with --steps {STEPS}"),
        ("--resume --refine-exposure", "started without --refine-exposure"),
        ("--overwrite --max-gaussians 200000000000", "would fit"),
        ("--overwrite --init missing.ply", "missing.ply"),
        ("--overwrite --init OUT/scene.ply --max-gaussians 3", "--max-gaussians"),
        ("--overwrite --steps 0", "--steps"),
        ("--overwrite --seed -1", "--seed"),
        ("--overwrite --downscale nan", "--downscale"),
        ("--overwrite --test-every 1", "--test-every"),
        ("--overwrite --background transparent", "--background"),
        ("--overwrite --processes 2", "--coordinator"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(capture, out, capsys, flags, cause):
    before = runs.contents(out)
    assert runs.train(capture, "-o", out, *flags.replace("OUT", str(out)).split()) == 1
    assert cause in capsys.readouterr().err
    assert runs.contents(out) == before


def test_a_damaged_photo_is_found_before_a_run_is_overwritten(capture, out, tmp_path, capsys):
    photo = shutil.copytree(capture, tmp_path / "capture") / "8.png"
    photo.write_bytes(photo.read_bytes()[:100])
    before = runs.contents(out)
    assert runs.train(photo.parent, "-o", out, *FLAGS, "--overwrite") == 1
    assert "8.png is damaged" in capsys.readouterr().err
    assert runs.contents(out) == before


@pytest.mark.parametrize(
    ("name", "flag"), [("scene.ply", "--resume"), ("checkpoints/7/weights", "--overwrite")]
)
def test_another_program_s_files_are_left_alone(capture, tmp_path, capsys, name, flag):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert runs.train(capture, "-o", tmp_path, *FLAGS, flag) == 1
    assert name.split("/")[0] in capsys.readouterr().err
    assert runs.contents(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.parametrize("change", ["photos", "cameras", "names"])
def test_resume_refuses_another_capture(capture, out, tmp_path, capsys, change):
    other = shutil.copytree(capture, tmp_path / "capture")
    transforms = json.loads((other / "transforms.json").read_text())
    if change == "photos":
        photo = Image.open(other / "4.png")
        photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(other / "4.png")
    elif change == "cameras":
        transforms["frames"][4]["transform_matrix"][1][3] += 0.01
    else:
        transforms["frames"].pop()
    (other / "transforms.json").write_text(json.dumps(transforms))
    assert runs.train(other, "-o", out, "--resume") == 1
    assert f"other {change}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format_version": 4}', "upgrade"), ("[", "damaged"), ("[]", "damaged")]
)
def test_resume_refuses_a_record_that_it_cannot_read(capture, out, capsys, text, cause):
    (out / "run.json").write_text(text)
    assert runs.train(capture, "-o", out, "--resume") == 1
    assert cause in capsys.readouterr().err


def test_resume_leaves_a_finished_run_alone_wherever_its_capture_lies(capture, out, tmp_path):
    before, moved = runs.contents(out), shutil.copytree(capture, tmp_path / "moved")
    assert runs.train(moved, "-o", out, *FLAGS, "--background", "black", "--resume") == 0
    assert runs.contents(out) == before


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_resume_completes_what_a_kill_left(capture, finished, out, capsys, has_checkpoint):
    (out / "metrics.json").unlink()
    draft = (out / "scene.ply").rename(out / ".jax-splat-0123456789abcdef.tmp")
    if not has_checkpoint:
        last = out / "checkpoints" / str(STEPS)
        (last / "commit_success.txt").unlink(missing_ok=True)
        last.rename(last.with_suffix(".orbax-checkpoint-tmp"))
    assert runs.train(capture, "-o", out, "--resume") == 0
    assert ("Resuming" in capsys.readouterr().out) == has_checkpoint
    assert (out / "scene.ply").read_bytes() == (finished / "scene.ply").read_bytes()
    assert runs.metrics(out)["history"] == runs.metrics(finished)["history"]
    assert not draft.exists()


@pytest.mark.parametrize("lost", ["loss.png", "metrics.json", "scene.ply"])
def test_resume_writes_what_a_finished_run_lacks_and_nothing_else(capture, out, lost):
    for name in ("scene.ply", "cameras.json", "loss.png", "metrics.json", "renders/0000-0.png"):
        (out / name).write_text("edited")
    (out / lost).unlink()
    before = runs.contents(out)
    assert runs.train(capture, "-o", out, "--resume") == 0
    after = runs.contents(out)
    assert after.pop(out / lost) and after == before


def test_resume_without_checkpoints_keeps_a_scene_finished_or_not(capture, finished, out, capsys):
    (out / "scene.ply").write_text("edited")
    (out / "loss.png").unlink()
    shutil.rmtree(out / "checkpoints")
    before = runs.contents(out)
    assert runs.train(capture, "-o", out, "--resume") == 0
    assert runs.contents(out) == before
    (out / "metrics.json").unlink()
    assert runs.train(capture, "-o", out, "--resume") == 0
    assert f"Kept the scene.ply that was there as {out}/scene-1.ply." in capsys.readouterr().out
    assert (out / "scene-1.ply").read_text() == "edited"
    assert (out / "scene.ply").read_bytes() == (finished / "scene.ply").read_bytes()


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failing", ["os.fsync", "jax_splat.io.save"])
def test_overwrite_on_a_full_disk_keeps_the_old_scene_until_there_is_a_new_one(
    capture, finished, out, monkeypatch, failing
):
    (out / "scene.ply").write_text("old")
    before = runs.contents(out)
    with monkeypatch.context() as patch:
        patch.setattr(failing, no_room)
        assert runs.train(capture, "-o", out, *FLAGS, "--overwrite") == 1
    assert (out / "scene.ply").read_text() == "old"
    if failing == "os.fsync":  # Not even run.json could be written.
        assert runs.contents(out) == before
        return
    with pytest.raises(FileNotFoundError, match="resume"):
        js.train.RunFolder(out).scene()
    assert runs.train(capture, "-o", out, "--resume") == 0
    for name in ("scene.ply", "run.json"):
        assert (out / name).read_bytes() == (finished / name).read_bytes()
    assert not (out / "scene-1.ply").exists()


def test_overwrite_writes_through_no_link(capture, out, tmp_path):
    (tmp_path / "best.ply").write_text("mine")
    (out / "scene.ply").unlink()
    (out / "scene.ply").symlink_to(tmp_path / "best.ply")
    assert runs.train(capture, "-o", out, *FLAGS, "--overwrite") == 0
    assert (tmp_path / "best.ply").read_text() == "mine" and js.io.load(out / "scene.ply").count


def test_the_scene_is_written_though_the_last_checkpoint_cannot_be(
    capture, finished, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("orbax.checkpoint.CheckpointManager.save", no_room)
    assert runs.train(capture, "-o", tmp_path, *FLAGS) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "a checkpoint cannot be written" in line and "No space left" in line
    assert (tmp_path / "scene.ply").read_bytes() == (finished / "scene.ply").read_bytes()


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(
    capture, tmp_path, monkeypatch, capsys
):
    load_targets = js.train._fit.load_targets

    def spoiled(*arguments, **keywords):
        for done, target in enumerate(load_targets(*arguments, **keywords)):
            photo = np.full(target.photo.shape, np.nan, np.float32)
            yield dataclasses.replace(target, photo=photo) if done == 12 else target

    monkeypatch.setattr(js.train._fit, "load_targets", spoiled)
    assert runs.train(capture, "-o", tmp_path, *FLAGS) == 1
    assert "step 13, or its gradient, is not finite" in capsys.readouterr().err
    assert js.io.load(tmp_path / "scene.ply").count >= 30
    assert (tmp_path / "checkpoints" / "12").is_dir()
    assert not (tmp_path / "metrics.json").exists()

    monkeypatch.undo()
    assert runs.train(capture, "-o", tmp_path, "--resume") == 0
    assert not list(tmp_path.glob("*-1.*"))


def test_a_paused_viewer_holds_training_and_its_clock(
    with_viser, capture, tmp_path, monkeypatch, capsys
):
    clock, shown = types.SimpleNamespace(monotonic=lambda: 1000.0 * len(waits)), []
    waits, farewells = [], []

    class Viewer:
        url = "nowhere"
        paused = property(lambda _: shown[-1] == STEPS and len(waits) < 3)

        def __init__(self, *_, host, port, **__):
            assert (host, port) == ("127.0.0.1", 8123)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            farewells.append(self.farewell)

        def update(self, scene, *, step, steps, loss):
            shown.append(step)

    monkeypatch.setattr(js.viewer, "Viewer", Viewer)
    monkeypatch.setattr("jax_splat.train._run.log.time", clock)
    monkeypatch.setattr(
        "jax_splat.train._run.live_view.time", types.SimpleNamespace(sleep=waits.append)
    )
    assert runs.train(capture, "-o", tmp_path, *FLAGS, "--view", "--port", 8123) == 0
    printed = capsys.readouterr().out
    assert f"Paused at step {STEPS}: press Resume in the page to go on.\nResumed.\n" in printed
    assert printed.endswith(f"view {tmp_path}/scene.ply --capture {capture} --port 8123\n")
    assert f"finished, with PSNR {runs.metrics(tmp_path)['psnr']:.2f} dB" in farewells[0]
    assert (shown[0], shown.count(STEPS)) == (1, 4)
    assert runs.metrics(tmp_path)["seconds"] == 0


def test_view_without_viser_fails_before_any_work(tmp_path, monkeypatch, capsys):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "viser" else find_spec(n)
    )
    assert runs.train(tmp_path / "no-capture", "-o", tmp_path / "out", "--view") == 1
    assert "viser" in capsys.readouterr().err


def test_render_follows_a_capture_without_loading_the_trainer_or_viser(capture, finished, tmp_path):
    program = "import sys; from jax_splat import cli, viewer; cli.main(); print(*sys.modules)"
    arguments = ["render", finished / "scene.ply", "--capture", capture, "-o", tmp_path / "views"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert len(list((tmp_path / "views").iterdir())) == 9
    assert not {"jax_splat.train", "matplotlib", "optax", "orbax", "viser"} & set(printed.split())
