"""Random reconstructions, written by pycolmap or as nerfstudio would, and read back."""

import numpy as np
import pytest
from capture_files import frame, load, project, save, write_transforms
from PIL import Image


def random_model(pycolmap, rng):
    model = pycolmap.Reconstruction()
    origin = rng.normal(size=3) * rng.choice([0, 1e7])
    for number in rng.choice(10_000, size=rng.integers(1, 6), replace=False).tolist():
        width, height = rng.integers(8, 40, size=2).tolist()
        parameters = rng.uniform(10, 50, size=4)
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(
                camera_id=number, model="PINHOLE", width=width, height=height, params=parameters
            )
        )
        quat = rng.normal(size=4)
        rotation = pycolmap.Rotation3d(quat / np.linalg.norm(quat))
        pose = pycolmap.Rigid3d(rotation, rng.normal(size=3) - rotation.matrix() @ origin)
        image = pycolmap.Image(name=f"day 1/{number}.png", camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pose)
    for _ in range(rng.integers(0, 20)):
        color = rng.integers(0, 256, size=3, dtype=np.uint8)
        model.add_point3D(origin + rng.normal(size=3), pycolmap.Track(), color)
    return model


def as_frame(image):
    axes = image.cam_from_world().inverse().matrix() * [1, -1, -1, 1]
    intrinsics = dict(zip(["fl_x", "fl_y", "cx", "cy"], image.camera.params, strict=True))
    intrinsics |= {"w": image.camera.width, "h": image.camera.height}
    return frame(f"images/{image.name}", transform_matrix=axes.tolist(), **intrinsics)


@pytest.mark.parametrize("kind", ["binary", "text", "transforms"])
@pytest.mark.parametrize("seed", range(8))
def test_random_reconstructions_come_back(tmp_path, seed, kind):
    pycolmap = pytest.importorskip("pycolmap")
    model = random_model(pycolmap, np.random.default_rng(seed))
    images = sorted(model.images.values(), key=lambda image: image.name)
    for image in images:
        size = (image.camera.width, image.camera.height)
        save(tmp_path / "images" / image.name, Image.new("RGB", size))
    if kind == "transforms":
        write_transforms(tmp_path, list(map(as_frame, images)), header={})
    else:
        getattr(model, f"write_{kind}")(tmp_path)

    capture = load(tmp_path)
    for view, image in zip(capture.views, images, strict=True):
        point = image.cam_from_world().inverse() * np.array([0.3, -0.2, 2.0])
        pixel = project(view.camera, point - capture.offset)
        np.testing.assert_allclose(pixel, image.project_point(point), atol=1e-3)
    if kind != "transforms":
        points = [model.points3D[key] for key in sorted(model.points3D)]
        expected = np.reshape([[*point.xyz, *point.color / 255] for point in points], (-1, 6))
        loaded = np.hstack([capture.points + capture.offset, capture.point_colors])
        np.testing.assert_allclose(loaded, expected, rtol=0, atol=1e-6)
