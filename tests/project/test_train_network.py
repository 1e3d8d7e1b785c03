"""examples/train_network.py."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "train_network.py"


def test_bfloat16_network_learns_image_alpha_depth_and_normal_through_render_deferred():
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    history = jax.device_get(example["history"])
    assert history.keys() == {"image", "alpha", "depth", "normal"}
    for name, values in history.items():
        assert values[-1] < values[0] / 5, name
    scene = jax.eval_shape(lambda x: example["model"](x), np.zeros((24, 24, 3), np.float32))
    assert scene.quats.dtype == scene.colors.dtype == jnp.bfloat16
