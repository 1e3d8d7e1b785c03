"""Runs the reference in float64 on the CPU, and compares the kernels with it.

Rows, channels and outputs are padded and pixels go in chunks, so that it compiles for few shapes.
"""

import contextlib
import functools
from typing import NamedTuple

import compiling
import jax
import jax.numpy as jnp
import numpy as np
import reference
import scenes

from jax_splat._ffi import native

# The error of a float32 α at its cut-off: a mean is known to about 2e-5 pixels, and there
# ln α falls by up to 6 a pixel.
ALPHA_ROUNDING = 2e-4
_PAIRS_PER_CHUNK = 2**16
_MOST_CHANNELS = 512
_DEPTHS = ("center", "surface", "median", "center_variance", "surface_variance")


class Expected(NamedTuple):
    """Cotangents are zero, and outputs say nothing, outside the `compared` pixels."""

    outputs: dict
    gradients: dict
    cotangents: dict
    compared: np.ndarray


@contextlib.contextmanager
def float64():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


def _settings(view):
    options = view.options
    return reference.Settings(
        view.height,
        view.width,
        *(getattr(options, name) for name in reference.Settings._fields[2:]),
    )


def _double(array):
    # Before NumPy 2.4, np.float64(array) drops the axes of an array of one number.
    return np.asarray(array, np.float64)


def _padded(array, *sizes):
    widths = [(0, size - have) for size, have in zip(sizes, array.shape, strict=False)]
    return np.pad(array, widths + [(0, 0)] * (array.ndim - len(sizes)))


def _cropped(arrays, like):
    return {name: np.asarray(arrays[name])[tuple(map(slice, like[name].shape))] for name in like}


def _padded_count(count):
    return next(size for size in (512, 2048, 8192) if size >= count)


@functools.partial(jax.jit, static_argnames="model")
def _project(inputs, cotangents, settings, model):
    splats, pull_back = jax.vjp(lambda x: reference.project(x, settings, model), inputs)
    return splats, pull_back(cotangents)[0]


def project(inputs, view, cotangents=None):
    """The reference's splats, and the gradients that `cotangents` of them give."""
    count = len(inputs["means"])
    rows = _padded_count(count)
    padded = {name: _double(value) for name, value in inputs.items()}
    channels = _MOST_CHANNELS if "colors" in inputs else 3
    columns = {"rest": [15], "colors": [channels]}
    for name in set(reference.ROW_FIELDS) & set(inputs):
        padded[name] = _padded(padded[name], rows, *columns.get(name, []))
    if "parts" in inputs:
        padded["parts"] = _padded(padded["parts"], rows)
    padded["background"] = _padded(padded["background"], channels)
    shapes = {
        "opacities": (),
        "depths": (),
        "periods": (),
        "colors": (channels,),
        "conics": (3,),
        "normals": (3,),
    }
    shapes |= dict.fromkeys(("means", "variances", "slopes"), (2,))
    seeds = {name: np.zeros((rows, *shape)) for name, shape in shapes.items()}
    for name, value in (cotangents or {}).items():
        seeds[name][tuple(map(slice, value.shape))] = value
    with float64():
        splats, gradients = _project(padded, seeds, _settings(view), view.model)
    splats = {name: np.asarray(x)[:count] for name, x in splats.items()}
    splats["colors"] = splats["colors"][:, : len(inputs["background"])]
    return splats, _cropped(gradients, inputs)


@jax.jit
def _blend_chunk(splats, background, pixels, cotangents, settings, rounding, median):
    def chosen_outputs(splats, background):
        outputs = reference.blend(splats, background, pixels, settings)
        return {name: outputs[name] for name in cotangents}

    unsure = reference.borderline(splats, pixels, settings, rounding=rounding, median=median)
    unsure &= rounding > 0
    outputs, pull_back = jax.vjp(chosen_outputs, splats, background)
    kept = {name: jnp.where(unsure, 0, value.T).T for name, value in cotangents.items()}
    return outputs, unsure, pull_back(kept)


