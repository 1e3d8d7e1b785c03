"""`fit`: a whole run on a capture."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jax_splat import Gaussians
from jax_splat.io import Capture
from jax_splat.train._appearance import check_appearance
from jax_splat.train._data.depths import check_depth_maps
from jax_splat.train._data.first_scene import first_scene
from jax_splat.train._data.photos import load_targets, shuffled
from jax_splat.train._data.split import split_views
from jax_splat.train._init import check_state, init
from jax_splat.train._lenses import check_lenses, lens_count, lens_indices, ready_views
from jax_splat.train._memory import host_photo_bytes, spare_bytes
from jax_splat.train._model import Model
from jax_splat.train._ranges import check_seed
from jax_splat.train._recipe import Recipe, outputs_of
from jax_splat.train._slots import channels_of
from jax_splat.train._state import State, off_mesh, photo_count
from jax_splat.train._step import optimized, refined_if_due
from jax_splat.train._target import Target, check_targets

# Steps between reports, which wait for the device: about a tenth of a second or more.
_REPORT_STEPS = {"cpu": 5, "gpu": 100}
_PLANNED_STEPS = 4096


@dataclasses.dataclass(frozen=True)
class Progress:
    """What `fit` reports.

    Attributes:
        state: The run's state. The next step reuses its memory, so copy what you want to keep.
        loss: The mean loss since the last report.
        count: How many Gaussians are opaque enough to be drawn.
    """

    state: State
    step: int
    loss: float
    count: int


class TrainingError(ValueError):
    """A run cannot go on. `state` is its last good state, in which every number is finite."""

    def __init__(self, message: str, state: State) -> None:
        super().__init__(message)
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        """Devices cannot be pickled, so a state leaves its mesh behind."""
        state = off_mesh(self.state)
        return type(self), (str(self), state), vars(self) | {"state": state}


def fit(
    capture: Capture,
    recipe: Recipe = Recipe(),  # noqa: B008  It is frozen.
    *,
    start: Gaussians | State | None = None,
    seed: int = 0,
    mesh: Mesh | None = None,
    report: Callable[[Progress], bool | None] | None = None,
    photo_bytes: int | None = None,
    model: Model | None = None,
) -> State:
    """Trains on the capture's photos that `split_views` does not hold out.

    Args:
        start: A scene in the capture's frame, in place of its points. Or a state to go on from,
            which brings its own seed, mesh and model, and is used up.
        report: Called after the first step, the last, and every few between. If it returns true,
            the run stops there.
        photo_bytes: The most to keep of photos on the device. By default, half of what is spare.
        model: A model to learn beside the scene. The result has it as `parameters.model`.

    Raises:
        ValueError: The recipe does not fit in the device's memory, or does not suit the state.
        TrainingError: A loss was not finite, a photo cannot be read, or no Gaussian is left.
    """
    check_seed(seed)
    recipe = recipe.for_capture(capture)
    views = ready_views(split_views(capture, recipe.test_every)[0], recipe)
    spare = spare_bytes(views, recipe, start.mesh if isinstance(start, State) else mesh)
    if isinstance(start, State):
        state = start
        check_state(state, recipe)
        if model is not None and type(model) is not type(state.parameters.model):
            raise ValueError(
                f"the state was not started with a {type(model).__name__}: leave model out, or "
                "start a new run from state.compact_scene()."
            )
    else:
        check_depth_maps(capture, recipe)
        scene = first_scene(capture, recipe, seed=seed) if start is None else start
        counts = {"photos": len(views), "lenses": lens_count(views)}
        state = init(scene, recipe, seed=seed, mesh=mesh, model=model, **counts)
    _check_photos(state, len(views))
    check_lenses(views, state.parameters)

    first, platform = int(state.step), next(iter(state.step.devices())).platform
    targets = load_targets(
        views,
        shuffled(views, recipe.views_per_step, int(state.seed), first),
        mesh=state.mesh,
        device_bytes=spare // 2 if photo_bytes is None else photo_bytes,
        host_bytes=0 if platform == "cpu" and state.mesh is None else host_photo_bytes(),
        channels=channels_of(state.scene),
        lenses=None if state.parameters.lenses is None else lens_indices(views),
        options=recipe.options,
        reads_depth=outputs_of(recipe)["depth"] is not None,
    )
    # Placed as the step's own total is, or the second step would compile again.
    zero = jnp.zeros_like(state.step, jnp.float32)
    programs, total, reported = _programs(recipe), zero, first
    is_due = _due_steps(programs.are_due, first)
    with contextlib.closing(targets):
        for done in range(first + 1, recipe.steps + 1):
            target = _next_targets(targets, state)
            # Before the first step too, so that all is compiled and checked when the run begins.
            if next(is_due) or done == first + 1:
                state = programs.refine(state)
            state, total = programs.optimize(state, total, target)
            if done in (first + 1, recipe.steps) or done % _REPORT_STEPS[platform] == 0:
                progress = _checked(state, total, done - reported)
                total, reported = zero, done
                if report is not None and report(progress):
                    break
    return state


def _check_photos(state: State, photos: int) -> None:
    check_appearance(state.parameters.model_arrays, photos)
    if (learned := photo_count(state.parameters)) not in (0, photos):
        raise ValueError(
            f"the state has poses or exposures for {learned:,} photos, and there are {photos:,} to "
            "train on: use its own capture and test_every, or start a new run from "
            "state.compact_scene()."
        )


def _next_targets(targets: Iterator[Target], state: State) -> Target:
    try:
        return next(targets)
    except (OSError, ValueError) as error:
        # Other processes may have read the photo, and would not help to save the state.
        if not state.step.is_fully_addressable:
            raise
        raise TrainingError(str(error), _unhalted(state)) from error


def _unhalted(state: State) -> State:
    return dataclasses.replace(state, halted=state.halted & False)


class _Programs(NamedTuple):
    """`step` in parts, so that the host need not wait to hear whether a refinement is due."""

    are_due: Any
    refine: Any
    optimize: Any


@functools.lru_cache(maxsize=4)
def _programs(recipe: Recipe) -> _Programs:
    def refine(state: State) -> State:
        return refined_if_due(state, recipe)

    def optimize(state: State, total: Float[Array, ""], targets: Target) -> Any:
        check_targets(targets)
        state, loss = optimized(state, targets, recipe)
        return state, total + loss

    # XLA would otherwise choose among ways to sum by timing them, anew in each process.
    repeatable = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
    options = repeatable if recipe.options.deterministic else None
    compiled = functools.partial(jax.jit, donate_argnums=0, compiler_options=options)
    return _Programs(
        jax.jit(jax.vmap(lambda step: recipe.strategy.is_due(step, recipe.steps))),
        compiled(refine),
        compiled(optimize),
    )


def _due_steps(are_due: Callable[[np.ndarray], Array], first: int) -> Iterator[bool]:
    for start in itertools.count(first, _PLANNED_STEPS):
        yield from are_due(np.arange(start, start + _PLANNED_STEPS, dtype=np.int32)).tolist()


_visible_count = jax.jit(lambda state: state.visible_count)


def _checked(state: State, total: Any, steps: int) -> Progress:
    count = _visible_count(state)
    done, halted, total, count = jax.device_get((state.step, state.halted, total, count))
    if halted:
        raise TrainingError(
            f"the loss of step {done + 1:,}, or its gradient, is not finite: check the starting "
            "scene and the loss, or lower the rates.",
            _unhalted(state),
        )
    if count == 0:
        raise TrainingError(
            f"every Gaussian had faded by step {done:,}, so the photos show nothing where the "
            "scene is: check the poses and masks, and that the photos differ from the background.",
            state,
        )
    return Progress(state, int(done), float(total) / steps, int(count))
