import io

import numpy as np
import pytest
from capture_files import frame, load, picture, save, write_colmap, write_transforms
from PIL import Image
from scipy.ndimage import minimum_filter

KEEP = np.add.outer(np.arange(64), np.arange(96)) > 50
NOISE = np.random.default_rng(0).integers(0, 4, KEEP.shape, dtype=np.uint8)


def after_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.jpg.png", KEEP),
        ("a.png", KEEP * np.uint8(1)),
        ("a.png", KEEP * np.uint16(1)),
        ("a.png", KEEP * (1 + NOISE)),
        ("a.png", np.where(KEEP, 255 - NOISE, NOISE)),
        ("a.png", np.where(KEEP, 255, NOISE) * np.uint16(257)),
        ("a.png", np.where(KEEP, 255, NOISE)[..., None] * np.uint8([0, 0, 0, 1])),
        ("a.png", after_jpeg(KEEP * np.uint8(255))),
        ("a.tif", np.where(KEEP, 1, NOISE / 255).astype(np.float32)),
        ("a.jpg", KEEP * np.uint8(255)),
        ("a.png", KEEP[..., None] * np.uint8([0, 0, 1])),
        ("a.png", KEEP[..., None] * np.uint8([0, 0, 0, 255])),
        ("a.png", KEEP[..., None] * np.uint8([255, 255, 255, 0]) + np.uint8([0, 0, 0, 255])),
    ],
)
def test_masks_beside_a_colmap_model(tmp_path, name, pixels):
    write_colmap(tmp_path, ["a.jpg", "b.jpg"])
    save(tmp_path / "masks" / name, Image.fromarray(pixels), quality=90)
    masked, unmasked = load(tmp_path).views
    np.testing.assert_array_equal(masked.mask(), KEEP, strict=True)
    assert unmasked.mask() is None


@pytest.mark.parametrize(
    ("fields", "name", "pixels"),
    [({"mask_path": "masks\\a.png"}, "masks/a.png", KEEP), ({}, "dynamic_mask_a.png", ~KEEP)],
    ids=["nerfstudio", "instant-ngp"],
)
def test_masks_of_transforms(tmp_path, fields, name, pixels):
    save(tmp_path / "a.png")
    save(tmp_path / name, Image.fromarray(pixels))
    (view,) = load(write_transforms(tmp_path, [frame(**fields)])).views
    np.testing.assert_array_equal(view.mask(), KEEP)


def test_a_mask_is_shrunk_and_undistorted_with_its_photo(tmp_path):
    save(tmp_path / "a.png", Image.fromarray(KEEP))
    write_transforms(tmp_path, [frame(mask_path="a.png")], k1=-0.2)
    (view,) = load(tmp_path, downscale=2).views
    mask, levels = view.mask(), view.image()[..., 0]
    assert levels[mask].min() > 250
    # Shrinking and undistorting each reach one pixel, and a dark centre lies within one more.
    assert mask[minimum_filter(levels, size=7) > 127].all()


@pytest.fixture(params=["colmap", "transforms"])
def write(request, tmp_path):
    """Writes a capture with these photos in images/, and a mask under each of `masks`."""

    def write(masks, names=("a.jpg", "b.jpg")):
        for name in names:
            save(tmp_path / "images" / name)
        if request.param == "colmap":
            write_colmap(tmp_path, names)
        else:
            write_transforms(tmp_path, [frame(f"images/{name}") for name in names])
        for mask in masks:
            save(tmp_path / mask, Image.fromarray(KEEP))
        return tmp_path

    return write


def masked(capture):
    return [np.array_equal(view.mask(), KEEP) for view in capture.views]


@pytest.mark.parametrize(
    "mask",
    [
        "images/a.jpg.mask.png",
        "images/a.mask.png",
        "images/a_mask.png",
        "images/masks/a.png",
        "masks/a.png",
        "masks/a_mask.png",
        "masks/a.jpg.mask.png",
        "masks/mask_a.png",
        "masks/images/a.png",
        "masks_4/a.png",
        "Mask/A.PNG",
        ".mask/a.png",
        "_mask/a.tif",
    ],
)
def test_masks_under_other_tools_names(write, mask):
    assert masked(load(write([mask]))) == [True, False]