def blend(splats, background, view, cotangents, *, only=None, window=None, rounding=ALPHA_ROUNDING):
    """The outputs that `cotangents` names, with gradients for the splats and the background.

    `only` is a mask of the pixels to evaluate, and `window` is (top, left, height, width).
    Pixels within `rounding` of a cut-off are left out; 0 leaves none out.
    """
    top, left, *size = window or view.window or (0, 0, view.height, view.width)
    compared = np.ones(size, bool) if only is None else only.copy()
    pixels = np.argwhere(compared)
    rows = _padded_count(len(splats["means"]))
    padded = {name: _padded(_double(x), rows) for name, x in splats.items()}
    channels = 3 if len(background) <= 3 else _MOST_CHANNELS
    padded["colors"] = _padded(padded["colors"], rows, channels)
    behind = _padded(_double(background), channels)
    outputs = {name: np.zeros(value.shape) for name, value in cotangents.items()}
    sums = {name: np.zeros(x.shape) for name, x in (padded | {"background": behind}).items()}
    step = _PAIRS_PER_CHUNK // rows
    shapes = {"image": (step, channels), "alpha": (step,)}
    if cotangents.keys() - shapes.keys():
        shapes |= dict.fromkeys(_DEPTHS, (step,)) | {"normal": (step, 3)}
    median = "median" in cotangents
    for start in range(0, len(pixels), step):
        chunk = pixels[start : start + step]
        at = tuple(chunk.T)
        seeds = {name: np.zeros(shape) for name, shape in shapes.items()}
        seeds |= {name: _padded(_double(x[at]), *shapes[name]) for name, x in cotangents.items()}
        places = _padded(chunk + np.array([top, left]), step)
        with float64(), compiling.optimized():
            values, unsure, (to_splats, to_background) = jax.device_get(
                _blend_chunk(
                    padded, behind, places, seeds, _settings(view), float(rounding), median
                )
            )
        compared[at] = ~unsure[: len(chunk)]
        for name, value in _cropped(values, {name: x[at] for name, x in outputs.items()}).items():
            outputs[name][at] = value
        for name, value in (to_splats | {"background": to_background}).items():
            sums[name] += value

    left_out = len(pixels) - compared.sum()
    assert left_out <= 0.05 * len(pixels), f"{left_out} of {len(pixels)} pixels are borderline"
    gradients = _cropped(sums, splats | {"background": background})
    return Expected(outputs, gradients, _masked(cotangents, compared), compared)


def render(inputs, view, cotangents=None, **keywords):
    """As `blend`, from and to the inputs. By default, the view's outputs get random cotangents."""
    cotangents = cotangents or scenes.cotangents(view, channels=len(inputs["background"]))
    if view.options.footprint != "projected":
        return _render_whole(inputs, view, cotangents, **keywords)
    splats, _ = project(inputs, view)
    blended = blend(splats, inputs["background"], view, cotangents, **keywords)
    to_background = blended.gradients.pop("background")
    _, gradients = project(inputs, view, blended.gradients)
    return blended._replace(gradients=gradients | {"background": to_background})


def _all_pixels(view):
    top, left, *size = view.window or (0, 0, view.height, view.width)
    return np.argwhere(np.ones(size)) + np.array([top, left]), size


def _scene(inputs, pixels, settings, kind, *, rounding=ALPHA_ROUNDING, median):
    """The splats, their tracer, and the borderline pixels."""
    splats = reference.project(inputs, settings, *kind)
    trace = reference.tracer(inputs, pixels, settings, *kind)
    unsure = reference.borderline(splats, pixels, settings, trace, rounding=rounding, median=median)
    return splats, trace, unsure & (rounding > 0)


def _kind(view):
    return view.model, view.options.footprint


