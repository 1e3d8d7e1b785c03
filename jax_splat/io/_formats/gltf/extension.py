"""The attributes that KHR_gaussian_splatting defines."""

NAME = "KHR_gaussian_splatting"
PROPERTIES = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
POINTS = 0  # The mode of a splat primitive.
# The root's `extras` hold a PLY's comments under this key.
COMMENTS = "jax_splat_comments"


def attribute_widths(degree: int) -> dict[str, int]:
    """In the order of a scene's fields, and then one for each row of `Harmonics.rest`."""
    widths = {"POSITION": 3, f"{NAME}:SCALE": 3, f"{NAME}:ROTATION": 4, f"{NAME}:OPACITY": 1}
    return widths | {harmonic(d, n): 3 for d in range(degree + 1) for n in range(2 * d + 1)}


def harmonic(degree: int, index: int) -> str:
    return f"{NAME}:SH_DEGREE_{degree}_COEF_{index}"
