"""Steps of set lengths for the poses, along the natural gradient.

A photo comes up only a few dozen times in a short run. Adam then zigzags, because a turn and a
shift sideways move the picture almost alike. Measuring a twist by how far it moves the scene in the
picture tells the two apart.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jax_splat import Camera
from jax_splat.train._drawing import refined_cameras
from jax_splat.train._normal_equations import damped_step
from jax_splat.train._recipe import Recipe
from jax_splat.train._slots import accepted, is_used
from jax_splat.train._state import State
from jax_splat.train._target import Target

# What a photo's steps add up to, in `pose_error`s, and the last one's share of the first.
_TRAVEL, _LAST_LENGTH = 3.3, 0.01
_SAMPLES = 2048
_DAMPING = 1e-3
# No Gaussian counts for more than this many typical ones, however near the camera it is.
_MOST_WEIGHT = 4


def stepped_twists(
    twists: Float[Array, "P 6"],
    state: State,
    gradient: Float[Array, "P 6"],
    targets: Target,
    is_good: Bool[Array, ""],
    recipe: Recipe,
) -> Float[Array, "P 6"]:
    """Only the step's own photos move."""
    index = targets.index
    assert index is not None
    visits = recipe.steps * len(index) / len(twists)
    first = math.radians(recipe.pose_error) * min(1, -_TRAVEL * math.log(_LAST_LENGTH) / visits)
    length = first * _LAST_LENGTH ** jnp.minimum(state.step / recipe.steps, 1)
    sample = _sample(state)

    def move(camera: Camera, slope: Float[Array, "6"]) -> Float[Array, "6"]:
        direction = damped_step(_metric(*sample, camera, recipe), slope, _DAMPING)
        return length * direction / jnp.sqrt(-jnp.sum(direction * slope))

    # A photo with no gradient has no direction, and stays.
    moved = twists[index] + jax.vmap(move)(targets.camera, gradient[index])
    return twists.at[index].set(accepted(is_good, moved, twists[index]))


def _sample(state: State) -> tuple[Float[Array, "N 3"], Float[Array, " N"]]:
    """Some means and their opacities. Each device fills its slots from the first, and as far."""
    scene, devices = state.scene, 1 if state.mesh is None else state.mesh.size
    numbers = jnp.arange(_SAMPLES)
    places = jnp.int32(numbers / (_SAMPLES * devices) * jnp.sum(is_used(scene)))
    rows = numbers % devices * (scene.count // devices) + places
    return scene.means[rows], jax.nn.sigmoid(scene.opacity_logits[rows])


def _metric(
    means: Float[Array, "N 3"], opacities: Float[Array, " N"], camera: Camera, recipe: Recipe
) -> Float[Array, "6 6"]:
    """The mean square of how far a twist moves what is in view, with 1 for a radian's pan."""
    camera = dataclasses.replace(camera, shutter=None)

    def pixels(twist: Float[Array, "6"]) -> Float[Array, "N 2"]:
        return refined_cameras(camera, twist, recipe).project(means)

    still = jnp.zeros(6, jnp.float32)
    at, flows = pixels(still), jax.jacfwd(pixels)(still)
    is_seen = jnp.all((at > 0) & (at < jnp.array([camera.width, camera.height])), axis=1)
    flows, weights = jnp.where(is_seen[:, None, None], flows, 1), is_seen * opacities
    squares = jnp.sum(flows**2, axis=(1, 2))
    typical = jnp.exp(jnp.average(jnp.log(squares), weights=weights))
    weights /= jnp.maximum(squares / (_MOST_WEIGHT * typical), 1)
    products = flows[..., None] * flows[..., None, :]
    metric = jnp.sum(weights[:, None, None, None] * products, axis=(0, 1))
    return metric / jnp.mean(jnp.diagonal(metric)[3:5])
