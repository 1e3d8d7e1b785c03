import numpy as np
import pytest
from capture_files import frame, load, save, write_transforms
from PIL import Image

TURNS = np.linspace(0, 2 * np.pi, 12, endpoint=False)
RING = 4 * np.column_stack([np.cos(TURNS), np.sin(TURNS), np.zeros(12)])


def write(folder, positions, points=()):
    frames = []
    for index, position in enumerate(positions):
        save(folder / f"{index:02}.png", Image.new("L", (6, 4)))
        matrix = np.column_stack([np.eye(3), position]).tolist()
        frames.append(frame(f"{index:02}.png", transform_matrix=matrix))
    header = "".join(f"property float {axis}\n" for axis in "xyz")
    rows = "".join(f"{x} {y} {z}\n" for x, y, z in points)
    text = f"ply\nformat ascii 1.0\nelement vertex {len(points)}\n{header}end_header\n{rows}"
    (folder / "points.ply").write_text(text)
    return write_transforms(folder, frames)


@pytest.mark.parametrize(
    ("sound", "far"),
    [
        (RING, [(0, 0, 20)]),
        (RING, [(1e12, 0, 0)]),
        (RING, [(30, 0, 0), (0, -900, 0), (0, 0, 1e5)]),
        (RING, RING[:9] + 4000),
        (RING[:3], [(0, 0, 400)]),
    ],
    ids=["near", "vast", "several", "a second cluster", "few cameras"],
)
def test_cameras_far_from_the_rest_are_named_and_kept(tmp_path, sound, far):
    names = [f"{len(sound) + index:02}.png" for index in range(len(far))]
    capture = load(write(tmp_path, [*sound, *far]), warns=[f"the camera of '{names[0]}'"])
    assert [view.name for view in capture.outliers] == names
    assert len(capture.views) == len(sound) + len(far)
    assert not capture.offset.any()


@pytest.mark.parametrize(
    ("positions", "points"),
    [
        ([*RING, *((6 * 1.5**step, 0, 0) for step in range(8))], ()),
        ([*RING, *5 * RING[::2]], ()),
        ([*RING / 400, (2, 0, 0)], RING),
        ([*0 * RING, (2, 0, 0)], ()),
        ([(0, 0, 0), (900, 0, 0)], ()),
    ],
    ids=["a walk away", "two orbits", "a tripod", "a tripod with no points", "a pair"],
)
def test_uneven_captures_have_no_outliers(tmp_path, positions, points):
    assert load(write(tmp_path, positions, points)).outliers == ()


@pytest.mark.parametrize("name", ["bonsai", "kerry_park", "seattle_backyard", "seoul_bull"])
def test_real_captures_have_no_outliers(shared, name):
    assert load(shared / "data/captures" / name).outliers == ()
