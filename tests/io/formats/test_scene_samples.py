"""Files that other tools wrote, against those tools' own readings."""

import numpy as np
import pytest
from scene_files import Y0, assert_equal, assert_near, assert_refused, loaded, read_with_plyfile

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

TRAIN = "metalsplatter/test-splat.3-points-from-train"


@pytest.fixture
def formats(shared):
    return shared / "data/formats"


@pytest.mark.parametrize(
    "name",
    [
        "playbot_3k/scene.ply",
        "playbot_3k/scene.big_endian.ply",
        f"{TRAIN}.ply",
        "wgpu-3dgs-core/model.ply",
    ],
)
def test_ply_reads_as_plyfile_reads_it(formats, name):
    assert_equal(loaded(formats / name), read_with_plyfile(formats / name))


@pytest.mark.parametrize(
    ("name", "decoded", "format_name"),
    [
        ("scene.compressed.ply", "scene.compressed.decoded.ply", "compressed-ply"),
        ("scene.v3.spz", "scene.v3.spz.decoded.ply", "spz"),
        ("scene.v4.spz", "scene.v4.spz.decoded.ply", "spz"),
        ("scene.sog", "scene.ply", "sog"),
    ],
)
def test_compact_formats_read_as_splat_transform_reads_them(formats, name, decoded, format_name):
    folder = formats / "playbot_3k"
    assert_near(loaded(folder / name), read_with_plyfile(folder / decoded), 2e-6)
    info = js.io.info(folder / name)
    assert (info.format, info.count, info.degree, info.antialias) == (format_name, 3000, 2, False)
    assert info.offset.dtype == np.float64 and not info.offset.any()


@pytest.mark.parametrize("stem", ["playbot_3k/scene", TRAIN])
def test_splat_is_within_a_step_of_the_ply_it_was_made_from(formats, stem):
    wanted = read_with_plyfile(formats / f"{stem}.ply")
    wanted["base"] = np.clip(wanted["base"], -0.5 / Y0, 0.5 / Y0)
    wanted["rest"] = wanted["rest"][:, :0]
    steps = {"quats": 2 / 128, "opacity_logits": 1 / 255, "base": 1 / 255 / Y0}
    assert_near(loaded(formats / f"{stem}.splat"), wanted, **steps)


def test_spz_3_is_within_a_step_of_the_ply_it_was_made_from(formats):
    steps = {"means": 2**-12, "log_scales": 1 / 16, "base": 1 / 255 / 0.15, "rest": 1 / 8}
    wanted = read_with_plyfile(formats / f"{TRAIN}.ply")
    assert_near(loaded(formats / f"{TRAIN}.spz"), wanted, 1 / 255, **steps)


def test_spz_2_written_without_converting_axes_comes_out_turned_about_x(formats):
    wanted = read_with_plyfile(formats / "wgpu-3dgs-core/model.ply")
    wanted["means"] *= [1, -1, -1]
    wanted["quats"] *= [1, 1, -1, -1]
    steps = {"means": 2**-12, "log_scales": 1 / 16, "base": 1 / 255 / 0.15, "quats": 2 / 128}
    assert_near(loaded(formats / "wgpu-3dgs-core/model.spz"), wanted, 1 / 255, **steps)


@pytest.mark.parametrize(
    ("suffix", "bound"),
    # .splat has no harmonics and clips bright colours.
    [("sog", 1e-5), ("compressed.ply", 0.05), ("v3.spz", 0.05), ("v4.spz", 0.05), ("splat", 0.25)],
)
def test_the_same_scene_renders_alike_from_every_format(formats, suffix, bound):
    camera = js.Camera.look_at(
        (1.5, -1.3, -1.7), (0, -0.4, 0), (0, -1, 0), fov_degrees=40, height=128, width=128
    )
    got, wanted = (
        np.asarray(js.render(js.io.load(formats / f"playbot_3k/scene.{name}"), camera).image)
        for name in (suffix, "ply")
    )
    assert np.linalg.norm(got - wanted) < bound * np.linalg.norm(wanted)


def test_a_real_mesh_is_called_a_mesh(formats):
    assert_refused(formats / "metalsplatter/beetle.binary.ply", "it is a mesh")


def test_a_large_sog_folder_loads_whole_and_finite(shared):
    whole = loaded(shared / "data/scenes/playbot")
    assert whole["rest"].shape == (500_000, 8, 3)
    assert np.isfinite(whole["opacity_logits"]).all()
