"""`project` and `rasterize`, each alone and the two in a row."""

import functools

import equinox as eqx
import expected
import jax
import numpy as np
import pytest
import scenes

VIEW = scenes.View()
FLOAT_FIELDS = ("means", "conics", "opacities", "colors", "depths")


def fields(splats):
    return {name: getattr(splats, name) for name in FLOAT_FIELDS}


def replaced(splats, **changes):
    return eqx.tree_at(
        lambda s: [getattr(s, name) for name in changes], splats, [*changes.values()]
    )


def in_two_steps(inputs, view=VIEW):
    return scenes.draw_in_two_steps(inputs, view)


def reference_radii(splats, view):
    """0 where culled."""
    reach = 2 * np.log(np.maximum(255 * splats["opacities"], 1))
    radii = np.ceil(np.sqrt(reach[:, None] * splats["variances"]))
    overlaps = (splats["means"] + radii > 0) & (splats["means"] - radii < [view.width, view.height])
    return radii * overlaps.all(axis=1, keepdims=True)


def reference_blend(splats, background):
    """The reference's picture of the kernels' own splats."""
    flat = jax.device_get(fields(splats))
    flat["opacities"] = np.where(np.all(np.asarray(splats.radii) > 0, axis=1), flat["opacities"], 0)
    count = len(flat["means"])
    flat |= {"variances": np.zeros((count, 2)), "slopes": np.zeros((count, 2))}
    flat |= {"normals": np.zeros((count, 3))}
    return expected.blend(flat, background, VIEW, scenes.cotangents(VIEW))


@jax.jit
def rasterize_with_gradients(splats, background, cotangents):
    def draw(x):
        changed = replaced(splats, **{name: x[name] for name in FLOAT_FIELDS})
        return scenes.pictures(scenes.rasterize(changed, x["background"], VIEW))

    return scenes.with_gradients(draw, fields(splats) | {"background": background}, cotangents)


@pytest.mark.parametrize(("degree", "antialias"), [(None, False), (1, False), (3, True)])
def test_project_and_its_gradients_match_the_reference(degree, antialias):
    view = VIEW.having(near=2.0, far=6.0, antialias=antialias)
    inputs = scenes.random_inputs(0, 301, view, degree=degree, spread=1.5, logit=-2)
    wanted, _ = expected.project(inputs, view)
    radii = reference_radii(wanted, view)
    visible = radii.all(axis=1)
    assert 50 < visible.sum() < 250

    def where_visible(arrays):
        return {name: (arrays[name].T * visible).T for name in FLOAT_FIELDS}

    rng = np.random.default_rng(0)
    cotangents = {
        name: rng.standard_normal(wanted[name].shape, np.float32) for name in FLOAT_FIELDS
    }
    outputs, gradients = scenes.with_gradients(
        lambda x: fields(scenes.project(x, view)), inputs, cotangents
    )
    scenes.assert_close(outputs, where_visible(wanted), scenes.OUTPUT_ERROR)
    _, wanted_gradients = expected.project(inputs, view, where_visible(cotangents))
    scenes.assert_close(gradients, wanted_gradients, scenes.GRADIENT_ERROR)

    splats = scenes.project(inputs, view)
    assert splats.radii.dtype == np.int32
    np.testing.assert_array_equal(splats.radii, radii)
    assert not any(np.asarray(leaf)[~visible].any() for leaf in jax.tree.leaves(splats))
    assert scenes.render(inputs, view).stats.visible == visible.sum()


@pytest.mark.parametrize("used", FLOAT_FIELDS)
def test_each_field_of_splats_is_differentiable_alone(used):
    inputs = scenes.random_inputs(1, 131, VIEW, degree=3)
    splats = scenes.project(inputs, VIEW)
    cotangent = np.random.default_rng(0).standard_normal(getattr(splats, used).shape, np.float32)
    _, got = scenes.with_gradients(
        lambda x: getattr(scenes.project(x, VIEW), used), inputs, cotangent
    )
    visible = np.asarray(splats.radii).all(axis=1)
    _, wanted = expected.project(inputs, VIEW, {used: (cotangent.T * visible).T})
    scenes.assert_close(got, wanted, scenes.GRADIENT_ERROR)


