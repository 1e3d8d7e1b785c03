"""Long thin Gaussians, whose footprints and gradients cancel in float32 unless care is taken."""

import expected
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

VIEW = scenes.View(192, 256)
FIELDS = ("means", "log_scales", "quats", "opacity_logits", "colors")
LONGEST = 20_000  # A standard deviation in pixels, as docs/conventions.md states it.


def assert_gradients_match(inputs, view, cotangents):
    """Pixels that nothing reaches are left out, for speed."""
    reached = np.asarray(scenes.draw_with_gradients(inputs, view, cotangents)[0]["alpha"]) > 0
    assert reached.sum() > 50
    wanted = expected.render(inputs, view, cotangents, only=reached, rounding=1e-2)
    _, gradients = scenes.draw_with_gradients(inputs, view, wanted.cotangents)
    fields = ({name: side[name] for name in FIELDS} for side in (gradients, wanted.gradients))
    scenes.assert_close(*fields, 1e-2)
    return gradients


@pytest.mark.parametrize("log_length", [2, 3, 4])
def test_a_needle_under_a_smooth_loss_turns_as_in_float64(log_length):
    view = scenes.View(512, 512)
    rows = [[0.1, 0.05, 3]], [[log_length, -10, -10]], [[0.9, 0.2, 0.3, 0.1]], [1], [[1, 1, 1]]
    camera = {"camera_from_world": np.eye(4), "focal": [640, 640], "center": [256, 256]}
    inputs = scenes.as_float32(dict(zip(FIELDS, rows, strict=True)) | camera)
    inputs["background"] = np.zeros(3, np.float32)
    ramp = np.broadcast_to(np.linspace(0, 1, 512, dtype="f4")[:, None, None], (512, 512, 3))
    cotangents = {"image": ramp, "alpha": np.zeros((512, 512), "f4")}
    assert_gradients_match(inputs, view, cotangents)
    if log_length == 3:
        _, gradients = scenes.draw_with_gradients(inputs, view, cotangents)
        assert gradients["quats"][0, 3] == pytest.approx(541.5, rel=1e-2)


@pytest.mark.parametrize("seed", range(24))
def test_each_field_is_right_to_a_hundredth_at_any_length_width_and_tilt(seed):
    rng = np.random.default_rng(seed)
    view = [VIEW, VIEW.having(antialias=True), VIEW._replace(depth="surface")][seed % 3]
    length = LONGEST if seed % 2 else LONGEST ** rng.uniform(0.3, 1)
    thinnest = -1 if view.options.antialias else -3  # Antialiasing would hide a thinner one.
    sigmas = rng.permutation([length, *10 ** rng.uniform(thinnest, 0.5, 2)])
    pixel = rng.uniform(0.3, 0.7, (1, 2)) * [view.width, view.height]
    inputs = scenes.placed(view, pixel, rng.uniform(1, 9), sigmas, opacities=0.8, focal=320.0)
    inputs["quats"][0] = Rotation.random(random_state=seed).as_quat()
    if seed >= 18:  # Along a row or a column of pixels, or nearly.
        angle = seed // 2 * np.pi / 2 + 1e-3 * (seed % 3)
        inputs["quats"][0] = [np.cos(angle / 2), 0, 0, np.sin(angle / 2)]
        inputs["log_scales"][0] = np.sort(inputs["log_scales"][0])[::-1]

    # Smooth cotangents cancel the most.
    rows, columns = np.indices((view.height, view.width)) / view.width
    planes = [rng.normal() * rows + rng.normal() * columns + rng.normal() for _ in range(5)]
    cotangents = {"image": np.stack(planes[:3], -1), "alpha": planes[3]}
    cotangents |= {view.depth: planes[4]} if view.depth else {}
    assert_gradients_match(inputs, view, scenes.as_float32(cotangents))
