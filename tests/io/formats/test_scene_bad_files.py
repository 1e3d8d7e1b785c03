"""Damaged and mislabelled scene files, for every parser."""

import gzip
import json
import lzma
import re
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scene_files import (
    Gltf,
    assert_refused,
    columns_of,
    loaded,
    random_fields,
    scene_of,
    sog_contents,
    sog_parts,
    spz_bytes,
    spz_streams,
    write_folder,
    write_ply,
    write_zip,
)

import jax_splat as js

# Rows that are left out give a UserWarning. Any other warning is a fault.
pytestmark = pytest.mark.filterwarnings("error", "ignore::UserWarning")

NAMES = ["a.ply", "text.ply", "a.compressed.ply", "a.splat", "a.spz", "v4.spz", "a.sog", "v1.sog"]
NAMES += ["a.glb"]
ODD_VALUES = [None, -1, 0, 1e400, 10**400, "x", [], [[1], 2], ["", "\ud800"], {}, True]
SEEDED = settings(max_examples=80, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name in ["a.ply", "a.compressed.ply", "a.splat", "a.spz", "a.glb"]:
        js.io.save(folder / name, scene_of(random_fields(5, degree=int(name != "a.splat"))))
    write_ply(folder / "text.ply", columns_of(random_fields(5)), text=True)
    (folder / "v4.spz").write_bytes(spz_bytes(spz_streams(), version=4))
    write_zip(folder / "a.sog", sog_contents(*sog_parts()))
    write_zip(folder / "v1.sog", sog_contents(*sog_parts(1)))
    return folder


def mutated(data, seed):
    rng = np.random.default_rng(seed)
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        # Headers are at the start, and a zip's directory is at the end.
        at = int(rng.beta(0.5, 0.7) * len(data))
        fill = [rng.bytes(4), b"\xff" * 4, b"\0" * 4, b"9999", b" \n-."][rng.integers(5)]
        length = rng.integers(1, 5)
        data[at : at + rng.choice([length, length, length, 0, 8])] = fill[:length]
    return bytes(data)


def assert_loads_or_is_refused(path):
    try:
        fields = loaded(path)
    except ValueError as error:
        # Ours end with a full stop, so this also catches a library's message that slips through.
        assert re.fullmatch(re.escape(f"{path}: ") + r"[^\n]+\.", str(error))
    else:
        assert len(fields["means"]) <= js.io.info(path).count
        assert not any(np.isnan(values).any() for values in fields.values())


@pytest.mark.parametrize("name", NAMES)
@SEEDED
@given(st.integers(0, 2**32))
def test_mutated_bytes_load_or_give_one_line(samples, name, seed):
    path = samples / f"mutated {name}"
    path.write_bytes(mutated((samples / name).read_bytes(), seed))
    assert_loads_or_is_refused(path)


@SEEDED
@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_mutated_bytes_inside_gzip_load_or_give_one_line(samples, seed, version):
    inner = gzip.decompress(spz_bytes(spz_streams(version=version), version=version))
    (samples / "inner.spz").write_bytes(gzip.compress(mutated(inner, seed)))
    assert_loads_or_is_refused(samples / "inner.spz")


SOG_CONTENTS = {version: sog_contents(*sog_parts(version)) for version in (1, 2)}


@SEEDED
@given(st.integers(0, 2**32), st.sampled_from(sorted(SOG_CONTENTS[2])))
def test_a_mutated_file_of_a_sog_folder_loads_or_gives_one_line(samples, seed, name):
    contents = SOG_CONTENTS[2] | {name: mutated(SOG_CONTENTS[2][name], seed)}
    assert_loads_or_is_refused(write_folder(samples / "folder", contents))


@pytest.mark.parametrize("version", [1, 2])
def test_any_value_in_any_field_of_a_sog_meta_loads_or_gives_one_line(tmp_path, version):
    write_folder(tmp_path, SOG_CONTENTS[version])
    meta = sog_parts(version)[0]
    groups = [meta, *(value for value in meta.values() if isinstance(value, dict))]
    for group, key in [(fields, name) for fields in groups for name in fields]:
        original = group[key]
        for value in ODD_VALUES:
            group[key] = value
            (tmp_path / "meta.json").write_text(json.dumps(meta))
            assert_loads_or_is_refused(tmp_path)
        group[key] = original


def test_any_value_in_any_field_of_a_gltf_loads_or_gives_one_line(tmp_path):
    node = {"mesh": 0, "scale": [1, 2, 3], "rotation": [0, 1, 0, 0], "translation": [1, 2, 3]}
    parent = {"children": [0], "matrix": np.eye(4).ravel().tolist()}
    gltf = Gltf(scene=0, scenes=[{"nodes": [1]}], nodes=[node, parent])
    primitive = gltf.mesh(random_fields(3, degree=0))
    primitive["indices"] = gltf.accessor(np.uint8([2, 0]))
    accessors, views = gltf.json["accessors"], gltf.json["bufferViews"]
    groups = [gltf.json, node, parent, primitive, primitive["attributes"], *gltf.json["scenes"]]
    groups += [accessors[0], accessors[-1], views[0], node["scale"], node["rotation"]]
    for group in groups:
        for key in list(group) if isinstance(group, dict) else [1]:
            original = group[key]
            for group[key] in [*ODD_VALUES, 1, 2**62, 1e38]:
                assert_loads_or_is_refused(gltf.write(tmp_path / "a.glb"))
            group[key] = original


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file_is_refused(samples, tmp_path, name):
    data = (samples / name).read_bytes()
    sizes = {1, 3, 17, 31, *np.linspace(40, len(data) - 1, 12, dtype=int)}
    for size in sizes:
        # A .splat file cut between rows is whole, and text cut in its last row loses that row.
        if (name, size % 32) == ("a.splat", 0) or (name == "text.ply" and size > len(data) - 500):
            continue
        (tmp_path / name).write_bytes(data[:size])
        assert_refused(tmp_path / name, "cut short|it is not a|has no SPZ header")
    (tmp_path / name).write_bytes(b"")
    assert_refused(tmp_path / name, "it is empty")


@pytest.mark.parametrize("name", ["a.ply", "text.ply", "a.compressed.ply", "a.spz", "v4.spz"])
def test_a_count_larger_than_the_file_reserves_no_memory(samples, tmp_path, name):
    data = (samples / name).read_bytes().replace(b"vertex 5", b"vertex 2000000")
    if name.endswith(".spz"):
        data = spz_bytes(spz_streams(), count=2_000_000, version=4 if name == "v4.spz" else 3)
    (tmp_path / name).write_bytes(data)
    tracemalloc.start()
    try:
        assert_refused(tmp_path / name, "cut short")
        assert_refused(tmp_path / name, "cut short", js.io.info)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", [".ply", ".splat", ".spz", ".sog", ".glb", ".bin"])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.ply", "a PLY file"),
        ("a.spz", "an SPZ"),
        ("v4.spz", "an SPZ"),
        ("a.sog", "a zip"),
        ("a.glb", "a binary glTF"),
    ],
)
def test_a_mislabelled_scene_is_called_what_it_is(samples, tmp_path, name, kind, suffix):
    if not name.endswith(suffix):
        data = (samples / name).read_bytes()
        (tmp_path / f"b{suffix}").write_bytes(data + bytes(-len(data) % 32))
        assert_refused(tmp_path / f"b{suffix}", f"it is {kind}")


