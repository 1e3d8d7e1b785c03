"""Which kernels this installation has."""

import dataclasses

from jax_splat._ffi import native


@dataclasses.dataclass(frozen=True)
class Backend:
    """The compiled kernels for one platform.

    Attributes:
        problem: Why they cannot be used and how to mend that, or None if they load.
        lanes: On the CPU, the pixels that one vector instruction blends on this processor.
        architectures: On CUDA, the cards that they were built for, as `CUDAARCHS` names them.
    """

    problem: str | None = None
    lanes: int | None = None
    architectures: tuple[str, ...] = ()


def backends() -> dict[str, Backend]:
    """Loads the kernels for `"cpu"` and `"cuda"`, and describes them. It starts no JAX backend."""
    found = {}
    for platform, describe in (("cpu", _cpu), ("cuda", _cuda)):
        try:
            found[platform] = describe()
        except ImportError as error:
            found[platform] = Backend(problem=str(error))
    return found


def _cpu() -> Backend:
    return Backend(lanes=native.cpu().supported_lanes()[0])


def _cuda() -> Backend:
    return Backend(architectures=tuple(native.cuda().architectures.split(";")))
