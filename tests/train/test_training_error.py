"""`TrainingError` can leave a worker process."""

import pickle

import jax
import numpy as np
import pytest
import staged

import jax_splat as js


@pytest.mark.parametrize("devices", [None, 2])
def test_it_is_pickled_with_its_message_notes_and_state(devices):
    mesh = devices and jax.sharding.Mesh(np.array(jax.devices("cpu")[:devices]), ("slots",))
    recipe = js.train.Recipe(10, 16, extent=1.0, degree=0)
    state = js.train.init(jax.device_get(staged.blobs()), recipe, mesh=mesh)
    error = js.train.TrainingError("it failed", state)
    error.add_note("in a worker")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.args, copy.__notes__) == (type(error), ("it failed",), ["in a worker"])
    assert copy.state.mesh is None and error.state is state
    for got, wanted in zip(*map(jax.tree.leaves, (copy.state, state)), strict=True):
        assert got.shape == wanted.shape
        assert not got.size or np.array_equal(got, wanted)
