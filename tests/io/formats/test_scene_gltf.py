"""Binary glTF with KHR_gaussian_splatting, in the forms that the Khronos text allows."""

import json
import struct

import numpy as np
import pytest
from scene_files import (
    KHR,
    Y0,
    Gltf,
    assert_near,
    assert_refused,
    loaded,
    random_fields,
    scene_of,
    take,
)
from scipy.spatial.transform import Rotation
from scipy.special import logit, sph_harm_y

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

FIELDS = random_fields(degree=3)
HALF_TURN = np.diag([-1.0, -1, 1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.glb"


def covariances(fields):
    frames = Rotation.from_quat(fields["quats"], scalar_first=True).as_matrix()
    return frames * np.exp(2 * fields["log_scales"][:, None]) @ frames.mT


def view_colors(rest, directions):
    """By the extension's text: real harmonics with the Condon-Shortley phase, from m = -l up."""
    x, y, z = directions.T
    basis = []
    for degree, order in [(d, m) for d in (1, 2, 3) for m in range(-d, d + 1)]:
        value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
        basis.append((value.imag if order < 0 else value.real) * (2**0.5 if order else 1))
    return np.transpose(basis[: rest.shape[1]]) @ rest


def assert_placed(got, fields, linear=np.eye(3), shift=0, turn=np.eye(3)):  # noqa: B008
    """`linear` and `shift` place the fields in glTF's world, and `turn` is their rotation."""
    linear, directions = HALF_TURN @ linear, Rotation.random(9, 0).apply([0, 0, 1])
    means = fields["means"] @ linear.T + np.diag(HALF_TURN) * shift
    assert_near(got, {"means": means} | {k: fields[k] for k in ("opacity_logits", "base")}, 1e-5)
    wanted = linear @ covariances(fields) @ linear.T
    np.testing.assert_allclose(covariances(got), wanted, rtol=1e-4, atol=1e-7)
    seen = view_colors(got["rest"], directions @ (HALF_TURN @ turn).T)
    np.testing.assert_allclose(seen, view_colors(fields["rest"], directions), atol=1e-5)


@pytest.mark.parametrize("nodes", [{}, {"nodes": [{"mesh": 0}]}])
def test_a_plain_primitive_comes_half_a_turn_about_z(path, nodes):
    gltf = Gltf(**nodes)
    gltf.mesh(FIELDS)
    assert_placed(loaded(gltf.write(path)), FIELDS)
    info = js.io.info(path)
    assert (info.format, info.count, info.degree, info.up, info.unread) == ("glb", 20, 3, "-y", ())


@pytest.mark.parametrize("scale", [[2, 2, 2], [1, 3, 0.5], [-2, 2, 2], [1, -3, 0.5]])
def test_the_transforms_of_a_node_and_its_parents_apply(path, scale):
    inner, outer = Rotation.random(2, 1)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([1.5 * outer.as_matrix(), [4, 5, 6]])
    child = {
        "mesh": 0,
        "scale": scale,
        "rotation": inner.as_quat().tolist(),
        "translation": [1, 2, 3],
    }
    parent = {"children": [0], "matrix": matrix.T.ravel().tolist()}
    gltf = Gltf(nodes=[child, parent], scenes=[{"nodes": [1]}])
    gltf.mesh(FIELDS)
    turn, shift = (outer * inner).as_matrix(), matrix[:3] @ [1, 2, 3, 1]
    assert_placed(
        loaded(gltf.write(path)), FIELDS, 1.5 * turn * scale, shift, turn * np.sign(scale)
    )


@pytest.mark.parametrize("scale", [[2, 2, 2], [1, 3, 0.5]])
def test_bad_rows_under_a_transform_cost_those_rows(path, scale):
    fields = random_fields(degree=3)
    fields["quats"][0], fields["log_scales"][1] = 0, np.nan
    gltf = Gltf(nodes=[{"mesh": 0, "scale": scale}])
    gltf.mesh(fields)
    with pytest.warns(UserWarning, match="left out 2 of 20"):
        assert_placed(loaded(gltf.write(path)), take(fields, slice(2, None)), np.diag(scale))


def test_everything_in_the_chosen_scene_is_joined(path):
    nodes = [
        {"mesh": 0},
        {"mesh": 0, "translation": [9, 0, 0]},
        {"mesh": 1},
        {"mesh": 2},
        {"mesh": 0},
    ]
    gltf = Gltf(nodes=nodes, scenes=[{"nodes": [4]}, {"nodes": [0, 1, 2, 3]}], scene=1)
    gltf.mesh(FIELDS)["attributes"]["_LABEL"] = 3
    gltf.mesh(low := random_fields(5, degree=1))["indices"] = gltf.accessor(np.uint16([4, 1]))
    del gltf.mesh(low)["extensions"]
    got = loaded(gltf.write(path))
    assert_placed(take(got, slice(20)), FIELDS)
    assert_placed(take(got, slice(20, 40)), FIELDS, shift=np.array([9, 0, 0]))
    assert_placed(take(got, slice(40, None)), take(low, [4, 1]))
    assert js.io.info(path).unread == ("_LABEL", "other meshes")


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("size", [1, 2])
def test_quantised_accessors_are_expanded(path, size, normalized):
    signed, unsigned = np.dtype(f"i{size}"), np.dtype(f"u{size}")
    top, full = np.iinfo(signed).max, np.iinfo(unsigned).max
    unit = 1 if normalized else 2**-7
    gltf = Gltf(
        nodes=[{"mesh": 0, "scale": [unit] * 3}], extensionsRequired=["KHR_mesh_quantization"]
    )
    fields = random_fields(1)
    gltf.mesh(fields)["attributes"] |= {
        "POSITION": gltf.accessor(np.array([[-top - 1, 0, 50]], signed), normalized=normalized),
        f"{KHR}:SCALE": gltf.accessor(np.array([[1, 2, 3]], unsigned), normalized=normalized),
        f"{KHR}:ROTATION": gltf.accessor(np.array([[30, -40, 0, 117]], signed), normalized=True),
        f"{KHR}:OPACITY": gltf.accessor(np.array([full // 5], unsigned), normalized=True),
    }
    fields |= {
        "means": np.array([[-1, 0, 50 / top] if normalized else [-top - 1, 0, 50]]),
        "log_scales": np.log(np.array([[1, 2, 3]]) / (full if normalized else 1)),
        "quats": np.array([[117, 30, -40, 0]]),
        "opacity_logits": logit([0.2]),
    }
    assert_placed(loaded(gltf.write(path)), fields, unit * np.eye(3))


@pytest.mark.parametrize("has_view", [False, True])
def test_a_sparse_accessor_replaces_some_rows(path, has_view):
    gltf, means = Gltf(), FIELDS["means"] * has_view
    gltf.mesh(FIELDS)
    means[[2, 7]] = [[1, 2, 3], [4, 5, 6]]
    gltf.json["accessors"][0]["sparse"] = {
        "count": 2,
        "indices": {"bufferView": gltf.view(bytes([2, 7])), "componentType": 5121},
        "values": {"bufferView": gltf.view(means[[2, 7]].tobytes())},
    }
    if not has_view:
        del gltf.json["accessors"][0]["bufferView"]
    assert_placed(loaded(gltf.write(path)), FIELDS | {"means": means})


@pytest.mark.parametrize("name", ["KHR_draco_mesh_compression", f"{KHR}_compression_spz_2"])
def test_compression_is_refused_only_where_the_gaussians_have_no_plain_values(path, name):
    is_draco = "draco" in name
    gltf = Gltf(extensionsRequired=[name] * is_draco)
    primitive = gltf.mesh(FIELDS)
    owner = primitive if is_draco else primitive["extensions"][KHR]
    owner.setdefault("extensions", {})[name] = {}
    assert_placed(loaded(gltf.write(path)), FIELDS)
    del gltf.json["accessors"][1]["bufferView"]
    assert_refused(gltf.write(path), f"packed with '{name}'")


def test_an_accessor_without_a_view_holds_zeros(path):
    gltf = Gltf()
    gltf.mesh(FIELDS)
    del gltf.json["accessors"][4]["bufferView"]
    assert_placed(loaded(gltf.write(path)), FIELDS | {"base": 0 * FIELDS["base"]})
    gltf.json["accessors"] = [
        {"componentType": 5126, "type": a["type"], "count": 10**7} for a in gltf.json["accessors"]
    ]
    assert_refused(gltf.write(path), "past the limit of 200 times", js.io.info)


def test_an_unknown_required_extension_gets_a_warning(path):
    gltf = Gltf(extensionsRequired=[KHR, "KHR_materials_unlit", "KHR_node_visibility"])
    gltf.mesh(FIELDS)
    with pytest.warns(UserWarning, match="requires 'KHR_node_visibility', which is ignored"):
        assert_placed(loaded(gltf.write(path)), FIELDS)


def test_a_node_on_the_surface_of_the_earth_keeps_its_precision(path):
    place = np.array([4_000_000.25, 3_000_000.5, -3_900_000.125])
    gltf = Gltf(nodes=[{"mesh": 0, "translation": place.tolist()}])
    gltf.mesh(FIELDS)
    with pytest.warns(UserWarning, match="offset"):
        means = loaded(gltf.write(path))["means"] + js.io.info(path).offset
    np.testing.assert_allclose(means @ HALF_TURN, FIELDS["means"] + place, rtol=0, atol=1e-6)


def test_another_colour_space_gets_a_warning(path):
    gltf = Gltf()
    gltf.mesh(FIELDS)["extensions"][KHR]["colorSpace"] = "lin_rec709_display"
    with pytest.warns(UserWarning, match="colorSpace is 'lin_rec709_display'"):
        assert_placed(loaded(gltf.write(path)), FIELDS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda g, p: g.pop("meshes"), "glTF holds no Gaussians"),
        (lambda g, p: p.pop("extensions"), "glTF holds no Gaussians"),
        (lambda g, p: p["attributes"].pop(f"{KHR}:OPACITY"), f"lack {KHR}:OPACITY"),
        (lambda g, p: p["attributes"].pop(f"{KHR}:SH_DEGREE_2_COEF_0"), "lack .*DEGREE_2_COEF_0"),
        (lambda g, p: g.update(nodes=[{"mesh": 0}, {"mesh": 1}]), "nodes.1.mesh .* its meshes"),
        (lambda g, p: g.update(nodes=[{"mesh": 0, "children": [1]}]), "children.0 .* its nodes"),
        (lambda g, p: g.update(nodes=[{"mesh": 0}], scenes=[{}], scene=1), "one of its scenes"),
        (lambda g, p: p["attributes"].update(POSITION=99), "POSITION .* its accessors"),
        (lambda g, p: g["accessors"][1].update(bufferView=99), "one of its bufferViews"),
        (lambda g, p: g.update(nodes=[{"mesh": 0, "children": 5}]), "children .* a list"),
        (lambda g, p: g["meshes"][0].update(primitives="all"), "primitives .* a list"),
        (lambda g, p: p.update(mode=4), "mode .* for points"),
        (lambda g, p: p.update(indices=3), "indices that are not among its 20 rows"),
        (lambda g, p: g["accessors"][1].update(count=19), "accessors of one count"),
        (lambda g, p: g["accessors"][1].update(count=10**8), "accessors.1 does not fit"),
        (lambda g, p: g["accessors"][1].update(type="VEC4"), "should be VEC3"),
        (lambda g, p: g.update(buffers=[{"uri": "scene.bin"}]), "outside its binary chunk"),
        (lambda g, p: g.update(extensionsRequired=["EXT_meshopt_compression"]), "with 'EXT_mesh"),
        (lambda g, p: g.update(nodes=[{"children": [0]}], scenes=[{"nodes": [0]}]), "holds once"),
        (lambda g, p: g.update(nodes=[{"mesh": 0, "rotation": [0] * 4}]), "finite numbers"),
        (
            lambda g, p: g.update(
                nodes=[{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {}}}]
            ),
            "a node for each copy",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(path, change, cause):
    gltf = Gltf()
    change(gltf.json, gltf.mesh(FIELDS))
    assert_refused(gltf.write(path), cause)


def test_copies_past_the_limits_are_refused_undecoded(path, monkeypatch):
    gltf = Gltf(nodes=[{"mesh": 0}] * 300)
    gltf.mesh(random_fields(20_000, degree=0))
    assert_refused(gltf.write(path), "past the limit of 200 times", js.io.info)
    monkeypatch.setattr("jax_splat.io._formats.gltf.reader._MAX_PRIMITIVES", 299)
    assert_refused(path, "limit of 299 primitives", js.io.info)


@pytest.mark.parametrize("up", [None, "x", "-x", "y", "-y", "z", "-z"])
def test_what_is_written_stands_upright_and_is_valid(path, up):
    fields, axis = random_fields(2), up or "-y"
    fields["means"][0] = np.eye(3)["xyz".index(axis[-1])] * (-2 if "-" in axis else 2)
    fields["log_scales"][0], fields["opacity_logits"][0] = -np.inf, np.inf
    fields["base"][0] = np.array([-1, 0, 1]) / Y0
    js.io.save(path, scene_of(fields), up=up)
    data = path.read_bytes()
    size, text_size = struct.unpack_from("<II", data, 8)
    assert size == len(data) and text_size % 4 == 0
    document, binary = json.loads(data[20 : 20 + text_size]), data[28 + text_size :]
    attributes = document["meshes"][0]["primitives"][0]["attributes"]

    def rows(name, dtype="<f4"):
        view = document["bufferViews"][document["accessors"][attributes[name]]["bufferView"]]
        return np.frombuffer(binary[view["byteOffset"] :][: view["byteLength"]], dtype).reshape(
            2, -1
        )

    assert rows("POSITION")[0].tolist() == [0, 2, 0]
    assert document["accessors"][attributes["POSITION"]]["max"] == rows("POSITION").max(0).tolist()
    np.testing.assert_allclose(np.linalg.norm(rows(f"{KHR}:ROTATION"), axis=1), 1, rtol=1e-6)
    assert (rows(f"{KHR}:SCALE")[0].tolist(), rows(f"{KHR}:OPACITY")[0]) == ([0, 0, 0], 1)
    assert rows("COLOR_0", "u1")[0].tolist() == [0, 55, 255, 255]  # An sRGB of 0.5 is 0.214.
