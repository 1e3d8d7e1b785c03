"""Recovers the two joint angles of an arm from one picture, by Gauss-Newton in forward mode."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array, Float

import jax_splat as js

STEPS = 30
COUNT = 400


def arm() -> tuple[js.Gaussians, Array]:
    """It lies along x, with its shoulder at 0 and its elbow at 1. Also gives each row's link."""
    means = np.random.default_rng(0).uniform((0, -0.12, -0.12), (2, 0.12, 0.12), (COUNT, 3))
    colors = 0.5 + 0.5 * np.cos(2.5 * means[:, :1] + [0, 2, 4])
    scales, quats = jnp.full((COUNT, 3), 0.06), jnp.ones((COUNT, 4))
    scene = js.Gaussians.from_activated(means, scales, quats, jnp.full(COUNT, 0.7), colors)
    return scene, jnp.int32(means[:, 0] > 1)


def hinge(angle: Float[Array, ""], axis: str, x: float) -> Float[Array, "4 4"]:
    turn, pivot = Rotation.from_euler(axis, angle[None]).as_matrix(), jnp.array([x, 0, 0])
    return jnp.eye(4).at[:3, :3].set(turn).at[:3, 3].set(pivot - x * turn[:, 0])


def picture(
    scene: js.Gaussians, links: Array, camera: js.Camera, angles: Float[Array, "2"]
) -> Float[Array, "H W 3"]:
    upper = hinge(angles[0], "z", 0)
    lower = jnp.matmul(upper, hinge(angles[1], "y", 1), precision="highest")
    return js.render(scene, camera, motion=js.Motion(jnp.stack([upper, lower]), links)).image


@jax.jit
def recover(
    scene: js.Gaussians, links: Array, camera: js.Camera, photo: Float[Array, "H W 3"]
) -> Float[Array, "2"]:
    """Starts from a straight arm, whose picture must overlap the photo's."""

    def residuals(angles: Float[Array, "2"]) -> Float[Array, " R"]:
        return (picture(scene, links, camera, angles) - photo).ravel()

    def step(_: int, angles: Float[Array, "2"]) -> Float[Array, "2"]:
        # Two angles and many pixels: forward mode gives the whole Jacobian in one call.
        jacobian = jax.jacfwd(residuals)(angles)
        return angles - jnp.linalg.solve(jacobian.T @ jacobian, jacobian.T @ residuals(angles))

    return jax.lax.fori_loop(0, STEPS, step, jnp.zeros(2))


if __name__ == "__main__":
    scene, links = arm()
    camera = js.Camera.look_at(
        (1, -2.5, -2.5), (0.9, 0, 0), (0, -1, 0), fov_degrees=40, height=48, width=64
    )
    truth = jnp.radians(jnp.array([-25.0, 50.0]))
    found = recover(scene, links, camera, jax.jit(picture)(scene, links, camera, truth))
    for name, angles in (("truth", truth), ("found", found)):
        shoulder, elbow = np.degrees(angles)
        print(f"{name}: shoulder at {shoulder:.3f}°, elbow at {elbow:.3f}°")
