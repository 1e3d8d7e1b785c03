"""The parts of SPZ that the sample files do not reach."""

import struct

import numpy as np
import pytest
from scene_files import assert_equal, assert_refused, loaded, scene_of, spz_bytes, spz_streams

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.spz"


def read(path, streams, **header):
    path.write_bytes(spz_bytes(streams, **header))
    return loaded(path)


def axes_record(code):
    return struct.pack("<III", 0xADBE0003, 4, code)


@pytest.mark.parametrize("degree", [0, 3])
def test_gzip_and_zstd_hold_the_same_values(path, degree):
    streams = spz_streams(degree=degree)
    assert_equal(read(path, streams, degree=degree, version=4), read(path, streams, degree=degree))


@pytest.mark.parametrize("version", [2, 3, 4])
def test_the_antialias_flag_is_read_and_unknown_extensions_are_skipped(path, version):
    streams = spz_streams(version=version)
    plain = read(path, streams, version=version)
    assert not js.io.info(path).antialias
    record = struct.pack("<II5s", 0x12340001, 5, b"hello")
    assert_equal(read(path, streams, version=version, flags=1, extensions=record), plain)
    assert js.io.info(path).antialias
    assert js.io.info(path).unread == ("extension 0x12340001",)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("code", "signs"), [(4, [1, -1, -1]), (6, [1, 1, 1]), (7, [-1, -1, 1]), (8, [1, -1, 1])]
)
def test_the_axes_extension_is_obeyed(path, version, code, signs):
    streams = spz_streams()
    streams[0] = b"".join(n.to_bytes(3, "little", signed=True) for n in [4096, -8192, 2048] * 5)
    means = read(path, streams, version=version, extensions=axes_record(code))["means"]
    np.testing.assert_array_equal(means, [np.multiply([1, -2, 0.5], signs)] * 5)


def test_turning_degree_3_into_our_axes_is_a_half_turn_about_x(path):
    streams = spz_streams(degree=3)
    read(path, streams, degree=3, extensions=axes_record(6))
    turned = js.transform(js.io.load(path), rotation=(0, 1, 0, 0))
    np.testing.assert_allclose(read(path, streams, degree=3)["rest"], turned.colors.rest, atol=1e-5)


def test_one_switch_reads_and_writes_the_axes_of_a_ply(path):
    streams = spz_streams(degree=3)
    as_stored = read(path, streams, degree=3, extensions=axes_record(6))
    turned = read(path, streams, degree=3)
    assert_equal(loaded(path, spz_ply_axes=True), as_stored)
    js.io.save(path, scene_of(as_stored), spz_ply_axes=True)
    for name in ("means", "rest"):
        np.testing.assert_array_equal(loaded(path)[name], turned[name])
    # A file that names its axes needs no switch, and is not misread with one.
    path.write_bytes(spz_bytes(streams, degree=3, extensions=axes_record(4)))
    assert_equal(loaded(path, spz_ply_axes=True), turned)


def test_degree_4_keeps_the_first_15_coefficients(path):
    streams = spz_streams(degree=4)
    with pytest.warns(UserWarning, match="degree 4"):
        got = read(path, streams, degree=4)
    streams[5] = np.frombuffer(streams[5], np.uint8).reshape(5, 72)[:, :45].tobytes()
    assert_equal(got, read(path, streams, degree=3))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"version": 1}, "version 1"),
        ({"version": 5}, "version 5"),
        ({"degree": 9}, "degree 9"),
        ({"count": 6}, "fewer Gaussians than it declares"),
        ({"count": 4}, "more data than 4 Gaussians take"),
        ({"count": 6, "version": 4}, "do not hold 6 Gaussians"),
        ({"count": 10**8}, "past the limit of 200 times"),
        ({"extensions": axes_record(11)}, "y and z exchanged"),
        ({"extensions": axes_record(6)[:-1]}, "extension records"),
    ],
)
def test_a_wrong_header_is_refused_with_its_cause(path, header, cause):
    path.write_bytes(spz_bytes(spz_streams(), **header))
    assert_refused(path, cause)


def test_a_failed_checksum_is_refused(path):
    data = bytearray(spz_bytes(spz_streams()))
    data[-6] ^= 1
    path.write_bytes(data)
    assert_refused(path, "CRC")