@pytest.mark.parametrize("suffix", [".ply", ".splat", ".spz", ".sog", ".glb", ".json"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (gzip.compress(b"ply\n"), "compressed with gzip"),
        (np.random.default_rng(0).bytes(3200), "not a|no SPZ header|damaged|not valid"),
    ],
    ids=["lfs", "html", "gzip", "noise"],
)
def test_what_a_failed_download_leaves_is_refused(tmp_path, suffix, data, cause):
    (tmp_path / f"a{suffix}").write_bytes(data + bytes(-len(data) % 32))
    assert_refused(tmp_path / f"a{suffix}", cause)


@pytest.mark.parametrize("suffix", [".splat", ".ply"])
def test_lines_of_text_are_not_taken_for_a_splat_file(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(b"0.125 0.250 0.375 0.500 0.62500\n" * 10)
    assert_refused(tmp_path / f"a{suffix}", "it is not a")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.KSPLAT", b"\0\1" + bytes(4094), r"a \.ksplat file.* to PLY with .*splat-transform"),
        ("a.lcc", b"{}", "an LCC scene.*splat-transform"),
        ("a.gltf", b"{}", r"glTF as text.*\.glb"),
        ("a.pt", b"PK\3\4", "checkpoint.* as PLY"),
        ("a.usdz", b"PK\3\4", "a USD scene.* as PLY"),
        ("a.ply.gz", gzip.compress(b"ply\n"), "gzip: unpack"),
        ("a.ply.xz", lzma.compress(b"ply\n"), "packed: unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named_with_a_way_out(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    assert_refused(tmp_path / name, cause)


@pytest.mark.parametrize("name", ["a.ply", "b.SPZ", "point_cloud/iteration_7000/point_cloud.ply"])
def test_a_scene_inside_an_archive_or_a_folder_is_named(tmp_path, name):
    archive = write_zip(tmp_path / "a.zip", {name: b"", "__MACOSX/._a.ply": b"", "notes.txt": b""})
    assert_refused(archive, f"a zip archive that holds '{name}': unpack it")
    shutil.unpack_archive(archive, tmp_path / "run")
    assert_refused(tmp_path / "run", f"a folder that holds '{name}': pass the scene file")


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.spz"):
        js.io.load(tmp_path / "nothing.spz")
