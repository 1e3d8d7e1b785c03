import pytest
from capture_files import assert_whole, load, save, write_colmap, write_transforms


@pytest.mark.parametrize("write", [write_colmap, write_transforms])
@pytest.mark.parametrize("folder", ["garden", "download/garden/garden"])
def test_the_only_capture_inside_a_folder_is_opened(tmp_path, write, folder):
    write(tmp_path / folder)
    write(tmp_path / "__MACOSX" / folder)
    assert_whole(load(tmp_path))
    (tmp_path / "notes.txt").touch()
    assert_whole(load(tmp_path, warns=[f"using {tmp_path / folder}."]))


def test_several_captures_inside_a_folder_are_named(tmp_path):
    write_colmap(tmp_path / "garden")
    write_transforms(tmp_path / "room")
    with pytest.raises(FileNotFoundError, match="2 captures, 'garden', 'room': pass one"):
        load(tmp_path)


def test_the_folder_of_photos_points_to_the_capture_above(tmp_path):
    write_colmap(tmp_path)
    with pytest.raises(FileNotFoundError) as error:
        load(tmp_path / "images")
    assert str(error.value).endswith(f"pass {tmp_path.resolve()}.")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("Registration.CSV", "as COLMAP"),
        ("export/cameras.xml", "as COLMAP"),
        ("images/a.xmp", "as COLMAP"),
        ("bundle.out", "as COLMAP"),
        ("keyframes", "ns-process-data polycam"),
        ("poses_bounds.npy", "add the COLMAP model"),
        ("database.db", "colmap mapper"),
        ("transforms_undistorted.json", "pass that file"),
        ("garden.zip", "unpack"),
    ],
)
def test_poses_in_another_form_are_named_with_the_way_out(tmp_path, name, remedy):
    save(tmp_path / "images/a.png")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(FileNotFoundError, match=f"'{name}' may be .*{remedy}") as error:
        load(tmp_path)
    assert "need poses" not in str(error.value)


def test_such_a_file_may_be_passed_itself(tmp_path):
    (tmp_path / "cameras.xml").touch()
    with pytest.raises(ValueError, match=r"Metashape.*as COLMAP"):
        load(tmp_path / "cameras.xml")
