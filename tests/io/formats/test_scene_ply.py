"""PLY files in the many forms that trainers, editors and hands leave them in."""

import numpy as np
import plyfile
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scene_files import (
    Y0,
    assert_equal,
    assert_near,
    assert_refused,
    columns_of,
    element,
    loaded,
    random_fields,
    scene_of,
    take,
    write_ply,
)
from scipy.special import expit

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

ENCODINGS = [{"byte_order": "<"}, {"byte_order": ">"}, {"text": True}]
FIELDS = random_fields()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.ply"


def faces(count=2):
    table = np.array([([0, 1, 2],)] * count, [("vertex_indices", "i4", (3,))])
    return plyfile.PlyElement.describe(table, "face")


def rewrite_rows(path, change):
    header, body = path.read_text().split("end_header\n")
    path.write_text(header + "end_header\n" + "\n".join([*change(body.splitlines()), ""]))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(0, 3), st.sampled_from(ENCODINGS))
def test_properties_are_found_by_name_and_type(tmp_path_factory, seed, count, degree, encoding):
    rng = np.random.default_rng(seed)
    fields = random_fields(count, degree, seed)
    columns = {k: v.astype(rng.choice(["f4", "f8"])) for k, v in columns_of(fields).items()}
    for dtype in rng.choice(["u1", "i2", "u4", "f4"], rng.integers(4), replace=False):
        columns[f"extra_{dtype}"] = rng.integers(100, size=count).astype(dtype)
    shuffled = {str(name): columns[name] for name in rng.permutation(list(columns))}
    others = [faces(), element("camera", {"fx": np.float32([500])})]
    split = rng.integers(3)
    path = tmp_path_factory.getbasetemp() / "shuffled.ply"
    write_ply(path, shuffled, before=others[:split], after=others[split:], **encoding)
    assert_equal(loaded(path), fields)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_rows_keep_their_order_across_blocks(path, encoding):
    fields = random_fields(2500, degree=3)
    assert_equal(loaded(write_ply(path, columns_of(fields), **encoding)), fields)


@pytest.mark.parametrize("encoding", [ENCODINGS[0], ENCODINGS[2]])
def test_a_list_among_the_vertex_properties_is_skipped(path, encoding):
    lists = np.empty(20, object)
    lists[:] = [np.arange(row % 3, dtype="i4") for row in range(20)]
    assert_equal(loaded(write_ply(path, {"seen": lists} | columns_of(FIELDS), **encoding)), FIELDS)


@pytest.mark.parametrize("encoding", [ENCODINGS[0], ENCODINGS[2]])
@pytest.mark.parametrize(
    "edit",
    [
        lambda header: header.replace(b"\n", b"\r\n"),
        lambda header: header.replace(b"\n", b"\r"),
        lambda header: header.replace(b"\n", b"\r\n", 3),
        lambda header: b"\xef\xbb\xbf" + header,
        lambda header: header.replace(b" ", b" \t ").replace(b"\n", b" \n"),
        lambda header: header.replace(b"\nproperty", b"\n\n  property"),
        lambda header: header.replace(b"float ", b"float32 "),
        lambda header: header.replace(b"\nelement", b"\ncomment caf\xe9 end_header\nelement"),
        lambda header: header.replace(b"\nend_header", b"\nobj_info x\ncomment\nend_header"),
    ],
)
def test_the_spelling_of_the_header_does_not_matter(path, edit, encoding):
    fields = random_fields()
    # Binary data that starts like a line end must not be taken for one.
    fields["means"][0, 0] = np.frombuffer(b"\n\r\n?", "<f4")[0]
    data = write_ply(path, columns_of(fields), **encoding).read_bytes()
    header, end, body = data.partition(b"end_header\n")
    path.write_bytes(edit(header + end) + body)
    assert_equal(loaded(path), fields)


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: [row + "\r" for row in rows],
        lambda rows: [row.replace(" ", "\t") + " " for row in rows],
        lambda rows: [row.replace(".", ",") for row in rows],
        lambda rows: ["", *rows[:5], "  ", *rows[5:], "", "\x1a"],
    ],
)
def test_the_spelling_of_text_rows_does_not_matter(path, edit):
    rewrite_rows(write_ply(path, columns_of(FIELDS), text=True), edit)
    assert_equal(loaded(path), FIELDS)


@pytest.mark.parametrize("spoiled", ["1 2 3", "-nan(ind) " * 23, "1.#INF " * 23, "1 " * 24])
def test_an_unreadable_text_row_costs_that_row(path, spoiled):
    write_ply(path, columns_of(FIELDS), text=True)
    rewrite_rows(path, lambda rows: [*rows[:7], spoiled, *rows[8:]])
    with pytest.warns(UserWarning, match=r"left out 1 of 20 Gaussians \(the first is row 7\)"):
        assert_equal(loaded(path), take(FIELDS, np.arange(20) != 7))


