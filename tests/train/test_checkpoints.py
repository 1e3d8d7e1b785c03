"""Checkpoints: what comes back, on the same devices and on others."""

import contextlib
import dataclasses
import gc
import json
import resource
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jax_splat as js

pytestmark = pytest.mark.usefixtures("on_cpu")

COUNT = 23
RECIPE = js.train.Recipe(
    10, 50, strategy=js.train.CloneAndSplit(), degree=1, extent=1.0, refine_poses=True
)
# Small arrays are kept in the store's index, and large ones in files of their own.
LARGE = dataclasses.replace(RECIPE, max_gaussians=2000)


def mesh_of(count):
    return count and jax.sharding.Mesh(np.array(jax.devices("cpu")[:count]), ("slots",))


def state_at(step, mesh=None, recipe=RECIPE):
    """Every number of a slot but its opacity tells which Gaussian it belongs to."""
    rows = np.ones((COUNT, 3), np.float32)
    colors = js.Harmonics(rows, np.zeros((COUNT, 0, 3), np.float32))
    scene = js.Gaussians(rows, rows, np.ones((COUNT, 4), np.float32), rows[:, 0], colors)
    state = js.train.init(scene, recipe, seed=7, photos=3, mesh=mesh)
    slots, logits = state.scene.count, state.scene.opacity_logits

    def marked(leaf):
        if leaf is logits or not leaf.size:
            return leaf
        if leaf is state.step:
            values = np.array(step)
        elif leaf.shape[:1] == (slots,):
            values = np.broadcast_to(np.arange(1, slots + 1), leaf.shape[::-1]).T
        else:
            values = np.asarray(leaf)
        return jax.device_put(values.astype(leaf.dtype), leaf.sharding)

    return jax.tree.map(marked, state)


def save(folder, *states):
    with js.train.Checkpoints(folder) as checkpoints:
        for state in states:
            checkpoints.save(state, {"step": int(state.step)})


def restore(folder, recipe=RECIPE, mesh=None):
    with js.train.Checkpoints(folder) as checkpoints:
        return checkpoints.restore(recipe, mesh=mesh)


