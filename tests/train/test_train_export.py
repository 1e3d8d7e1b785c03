"""The trainer's types as arguments and results of `jax.export`."""

import dataclasses
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import staged

import jax_splat as js

RECIPE = js.train.Recipe(10, 16, extent=staged.DISTANCE, degree=0, refine_poses=True)
LOADING = """
import pickle, sys
import jax
import jax_splat.train

exported, *arguments = pickle.load(sys.stdin.buffer)
pickle.dump(jax.export.deserialize(exported).call(*arguments), sys.stdout.buffer)
"""
REGISTERING = """
import pickle, sys
import jax, optax
import jax_splat.train

jax.export.register_namedtuple_serialization(optax.ScaleByAdamState, serialized_name="mine")
saved = jax.export.export(jax.jit(lambda state: state.step))(pickle.load(sys.stdin.buffer))
assert jax.export.deserialize(saved.serialize()).in_tree == saved.in_tree
"""


def exported(function, *arguments):
    export = jax.export.export(jax.jit(function), disabled_checks=js.export_checks())
    return export(*arguments).serialize()


def test_a_fresh_process_runs_an_exported_step():
    state = js.train.init(staged.blobs(8, seed=1), RECIPE, photos=1)
    targets = staged.targets(staged.blobs(), staged.ring(1))
    step = jax.jit(lambda state, targets: js.train.step(state, targets, RECIPE))
    sent = pickle.dumps((exported(step, state, targets), state, targets))
    got = pickle.loads(subprocess.check_output([sys.executable, "-c", LOADING], input=sent))
    assert isinstance(got[0], js.train.State) and got[0].step == 1
    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), got, step(state, targets)
    )


def test_a_program_may_register_adam_s_state_itself_after_the_import():
    state = jax.eval_shape(lambda: js.train.init(staged.blobs(), RECIPE, photos=1))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)
    subprocess.run([sys.executable, "-c", REGISTERING], input=pickle.dumps(zeros), check=True)


def test_a_moment_is_an_argument_and_a_result():
    moment = js.train.Moment(np.int32(3), 10, 1.0, jax.random.key(0))
    loaded = jax.export.deserialize(exported(lambda m: m._replace(step=m.step + 1), moment))
    assert loaded.call(moment).step == 4


def test_a_state_on_a_mesh_is_refused_with_a_remedy():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("slots",))
    state = jax.eval_shape(lambda: js.train.init(staged.blobs(), RECIPE, photos=1))
    with pytest.raises(ValueError, match=r"on a mesh .* jax\.tree\.leaves"):
        exported(lambda state: state.step, dataclasses.replace(state, mesh=mesh))
