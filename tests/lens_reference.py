"""The reference's lenses and shutter. `camera` is a dict with the fields of Camera."""

import jax
import jax.numpy as jnp
import numpy as np

_RADII = np.tan(np.linspace(0, 1.569, 4000))


def _ideal(model, point):
    xy, z = point[:2], point[2]
    if model == "orthographic":
        return xy
    if model == "pinhole":
        return xy / z
    if model == "equirectangular":
        return jnp.array([jnp.arctan2(xy[0], z), jnp.arctan2(xy[1], jnp.hypot(xy[0], z))])
    squared = xy @ xy
    on_axis = (squared < 1e-10 * z**2) & (z > 0)
    radius = jnp.sqrt(jnp.where(on_axis, 1, squared))
    return xy * jnp.where(on_axis, 1 / z - squared / (3 * z**3), jnp.arctan2(radius, z) / radius)


def _stretch(model, k, s):
    if model == "fisheye":
        return 1 + k[0] * s + k[1] * s**2 + k[2] * s**3 + k[3] * s**4
    k = jnp.pad(k, (0, 8 - len(k)))
    return (1 + k[0] * s + k[1] * s**2 + k[4] * s**3) / (1 + k[5] * s + k[6] * s**2 + k[7] * s**3)


def lens(model, camera, point):
    """Where a point lands, before focal length and centre."""
    place = _ideal(model, point)
    return _distorted(model, camera["distortion"], place) if "distortion" in camera else place


def _distorted(model, k, place):
    s, (x, y) = place @ place, place
    radial = place * _stretch(model, k, s)
    if model == "fisheye":
        return radial
    p1, p2 = k[2:4]
    return radial + jnp.array(
        [2 * p1 * x * y + p2 * (s + 2 * x * x), p1 * (s + 2 * y * y) + 2 * p2 * x * y]
    )


def pixel(model, camera, point):
    return camera["focal"] * lens(model, camera, point) + camera["center"]


def _fold(model, camera):
    slopes = jax.vmap(jax.grad(lambda r: r * _stretch(model, camera["distortion"], r * r)))(_RADII)
    return jnp.min(jnp.where(slopes > 0, jnp.inf, _RADII))


def has_place(model, camera, point, radial):
    is_seen = (point[2] > 0) | (model in ("fisheye", "equirectangular")) | ~jnp.asarray(radial)
    if "distortion" not in camera:
        return is_seen
    return is_seen & (jnp.linalg.norm(_ideal(model, point)) < _fold(model, camera))


def ray(model, camera, pixel):
    """The unit direction that lands on (x, y), or zero."""
    goal = place = (pixel - camera["center"]) / camera["focal"]
    exists = True
    if "distortion" in camera:

        def miss(place):
            return _distorted(model, camera["distortion"], place) - goal

        def improved(_, place):
            return place - jnp.linalg.solve(jax.jacfwd(miss)(place), miss(place))

        place = jax.lax.stop_gradient(jax.lax.fori_loop(0, 20, improved, place))
        exists = (jnp.abs(miss(place)).max() < 1e-9) & (place @ place < _fold(model, camera) ** 2)
        # One more step has the derivative of the solution.
        place = improved(0, jnp.where(exists, place, 0.1))
    x, y = place
    if model == "equirectangular":
        direction = jnp.array([jnp.cos(y) * jnp.sin(x), jnp.sin(y), jnp.cos(y) * jnp.cos(x)])
        exists = jnp.abs(y) <= np.pi / 2
    elif model == "fisheye":
        angle = jnp.sqrt(place @ place + 1e-30)
        direction = jnp.append(place * jnp.sin(angle) / angle, jnp.cos(angle))
        exists &= angle < np.pi
    else:
        direction = jnp.append(place, 1) / jnp.sqrt(place @ place + 1)
    return jnp.where(exists, direction, 0)


def jacobian(model, camera, point, settings):
    focal, center = camera["focal"], camera["center"]
    if model == "pinhole":
        size = jnp.array([settings.width, settings.height])
        ideal, place = _ideal(model, point), lens(model, camera, point)
        inside = jnp.clip(place, (-0.15 * size - center) / focal, (1.15 * size - center) / focal)
        stretch = _stretch(model, camera.get("distortion", jnp.zeros(4)), ideal @ ideal)
        point = jnp.append(jnp.where(inside == place, ideal, inside / stretch), 1) * point[2]
    return focal[:, None] * jax.jacfwd(lambda p: lens(model, camera, p))(point)


def _moved(pose, twist):
    """By the power series of the exponential."""
    generator = jnp.zeros((4, 4)).at[:3, :3].set(jnp.cross(jnp.eye(3), twist[3:]))
    generator = -generator.at[:3, 3].set(twist[:3])
    return jax.lax.fori_loop(0, 20, lambda i, tail: pose + generator @ tail / (20 - i), pose)


def pose_for(model, camera, mean, settings):
    """That of the camera while it reads the row on which `mean` then lands."""
    pose = camera["camera_from_world"].at[3].set(jnp.array([0.0, 0, 0, 1]))
    if "shutter" not in camera:
        return pose

    def read(_, time):
        point = (_moved(pose, time * camera["shutter"]) @ jnp.append(mean, 1))[:3]
        return jnp.clip(pixel(model, camera, point)[1] / settings.height, 0, 1) - 0.5

    return _moved(pose, jax.lax.fori_loop(0, 30, read, 0.0) * camera["shutter"])
