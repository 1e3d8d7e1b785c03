"""`jax-splat train` on a video or photos. A stand-in for `find_poses` writes the capture."""

import json
from pathlib import Path
from unittest import mock

import pytest
import runs
import tiny_capture

import jax_splat as js
from jax_splat.train._run.job import Job


@pytest.fixture
def find_poses(monkeypatch, tmp_path):
    def write(source, output, **_):
        if not output.exists():
            tiny_capture.write(output)
            record = {"input": "", "is_video": source.is_file(), "options": {}}
            (output / "poses.json").write_text(json.dumps({"format_version": 1} | record))
        return output

    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    Path("photos/a.jpg").touch()
    Path("walk.mp4").touch()
    monkeypatch.setattr(js.io, "find_poses", mock.Mock(side_effect=write))
    return js.io.find_poses


@pytest.fixture
def plans(monkeypatch):
    """Those of the runs, which write their record and take no step."""
    found = []

    def run(job, _):
        found.append(job.plan)
        job.plan.folder.start(job.plan.record)

    monkeypatch.setattr(Job, "run", run)
    return found


@pytest.mark.parametrize(
    ("arguments", "appearance"),
    [(["photos"], False), (["walk.mp4"], True), (["walk.mp4", "--no-appearance"], False)],
)
def test_poses_go_into_the_run_s_folder_and_a_video_gets_appearance(
    find_poses, plans, arguments, appearance
):
    assert runs.train(*arguments, "-o", "out", "--lens", "fisheye") == 0
    assert find_poses.call_args.args == (Path(arguments[0]), Path("out/capture"))
    assert find_poses.call_args.kwargs["lens"] == "fisheye"
    assert runs.train(arguments[0], "-o", "out", "--resume") == 0
    assert find_poses.call_args.kwargs["lens"] is None
    assert [plan.is_new for plan in plans] == [True, False]
    assert [plan.record.settings.appearance for plan in plans] == [appearance] * 2


def test_a_video_s_capture_gets_appearance_unless_there_is_a_model(find_poses, plans):
    find_poses(Path("walk.mp4"), Path("capture"))
    runs.run("capture", "a")
    runs.run("capture", "b", model=js.train.Appearance(7))
    assert [plan.record.settings.appearance for plan in plans] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["walk.mp4", "-o", "old"], "holds a run"),
        (["walk.mp4", "-o", "old", "--resume"], "started on a capture that is not in"),
        (["walk.mp4", "-o", "new", "--init", "absent.ply"], "absent.ply"),
        (["capture", "-o", "new", "--lens", "fisheye"], "--lens is for a video or photos"),
        (["absent.mp4", "-o", "new", "--lens", "fisheye"], "does not exist"),
    ],
)
def test_a_refusal_comes_before_the_slow_work(find_poses, plans, capsys, arguments, message):
    runs.run(tiny_capture.write(Path("capture")), "old")
    assert runs.train(*arguments) == 1
    assert message in capsys.readouterr().err
    assert not find_poses.called
