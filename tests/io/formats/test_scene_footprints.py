"""A scene remembers the footprint that it is drawn with."""

import numpy as np
import pytest
from scene_files import columns_of, in_order_of, loaded, random_fields, scene_of, write_ply

import jax_splat as js
from jax_splat.cli import main

pytestmark = pytest.mark.filterwarnings("error")
FIELDS = random_fields(degree=0)


@pytest.mark.parametrize("footprint", ["ray", "surfel"])
@pytest.mark.parametrize("suffix", [".ply", ".compressed.ply", ".sog", ".glb", ".spz", ".splat"])
def test_it_is_kept_or_its_loss_is_named_and_surfels_are_flat(tmp_path, suffix, footprint):
    path, scene = tmp_path / f"a{suffix}", scene_of(FIELDS)
    if suffix in (".spz", ".splat"):
        with pytest.warns(UserWarning, match=f"no room for the {footprint} footprint"):
            js.io.save(path, scene, footprint=footprint)
        assert js.io.info(path).footprint == "projected"
    else:
        js.io.save(path, scene, footprint=footprint, up="z")
        assert js.io.info(path).footprint == footprint
    wanted = random_fields(degree=0)["log_scales"]
    np.testing.assert_array_equal(scene.log_scales, wanted)
    if footprint == "surfel":
        wanted[:, 2] = -10 if suffix == ".spz" else -20
    np.testing.assert_allclose(in_order_of(loaded(path), FIELDS)["log_scales"], wanted, atol=0.04)


@pytest.mark.parametrize(
    ("scales", "comments"),
    [(2, []), (2, ["SplatRenderMode: mip"]), (3, [" splatrendermode:\t2DGS "])],
)
def test_the_surfels_of_other_tools_are_known(tmp_path, scales, comments):
    columns = {k: v for k, v in columns_of(FIELDS).items() if k != f"scale_{scales}"}
    info = js.io.info(write_ply(tmp_path / "a.ply", columns, comments=comments))
    assert (info.footprint, info.antialias) == ("surfel", False)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"footprint": "disc"}, "footprint is 'disc'"),
        ({"footprint": "ray", "antialias": True}, "no antialiasing"),
    ],
)
def test_what_cannot_be_drawn_is_not_saved(tmp_path, marks, cause):
    with pytest.raises(ValueError, match=cause):
        js.io.save(tmp_path / "a.ply", scene_of(FIELDS), **marks)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("marks", "flags", "antialias", "footprint"),
    [
        ({"footprint": "surfel"}, "", "no", "surfel"),
        ({"footprint": "ray"}, "--no-antialias", "no", "ray"),
        ({"footprint": "ray"}, "--footprint projected", "no", "projected"),
        ({"footprint": "ray"}, "--antialias", "yes", "projected"),
        ({"antialias": True}, "--footprint ray", "no", "ray"),
    ],
)
def test_convert_keeps_it_unless_a_flag_says_otherwise(
    tmp_path, capsys, marks, flags, antialias, footprint
):
    source, output = str(tmp_path / "a.ply"), str(tmp_path / "b.glb")
    js.io.save(source, scene_of(FIELDS), **marks)
    assert main(["convert", source, output, *flags.split()]) == main(["info", output]) == 0
    assert f"antialias  {antialias}\nfootprint  {footprint}\n" in capsys.readouterr().out


def test_flags_that_contradict_each_other_are_refused(capsys):
    assert main(["render", "a.ply", "-o", "a.png", "--antialias", "--footprint", "ray"]) == 1
    assert "--footprint ray has no antialiasing" in capsys.readouterr().err
