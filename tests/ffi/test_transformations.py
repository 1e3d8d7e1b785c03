"""JAX's other transformations agree with plain calls."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 131, VIEW, degree=3)
COTANGENTS = scenes.cotangents(VIEW)


def draw(inputs):
    return scenes.draw(inputs, VIEW)


def loss(inputs):
    return sum(jnp.sum(value * COTANGENTS[name]) for name, value in draw(inputs).items())


def plain(inputs=INPUTS, cotangents=COTANGENTS):
    return jax.device_get(scenes.draw_with_gradients(inputs, VIEW, cotangents))


def test_eager_calls_match_jit():
    scenes.assert_identical(draw(INPUTS), plain()[0])
    scenes.assert_same_run(scenes.with_gradients(draw, INPUTS, COTANGENTS), plain())


def test_calls_with_jit_disabled_match_jit():
    with jax.disable_jit():
        got = scenes.with_gradients(draw, INPUTS, COTANGENTS)
    scenes.assert_same_run(got, plain())


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint], ids=["jit", "checkpoint"])
def test_gradient_passes_through(wrap):
    got = jax.jit(functools.partial(scenes.with_gradients, wrap(draw)))(INPUTS, COTANGENTS)
    scenes.assert_same_run(got, plain())


def test_pullback_can_be_used_twice():
    outputs, pull_back = jax.vjp(draw, INPUTS)
    pull_back(scenes.cotangents(VIEW, seed=1))
    scenes.assert_same_run((outputs, pull_back(COTANGENTS)[0]), plain())


@pytest.mark.parametrize(
    "names",
    [*([name] for name in INPUTS), ["means", "focal"], ["rest", "background"]],
    ids="+".join,
)
def test_gradient_of_some_inputs_equals_that_part_of_the_whole(names):
    some = {name: INPUTS[name] for name in names}
    got = jax.jit(jax.grad(lambda some, others: loss(others | some)))(some, INPUTS)
    whole = plain()[1]
    scenes.assert_close(got, {name: whole[name] for name in names}, scenes.SUMMATION_ERROR)


@pytest.mark.parametrize("used", ["image", "alpha"])
def test_unused_output_counts_as_a_zero_cotangent(used):
    got = jax.jit(jax.grad(lambda x: jnp.sum(draw(x)[used] * COTANGENTS[used])))(INPUTS)
    _, wanted = plain(cotangents={name: x * (name == used) for name, x in COTANGENTS.items()})
    scenes.assert_close(got, wanted, scenes.SUMMATION_ERROR)


def test_modules_pass_through_plain_jit_and_grad_with_stats_as_aux():
    def weighted(scene, camera):
        out = js.render(scene, camera, background=INPUTS["background"])
        return jnp.sum(out.image * COTANGENTS["image"]) + jnp.sum(
            out.alpha * COTANGENTS["alpha"]
        ), out.stats

    (scene, camera), stats = jax.jit(jax.grad(weighted, (0, 1), has_aux=True))(
        scenes.gaussians(INPUTS), scenes.camera(INPUTS, VIEW)
    )
    got = {"means": scene.means, "rest": scene.colors.rest, "focal": camera.focal}
    scenes.assert_close(got, {name: plain()[1][name] for name in got}, scenes.SUMMATION_ERROR)
    assert stats.visible == scenes.render(INPUTS, VIEW).stats.visible


def test_jacrev_gives_each_outputs_gradient():
    pixels = (np.array([18, 10, 25]), np.array([22, 30, 12]))
    got = jax.device_get(jax.jit(jax.jacrev(lambda x: draw(x)["image"][(*pixels, 1)]))(INPUTS))
    for index, pixel in enumerate(zip(*pixels, strict=True)):
        one_hot = jax.tree.map(np.zeros_like, COTANGENTS)
        one_hot["image"][(*pixel, 1)] = 1
        row = {name: value[index] for name, value in got.items()}
        scenes.assert_close(row, plain(cotangents=one_hot)[1], scenes.SUMMATION_ERROR)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_gradient_of_a_scan_over_cameras_matches_a_loop(wrap):
    cameras = [scenes.random_camera(np.random.default_rng(seed), VIEW) for seed in range(3)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *cameras)
    scene = {name: value for name, value in INPUTS.items() if name not in stacked}

    def total(scene):
        step = wrap(lambda carry, camera: (carry + loss(scene | camera), None))
        return jax.lax.scan(step, 0.0, stacked)[0]

    parts = [plain(scene | camera)[1] for camera in cameras]
    wanted = {name: sum(part[name] for part in parts) for name in scene}
    scenes.assert_close(jax.jit(jax.grad(total))(scene), wanted, scenes.SUMMATION_ERROR)


def test_training_steps_inside_a_scan_match_a_loop():
    # Only colours move, so that rounding in one step cannot flip a cut-off in the next.
    def step(base, _):
        gradient = jax.grad(lambda b: jnp.sum(draw(INPUTS | {"base": b})["image"] ** 2))(base)
        return base - 0.05 * gradient, None

    got, _ = jax.lax.scan(step, INPUTS["base"], length=4)
    wanted, one_step = INPUTS["base"], jax.jit(step)
    for _ in range(4):
        wanted, _ = one_step(wanted, None)
    assert scenes.relative_error(got, wanted) < scenes.SUMMATION_ERROR
    assert scenes.relative_error(got, INPUTS["base"]) > 0.01


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_new_values_never_recompile(wrap, caplog):
    view = scenes.View(11, 13 if wrap is jax.jit else 14)  # Sizes that no other test compiles.
    function = wrap(jax.grad(lambda x: scenes.draw(x, view)["image"].sum()))

    def compiles(seed, **keywords):
        caplog.clear()
        with jax.log_compiles():
            jax.block_until_ready(function(scenes.random_inputs(seed, 50, view, **keywords)))
        return "Compiling" in caplog.text

    assert compiles(0)
    assert not compiles(1)
    assert not compiles(2, scale=3.0)


def loss_of_focal(focal):
    return loss(INPUTS | {"focal": focal})


SECOND_ORDER = {
    "hessian": jax.hessian(loss_of_focal),
    "grad of grad": jax.grad(lambda x: jax.grad(loss_of_focal)(x).sum()),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_second_derivatives_raise_with_a_remedy(name):
    with pytest.raises(TypeError, match=r"first derivatives only.*stop_gradient"):
        SECOND_ORDER[name](jnp.asarray(INPUTS["focal"]))