@functools.partial(jax.jit, static_argnames="kind")
def _whole(inputs, cotangents, pixels, settings, kind, rounding):
    def draw(inputs):
        median = "median" in cotangents
        splats, trace, unsure = _scene(
            inputs, pixels, settings, kind, rounding=rounding, median=median
        )
        outputs = reference.blend(splats, inputs["background"], pixels, settings, trace)
        return {name: outputs[name].reshape(x.shape) for name, x in cotangents.items()}, unsure

    outputs, pull_back, unsure = jax.vjp(draw, inputs, has_aux=True)
    compared = ~unsure.reshape(cotangents["alpha"].shape)
    kept = {name: jnp.where(compared.T, x.T, 0).T for name, x in cotangents.items()}
    return outputs, pull_back(kept)[0], compared


def _render_whole(inputs, view, cotangents, rounding=ALPHA_ROUNDING):
    """For a small scene, since it is not drawn in chunks."""
    with float64():
        doubles = jax.tree.map(_double, (inputs, cotangents))
        how = _all_pixels(view)[0], _settings(view), _kind(view), float(rounding)
        outputs, gradients, compared = jax.device_get(_whole(*doubles, *how))
    assert compared.mean() >= 0.95
    return Expected(outputs, gradients, _masked(cotangents, compared), compared)


@functools.partial(jax.jit, static_argnames="kind")
def _tangents(inputs, tangents, pixels, settings, kind):
    def draw(inputs):
        splats, trace, unsure = _scene(inputs, pixels, settings, kind, median=True)
        return reference.blend(splats, inputs["background"], pixels, settings, trace), unsure

    return jax.jvp(draw, (inputs,), (tangents,), has_aux=True)[1:]


def assert_tangents_match(got, inputs, tangents, view):
    """For a small scene, since it is not drawn in chunks."""
    pixels, size = _all_pixels(view)
    with float64():
        doubles = jax.tree.map(_double, (inputs, tangents))
        wanted, unsure = jax.device_get(_tangents(*doubles, pixels, _settings(view), _kind(view)))
    assert unsure.mean() < 0.05
    wanted = {name: wanted[name].reshape(got[name].shape) for name in got}
    compared = ~unsure.reshape(size)
    scenes.assert_close(_masked(got, compared), _masked(wanted, compared), scenes.GRADIENT_ERROR)


@functools.partial(jax.jit, static_argnames="kind")
def _weights(inputs, pixels, settings, kind):
    splats, trace, unsure = _scene(inputs, pixels, settings, kind, median=False)
    return reference.weights(splats, pixels, settings, trace), unsure


def weights(inputs, view):
    """Each Gaussian's at each pixel, [H, W, N], and the pixels at which no cut-off is in doubt."""
    pixels, size = _all_pixels(view)
    with float64():
        doubles = jax.tree.map(_double, inputs)
        found, unsure = jax.device_get(_weights(doubles, pixels, _settings(view), _kind(view)))
    assert unsure.mean() < 0.05
    return found.reshape(*size, -1), ~unsure.reshape(size)


def _masked(pictures, mask):
    return {name: np.where(mask.T, np.asarray(value).T, 0).T for name, value in pictures.items()}


def assert_matches(
    outputs, gradients, wanted, tolerances=(scenes.OUTPUT_ERROR, scenes.GRADIENT_ERROR)
):
    assert all(np.isfinite(value).all() for value in outputs.values())
    scenes.assert_close(
        _masked(outputs, wanted.compared), _masked(wanted.outputs, wanted.compared), tolerances[0]
    )
    scenes.assert_close(gradients, wanted.gradients, tolerances[1])


def assert_renders_as_reference(inputs, view):
    """Checks outputs and all gradients, and returns what was expected."""
    wanted = render(inputs, view)
    assert_matches(*scenes.draw_with_gradients(inputs, view, wanted.cotangents), wanted)
    return wanted


def assert_every_cpu_vector_width_matches(inputs, view, wanted):
    kernels = native.cpu()
    widths = kernels.supported_lanes()
    assert 4 in widths, "the portable width"
    try:
        for lanes in widths:
            kernels.use_lanes(lanes)
            with jax.default_device(jax.devices("cpu")[0]):
                got = jax.device_get(scenes.draw_with_gradients(inputs, view, wanted.cotangents))
            assert_matches(*got, wanted)
    finally:
        kernels.use_lanes(widths[0])
