"""`jax-splat convert` and `jax-splat info`."""

import subprocess
import sys

import numpy as np
import pytest
import tiny_capture
from scene_files import assert_equal, columns_of, random_fields, read_with_plyfile, write_ply

import jax_splat as js
from jax_splat.cli import main
from jax_splat.io._formats.spz.values import SpzReader


@pytest.fixture
def marked(tmp_path):
    comments = ["postshot.anti_aliasing=1", "offsetx 500000.25"]
    return write_ply(tmp_path / "in.ply", columns_of(random_fields()), comments=comments, text=True)


def test_convert_in_place_keeps_values_flag_and_offset(marked, capsys):
    assert main(["convert", str(marked), str(marked), "--overwrite"]) == 0
    assert_equal(read_with_plyfile(marked), random_fields())
    assert js.io.info(marked).antialias and js.io.info(marked).offset[0] == 500000.25
    assert "20 Gaussians" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["in.ply", "other.spz"])
def test_convert_leaves_an_existing_file_alone(marked, capsys, name):
    output = marked.with_name(name)
    output.touch()
    before = output.read_bytes()
    assert main(["convert", str(marked), str(output)]) == 1
    assert f"{output} exists: pass --overwrite" in capsys.readouterr().err
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "cause"), [("b.ksplat", "no format that can be written"), ("no/b.ply", "not a folder")]
)
def test_convert_refuses_a_bad_output_before_it_reads(tmp_path, capsys, name, cause):
    assert main(["convert", str(tmp_path / "absent.ply"), str(tmp_path / name)]) == 1
    assert cause in capsys.readouterr().err


def test_convert_can_clear_the_flag_and_warns_in_one_line(marked, capsys):
    output = marked.with_suffix(".spz")
    assert main(["convert", str(marked), str(output), "--no-antialias"]) == 0
    assert not js.io.info(output).antialias
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"jax-splat: warning: {output}: ") and "500000.25" in line


@pytest.mark.parametrize("suffix", [".ply", ".sog", ".glb"])
def test_convert_keeps_the_up_axis_and_names_what_it_drops(tmp_path, capsys, suffix):
    columns = columns_of(random_fields(degree=0)) | dict.fromkeys(["time", "id"], np.ones(20))
    source = write_ply(tmp_path / "in.ply", columns, comments=["Vertical Axis: z"])
    assert main(["convert", str(source), str(output := tmp_path / f"out{suffix}")]) == 0
    assert js.io.info(output).up == "z"
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"jax-splat: warning: {output}: ") and line.endswith("lacks time, id.")


def test_convert_and_info_take_the_spz_switch_both_ways(tmp_path, capsys):
    fields = random_fields(1) | {"means": np.float32([[1, 2, 3]])}
    source = str(write_ply(tmp_path / "a.ply", columns_of(fields)))
    packed, back = str(tmp_path / "b.spz"), str(tmp_path / "c.ply")
    assert main(["convert", source, packed, "--spz-ply-axes"]) == 0
    assert js.io.load(packed).means.tolist() == [[1, -2, -3]]
    assert main(["convert", packed, back, "--spz-ply-axes"]) == 0
    assert read_with_plyfile(back)["means"].tolist() == [[1, 2, 3]]
    assert main(["info", packed, "--spz-ply-axes"]) == 0
    assert capsys.readouterr().out.endswith(" 3 to 3\n")


def test_info_reports_the_header_the_bad_rows_and_the_bounds(tmp_path, capsys):
    fields = random_fields(3, degree=2)
    fields["means"][:] = [[-1, 2, 0], [4, 0.5, 0], [np.nan, 9, 9]]
    columns = columns_of(fields) | {"label": np.ones(3, "u1")}
    path = write_ply(
        tmp_path / "a.ply", columns, comments=["SplatRenderMode: mip", "Vertical Axis: z"]
    )
    assert main(["info", str(path)]) == 0
    assert dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()) == {
        "file": str(path),
        "format": "ply",
        "Gaussians": "2 (and 1 bad)",
        "harmonics": "degree 2",
        "antialias": "yes",
        "footprint": "projected",
        "offset": "0 0 0",
        "up": "z",
        "unread": "label",
        "x": "-1 to 4",
        "y": "0.5 to 2",
        "z": "0 to 0",
    }


def test_names_are_printed_as_text(marked, capsys):
    path = marked.rename(marked.with_name("[bold]a\n\x1b[2J.ply"))
    assert main(["info", str(path)]) == 0
    assert main(["info", f"{path}.missing"]) == 1
    out, err = capsys.readouterr()
    assert "[bold]a\\n\\x1b[2J.ply\n" in out
    assert err.endswith("[bold]a\\n\\x1b[2J.ply.missing: No such file or directory.\n")


def test_a_bad_file_gives_one_line_and_a_failing_status(tmp_path):
    (tmp_path / "a.spz").touch()
    command = [sys.executable, "-m", "jax_splat.cli", "convert", "a.spz", "b.ply"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "jax-splat: error: a.spz: it is empty: copy or export it again.\n"


def test_each_command_that_reads_a_scene_passes_the_spz_switch_on(tmp_path, monkeypatch):
    def interrupt(path, *, ply_axes=False):
        if ply_axes:
            raise KeyboardInterrupt
        return SpzReader(path)

    scene, capture = tmp_path / "a.spz", tiny_capture.write(tmp_path / "capture")
    js.io.save(scene, tiny_capture.blobs())
    monkeypatch.setattr("jax_splat.io._formats.dispatch.SpzReader", interrupt)
    monkeypatch.setattr(js.viewer, "check_installed", lambda: None)
    monkeypatch.setattr(js.viewer, "Viewer", None)
    for command in [
        ["eval", scene, capture],
        ["render", scene, "--capture", capture, "-o", tmp_path / "views"],
        ["train", capture, "--init", scene, "-o", tmp_path / "run", "--steps=1", "--devices=1"],
        ["view", scene],
    ]:
        assert main([*map(str, command), "--spz-ply-axes"]) == 130