@pytest.mark.parametrize("cut", [1, 5])
def test_text_that_may_be_cut_inside_its_last_number_gets_one_warning(path, cut):
    path.write_bytes(write_ply(path, columns_of(FIELDS), text=True).read_bytes()[:-cut])
    with pytest.warns(UserWarning, match="may be cut short inside its last number") as caught:
        assert_near(loaded(path), FIELDS)
    assert len(caught) == 1


def test_bad_rows_in_several_blocks_cost_those_rows(path):
    fields = random_fields(40_000, degree=0)
    fields["means"][3, 1] = np.nan
    fields["quats"][39_999] = 0
    with pytest.warns(UserWarning, match="left out 2 of 40,000") as caught:
        got = loaded(write_ply(path, columns_of(fields)))
    assert_equal(got, take(fields, np.delete(np.arange(40_000), [3, 39_999])))
    assert [warning.filename.endswith("scene_files.py") for warning in caught] == [True]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: rows[:-1], "ends before the last of its 20"),
        (lambda rows: [*rows, rows[0]], "more lines than the 20"),
        (lambda rows: [row.replace(" ", ";") for row in rows], "should be 23 numbers"),
    ],
)
def test_text_rows_that_disagree_with_the_header_are_refused(path, edit, cause):
    rewrite_rows(write_ply(path, columns_of(FIELDS), text=True), edit)
    assert_refused(path, cause)


def test_binary_rows_whose_line_ends_were_converted_are_refused(path):
    data = write_ply(path, columns_of(FIELDS)).read_bytes()
    assert b"\n" in data.partition(b"end_header\n")[2]
    path.write_bytes(data.replace(b"\n", b"\r\n"))
    assert_refused(path, "saved as text")


def test_degree_4_keeps_the_first_15_coefficients_of_each_channel(path):
    fields = random_fields(degree=4)
    with pytest.warns(UserWarning, match="degree 4.* view-dependent colour.* is lost"):
        got = loaded(write_ply(path, columns_of(fields)))
    assert_equal(got, fields | {"rest": fields["rest"][:, :15]})
    assert js.io.info(path).degree == 4


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_red_green_and_blue_stand_in_for_harmonics(path, dtype, white):
    columns = {k: v for k, v in columns_of(FIELDS).items() if not k.startswith("f_")}
    for name, value in {"red": 1, "green": 0.2, "blue": 0}.items():
        columns[name] = np.full(20, value * white, dtype)
    got = loaded(write_ply(path, columns))
    np.testing.assert_allclose(0.5 + Y0 * got["base"], [[1, 0.2, 0]] * 20, atol=1e-6)


def test_two_scales_make_flat_gaussians(path):
    columns = {k: v for k, v in columns_of(FIELDS).items() if k != "scale_2"}
    with pytest.warns(UserWarning, match="2DGS"):
        log_scales = loaded(write_ply(path, columns))["log_scales"]
    np.testing.assert_array_equal(log_scales[:, :2], FIELDS["log_scales"][:, :2])
    assert np.all((np.exp(log_scales[:, 2]) < 1e-8) & np.isfinite(log_scales[:, 2]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_survey_coordinates_keep_their_precision(path, encoding):
    world = FIELDS["means"] + np.array([512_345.678, 5_412_345.678, 310.0])
    write_ply(path, columns_of(FIELDS | {"means": world}), **encoding)
    with pytest.warns(UserWarning, match="offset"):
        means = loaded(path)["means"]
    np.testing.assert_allclose(means + js.io.info(path).offset, world, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("comments", "antialias", "offset"),
    [
        (["SplatRenderMode: mip"], True, [0, 0, 0]),
        (["SplatRenderMode: default", "offsetz=2"], False, [0, 0, 2]),
        (["postshot.anti_aliasing=1"], True, [0, 0, 0]),
        (["postshot.anti_aliasing=0"], False, [0, 0, 0]),
        (["offsetx 352796.8287", "offsety -27.5"], False, [352796.8287, -27.5, 0]),
    ],
)
def test_comments_of_other_tools_are_understood(path, comments, antialias, offset):
    info = js.io.info(write_ply(path, columns_of(FIELDS), comments=comments))
    assert (info.antialias, info.offset.tolist()) == (antialias, offset)
    assert_equal(loaded(path), FIELDS)


@pytest.mark.parametrize(
    ("others", "kind"), [([], "point cloud"), ([faces(0)], "point cloud"), ([faces()], "a mesh")]
)
def test_meshes_and_point_clouds_are_called_that(path, others, kind):
    points = {name: columns_of(FIELDS)[name] for name in "xyz"}
    assert_refused(write_ply(path, points, after=others), kind)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b" rot_3", b" other", "lacks rot_3"),
        (b" f_rest_8", b" other", "8 f_rest properties"),
        (b" f_rest_8", b" f_rest_9", "lacks f_rest_8"),
        (b" rot_3", b" rot_2", "declares 'rot_2' twice"),
        (b"float opacity", b"uint opacity", "'opacity' is uint32"),
        (b"float x", b"real x", "line 4 .*'property real x'"),
        (b"vertex 20", b"vertex -20", "line 3"),
        (b"vertex 20", b"vertex 19", "header is wrong"),
        (b"vertex 20", b"splat 20", "no vertex element"),
        (b"end_header", b"comment offsetx east\nend_header", "holds no number"),
    ],
)
def test_a_wrong_header_is_refused_with_its_cause(path, old, new, cause):
    data = write_ply(path, columns_of(FIELDS), byte_order="<").read_bytes()
    path.write_bytes(data.replace(old, new, 1))
    assert_refused(path, cause)


