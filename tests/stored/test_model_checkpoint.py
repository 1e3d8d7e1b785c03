"""A checkpoint with a model, as the first release with models wrote it, still opens whole.

`with-model` never changes. It is `Checkpoints.save` of a first state with `stored_model(1)`.
"""

import shutil
from pathlib import Path

import equinox as eqx
import numpy as np

import jax_splat as js

RECIPE = js.train.Recipe(10, 2, extent=1.0, degree=0)


class Both(js.train.Model):
    rows: js.train.PerGaussian
    appearance: js.train.Appearance


def stored_model(factor):
    differences = factor * np.arange(40, dtype="f4").reshape(2, 20)
    appearance = eqx.tree_at(lambda a: a.differences, js.train.Appearance(2), differences)
    return Both(js.train.PerGaussian(factor * np.float32([3, 4])), appearance)


def test_the_model_s_arrays_are_found_under_their_names(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "with-model", tmp_path / "copy")
    with js.train.Checkpoints(folder) as checkpoints:
        state, _ = checkpoints.restore(RECIPE, model=stored_model(0))
    assert eqx.tree_equal(state.parameters.model, stored_model(1))
