"""SOG folders and archives, made here pixel by pixel."""

import json
import zipfile

import numpy as np
import pytest
from scene_files import (
    assert_equal,
    assert_near,
    assert_refused,
    image_bytes,
    loaded,
    sog_contents,
    sog_parts,
    take,
    write_folder,
    write_zip,
)

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

CONTENTS = sog_contents(*sog_parts())


def wanted_fields(version):
    e = np.e
    fields = {
        "means": [[1 - e, 0, e - 1], [e**4 - 1, 0, e**2 - 1], [0, 0, e**1.2 - 1]],
        "log_scales": [[-5, -4, 0], [-3, -3, -3], [0, -5, -5]],
        "quats": [[0.6**0.5, 1, -0.6, 0.2], [0.2, 0.2, 0.2, 1.88**0.5], [-1, 0.92**0.5, 0.2, -0.2]],
        "opacity_logits": [np.log(0.2 / 0.8), -np.inf, np.inf],
        "base": [[-1, 0, 4], [1, 2, 3], [4, 4, -1]],
        "rest": [
            [[-0.5, -0.3, -0.1], [0.1, 0.3, 0.5], [0.5, -0.5, -0.5]],
            np.full((3, 3), 0.5),
            np.full((3, 3), -0.5),
        ],
    }
    if version == 1:
        fields["log_scales"] = [[-5, -8, 5], [-3, -6, -1], [0, -10, -5]]
        fields["opacity_logits"] = [-3, -5, 5]
    return {name: np.array(values, float) for name, values in fields.items()}


@pytest.mark.parametrize("version", [1, 2])
def test_folder_meta_and_archive_give_the_specified_values(tmp_path, version):
    contents = sog_contents(*sog_parts(version))
    folder = write_folder(tmp_path / "my scene.v2", contents)
    for path in [
        folder,
        folder / "meta.json",
        write_zip(tmp_path / "stored.SOG", contents, compression=zipfile.ZIP_STORED),
        write_zip(tmp_path / "finder.zip", contents | {"__MACOSX/._meta.json": b""}, "scene/"),
        write_zip(tmp_path / "powershell.zip", contents, "scene\\"),
    ]:
        assert_near(loaded(path), wanted_fields(version), 5e-6)
        assert (js.io.info(path).count, js.io.info(path).degree) == (3, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_meta_as_windows_editors_save_it(tmp_path, encoding):
    meta = sog_parts()[0] | {"asset": {"author": "Zoë"}, "count": 3.0}
    text = json.dumps(meta, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    folder = write_folder(tmp_path, CONTENTS | {"meta.json": text.encode(encoding)})
    assert_near(loaded(folder), wanted_fields(2), 5e-6)


def test_version_3_has_its_own_rotations_opacities_and_labels(tmp_path):
    meta, images = sog_parts()
    meta |= {"version": 3, "comments": ["Vertical Axis: z", 7], "extras": {"author": "Zoë"}}
    meta["blind"] = [{"files": ["blind_0.webp"], "fields": [{"name": "id", "type": "u8"}]}]
    images["quats.webp"] = np.reshape(
        [[128] * 3, [128, 1, 128], [128, 128, 192], [0] * 3], (2, 2, 3)
    )
    images["sh0.webp"][..., 3] = [[102, 204], [205, 0]]
    # Entry 65,536 of a palette of degree 4.
    images["centroids.webp"] = np.zeros((1025, 64 * 24, 3), np.uint8)
    images["centroids.webp"][1024, :24] = 51 * (np.arange(24) % 6)[:, None]
    images["labels.webp"][:] = [0, 0, 1]
    meta["shN"] |= {"count": 2**16 + 1, "bands": 4}
    write_folder(tmp_path, sog_contents(meta, images))
    with pytest.warns(UserWarning) as caught:
        got = loaded(tmp_path)
    over, degree = (str(warning.message) for warning in caught)
    assert "1 of 3 Gaussians have an opacity over 1" in over and "degree 4" in degree
    half_angle = np.pi / 2 * 64 / 127
    wanted = wanted_fields(2) | {
        "quats": np.array(
            [[1, 0, 0, 0], [0, 0, -1, 0], [np.cos(half_angle), 0, 0, np.sin(half_angle)]]
        ),
        "opacity_logits": np.array([np.log(0.25 / 0.75), np.inf, np.inf]),
        "rest": np.broadcast_to((np.arange(15) % 6 / 5 - 0.5)[:, None], (3, 15, 3)),
    }
    assert_near(got, wanted, 5e-6)
    info = js.io.info(tmp_path)
    assert (info.degree, info.up, info.unread) == (4, "z", ("id", "extras"))


def test_png_images_and_no_harmonics(tmp_path):
    meta, images = sog_parts()
    del meta["shN"]
    meta["sh0"]["files"] = ["./sh0.png"]
    images["sh0.png"] = images.pop("sh0.webp")
    wanted = wanted_fields(2) | {"rest": np.empty((3, 0, 3))}
    assert_near(loaded(write_folder(tmp_path, sog_contents(meta, images))), wanted, 5e-6)


def test_codebooks_that_start_with_null_lose_no_row(tmp_path):
    meta, images = sog_parts()
    for group in ("scales", "sh0", "shN"):
        meta[group]["codebook"][0] = None
    assert_near(loaded(write_folder(tmp_path, sog_contents(meta, images))), wanted_fields(2), 1e-4)


@pytest.mark.parametrize("mark", [{"antialias": True}, {"model": "antialiased"}])
def test_the_antialias_flag_is_read(tmp_path, mark):
    meta, images = sog_parts()
    assert js.io.info(write_folder(tmp_path, sog_contents(meta | mark, images))).antialias


@pytest.mark.parametrize(("name", "channel"), [("quats.webp", 3), ("labels.webp", 1)])
def test_an_undefined_rotation_or_label_costs_that_row(tmp_path, name, channel):
    meta, images = sog_parts()
    images[name][0, 1, channel] = 7
    with pytest.warns(UserWarning, match="left out 1 of 3"):
        got = loaded(write_folder(tmp_path, sog_contents(meta, images)))
    assert_near(got, take(wanted_fields(2), [0, 2]), 5e-6)


@pytest.mark.parametrize("name", ["../sh0.webp", "..\\sh0.webp", "a/../../sh0.webp", "ABSOLUTE"])
def test_a_name_never_leads_outside(tmp_path, name):
    outside = tmp_path / "sh0.webp"
    outside.write_bytes(CONTENTS["sh0.webp"])
    meta, images = sog_parts()
    meta["sh0"]["files"] = [name.replace("ABSOLUTE", str(outside))]
    contents = sog_contents(meta, images)
    assert_refused(write_folder(tmp_path / "scene", contents), "leads outside")
    assert_refused(write_zip(tmp_path / "scene.sog", contents), "leads outside")


def test_a_link_never_leads_outside(tmp_path):
    folder = write_folder(tmp_path / "scene", CONTENTS)
    (folder / "sh0.webp").rename(tmp_path / "sh0.webp")
    (folder / "sh0.webp").symlink_to(tmp_path / "sh0.webp")
    assert_refused(folder, "leads outside")


def test_a_download_cache_that_links_every_file_is_read(tmp_path):
    store = write_folder(tmp_path / "blobs", CONTENTS)
    (tmp_path / "scene").mkdir()
    for name in CONTENTS:
        (tmp_path / "scene" / name).symlink_to(store / name)
    assert_equal(loaded(tmp_path / "scene"), loaded(store))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 4}, "SOG version 4"),
        ({"count": 5}, "too few for 5 Gaussians"),
        ({"count": 10**12}, "past the limit"),
        ({"count": "3"}, "count in meta.json should be a whole number"),
        ({"scales": {"files": ["scales.webp"]}}, "scales.codebook"),
        ({"quats": {"files": ["other.webp"]}}, "'other.webp' is missing"),
        ({"quats": {"files": ["centroids.webp"]}}, "differ in size"),
        ({"shN": {"files": ["labels.webp", "centroids.webp"]}}, "2 pixels wide"),
        ({"means": None}, "not the meta.json of a SOG scene"),
        ({"lodLevels": 3}, "streamed"),
    ],
)
def test_a_wrong_meta_is_refused_with_its_cause(tmp_path, change, cause):
    meta, images = sog_parts()
    assert_refused(write_folder(tmp_path, sog_contents(meta | change, images)), cause)


