"""The codebooks, the palette and the archive of a SOG that `save` writes."""

import json
import zipfile

import numpy as np
import pytest
from scene_files import assert_near, in_order_of, loaded, random_fields, scene_of
from scipy.cluster.vq import kmeans2

import jax_splat as js
from jax_splat.io._formats.sog import palette

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.sog"


def round_trip(path, fields):
    js.io.save(path, scene_of(fields))
    return in_order_of(loaded(path), fields)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("count", [1, 300])
def test_few_distinct_values_are_kept_exactly(path, count, degree):
    fields = random_fields(count, degree)
    fields["rest"] = fields["rest"][np.arange(count) % 70]
    fields["opacity_logits"][0] = -np.inf  # WebP would drop the colour of this pixel.
    coarse = {name: np.round(fields[name] * 64) / 64 for name in ("log_scales", "base", "rest")}
    got = round_trip(path, fields | coarse)
    for name, values in coarse.items():
        np.testing.assert_array_equal(got[name], values, err_msg=name)


def test_a_scene_from_a_sog_is_saved_again_with_no_further_loss(path):
    first = round_trip(path, random_fields(300))
    assert_near(round_trip(path, first), first, quats=1e-2)


def test_the_palette_is_as_good_as_exact_k_means(monkeypatch):
    # Eight points to an entry, as in a scene of 500,000, and 16 groups.
    monkeypatch.setattr(palette, "_MAX_ENTRIES", 512)
    monkeypatch.setattr(palette, "_GROUP_ENTRIES", 32)
    rng = np.random.default_rng(0)
    points = np.float32(rng.laplace(size=(4096, 9)) * np.geomspace(1, 0.2, 9))
    entries, labels = palette.clustered(points, np.ones(len(points)))
    exact, exact_labels = kmeans2(points, points[:512], minit="matrix")
    assert entries.shape == exact.shape
    errors = [np.mean((x - points) ** 2) for x in (entries[labels], exact[exact_labels])]
    assert errors[0] < 1.1 * errors[1]


def test_three_gaussians_share_two_entries(path):
    fields = random_fields(3)
    assert len(np.unique(round_trip(path, fields)["rest"], axis=0)) == 2


def test_the_palette_favours_what_shows(path):
    fields = random_fields(300)
    is_faint = np.arange(300) % 3 == 0
    fields["opacity_logits"][:] = np.where(is_faint, -5, 5)
    errors = np.abs(round_trip(path, fields)["rest"] - fields["rest"]).mean(axis=(1, 2))
    assert errors[~is_faint].mean() < 0.01 < 0.05 < errors[is_faint].mean()


def test_the_archive_is_version_2_and_the_same_each_time(path, on_cpu):
    scene = scene_of(random_fields(300))
    js.io.save(path, scene)
    first = path.read_bytes()
    js.io.save(path, scene)
    assert path.read_bytes() == first
    with zipfile.ZipFile(path) as archive:
        meta = json.loads(archive.read("meta.json"))
    assert (meta["version"], meta["count"], meta["shN"]["count"]) == (2, 300, 256)
    for group in ("scales", "sh0", "shN"):
        assert len(meta[group]["codebook"]) == 256


def test_a_scene_too_wide_for_16_bits_gets_a_warning(path):
    fields = random_fields(degree=0)
    with pytest.warns(UserWarning, match="only to within"):
        js.io.save(path, scene_of(fields | {"means": 1e4 * fields["means"]}))
