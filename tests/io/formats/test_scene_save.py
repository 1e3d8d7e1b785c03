"""What is written, what each format loses, and what a failure leaves behind."""

import errno
import os
import resource

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scene_files import (
    SUFFIXES,
    Y0,
    assert_equal,
    assert_near,
    in_order_of,
    loaded,
    random_fields,
    read_with_plyfile,
    scene_of,
    take,
)

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

# Half a step of each format over the ranges of random_fields. The largest component of a rotation
# gathers the errors of the other three.
HALF_STEPS = {
    ".ply": {},
    ".glb": {},
    ".compressed.ply": {
        "means": 1 / 1023,
        "log_scales": 1.5 / 1023,
        "quats": 3 * 0.5**0.5 / 1023,
        "opacity_logits": 0.5 / 255,
        "base": 1.7 / 255,
        "rest": 1 / 64,
    },
    ".splat": {"quats": 1 / 128, "opacity_logits": 0.5 / 255, "base": 0.5 / 255 / Y0},
    ".spz": {
        "means": 2**-13,
        "log_scales": 1 / 32,
        "quats": 1.5 * 0.5**0.5 / 511,
        "opacity_logits": 0.5 / 255,
        "base": 0.5 / 255 / 0.15,
        "rest": 1 / 256,
    },
    # Codebooks fit the values, and leave up to three mean steps around those that show least.
    ".sog": {
        "means": np.log(2) * 2 / 65535,
        "log_scales": 3 * 3 / 255,
        "quats": 3 * 0.5**0.5 / 255,
        "opacity_logits": 0.5 / 255,
        "base": 3 * 3.4 / 255,
    },
}


def fields_for(suffix, count=20, degree=1, seed=0):
    """A .splat file has no harmonics, and a SOG's palette has tests of its own."""
    return random_fields(count, 0 if suffix in (".splat", ".sog") else degree, seed)


def assert_survives(got, fields, suffix):
    if suffix in (".compressed.ply", ".sog"):
        got = in_order_of(got, fields)
    rounding = 1e-6
    assert_near(got, fields, **{name: step + rounding for name, step in HALF_STEPS[suffix].items()})


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 255, 256, 257, 17_000]), st.integers(0, 3))
def test_a_round_trip_is_within_half_a_step(tmp_path_factory, suffix, seed, count, degree):
    path = tmp_path_factory.getbasetemp() / f"round trip{suffix.upper()}"
    fields = fields_for(suffix, count, degree, seed)
    js.io.save(path, scene_of(fields))
    assert_survives(loaded(path), fields, suffix)


@pytest.mark.parametrize("degree", range(4))
def test_ply_is_lossless_also_for_valid_infinities(tmp_path, degree):
    fields = random_fields(degree=degree)
    fields["opacity_logits"][:2] = [np.inf, -np.inf]
    fields["log_scales"][2] = -np.inf
    fields["means"][3] = [1e-30, 3e38, -1e7]
    js.io.save(str(tmp_path / "a.ply"), scene_of(fields))
    assert_equal(read_with_plyfile(tmp_path / "a.ply"), fields)
    assert_equal(loaded(str(tmp_path / "a.ply")), fields)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("means", np.nan),
        ("means", np.inf),
        ("log_scales", np.inf),
        ("quats", 0),
        ("opacity_logits", np.nan),
        ("base", -np.inf),
    ],
)
def test_a_bad_row_costs_that_row(tmp_path, suffix, name, value):
    fields = fields_for(suffix)
    fields[name][4] = value
    with pytest.warns(UserWarning, match=r"left out 1 of 20 Gaussians \(the first is row 4\)"):
        js.io.save(tmp_path / f"a{suffix}", scene_of(fields))
    assert_survives(loaded(tmp_path / f"a{suffix}"), take(fields, np.arange(20) != 4), suffix)


@pytest.mark.parametrize("suffix", [".compressed.ply", ".spz", ".sog"])
@pytest.mark.parametrize("distance", [1e6, 3e38])
def test_a_stray_row_does_not_cost_the_others_their_precision(tmp_path, suffix, distance):
    fields = fields_for(suffix)
    fields["means"][4, 1] = -distance
    with pytest.warns(UserWarning, match="left out 1 of 20 .* too far out"):
        js.io.save(tmp_path / f"a{suffix}", scene_of(fields))
    assert_survives(loaded(tmp_path / f"a{suffix}"), take(fields, np.arange(20) != 4), suffix)


