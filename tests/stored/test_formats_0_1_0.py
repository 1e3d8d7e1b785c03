"""Scene files that release 0.1.0 wrote still read as they did then.

Each was saved with `antialias=True` and `OFFSET`. `loaded.npz` has what that release read from it:
a row for each Gaussian, with its fields side by side.
"""

import dataclasses
import pickle
from pathlib import Path

import jax
import numpy as np
import pytest

import jax_splat as js

pytestmark = pytest.mark.filterwarnings("error")

STORED = Path(__file__).parent / "0.1.0/formats"
OFFSET = [500_000.25, -3, 0]


def described(info):
    return info.format, info.count, info.degree, info.antialias, info.offset.tolist()


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("scene.ply", ("ply", 5, 3, True, OFFSET)),
        ("scene.compressed.ply", ("compressed-ply", 5, 3, True, OFFSET)),
        ("scene.splat", ("splat", 5, 0, False, [0, 0, 0])),
        ("scene.spz", ("spz", 5, 3, True, [0, 0, 0])),
    ],
)
def test_a_scene_file_gives_the_same_values_and_header(name, header):
    fields = jax.tree.leaves(js.io.load(STORED / name))
    rows = np.hstack([np.reshape(field, (5, -1)) for field in fields])
    with np.load(STORED / "loaded.npz") as wanted:
        np.testing.assert_array_max_ulp(rows, wanted[name], 1)  # Logarithms vary by processor.
    assert described(js.io.info(STORED / name)) == header


def test_a_pickled_scene_info_has_every_field():
    info = pickle.loads((STORED / "scene_info.pickle").read_bytes())
    assert type(info) is js.io.SceneInfo
    np.testing.assert_equal(
        dataclasses.asdict(info), dataclasses.asdict(js.io.info(STORED / "scene.ply"))
    )
    assert described(info) == ("ply", 5, 3, True, OFFSET)
