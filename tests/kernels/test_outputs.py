"""Lenses, depths, normals and channels in combination, against the float64 reference."""

import functools

import expected
import jax
import numpy as np
import pytest
import scenes

# Lens, depth, normal, channels or harmonics, antialias, window. Each lens meets each depth, and
# the channel counts lie on both sides of the sizes that a kernel might take at a time.
CASES = [
    ("pinhole", "center", False, 1, True, None),
    ("pinhole", "surface", True, "degree 3", False, None),
    ("pinhole", "median", False, 4, False, (5, 9, 30, 21)),
    ("pinhole", None, True, 9, True, None),
    ("pinhole", None, False, 512, False, None),
    ("pinhole", "surface", False, 16, True, (-3, 20, 33, 35)),
    ("pinhole", "median", True, 3, True, None),
    ("orthographic", "center", True, 2, False, (17, -6, 27, 40)),
    ("orthographic", "surface", False, "degree 1", True, None),
    ("orthographic", "median", True, 17, True, None),
    ("orthographic", None, False, 8, False, None),
    ("fisheye", "center", False, 7, False, None),
    ("fisheye", "surface", True, 33, True, (1, 2, 35, 33)),
    ("fisheye", "median", True, "degree 2", False, None),
    ("fisheye", None, False, "degree 0", True, (-8, -8, 50, 60)),
    ("fisheye", "surface", True, 512, False, (8, 8, 17, 19)),
]
SANITIZED = (CASES[9], CASES[12])


def named(cases):
    return [
        pytest.param(
            case, id="-".join(map(str, case)), marks=[pytest.mark.sanitizer] * (case in SANITIZED)
        )
        for case in cases
    ]


@functools.cache
def scene_and_expectation(case, seed):
    model, depth, normal, colors, antialias, window = case
    view = scenes.View(model=model, depth=depth, normal=normal, window=window)
    view = view.having(antialias=antialias, near=0.2)
    kind = {"channels": colors} if isinstance(colors, int) else {"degree": int(colors[-1])}
    # An opaque huddle, where pixels stop early, and a thin cloud that surrounds the camera.
    look = [{"spread": 0.6, "logit": 3.0, "scale": 0.2}, {"spread": 2.0, "scale": 0.2}][seed % 2]
    inputs = scenes.random_inputs(100 * seed + CASES.index(case), 301, view, **kind, **look)
    wanted = expected.render(inputs, view)
    assert wanted.outputs["alpha"].max() > 0.6
    return inputs, view, wanted


@pytest.mark.parametrize("case", named(CASES))
def test_outputs_and_every_gradient_match_the_reference(case):
    for seed in range(2):
        inputs, view, wanted = scene_and_expectation(case, seed)
        expected.assert_matches(
            *scenes.draw_with_gradients(inputs, view, wanted.cotangents), wanted
        )


@pytest.mark.parametrize("case", named(CASES[i] for i in (0, 1, 2, 7, 9, 13, 15)))
def test_project_then_rasterize_matches_the_reference(case):
    inputs, view, wanted = scene_and_expectation(case, 1)
    draw = functools.partial(scenes.draw_in_two_steps, view=view)
    got = jax.jit(functools.partial(scenes.with_gradients, draw))(inputs, wanted.cotangents)
    expected.assert_matches(*got, wanted)


@pytest.mark.parametrize(
    ("index", "used"),
    [(0, "center"), (12, "surface"), (12, "normal"), (12, "image"), (9, "median"), (9, "alpha")],
)
def test_each_output_is_differentiable_while_the_others_go_unused(index, used):
    inputs, view, everything = scene_and_expectation(CASES[index], 0)
    wanted = expected.render(inputs, view, {used: everything.cotangents[used]})
    only = functools.partial(scenes.with_gradients, lambda x: {used: scenes.draw(x, view)[used]})
    expected.assert_matches(*jax.jit(only)(inputs, wanted.cotangents), wanted)


@pytest.mark.parametrize("case", [CASES[9], CASES[12]], ids=["median", "surface"])
def test_every_cpu_vector_width_gives_the_same_outputs(case):
    expected.assert_every_cpu_vector_width_matches(*scene_and_expectation(case, 0))


@pytest.mark.parametrize("case", [CASES[1], CASES[9]], ids=["surface", "median"])
def test_project_gives_the_references_slopes_and_normals(case):
    inputs, view, _ = scene_and_expectation(case, 1)
    wanted, _ = expected.project(inputs, view)
    splats = jax.device_get(jax.jit(scenes.project, static_argnums=1)(inputs, view))
    visible = splats.radii.all(axis=1, keepdims=True)
    scenes.assert_close(
        {"slopes": splats.depth_slopes, "normals": splats.normals},
        {name: wanted[name] * visible for name in ("slopes", "normals")},
        scenes.OUTPUT_ERROR,
    )


@pytest.mark.parametrize("depth", [None, "center"])
def test_project_leaves_out_what_is_not_needed(depth):
    view = scenes.View(depth=depth)
    splats = jax.eval_shape(lambda: scenes.project(scenes.random_inputs(0, 7, view), view))
    assert splats.depth_slopes is None
    assert splats.normals is None


def test_asking_for_depth_and_normal_changes_no_bit_of_the_image():
    inputs, view, wanted = scene_and_expectation(CASES[1], 0)
    got, _ = scenes.draw_with_gradients(inputs, view, wanted.cotangents)
    plain = scenes.draw(inputs, view._replace(depth=None, normal=False))
    scenes.assert_identical({name: got[name] for name in plain}, plain)


def test_one_bad_value_among_many_channels_skips_its_row_alone():
    inputs, view, wanted = scene_and_expectation(CASES[12], 0)
    seen = np.flatnonzero(wanted.gradients["colors"].any(axis=1))[:4]
    spoiled, hidden = ({name: x.copy() for name, x in inputs.items()} for _ in range(2))
    spoiled["colors"][seen, [0, 15, 16, 32]] = [np.nan, np.inf, -np.inf, np.nan]
    hidden["opacity_logits"][seen] = -30
    got, without = (
        scenes.draw_with_gradients(x, view, wanted.cotangents) for x in (spoiled, hidden)
    )
    scenes.assert_same_run(got, without)
    assert not np.asarray(got[1]["colors"])[seen].any()

    @jax.jit
    def counts(x):
        in_two_steps = scenes.rasterize(scenes.project(x, view), None, view)
        return scenes.render(x, view).stats.invalid, in_two_steps.stats.invalid

    assert counts(spoiled) == (4, 4)


def test_no_gaussians_give_the_background_and_zero_depths_and_normals():
    inputs, view, wanted = scene_and_expectation(CASES[9], 0)
    nothing = scenes.take_rows(inputs, slice(0))
    outputs, _ = jax.device_get(scenes.draw_with_gradients(nothing, view, wanted.cotangents))
    assert (outputs.pop("image") == inputs["background"]).all()
    assert not any(picture.any() for picture in outputs.values())