@pytest.mark.parametrize("suffix", SUFFIXES[1:-1])
def test_valid_infinities_and_huge_values_saturate(tmp_path, suffix):
    fields = fields_for(suffix, count=600)
    fields["opacity_logits"][:2] = [np.inf, -np.inf]
    fields["log_scales"][2:4] = [[-np.inf], [1e30]]
    fields["base"][4] = fields["quats"][5] = 3e38
    with pytest.warns(UserWarning, match="clipped the log-scales .* and the colours of 1 of 600"):
        js.io.save(tmp_path / f"a{suffix}", scene_of(fields))
    got = loaded(tmp_path / f"a{suffix}")
    assert len(got["means"]) == 600 and all(np.isfinite(values).all() for values in got.values())
    assert np.median(got["base"]) < 0.2 and -4 < np.median(got["log_scales"]) < -3


@pytest.mark.parametrize(
    ("suffix", "name", "value", "stored", "words"),
    [
        (".spz", "log_scales", -12, -10, "log-scales of 2 of 20 Gaussians to [-10, 5.94]"),
        (".spz", "base", 4, 0.5 / 0.15, "colours of 2 of 20 Gaussians to [-0.44, 1.44]"),
        (".spz", "rest", -1.5, -1, "harmonics of 2 of 20 Gaussians to [-1, 1]"),
        (".splat", "base", 2, 0.5 / Y0, "colours of 2 of 20 Gaussians to [0, 1]"),
        (".compressed.ply", "log_scales", -25, -20, "log-scales of 2 of 20 Gaussians to [-20, 20]"),
        (".compressed.ply", "base", 30, 7.5 / Y0, "colours of 2 of 20 Gaussians to [-8, 8]"),
        (".compressed.ply", "rest", 5, 4, "harmonics of 2 of 20 Gaussians to [-4, 4]"),
    ],
)
def test_clipping_is_reported_once(tmp_path, suffix, name, value, stored, words):
    path, fields = tmp_path / f"a{suffix}", fields_for(suffix)
    fields[name][3:5] = value
    with pytest.warns(UserWarning) as caught:
        js.io.save(path, scene_of(fields))
    expected = f"{path}: clipped the {words}: .ply keeps every value."
    assert [str(warning.message) for warning in caught] == [expected]
    np.testing.assert_allclose(loaded(path)[name][3:5], stored, rtol=0.01)
    js.io.save(path, js.io.load(path))  # Values at the ends of a range raise no warning.


@pytest.mark.parametrize("size", [0.004, 3000.0])
def test_spz_places_tiny_and_huge_scenes_to_a_sixteenth_of_a_gaussian(tmp_path, size):
    fields = random_fields()
    fields["means"] *= size
    fields["log_scales"] += np.log(size)
    fields["log_scales"] = np.maximum(fields["log_scales"], -10)
    js.io.save(tmp_path / "a.spz", scene_of(fields))
    means = loaded(tmp_path / "a.spz")["means"]
    typical = np.exp(np.median(fields["log_scales"].max(axis=1)))
    np.testing.assert_allclose(means, fields["means"], rtol=0, atol=typical / 16)


def test_spz_says_when_a_scene_is_out_of_its_reach(tmp_path):
    fields = random_fields()
    with pytest.warns(UserWarning, match="cannot represent"):
        js.io.save(tmp_path / "a.spz", scene_of(fields | {"means": fields["means"] + 5e6}))
    with pytest.raises(ValueError, match="reaches past"):
        js.io.save(tmp_path / "a.spz", scene_of(fields | {"means": fields["means"] + 5e7}))


@pytest.mark.parametrize("name", ["a.spz", "a.sog"])
def test_a_scene_that_would_pack_past_the_expansion_limit_still_loads(tmp_path, monkeypatch, name):
    monkeypatch.setattr("jax_splat.io._formats.limits._ALWAYS_ALLOWED_BYTES", 1000)
    js.io.save(tmp_path / name, scene_of(take(random_fields(degree=3), np.zeros(20_000, int))))
    assert js.io.load(tmp_path / name).count == 20_000


def test_compressed_ply_puts_neighbours_in_one_chunk(tmp_path):
    fields = random_fields(1024)
    fields["means"][:, 0] += 1000 * (np.arange(1024) % 4)
    js.io.save(tmp_path / "a.compressed.ply", scene_of(fields))
    assert_survives(loaded(tmp_path / "a.compressed.ply"), fields, ".compressed.ply")


