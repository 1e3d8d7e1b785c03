"""Numbers of the conventions that several layers must agree on."""

import math
from typing import TypeVar

from jaxtyping import Array

_Degree = TypeVar("_Degree", int, Array)

# The constant spherical harmonic: a colour is 0.5 plus this times `Harmonics.base`.
FIRST_HARMONIC = 0.5 / math.sqrt(math.pi)
# An opacity of 1/255, below which nothing is drawn.
FAINTEST_LOGIT = -math.log(254)
# Of padding and of free slots. Invisible, yet finite: weight decay would turn an infinity into NaN.
UNUSED_LOGIT = -30.0

# The most Gaussians in a scene.
MAX_COUNT = 2**28


def rest_size(degree: _Degree) -> _Degree:
    """Rows of `Harmonics.rest`."""
    return (degree + 1) ** 2 - 1
