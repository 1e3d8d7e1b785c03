"""Seeded scenes, files written from each format's specification, and comparisons."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import plyfile
import pytest
import zstandard
from PIL import Image
from scipy.spatial import KDTree
from scipy.special import expit

import jax_splat as js

Y0 = 0.28209479177387814
SUFFIXES = [".ply", ".compressed.ply", ".splat", ".spz", ".sog", ".glb"]


def random_fields(count=20, degree=1, seed=0):
    """Within the range of every format."""
    rng = np.random.default_rng(seed)
    fields = {
        "means": rng.uniform(-1, 1, (count, 3)),
        "log_scales": rng.uniform(-5, -2, (count, 3)),
        "quats": rng.normal(size=(count, 4)),
        "opacity_logits": rng.uniform(-4, 4, count),
        "base": rng.uniform(-1.7, 1.7, (count, 3)),
        "rest": rng.uniform(-0.9, 0.9, (count, (degree + 1) ** 2 - 1, 3)),
    }
    return {name: values.astype(np.float32) for name, values in fields.items()}


def scene_of(fields):
    *geometry, base, rest = fields.values()
    return js.Gaussians(*geometry, js.Harmonics(base, rest))


def loaded(path, **keywords):
    scene = js.io.load(path, **keywords)
    names = ["means", "log_scales", "quats", "opacity_logits"]
    fields = {name: getattr(scene, name) for name in names}
    fields |= {"base": scene.colors.base, "rest": scene.colors.rest}
    return {name: np.asarray(values) for name, values in fields.items()}


def take(fields, rows):
    return {name: values[rows] for name, values in fields.items()}


def in_order_of(got, fields):
    """Undoes the reordering by place that some formats do."""
    places = [np.hstack([f["means"], f["log_scales"]]) for f in (got, fields)]
    assert places[0].shape == places[1].shape
    return take(got, KDTree(places[0]).query(places[1])[1])


def columns_of(fields):
    """The properties of a 3DGS PLY file."""
    columns = dict(zip("xyz", fields["means"].T, strict=True))
    for prefix, name in [("scale", "log_scales"), ("rot", "quats"), ("f_dc", "base")]:
        columns |= {f"{prefix}_{i}": column for i, column in enumerate(fields[name].T)}
    columns["opacity"] = fields["opacity_logits"]
    size = fields["rest"].shape[1]
    for channel, k in np.ndindex(3, size):
        columns[f"f_rest_{channel * size + k}"] = fields["rest"][:, k, channel]
    return columns


def element(name, columns):
    table = np.empty(len(next(iter(columns.values()))), [(k, v.dtype) for k, v in columns.items()])
    for key, values in columns.items():
        table[key] = values
    return plyfile.PlyElement.describe(table, name)


def write_ply(path, columns, *, before=(), after=(), **keywords):
    plyfile.PlyData([*before, element("vertex", columns), *after], **keywords).write(path)
    return path


def read_with_plyfile(path):
    vertex = plyfile.PlyData.read(path)["vertex"].data

    def group(prefix):
        count = sum(name.startswith(prefix) for name in vertex.dtype.names)
        columns = [vertex[f"{prefix}{i}"] for i in range(count)]
        return np.array(columns, np.float32).reshape(count, len(vertex)).T

    rest = group("f_rest_")
    return {
        "means": np.stack([vertex[axis] for axis in "xyz"], axis=1).astype(np.float32),
        "log_scales": group("scale_"),
        "quats": group("rot_"),
        "opacity_logits": vertex["opacity"].astype(np.float32),
        "base": group("f_dc_"),
        "rest": rest.reshape(len(vertex), 3, rest.shape[1] // 3).transpose(0, 2, 1),
    }


def assert_equal(got, wanted):
    for name, values in wanted.items():
        np.testing.assert_array_equal(got[name], values, err_msg=name, strict=True)


def assert_near(got, wanted, default=1e-6, **tolerances):
    """Compares what is drawn: rotations up to sign and norm, and opacities for logits."""
    for name, values in wanted.items():
        pair = [got[name], values]
        if name == "quats":
            pair = [q / np.linalg.norm(q, axis=1, keepdims=True) for q in pair]
            pair[0] = pair[0] * np.sign(np.sum(pair[0] * pair[1], axis=1, keepdims=True))
        if name == "opacity_logits":
            pair = [expit(logits) for logits in pair]
        assert pair[0].shape == pair[1].shape, name
        np.testing.assert_allclose(*pair, rtol=0, atol=tolerances.get(name, default), err_msg=name)


def assert_refused(path, cause, read=None):
    with pytest.raises(ValueError, match=cause) as caught:
        (read or js.io.load)(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


def spz_streams(count=5, degree=1, version=3, seed=0):
    rng = np.random.default_rng(seed)
    sizes = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * ((degree + 1) ** 2 - 1)]
    return [rng.bytes(count * size) for size in sizes if size]


def spz_bytes(streams, count=5, degree=1, version=3, flags=0, extensions=b""):
    flags |= 2 * bool(extensions)
    start = struct.pack("<4sIIBBB", b"NGSP", version, count, degree, 12, flags)
    if version < 4:
        return gzip.compress(start + b"\0" + b"".join(streams) + extensions, mtime=0)
    frames = [zstandard.compress(stream) for stream in streams]
    table = [struct.pack("<QQ", len(f), len(s)) for f, s in zip(frames, streams, strict=True)]
    start += struct.pack("<BI12x", len(streams), 32 + len(extensions))
    return b"".join([start, extensions, *table, *frames])


def image_bytes(pixels, kind="WEBP", lossless=True):
    buffer = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(buffer, kind, lossless=lossless, exact=True)
    return buffer.getvalue()


def sog_parts(version=2):
    """The meta.json and images of three Gaussians in 2×2 pixels, with one band of harmonics."""
    palette = np.zeros((5, 192, 3))
    palette[0, 3:6] = [[0, 51, 102], [153, 204, 255], [255, 0, 0]]  # Entry 1.
    palette[4, 6:9] = 255  # Entry 258.
    pixels = {
        "means_l": [[0, 0, 0], [255, 255, 255], [0x33, 0x33, 0x33]],
        "means_u": [[0, 0, 0], [255, 255, 255], [0x33, 0x33, 0x33]],
        "scales": [[0, 51, 255], [102, 102, 102], [255, 0, 0]],
        "quats": [[255, 51, 153, 252], [153, 153, 153, 255], [0, 153, 102, 253]],
        "sh0": [[0, 51, 255, 51], [102, 153, 204, 0], [255, 255, 0, 255]],
        "labels": [[1, 0, 0], [2, 1, 0], [0, 0, 0]],
    }
    images = {f"{k}.webp": np.reshape([*v, v[0]], (2, 2, -1)) for k, v in pixels.items()}
    images["centroids.webp"] = palette
    meta = {
        "means": {
            "mins": [-1, 0, 1],
            "maxs": [4, 0, 2],
            "files": ["means_l.webp", "means_u.webp"],
        },
        "scales": {"files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"files": ["sh0.webp"]},
        "shN": {"files": ["centroids.webp", "labels.webp"]},
    }
    if version == 1:
        meta["means"]["shape"] = [3, 3]
        meta["scales"] |= {"mins": [-5, -10, -5], "maxs": [0, 0, 5]}
        meta["sh0"] |= {"mins": [-1, -1, -1, -5], "maxs": [4, 4, 4, 5]}
        meta["shN"] |= {"mins": -0.5, "maxs": 0.5}
    else:
        meta |= {"version": 2, "count": 3}
        meta["scales"]["codebook"] = np.linspace(-5, 0, 256).tolist()
        meta["sh0"]["codebook"] = np.linspace(-1, 4, 256).tolist()
        meta["shN"] |= {"codebook": np.linspace(-0.5, 0.5, 256).tolist(), "count": 259, "bands": 1}
    return meta, images


def sog_contents(meta, images):
    kinds = {name: "PNG" if name.endswith(".png") else "WEBP" for name in images}
    files = {name: image_bytes(pixels, kinds[name]) for name, pixels in images.items()}
    return files | {"meta.json": json.dumps(meta).encode()}


def write_folder(path, contents):
    path.mkdir(exist_ok=True)
    for name, data in contents.items():
        (path / name).write_bytes(data)
    return path


def write_zip(path, contents, prefix="", compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(prefix + name), data, compression)
    return path


KHR = "KHR_gaussian_splatting"


class Gltf:
    """Builds a .glb from the texts of glTF 2.0 and of its extension, one primitive at a time."""

    def __init__(self, **document):
        self.json = {"asset": {"version": "2.0"}, "extensionsUsed": [KHR], "meshes": []}
        self.json |= {"accessors": [], "bufferViews": [], **document}
        self.data = b""

    def view(self, data, **fields):
        place = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.json["bufferViews"].append(place | fields)
        self.data += data + bytes(-len(data) % 4)
        return len(self.json["bufferViews"]) - 1

    def accessor(self, rows, **fields):
        """Each row has a gap of four bytes or more before it, as when attributes interleave."""
        rows = np.ascontiguousarray(rows).reshape(len(rows), -1)
        padded = np.pad(rows.view("u1"), [(0, 0), (4, -rows[0].nbytes % 4)], constant_values=255)
        codes = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
        accessor = {
            "bufferView": self.view(padded.tobytes(), byteStride=padded.shape[1]),
            "byteOffset": 4,
            "componentType": codes[rows.dtype.str[1:]],
            "count": len(rows),
            "type": {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[rows.shape[1]],
        }
        self.json["accessors"].append(accessor | fields)
        return len(self.json["accessors"]) - 1

    def mesh(self, fields):
        """Stores the fields in glTF's own axes, and returns the primitive."""
        arrays = {
            "POSITION": fields["means"],
            f"{KHR}:SCALE": np.exp(fields["log_scales"]),
            f"{KHR}:ROTATION": fields["quats"][:, [1, 2, 3, 0]],
            f"{KHR}:OPACITY": expit(fields["opacity_logits"]),
            f"{KHR}:SH_DEGREE_0_COEF_0": fields["base"],
        }
        for k in range(1, fields["rest"].shape[1] + 1):
            degree = int(k**0.5)
            arrays[f"{KHR}:SH_DEGREE_{degree}_COEF_{k - degree**2}"] = fields["rest"][:, k - 1]
        primitive = {
            "attributes": {name: self.accessor(rows) for name, rows in arrays.items()},
            "mode": 0,
            "extensions": {KHR: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
        }
        self.json["meshes"].append({"primitives": [primitive]})
        return primitive

    def write(self, path):
        text = json.dumps({"buffers": [{"byteLength": len(self.data)}]} | self.json).encode()
        chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", self.data)]
        body = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks if data)
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)
        return path
