import pytest
from capture_files import assert_whole, frame, load, save, write_text_model, write_transforms


@pytest.fixture(params=["colmap", "transforms"])
def write(request, tmp_path):
    """Writes a capture that names these photos, and returns the folder they belong in."""

    def colmap(*names):
        write_text_model(tmp_path / "capture/sparse/0", names)
        return tmp_path / "capture/images"

    def transforms(*names):
        (tmp_path / "capture").mkdir()
        return write_transforms(tmp_path / "capture", list(map(frame, names))).parent

    return colmap if request.param == "colmap" else transforms


@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("./left/r_0", "left/r_0.png"),
        ("r_0", "r_0.JPG"),
        ("frame.001", "frame.001.jpeg"),
        (".\\left\\a.png", "left/a.png"),
        ("Left/IMG_1.JPG", "left/img_1.jpg"),
        ("caf\u00e9.png", "cafe\u0301.png"),
        ("left/../a.png", "a.png"),
    ],
)
def test_other_spellings_of_a_name(tmp_path, write, written, on_disk):
    save(write(written) / on_disk)
    assert_whole(load(tmp_path / "capture"), [on_disk])


@pytest.mark.parametrize(
    "written", ["C:\\Users\\me\\left\\a.png", "/content/left/a.png", "data/x/left/a", "left/a.jpg"]
)
def test_moved_and_converted_photos_are_found_with_a_warning(tmp_path, write, written):
    save(write(written) / "left/a.png")
    assert_whole(load(tmp_path / "capture", warns=["in another folder"]), ["left/a.png"])


def test_an_absolute_path_into_the_capture_needs_no_warning(tmp_path):
    save(tmp_path / "a.png")
    assert_whole(load(write_transforms(tmp_path, [frame(str(tmp_path / "a.png"))])))


def test_missing_photos_are_skipped_with_one_warning(tmp_path, write):
    save(write("a.png", "b.png", "c", "d/e.png", "f.png") / "a.png")
    assert_whole(load(tmp_path / "capture", warns=["skipped 4 of 5 frames"]))


@pytest.mark.parametrize("missing", ["right/a.png", "a.jpg"])
def test_a_missing_photo_never_takes_the_file_of_another(tmp_path, write, missing):
    save(write(missing, "a.png") / "a.png")
    assert_whole(load(tmp_path / "capture", warns=["skipped 1 of 2 frames"]))


@pytest.mark.parametrize("name", ["../../b.png", "..\\b.png", "x/../../b.png", "{root}/b.png"])
def test_a_name_never_leads_outside_the_capture(tmp_path, write, name):
    folder = write("a.png", name.format(root=tmp_path))
    for path in (folder / "a.png", folder.parent / "b.png", tmp_path / "b.png"):
        save(path)
    assert_whole(load(tmp_path / "capture", warns=["lead outside it are not followed"]))


def test_most_photos_having_no_pose_gives_both_numbers(tmp_path, write):
    folder = write("left/a.png")
    for name in ("a.png", "a.jpg", "a_depth.png", "b_depth.png", "c.png"):
        save(folder / "left" / name)
    assert_whole(load(tmp_path / "capture"), ["left/a.png"])
    save(folder / "left/d.png")
    assert_whole(load(tmp_path / "capture", warns=["only 1 of the 3 photos"]), ["left/a.png"])


def test_no_photo_at_all_is_an_error(tmp_path, write):
    folder = write("a.png")
    with pytest.raises(FileNotFoundError, match=r"'a\.png'") as error:
        load(tmp_path / "capture")
    assert f"none is in {folder}:" in str(error.value)


def test_photos_are_still_found_from_another_working_directory(tmp_path, write, monkeypatch):
    save(write("a.png") / "a.png")
    monkeypatch.chdir(tmp_path / "capture")
    capture = load(".")
    monkeypatch.chdir(tmp_path)
    assert_whole(capture)


def test_a_folder_whose_name_starts_with_a_tilde(tmp_path, monkeypatch):
    write_transforms(tmp_path / "~old scan")
    monkeypatch.chdir(tmp_path)
    assert_whole(load("~old scan"))