@pytest.mark.parametrize("degree", [0, 1])
def test_the_last_state_comes_back_exactly_and_two_are_kept(tmp_path, degree):
    recipe = dataclasses.replace(RECIPE, degree=degree)
    states = [state_at(step, recipe=recipe) for step in (1, 2, 3)]
    save(tmp_path, *states)
    state, notes = restore(tmp_path, recipe)
    assert notes == {"step": 3}
    jax.tree.map(lambda *pair: np.testing.assert_array_equal(*pair, strict=True), state, states[-1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "3"]


def test_a_state_may_be_donated_as_soon_as_save_returns(tmp_path):
    state = state_at(1)
    with js.train.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(state)
        jax.jit(lambda s: jax.tree.map(lambda x: x * x, s), donate_argnums=0)(state)
    np.testing.assert_array_equal(restore(tmp_path)[0].scene.means[:, 0], np.arange(1, 51))


@pytest.mark.parametrize(("before", "after"), [(None, 4), (4, 3), (2, None)])
def test_rows_keep_their_optimiser_state_and_spread_evenly_on_other_devices(
    tmp_path, before, after
):
    saved = state_at(5, mesh_of(before))
    marks = np.asarray(saved.scene.means)[np.asarray(saved.scene.opacity_logits) > 0, 0]
    save(tmp_path, saved)
    state, _ = restore(tmp_path, mesh=mesh_of(after))
    logits = np.asarray(state.scene.opacity_logits)
    used = logits > -30
    assert (int(state.step), int(state.seed), used.sum()) == (5, 7, COUNT)
    assert np.ptp(used.reshape(after or 1, -1).sum(axis=1)) <= 1
    assert len(state.scene.means.sharding.device_set) == (after or 1)
    own = np.asarray(state.scene.means)[used, 0]
    np.testing.assert_array_equal(np.sort(own), marks)
    rows = [x for x in jax.tree.leaves(state.optimizer_state) if x.shape[:1] == used.shape]
    assert len(rows) == 12
    for leaf in (*rows, state.statistics):
        assert (own == np.asarray(leaf)[used].T).all()


@pytest.mark.parametrize(("budget", "slots"), [(10, 50), (70, 70)])
def test_another_budget_keeps_every_gaussian(tmp_path, budget, slots):
    save(tmp_path, state_at(1))
    state, _ = restore(tmp_path, dataclasses.replace(RECIPE, max_gaussians=budget))
    assert (state.scene.count, np.sum(state.scene.opacity_logits > -30)) == (slots, COUNT)


def test_a_save_that_would_be_lost_or_would_delete_other_files_is_refused(tmp_path):
    state = state_at(2)
    save(tmp_path / "run", state, state)
    with js.train.Checkpoints(tmp_path / "run") as checkpoints:
        with pytest.raises(ValueError, match="step 2 already"):
            checkpoints.save(state)
        checkpoints.save(checkpoints.restore(RECIPE)[0])
        with pytest.raises(TypeError, match="notes"):
            checkpoints.save(state_at(3), {"loss": np.float32(1)})

    for name in "01":
        (tmp_path / "sparse" / name).mkdir(parents=True)
    with pytest.raises(ValueError, match="not a checkpoint"):
        save(tmp_path / "sparse", state)
    assert sorted(path.name for path in (tmp_path / "sparse").iterdir()) == ["0", "1"]


def test_what_cannot_be_restored_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        restore(tmp_path)
    save(tmp_path, state_at(1), state_at(2))
    with pytest.raises(ValueError, match="another recipe"):
        restore(tmp_path, dataclasses.replace(RECIPE, degree=2))
    with pytest.raises(ValueError, match="later than step 1"):
        save(tmp_path, state_at(1))

    shutil.rmtree(tmp_path / "2")
    assert restore(tmp_path)[1] == {"step": 1}

    header = tmp_path / "1" / "header" / "metadata"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        restore(tmp_path)


def cut(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize(
    ("files", "damage", "words"),
    [
        ("state/ocdbt.process_0/d/*", cut, "cut short"),
        ("state/d/*", None, "missing"),
        ("state/_METADATA", cut, "cut short"),
        ("header/metadata", lambda _: b"[]", "header is damaged"),
        ("header/metadata", lambda data: data.replace(b"slots", b"slits"), "header is damaged"),
        ("**/*", None, "missing"),
    ],
)
def test_damage_gets_one_line_that_names_the_step_before(tmp_path, files, damage, words):
    save(tmp_path, state_at(1), state_at(2, recipe=LARGE))
    for path in filter(Path.is_file, list((tmp_path / "2").glob(files))):
        path.unlink() if damage is None else path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"^[^<\n]*{words}.* go on from step 1.$"):
        restore(tmp_path)


def test_numbers_that_changed_on_the_disk_are_noticed(tmp_path):
    state = state_at(1)
    save(tmp_path / "a", state)
    save(tmp_path / "b", dataclasses.replace(state, statistics=state.statistics + 1))
    shutil.rmtree(tmp_path / "a/1/state")
    (tmp_path / "b/1/state").rename(tmp_path / "a/1/state")
    with pytest.raises(ValueError, match=r"not those that were saved.*from the beginning"):
        restore(tmp_path / "a")


def test_damaged_metadata_is_named_and_may_be_deleted(tmp_path):
    save(tmp_path, state_at(1))
    (tmp_path / "1/_CHECKPOINT_METADATA").write_text("[]")
    with pytest.raises(ValueError, match="damaged _CHECKPOINT_METADATA"):
        restore(tmp_path)
    (tmp_path / "1/_CHECKPOINT_METADATA").unlink()
    assert restore(tmp_path)[1] == {"step": 1}


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 10_000])
def test_a_state_that_cannot_be_written_is_one_error_and_the_last_stands(tmp_path, caplog, size):
    states = [state_at(step, recipe=LARGE) for step in (1, 2, 3)]
    with js.train.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(states[0])
        checkpoints.wait()
        words = r"\(File too large\), and the earlier checkpoint, of step 1, stands"
        with pytest.raises(OSError, match=words), files_of_at_most(size):
            checkpoints.save(states[1])
            checkpoints.wait()
        assert checkpoints.last_step == 1
        checkpoints.save(states[2], "with room")
    assert restore(tmp_path)[1] == "with room"
    gc.collect()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