@pytest.mark.parametrize("suffix", [".ply", ".compressed.ply", ".spz"])
def test_a_scene_with_no_gaussians(tmp_path, suffix):
    js.io.save(tmp_path / f"a{suffix}", scene_of(random_fields(0)))
    assert_equal(loaded(tmp_path / f"a{suffix}"), random_fields(0))


@pytest.mark.parametrize("suffix", [".ply", ".compressed.ply", ".sog", ".glb"])
@pytest.mark.parametrize("up", ["x", "-x", "y", "-y", "z", "-z"])
def test_the_header_comes_back_exactly(tmp_path, suffix, up):
    offset = np.array([512_345.678901234, -5.4e6, 1e-7])
    js.io.save(
        tmp_path / f"a{suffix}", scene_of(fields_for(suffix)), antialias=True, offset=offset, up=up
    )
    info = js.io.info(tmp_path / f"a{suffix}")
    assert (info.up, info.unread) == (up, ())
    assert info.antialias and info.offset.tolist() == offset.tolist()
    assert_survives(loaded(tmp_path / f"a{suffix}"), fields_for(suffix), suffix)


def test_what_a_format_cannot_hold_is_named(tmp_path):
    scene, header = scene_of(random_fields()), {"antialias": True, "offset": (1, 2, 3)}
    with pytest.warns(UserWarning, match="view-dependent colour or the antialias flag or the off"):
        js.io.save(tmp_path / "a.splat", scene, **header)
    with pytest.warns(UserWarning, match=r"no room for the offset \[1.0, 2.0, 3.0\]"):
        js.io.save(tmp_path / "a.spz", scene, **header)
    assert js.io.info(tmp_path / "a.spz").antialias
    with pytest.warns(UserWarning, match="no room for the up axis z"):
        js.io.save(tmp_path / "a.spz", scene, up="z")
    js.io.save(tmp_path / "a.spz", scene, up="-y")  # What a file with no up axis means.


def test_plain_half_precision_colours_become_harmonics(tmp_path):
    *geometry, _, _ = random_fields(1).values()
    js.io.save(tmp_path / "a.ply", js.Gaussians(*geometry, jnp.array([[1, 0.25, 0]], "bfloat16")))
    colors = 0.5 + Y0 * read_with_plyfile(tmp_path / "a.ply")["base"]
    np.testing.assert_allclose(colors, [[1, 0.25, 0]], atol=1e-6)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_bytes(b"old")
    scene = scene_of(fields_for(suffix, 2000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            js.io.save(path, scene)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert (os.listdir(tmp_path), path.read_bytes()) == ([path.name], b"old")


def test_saving_through_a_link_keeps_the_link_and_the_mode(tmp_path):
    target, link = tmp_path / "target.ply", tmp_path / "link.ply"
    target.touch(0o600)
    link.symlink_to(target)
    js.io.save(link, scene_of(random_fields()))
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert js.io.info(target).count == 20


def test_what_cannot_be_saved_is_refused_and_changes_nothing(tmp_path):
    path, fields = tmp_path / "a.splat", random_fields()
    path.write_bytes(b"old")
    scene = scene_of(fields)
    *geometry, _, _ = fields.values()
    for attempt, cause in [
        (lambda: js.io.save(tmp_path / "a.ksplat", scene), "no format that can be written"),
        (lambda: js.io.save(path, js.stack([scene, scene])), "a batch"),
        (lambda: js.io.save(path, js.Gaussians(*geometry, np.ones((20, 5)))), "5 channels"),
        (lambda: jax.jit(lambda g: js.io.save(path, g))(scene), "traced"),
        (lambda: js.io.save(path, scene, offset="1 2\ncomment 3"), "three finite numbers"),
        (lambda: js.io.save(path, scene, up=np.array([0, 0, 1])), "not an axis"),
        (lambda: js.io.save(path, scene_of(random_fields(0))), "no Gaussians"),
        (lambda: js.io.save(tmp_path / "a.sog", scene_of(random_fields(0))), "holds 1 to"),
        (lambda: js.io.save(tmp_path / "a.glb", scene_of(random_fields(0))), "no Gaussians"),
        (lambda: js.io.save(path, jax.tree.map(lambda x: x * np.nan, scene)), "nothing was saved"),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()
    with pytest.raises(FileNotFoundError, match=r"missing.a\.ply"):
        js.io.save(tmp_path / "missing/a.ply", scene)
    assert (os.listdir(tmp_path), path.read_bytes()) == ([path.name], b"old")
