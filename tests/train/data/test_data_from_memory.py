"""Views and captures that are made of arrays, and what training gets of them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import staged

import jax_splat as js
from jax_splat.train._data.photos import load_targets

CAMERA = js.Camera(np.eye(4, dtype="f4"), (9, 9), (3, 2), 4, 6)
GREY = np.full((4, 6, 3), 51, np.uint8)


def view(image=GREY, **keywords):
    camera = dataclasses.replace(CAMERA, height=image.shape[0], width=image.shape[1])
    return js.io.View.from_arrays(camera, image, **keywords)


def test_a_view_keeps_copies_and_a_name_of_its_own():
    image, depth = GREY.copy(), np.array([[2.5, -1, np.nan, np.inf, 0, 1]] * 4)
    made = view(image, depth=depth, mask=depth == 1)
    image[0] = 0
    np.testing.assert_array_equal(made.image(), GREY, strict=True)
    assert made.depth()[0].tolist() == [2.5, 0, 0, 0, 0, 1] and made.mask().sum() == 4
    assert made.name == view().name != view(image).name
    assert view().depth() is None and view().mask() is None
    assert view(GREY[..., 0]).image().shape == (4, 6, 1)


def test_a_capture_needs_no_points_or_no_colours_for_them():
    assert js.io.Capture([view()]).points.shape == (0, 3)
    assert js.io.Capture([view()], [[1, 2, 3]]).point_colors.tolist() == [[0.5] * 3]
    colors = js.io.Capture([view()], [[1, 2, 3]], np.uint8([[255, 0, 51]])).point_colors
    np.testing.assert_allclose(colors, [[1, 0, 0.2]])


def test_views_of_mixed_kinds_and_sizes_give_targets_of_one_shape():
    small = view(GREY[:, :5] / 255, extra={"map": np.ones((4, 5, 2)), "time": 0.25})
    large = view(depth=np.ones((4, 6)), extra={"map": np.ones((4, 6, 2)), "time": 0.5})
    (targets,) = map(jax.device_get, load_targets([small, large], [[0, 1]]))
    assert targets.extra["time"].tolist() == [0.25, 0.5]
    assert targets.mask.sum(axis=(1, 2)).tolist() == [20, 24]
    np.testing.assert_array_equal(targets.extra["map"][..., 1], targets.mask)
    np.testing.assert_allclose(targets.photo[targets.mask], [[0.2, 0.2, 0.2, 1]] * 44)
    assert targets.depth.sum(axis=(1, 2)).tolist() == [0, 24]


def test_a_scene_of_four_channels_gets_photos_as_they_are_and_no_file_s_alpha(tmp_path):
    assert next(load_targets([view()], [[0]], channels=4)).photo.shape == (1, 4, 6, 3)
    capture = staged.write_capture(tmp_path, [(24, 32)] * 3, alpha=True)
    with pytest.raises(ValueError, match=r"00\.png has an alpha channel"):
        next(load_targets(capture.views, [[0]], channels=4))


class Offset(js.train.Model):
    value: jax.Array

    def after_render(self, rendering, target):
        held_out = 0.125 if target.index is None else 0
        image = 0 * rendering.image + self.value * target.extra + held_out
        return dataclasses.replace(rendering, image=image)


def test_fit_and_evaluate_hand_a_model_the_extra_of_views_with_two_channels():
    views = [
        js.io.View.from_arrays(camera, np.full((24, 32, 2), time / 2), extra=time, split=split)
        for camera, time, split in zip(
            staged.ring(3), (0.4, 0.8, 0.6), ("train", "train", "test"), strict=True
        )
    ]
    capture, model = js.io.Capture(views), Offset(jnp.array(0.4))
    recipe = js.train.Recipe(
        60, 20, loss=lambda out, target: jnp.mean((out.image - target.photo) ** 2)
    )
    state = js.train.fit(capture, recipe, model=model)
    assert model.value == 0.4 and state.scene.colors.shape == (20, 2)
    scores = js.train.evaluate(
        state.scene, capture, recipe, views=views, model=state.parameters.model
    )
    np.testing.assert_allclose([s.image.mean() for s in scores], [0.2, 0.4, 0.425], atol=0.01)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: js.io.View.from_arrays(CAMERA, GREY.T), r"\[3, 6, 4\].*pass \[4, 6, C\]"),
        (lambda: js.io.View.from_arrays(staged.ring(3), GREY), r"cameras\[i\]"),
        (lambda: view(GREY.astype(int)), "image is int64"),
        (lambda: view(GREY * 4.0), "reaches 204"),
        (lambda: view(GREY * np.nan), "not finite"),
        (lambda: view(mask=GREY[..., 0]), r"mask is uint8\[4, 6\]"),
        (lambda: view(depth=np.ones((4, 6, 1))), r"depth is float64\[4, 6, 1\]"),
        (lambda: view(extra={"name": "cat"}), "extra holds 'cat'"),
        (lambda: view(split="validation"), "split is 'validation'"),
        (lambda: js.io.Capture([GREY]), "View.from_arrays"),
        (lambda: js.io.Capture([view()], np.zeros((3, 5))), r"points has shape \[3, 5\]"),
        (lambda: next(load_targets([view(), view(extra=1)], [[0]])), "the same arrays"),
        (
            lambda: next(load_targets([view(extra=np.ones(i)) for i in (1, 2)], [[0]])),
            "the same arrays",
        ),
        (lambda: next(load_targets([view(), view(GREY[..., :1])], [[0]])), r"\[1, 3\] channels"),
    ],
)
def test_wrong_arrays_are_named(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()