def test_an_image_with_lossy_compression_is_refused(tmp_path):
    lossy = image_bytes(sog_parts()[1]["sh0.webp"], lossless=False)
    assert_refused(write_folder(tmp_path, CONTENTS | {"sh0.webp": lossy}), "lossy")


def test_images_that_expand_past_the_limit_are_refused_undecoded(tmp_path):
    def enlarged(webp):
        start = webp.index(b"VP8L") + 9
        sides = int.from_bytes(webp[start : start + 4], "little") | 2**28 - 1
        return webp[:start] + sides.to_bytes(4, "little") + webp[start + 4 :]

    names = CONTENTS.keys() - {"meta.json", "centroids.webp"}
    folder = write_folder(tmp_path, CONTENTS | {name: enlarged(CONTENTS[name]) for name in names})
    assert_refused(folder, "past the limit", js.io.info)


def test_an_archive_that_declares_too_much_is_refused_unopened(tmp_path):
    path = write_zip(tmp_path / "scene.sog", CONTENTS)
    data = path.read_bytes()
    size_field = data.index(b"PK\1\2") + 24
    path.write_bytes(data[:size_field] + (2**31).to_bytes(4, "little") + data[size_field + 4 :])
    assert_refused(path, "past the limit of 200 times or 256 MiB")


def test_folders_and_archives_of_something_else_are_refused(tmp_path):
    assert_refused(tmp_path, "folder with no meta.json")
    assert_refused(write_zip(tmp_path / "photos.zip", {"a.txt": b"a"}), "0 files named meta.json")
