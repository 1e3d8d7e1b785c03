"""Handlers find their buffers by name, and refuse a call that does not follow their table."""

import jax
import numpy as np
import pytest
import scenes

import jax_splat as js
from jax_splat._ffi import native
from jax_splat._ffi.kernel import call_kernel
from jax_splat._ffi.operands import scene_request
from jax_splat._ffi.outputs import Outputs
from jax_splat._geometry.lenses import LENSES

VIEW = scenes.View()
INPUTS = scenes.random_inputs(0, 30, VIEW)
SCENE, CAMERA = scenes.gaussians(INPUTS), scenes.camera(INPUTS, VIEW)
REQUEST, OPERANDS = scene_request(SCENE, CAMERA, None, Outputs(), None, js.Options())
DEPTHS = {"splats.depths": jax.ShapeDtypeStruct((30,), np.float32)}


def project(operands):
    results = DEPTHS | {"splats.invalid": jax.ShapeDtypeStruct((30,), bool)}
    results["splats.radii"] = jax.ShapeDtypeStruct((30, 2), np.int32)
    attributes = REQUEST.operation("project").attributes
    return np.asarray(
        call_kernel("project_forward", attributes, operands, results, 0)["splats.depths"]
    )


def test_buffers_may_come_in_any_order():
    depths = project(dict(reversed(OPERANDS.items())))
    assert depths.any()
    np.testing.assert_array_equal(depths, js.project(SCENE, CAMERA).depths)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"mean": OPERANDS["means"]}, "mean is no buffer of this operation"),
        ({"quats": OPERANDS["means"]}, "quats does not have 480 bytes"),
        ({f"x{i}": OPERANDS["focal"] for i in range(64)}, "more than 64 buffers"),
    ],
)
def test_an_unknown_or_misshapen_buffer_and_too_many_are_refused(more, message):
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=message):
        project(OPERANDS | more)


def test_python_and_the_kernels_have_the_same_lenses():
    distorted = {f"distorted {name}" for name, lens in LENSES.items() if lens.coefficient_counts}
    assert set(LENSES) | distorted == set(native.cpu().lenses)
