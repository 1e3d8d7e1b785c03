"""Checks of the numbers in a recipe."""

import numbers
import sys

from jax_splat._base.checks import static_int

FINITE = sys.float_info.max


def check_whole(name: str, value: object, low: int, high: int | None = None) -> int:
    """A recipe's bad number is a ValueError, whatever its type."""
    try:
        return static_int(name, value, low, high)
    except TypeError as error:
        raise ValueError(str(error)) from None


def check_seed(seed: object) -> None:
    check_whole("seed", seed, 0, 2**32 - 1)


def check_fields(
    owner: object, *names: str, low: float = 0, high: float = FINITE, kind: str = "a number"
) -> None:
    for name in names:
        value = getattr(owner, name)
        if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
            wanted = f"of {low} or more" if high >= FINITE else f"from {low} to {high}"
            raise ValueError(
                f"{type(owner).__name__}.{name} is {value!r}: pass "
                f"{'a finite number' if high == FINITE else kind} {wanted}."
            )


def check_shares(owner: object, *names: str) -> None:
    """Other trainers count these in steps, which here would silently mean never."""
    check_fields(owner, *names, high=1, kind="a share of the run, not steps,")
