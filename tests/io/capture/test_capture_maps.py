"""`View.undistort`: maps of the original photo come into line with `image()`."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

import jax_splat as js

ROWS, COLUMNS = np.indices((40, 60))
# Red and green tell where in the file a pixel came from.
PHOTO = np.uint8(np.stack([4 * COLUMNS, 6 * ROWS, 0 * ROWS], axis=-1))


def loaded(folder, size=(60, 40), downscale=1, orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PHOTO).save(folder / "a.png", exif=exif)
    frames = [{"file_path": "a.png", "transform_matrix": np.eye(4).tolist()}]
    lens = {"fl_x": 50, "k1": 0.3, "w": size[0], "h": size[1]}
    (folder / "transforms.json").write_text(json.dumps(lens | {"frames": frames}))
    return js.io.load_capture(folder, downscale=downscale).views[0]


@pytest.mark.parametrize("how", [{}, {"downscale": 2}, {"size": (40, 60), "orientation": 6}])
def test_colours_floats_and_labels_land_where_the_photo_s_pixels_do(tmp_path, how):
    view = loaded(tmp_path, **how)
    image = view.image()
    np.testing.assert_array_equal(view.undistort(PHOTO), image, strict=True)
    np.testing.assert_allclose(view.undistort(PHOTO[..., :2] / 1), image[..., :2], atol=1.5)
    twice_as_large = np.kron(4.0 * COLUMNS, np.ones((2, 2)))
    np.testing.assert_allclose(view.undistort(twice_as_large), image[..., 0], atol=1.5)
    labels = view.undistort(2**40 * COLUMNS)
    assert labels.dtype == np.int64 and not np.any(labels % 2**40)
    np.testing.assert_allclose(labels // 2**40, image[..., 0] / 4, atol=how.get("downscale", 1))
    assert view.undistort(COLUMNS < 30).dtype == bool


@pytest.mark.parametrize("array", [ROWS.T, ROWS[0], PHOTO.T, np.zeros((0, 0))])
def test_a_map_of_another_shape_is_refused(tmp_path, array):
    with pytest.raises(ValueError, match="proportions of the photo"):
        loaded(tmp_path).undistort(array)