@pytest.mark.parametrize(
    ("degree", "options"), [(None, {}), (2, {"antialias": True, "capacity": 0})]
)
def test_project_then_rasterize_matches_the_reference_and_renders_stats(degree, options):
    view = VIEW.having(max_alpha=0.8, **options)
    inputs = scenes.random_inputs(2, 301, view, degree=degree)
    wanted = expected.render(inputs, view)
    got = scenes.with_gradients(lambda x: in_two_steps(x, view), inputs, wanted.cotangents)
    expected.assert_matches(*got, wanted)
    stats = scenes.rasterize(scenes.project(inputs, view), None, view).stats
    assert stats.visible == scenes.render(inputs, view).stats.visible


EDITS = {
    "nothing": lambda s: {"means": s["means"]},
    "moved": lambda s: {"means": s["means"] + np.float32([7.3, -11.1])},
    "widened past its radii": lambda s: {"conics": s["conics"] / 4},
    "negative depths": lambda s: {"depths": 4 - s["depths"]},
    "equal depths": lambda s: {"depths": 0 * s["depths"]},
    "opacities above one": lambda s: {"opacities": 2 * s["opacities"]},
    "radii of zero": lambda s: {
        "radii": s["radii"] * (np.arange(131, dtype=np.int32) % 2)[:, None]
    },
}


@pytest.mark.parametrize("edit", EDITS)
def test_rasterize_draws_edited_splats_as_the_reference_does(edit):
    inputs = scenes.random_inputs(3, 131, VIEW)
    splats = scenes.project(inputs, VIEW)
    splats = replaced(
        splats, **EDITS[edit](jax.device_get(fields(splats) | {"radii": splats.radii}))
    )
    wanted = reference_blend(splats, inputs["background"])
    outputs, gradients = rasterize_with_gradients(splats, inputs["background"], wanted.cotangents)
    wanted = wanted._replace(gradients={name: wanted.gradients[name] for name in gradients})
    expected.assert_matches(outputs, gradients, wanted)


@pytest.mark.parametrize("field", FLOAT_FIELDS)
def test_rasterize_skips_and_counts_splats_that_hold_a_nan(field):
    inputs = scenes.random_inputs(3, 131, VIEW)
    splats = scenes.project(inputs, VIEW)
    radii, values = np.array(splats.radii), np.array(getattr(splats, field))
    bad = np.flatnonzero(radii.all(axis=1))[:4]
    radii[bad], values[bad] = 0, np.nan
    spoiled, background = replaced(splats, **{field: values}), inputs["background"]
    got, wanted = (
        rasterize_with_gradients(s, background, scenes.cotangents(VIEW))
        for s in (spoiled, replaced(splats, radii=radii))
    )
    scenes.assert_same_run(got, wanted)
    assert scenes.rasterize(spoiled, background, VIEW).stats.invalid == len(bad)


def test_no_gaussians_pass_through_both_steps():
    inputs, cotangents = scenes.random_inputs(0, 0, VIEW), scenes.cotangents(VIEW)
    got = scenes.with_gradients(in_two_steps, inputs, cotangents)
    scenes.assert_same_run(got, scenes.draw_with_gradients(inputs, VIEW, cotangents))


@pytest.mark.parametrize(
    "mapped",
    [
        pytest.param(scenes.CAMERA_FIELDS, id="cameras", marks=pytest.mark.sanitizer),
        pytest.param(("means", "base"), id="some of a scene"),
        pytest.param(("background",), id="backgrounds"),
    ],
)
def test_both_steps_under_vmap_match_a_loop(mapped):
    members = [scenes.random_inputs(seed, 131, VIEW, degree=2) for seed in range(3)]
    members = [members[0] | {name: member[name] for name in mapped} for member in members]
    inputs = members[0] | {name: np.stack([m[name] for m in members]) for name in mapped}
    cotangents = scenes.cotangents(VIEW)
    batched = jax.vmap(in_two_steps, ({name: 0 if name in mapped else None for name in inputs},))
    thrice = {name: np.stack([value] * 3) for name, value in cotangents.items()}
    got = jax.jit(functools.partial(scenes.with_gradients, batched))(inputs, thrice)

    alone = jax.jit(functools.partial(scenes.with_gradients, in_two_steps))
    outputs, parts = jax.tree.map(
        lambda *leaves: np.stack(leaves), *(alone(member, cotangents) for member in members)
    )
    gradients = {name: x if name in mapped else x.sum(axis=0) for name, x in parts.items()}
    scenes.assert_same_run(got, (outputs, gradients))
