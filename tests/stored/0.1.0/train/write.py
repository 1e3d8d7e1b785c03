"""The record of how release 0.1.0 wrote the files beside this one. They never change."""

import dataclasses
import pickle
from pathlib import Path

import equinox as eqx
import jax
import numpy as np

import jax_splat as js

assert js.__version__ == "0.1.0"
capture = js.io.load_capture("../../format-1/capture")
split = js.train.CloneAndSplit(min_pull=2e-4, start=0.1)
shared = {"degree": 1, "test_every": 0, "rates": js.train.Rates(means=1e-3)}
recipes = {
    "relocation": js.train.Recipe(20, 40, strategy=js.train.Relocation(growth=0.04), **shared),
    "split": js.train.Recipe(
        20, 40, strategy=split, refine_poses=True, refine_exposure=True, **shared
    ),
}
view = capture.views[1]
photo = view.image()[None]
target = js.train.Target(js.stack([view.camera]), photo, photo[..., 0] < 250, np.array([1], "i"))
stored, results = {"target": target}, {}
for name, recipe in recipes.items():
    recipe, reports = recipe.for_capture(capture), []
    js.train.fit(capture, recipe, seed=7, report=lambda p, r=reports: r.append(p) or p.step == 5)
    state = reports[-1].state
    stored[name] = {"recipe": recipe, "state": state, "progress": reports[-1]}
    after, results[f"{name}-loss"] = jax.jit(js.train.step, static_argnums=2)(state, target, recipe)
    results |= {f"{name}-{i}": leaf for i, leaf in enumerate(jax.tree.leaves(after))}
eqx.tree_serialise_leaves("split.eqx", state)
# A typed key's pickle names JAX's private modules, and a view's holds the path of its photo.
stored["moment"] = js.train.Moment(state.step, 20, recipe.extent, jax.random.PRNGKey(3))
stored["score"] = dataclasses.replace(next(js.train.evaluate(state.scene, capture)), view=None)
results["penalty"] = js.train.Relocation().penalty(state.scene, stored["moment"])
Path("types.pickle").write_bytes(pickle.dumps(stored, protocol=4))
np.savez_compressed("results.npz", **results)
