"""What a run chooses where its settings are left open."""

import json

import jax
import numpy as np
import pytest
from PIL import Image

import jax_splat as js
from jax_splat.train._run import defaults


@pytest.mark.parametrize(
    ("backend", "photo", "expected"),
    [
        ("cpu", (500, 400), (2000, 20_000, 500)),
        ("cpu", (1000, 800), (2000, 20_000, 500)),
        ("gpu", (1920, 20), (30_000, 300_000, 1920)),
        ("gpu", (4000, 20), (30_000, 300_000, 1600)),
    ],
)
def test_the_defaults_suit_the_device(tmp_path, monkeypatch, backend, photo, expected):
    def check_memory(capture, recipe, mesh):
        if recipe.max_gaussians > 345_678:
            raise ValueError

    Image.new("RGB", photo).save(tmp_path / "0.png")
    frames = [{"file_path": "0.png", "transform_matrix": np.eye(4).tolist()}]
    (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": 500, "frames": frames}))
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(defaults, "check_memory", check_memory)
    settings, capture = defaults.chosen_settings(tmp_path, js.train.Settings(strategy="mcmc"), None)
    assert settings.preset is None
    assert (settings.steps, settings.max_gaussians, capture.views[0].camera.width) == expected

    settings, _ = defaults.chosen_settings(tmp_path, js.train.Settings(steps=77), None)
    budget = js.train.Recipe.preset("standard").for_capture(capture).max_gaussians
    assert (settings.preset, settings.steps, settings.max_gaussians) == ("standard", 77, budget)
