"""Each format goes both ways between us and splat-transform, which PlayCanvas publishes on npm."""

import shutil
import subprocess
import warnings

import numpy as np
import pytest
from scene_files import (
    assert_near,
    columns_of,
    in_order_of,
    loaded,
    random_fields,
    read_with_plyfile,
    scene_of,
    take,
    write_ply,
)
from scipy.spatial import KDTree
from scipy.special import expit

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

VERSION = "3.13.1"


@pytest.fixture(scope="module")
def convert(required):
    def run(*arguments):
        result = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    program = shutil.which("splat-transform")
    if program is None or f"v{VERSION} " not in run("--version"):
        lacking = pytest.fail if "splat-transform" in required else pytest.skip
        lacking(
            f"no splat-transform {VERSION}: npm install -g @playcanvas/splat-transform@{VERSION}"
        )

    def converted(source, name, *flags):
        run("-g", "cpu", *flags, source, source.with_name(name))
        return source.with_name(name)

    return converted


@pytest.mark.parametrize("suffix", [".ply", ".compressed.ply", ".splat", ".spz", ".sog", ".glb"])
def test_it_reads_what_we_write(tmp_path, convert, suffix):
    path, fields = tmp_path / f"ours{suffix}", random_fields(300, 0 if suffix == ".splat" else 3)
    has_comments = suffix in (".ply", ".compressed.ply", ".sog")
    header = {"antialias": True, "offset": (1, 2, 3), "up": "z"} if has_comments else {}
    js.io.save(path, scene_of(fields), spz_ply_axes=True, **header)
    theirs = convert(path, "theirs.ply")
    # It centres the rotation bytes of a .splat file on 127.5, where the format has 128.
    quats = 1 / 128 if suffix == ".splat" else 2e-6
    assert_near(read_with_plyfile(theirs), loaded(path, spz_ply_axes=True), 2e-6, quats=quats)
    if has_comments:
        info = js.io.info(theirs)
        assert (info.antialias, info.offset.tolist(), info.up) == (True, [1, 2, 3], "z")


@pytest.mark.parametrize(
    ("name", "flags"),
    [("3.sog", []), ("2.sog", ["--sog-version", "2"]), ("a.spz", []), ("a.glb", [])],
)
def test_we_read_what_it_writes(tmp_path, convert, name, flags):
    # Its codebooks take seconds once there are a thousand values.
    fields = random_fields(32, degree=1 if name.endswith(".sog") else 3)
    theirs = convert(write_ply(tmp_path / "in.ply", columns_of(fields)), name, *flags)
    got = loaded(theirs, spz_ply_axes=True)
    assert_near(got, read_with_plyfile(convert(theirs, "decoded.ply")), 2e-6)
    assert_near(in_order_of(got, fields), fields, 2e-6 if name == "a.glb" else 0.07)


def test_we_read_its_opacities_over_1_its_degree_4_and_its_discs(tmp_path, convert):
    fields, opacities = random_fields(4, degree=4), np.linspace(0, 1.5, 4, dtype=np.float32)
    columns = {k: v for k, v in columns_of(fields).items() if k not in ("opacity", "scale_2")}
    source = write_ply(tmp_path / "in.ply", columns | {"opacity_linear": opacities})
    sog = convert(source, "theirs.sog")
    for path in (sog, convert(sog, "theirs.ply")):
        with warnings.catch_warnings(record=True, action="always") as caught:
            got = loaded(path)
        messages = " ".join(str(warning.message) for warning in caught)
        assert "1 of 4 Gaussians have an opacity over 1" in messages and "degree 4" in messages
        got = take(got, KDTree(got["means"]).query(fields["means"])[1])
        np.testing.assert_allclose(expit(got["opacity_logits"]), opacities.clip(0, 1), atol=0.005)
        np.testing.assert_allclose(got["rest"], fields["rest"][:, :15], atol=0.02)
        assert np.exp(got["log_scales"][:, 2]).max() < 1e-6
        assert js.io.info(path).footprint == "surfel"


@pytest.mark.parametrize("suffix", [".ply", ".sog"])
def test_it_knows_our_surfels(tmp_path, convert, suffix):
    js.io.save(path := tmp_path / f"ours{suffix}", scene_of(random_fields()), footprint="surfel")
    header = convert(path, "theirs.ply").read_bytes().split(b"end_header")[0]
    assert b"scale_1" in header and b"scale_2" not in header