def test_a_compressed_file_may_declare_harmonics_with_no_properties(tmp_path):
    path = tmp_path / "scene.compressed.ply"
    js.io.save(path, scene_of(random_fields(degree=0)))
    wanted = loaded(path)
    path.write_bytes(path.read_bytes().replace(b"end_header", b"element sh 20\nend_header"))
    assert_equal(loaded(path), wanted)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_compressed_chunks_of_12_floats_hold_colours_from_0_to_1(path, encoding):
    names = [f"{end}_{s}{a}" for s in ("", "scale_") for end in ("min", "max") for a in "xyz"]
    bounds = np.float32([-1, -2, -3, 1, 2, 3, -6, -5, -4, -3, -2, -1])
    chunk = element("chunk", dict(zip(names, bounds[:, None], strict=True)))
    words = {
        "packed_position": 2047 << 21 | 0 << 11 | 2047,
        "packed_rotation": 2 << 30 | 1023 << 20 | 341 << 10 | 682,
        "packed_scale": 0 << 21 | 1023 << 11 | 0,
        "packed_color": 255 << 24 | 51 << 16 | 0 << 8 | 102,
    }
    write_ply(path, {k: np.uint32([v]) for k, v in words.items()}, before=[chunk], **encoding)
    wanted = {
        "means": [1, -2, 3],
        "log_scales": [-6, -2, -4],
        "quats": np.array([3, -1, np.sqrt(7), 1]) / np.sqrt(18),
        "opacity_logits": np.log(0.4 / 0.6),
        "base": (np.array([1, 0.2, 0]) - 0.5) / Y0,
    }
    assert_near(loaded(path), {name: np.array([row]) for name, row in wanted.items()})


@pytest.mark.parametrize("name", ["filter_3D", "filter_3d", "scalar_filter_3D"])
def test_the_3d_filter_of_mip_splatting_is_applied(path, name):
    fields = random_fields()
    deviations = np.linspace(0, 0.1, 20, dtype=np.float32)
    fields["log_scales"][:2, 0] = -np.inf
    fields["opacity_logits"][2] = np.inf
    got = loaded(write_ply(path, columns_of(fields) | {name: deviations}))
    assert_equal(take(got, [0]), take(fields, [0]))
    variances = np.exp(2 * fields["log_scales"][1:].astype(float))
    widened = variances + deviations[1:, None] ** 2
    opacities = expit(fields["opacity_logits"][1:]) * np.sqrt(variances.prod(1) / widened.prod(1))
    np.testing.assert_allclose(np.exp(2 * got["log_scales"][1:]), widened, rtol=1e-5)
    np.testing.assert_allclose(expit(got["opacity_logits"][1:]), opacities, rtol=1e-5)
    assert js.io.info(path).unread == ()


def test_the_3d_filter_leaves_discs_flat_and_visible(path):
    columns = {k: v for k, v in columns_of(FIELDS).items() if k != "scale_2"}
    columns |= dict.fromkeys(["scale_0", "scale_1"], np.log(np.full(20, 0.03)))
    with pytest.warns(UserWarning, match="2DGS"):
        got = loaded(write_ply(path, columns | {"filter_3D": np.full(20, 0.04)}))
    np.testing.assert_allclose(np.exp(got["log_scales"]), [[0.05, 0.05, 0]] * 20, atol=1e-7)
    wanted = 0.36 * expit(FIELDS["opacity_logits"])
    np.testing.assert_allclose(expit(got["opacity_logits"]), wanted, rtol=1e-5)


