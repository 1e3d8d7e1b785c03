"""A rectangle of a camera's picture."""

import equinox as eqx
from jaxtyping import Array, ArrayLike, Int

from jax_splat._base.checks import MAX_SIDE, as_leaf, static_int


class Window(eqx.Module):
    """The pixels `[top : top + height, left : left + width]` of the full picture.

    `top` and `left` may be traced or mapped. Pixels outside the image show the background.
    """

    top: Int[Array, "*batch"] | int
    left: Int[Array, "*batch"] | int
    height: int = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(
        self, top: Int[ArrayLike, "*batch"], left: Int[ArrayLike, "*batch"], height: int, width: int
    ) -> None:
        self.top = as_leaf(top)
        self.left = as_leaf(left)
        self.height = static_int("window.height", height, 1, MAX_SIDE)
        self.width = static_int("window.width", width, 1, MAX_SIDE)