@pytest.mark.parametrize("folder", ["segmentation", "dynamic_masks"])
def test_a_folder_that_may_mean_something_else_is_used_with_a_warning(write, folder):
    assert masked(load(write([f"{folder}/a.png"]), warns=["what is black"])) == [True, False]


@pytest.mark.parametrize(
    ("mask", "expected", "warns"),
    [
        ("masks/left/a.png", [True, False, False], []),
        ("masks/b.png", [False, False, True], []),
        ("masks/a.png", [False, False, False], ["not using 'masks/a.png'"]),
    ],
)
def test_photos_of_one_name_never_share_a_mask(write, mask, expected, warns):
    root = write([mask], ["left/a.jpg", "right/a.jpg", "right/b.jpg"])
    assert masked(load(root, warns=warns)) == expected


@pytest.mark.parametrize(
    "stray", ["masks/0001.png", "mask.png", "images/b-Mask2.png", "sky_masks/a.png", "mask/a.png"]
)
def test_a_mask_that_is_not_used_is_named(write, stray):
    root = write(["masks/a.png", stray])
    assert masked(load(root, warns=[f"not using '{stray}'"])) == [True, False]


def test_smaller_copies_and_masks_of_unposed_photos_need_no_warning(write):
    root = write(["masks/a.png", "masks_2/a.png", "masks/._a.png", "masks/c.png", "images/c.jpg"])
    assert masked(load(root)) == [True, False]


def test_a_photo_is_never_taken_for_a_mask(write):
    root = write(["images/mask_2.png"], ["a.png", "a_mask.png", "mask_1.png"])
    assert [view.mask() for view in load(root).views] == [None] * 3


def test_a_misshapen_mask_that_nothing_names_is_left_out(write):
    root = write(["masks/a.png"])
    save(root / "masks/b.png", picture((64, 64)))
    assert masked(load(root, warns=["b.png is 64×64 but its photo is 96×64"])) == [True, False]


def test_a_missing_or_misshapen_mask_is_refused(tmp_path):
    save(tmp_path / "a.png")
    write_transforms(tmp_path, [frame(mask_path="masks/a.png")])
    with pytest.raises(FileNotFoundError, match=r"the mask 'masks/a\.png'"):
        load(tmp_path)
    save(tmp_path / "masks/a.png", picture((64, 64)))
    with pytest.raises(ValueError, match="is 64×64 but its photo is 96×64"):
        load(tmp_path)


@pytest.mark.parametrize("radius", [24, 0.375])
@pytest.mark.parametrize("downscale", [1, 2])
def test_a_fisheye_s_crop_radius_joins_its_mask(tmp_path, radius, downscale):
    write_transforms(tmp_path, camera_model="OPENCV_FISHEYE", fisheye_crop_radius=radius)
    rows, columns = (np.indices((64 // downscale, 96 // downscale)) + 0.5) * downscale
    inside = np.hypot(columns - 48, rows - 32) < 24
    np.testing.assert_array_equal(load(tmp_path, downscale=downscale).views[0].mask(), inside)
    save(tmp_path / "a_mask.png", Image.fromarray(columns > 40))
    (view,) = load(tmp_path, downscale=downscale).views
    np.testing.assert_array_equal(view.mask(), inside & (columns > 40))


def test_the_crop_is_undistorted_with_its_photo(tmp_path):
    write_transforms(tmp_path, is_fisheye=True, fisheye_crop_radius=24, k1=-0.3)
    rows, columns = np.indices((64, 96)) + 0.5
    save(tmp_path / "a.png", Image.fromarray(np.hypot(columns - 48, rows - 32) < 24))
    (view,) = load(tmp_path).views
    np.testing.assert_array_equal(view.mask(), view.image()[..., 0] == 255)


def test_a_crop_radius_leaves_other_lenses_alone(tmp_path):
    assert load(write_transforms(tmp_path, fisheye_crop_radius=24)).views[0].mask() is None
