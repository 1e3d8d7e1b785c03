"""What is kept, refused and replaced. A stand-in takes the place of pycolmap."""

import importlib.util
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import runs
from pose_inputs import needs_extra, noise, write_photos, write_video

import jax_splat as js
from jax_splat._base.lock import locked
from jax_splat.io._poses import _stages

pytestmark = [needs_extra, pytest.mark.filterwarnings("error::UserWarning")]

STAGES = ["features", "match_all", "reconstruct", "write_model"]


@pytest.fixture
def colmap(monkeypatch, tmp_path):
    state = types.SimpleNamespace(calls=[], crash=None, posed=None)

    def run(stage, arguments, work, count, show):
        state.calls.append(stage)
        if stage == state.crash:
            raise ChildProcessError
        if stage == "write_model":
            (work / "sparse").mkdir()
        names = sorted(path.name for path in (work / "images").iterdir())[: state.posed]
        return {"rotations": dict.fromkeys(names, np.eye(3).tolist()), "pieces": 1}

    monkeypatch.setattr(_stages, "run_colmap", run)
    monkeypatch.chdir(tmp_path)
    write_photos(Path("photos"), map(noise, range(4)))
    return state


def test_finished_stages_are_not_done_again_even_if_the_photos_move(colmap):
    colmap.crash = "reconstruct"
    with pytest.raises(ChildProcessError):
        js.io.find_poses("photos", "out", lens="fisheye")
    colmap.crash, colmap.calls = None, []
    shutil.move("photos", "moved")
    for _ in range(2):
        js.io.find_poses("moved", "out", resume=True)
        assert colmap.calls == STAGES[2:]
    assert sorted(path.name for path in Path("out").iterdir()) == ["images", "poses.json", "sparse"]


def test_after_too_few_poses_another_lens_or_more_photos_start_afresh(colmap):
    colmap.posed = 2
    for lens, count in (("fisheye", 4), (None, 4), (None, 5)):
        write_photos(Path("photos"), map(noise, range(count)))
        colmap.calls = []
        with pytest.raises(ValueError, match=f"only 2 of {count} photos"):
            js.io.find_poses("photos", "out", lens=lens, resume=True)
        assert colmap.calls == STAGES[:3]


def test_a_part_that_is_enough_for_a_scene_gets_a_warning(colmap):
    write_photos(Path("photos"), map(noise, range(61)))
    colmap.posed = 20
    with pytest.warns(UserWarning, match="only 20 of 61 photos"):
        js.io.find_poses("photos", "out")
    assert colmap.calls[1:3] == ["match_neighbors", "match_similar"]


def test_a_capture_is_replaced_only_on_request_and_once_the_new_one_is_whole(colmap):
    before = runs.contents(js.io.find_poses("photos", "out"))
    with pytest.raises(ValueError, match="found earlier: pass overwrite=True"):
        js.io.find_poses("photos", "out")
    with pytest.raises(ValueError, match="found with lens='pinhole'"):
        js.io.find_poses("photos", "out", lens="fisheye", resume=True)
    noise(9).save("photos/0.jpg")
    with pytest.raises(ValueError, match="found from other photos"):
        js.io.find_poses("photos", "out", resume=True)
    colmap.crash = "write_model"
    with pytest.raises(ChildProcessError):
        js.io.find_poses("photos", "out", overwrite=True)
    assert before.items() <= runs.contents(Path("out")).items()
    colmap.crash = None
    js.io.find_poses("photos", "out", overwrite=True)
    assert Path("out/images/0.jpg").read_bytes() == Path("photos/0.jpg").read_bytes()


def test_a_stop_while_the_capture_moves_into_place_is_made_good(colmap, monkeypatch):
    def replace(path, target, replace=Path.replace):
        if path.name == "sparse":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        js.io.find_poses("photos", "out")
    js.io.find_poses("photos", "out", resume=True)
    assert colmap.calls == STAGES
    assert Path("out/sparse").is_dir() and len(list(Path("out/images").iterdir())) == 4


@pytest.mark.parametrize(
    ("source", "output", "keywords", "message"),
    [
        ("photos", "photos", {}, "never written to"),
        ("photos", "link/out", {}, "never written to"),
        ("theirs/images", "theirs", {}, "would be replaced"),
        ("photos", "theirs", {}, "images is not from jax-splat"),
        ("photos", "theirs/images/0.jpg", {}, "is not a folder"),
        ("photos/0.jpg", "out", {}, "is one photo"),
        ("photos", "out", {"frames": 9}, "is for a video"),
        ("photos", "out", {"lens": "wide"}, "pinhole or fisheye"),
        ("photos", "out", {"max_side": 0}, "from 64"),
    ],
)
def test_a_refusal_changes_nothing(colmap, source, output, keywords, message):
    shutil.copytree("photos", "theirs/images")
    Path("link").symlink_to("photos")
    before = sorted(Path().rglob("*"))
    with pytest.raises(ValueError, match=message):
        js.io.find_poses(source, output, overwrite=True, **keywords)
    assert sorted(Path().rglob("*")) == before


def test_a_folder_in_use_is_refused(colmap):
    Path("out").mkdir()
    with locked(Path("out"), ""), pytest.raises(ValueError, match="another process is finding"):
        js.io.find_poses("photos", "out")


def test_a_missing_extra_is_named_before_any_work(colmap, monkeypatch):
    js.io.find_poses("photos", "finished")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "av")
    with pytest.raises(ImportError, match=r'needs av: run pip install "\.\[poses\]"'):
        js.io.find_poses("photos", "out")
    assert not Path("out").exists()
    js.io.find_poses("photos", "finished", resume=True)


def test_poses_that_may_be_there_already_are_pointed_out(colmap):
    Path("photos/cameras.xml").touch()
    with pytest.warns(UserWarning, match="anew.*Metashape"):
        js.io.find_poses("photos", "out")


def test_a_video_that_stands_still_is_refused_before_pycolmap_starts(colmap):
    with pytest.raises(ValueError, match="only 1 different frames"):
        js.io.find_poses(write_video(Path("a.mp4"), [noise(0)] * 9), "out")
    assert not colmap.calls