@pytest.mark.parametrize("prefix", ["scalar_", "Scalar_", "scalar_scalar_"])
def test_the_prefix_of_a_point_cloud_editor_makes_no_difference(path, prefix):
    columns = {k if k in "xyz" else prefix + k: v for k, v in columns_of(FIELDS).items()}
    assert_equal(loaded(write_ply(path, columns | {"scalar_x": columns["y"]})), FIELDS)
    assert js.io.info(path).unread == ("scalar_x",)


@pytest.mark.parametrize("keeps_logit", [False, True])
def test_a_linear_opacity_wins_over_the_logit_and_stops_at_1(path, keeps_logit):
    columns = {k: v for k, v in columns_of(FIELDS).items() if keeps_logit or k != "opacity"}
    opacities = np.linspace(0, 1, 20, dtype=np.float32)
    got = loaded(write_ply(path, columns | {"opacity_linear": opacities}))
    np.testing.assert_allclose(expit(got["opacity_logits"]), opacities, atol=2e-6)
    with pytest.warns(UserWarning, match="7 of 20 Gaussians have an opacity over 1.* thinner"):
        got = loaded(write_ply(path, columns | {"opacity_linear": 1.5 * opacities}))
    np.testing.assert_allclose(
        expit(got["opacity_logits"]), (1.5 * opacities).clip(0, 1), atol=2e-6
    )
    assert np.isfinite(got["opacity_logits"]).all()


SIZES = {"log_scales": np.exp(FIELDS["log_scales"])}
FRACTIONS = {"opacity_logits": expit(FIELDS["opacity_logits"])}


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        (SIZES, "scales"),
        (FRACTIONS, "opacities"),
        (SIZES | FRACTIONS, "scales and opacities"),
        ({"log_scales": 1000 * SIZES["log_scales"]} | FRACTIONS, "scales and opacities"),
    ],
)
def test_activated_values_are_kept_with_one_warning(path, changes, names):
    with pytest.warns(UserWarning, match=f"its {names} look already activated") as caught:
        assert_equal(loaded(write_ply(path, columns_of(FIELDS | changes))), FIELDS | changes)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"log_scales": FIELDS["log_scales"] + 7},  # In millimetres.
        {"log_scales": np.zeros((20, 3), np.float32)},
        {"opacity_logits": np.full(20, 0.5, np.float32)},
    ],
)
def test_plausible_logarithms_and_logits_get_no_warning(path, changes):
    assert_equal(loaded(write_ply(path, columns_of(FIELDS | changes))), FIELDS | changes)


BRUSH = "Exported from Brush"


@pytest.mark.parametrize(
    ("comments", "up"),
    [
        ([], None),
        (["Generated by Nerfstudio 1.1.5", "Vertical Axis: z"], "z"),
        (["vertical axis: -X"], "-x"),
        (["Vertical Axis: y"], "y"),
        (["Vertical axis: z (east, north, up)"], "z"),
        (["up axis +Y"], "y"),
        (["up_axis Z"], "z"),
        (["up_axis=Z_UP"], "z"),
        (["up: (0.1, 0.2, -0.9)"], "-z"),
        (["Vertical Axis: z", "Vertical Axis: x", "Vertical Axis: unknown"], "x"),
        (["up to date", "Vertical axis: 0 0 0", "Vertical axis: nan 1 0"], None),
        ([BRUSH, "Vertical axis: y"], "-y"),
        ([BRUSH, "Vertical axis: z"], "z"),
        ([BRUSH, "Vertical axis: 0.02 -0.95 -0.3"], "-y"),
        ([BRUSH, "Vertical axis: 1e-3 0.1 -0.99"], "z"),
    ],
)
def test_the_up_axis_is_read_as_each_tool_means_it(path, comments, up):
    assert js.io.info(write_ply(path, columns_of(FIELDS), comments=comments)).up == up
    assert_equal(loaded(path), FIELDS)


def test_what_load_leaves_behind_is_named(path):
    zeros, ones = np.zeros(20, np.float32), np.ones(20, np.float32)
    write_ply(path, columns_of(FIELDS) | {"nx": zeros, "ny": zeros, "nz": zeros}, after=[faces(0)])
    assert js.io.info(path).unread == ()
    extras = {"nx": zeros, "nz": ones, "label": np.arange(20, dtype="u1"), "red": ones}
    write_ply(path, columns_of(FIELDS) | extras, after=[faces()])
    assert js.io.info(path).unread == ("nz", "label", "red", "element face")
