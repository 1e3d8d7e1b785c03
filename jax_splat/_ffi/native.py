"""Loads the compiled modules and registers their handlers with XLA."""

import functools
import importlib
import re
from types import ModuleType

import jax

# Equal to kInterfaceVersion in kernels/binding/targets.h.
INTERFACE_VERSION = 4

_OLDEST_CARD = (7, 5)
_REINSTALL = "pip install --force-reinstall --no-deps --no-cache-dir ."
_USE_CPU = "To use the CPU instead, set JAX_PLATFORMS=cpu."


def _rebuild(settings: str = "") -> str:
    return f"run `{settings}{_REINSTALL}` in jax-splat's source folder"


def versioned(target: str) -> str:
    """A target's name in XLA. Earlier versions stay registered, for exported functions."""
    return f"jax_splat_{target}_v{INTERFACE_VERSION}"


def _load(name: str, platform: str, remedy: str) -> ModuleType:
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == name
        cause = "are not installed" if is_missing else f"do not load ({error})"
        raise ImportError(f"jax-splat's {platform.upper()} kernels {cause}: {remedy}") from None
    if module.interface_version != INTERFACE_VERSION:
        raise ImportError(f"{name} was built from another version of jax-splat: {remedy}")
    for target, handler in module.handlers.items():
        jax.ffi.register_ffi_target(target, handler, platform=platform)
    return module


@functools.cache
def cpu() -> ModuleType:
    return _load("_jax_splat_cpu", "cpu", f"{_rebuild()}.")


@functools.cache
def cuda() -> ModuleType:
    return _load("_jax_splat_cuda", "CUDA", f"{_rebuild('JAX_SPLAT_CUDA=ON ')}. {_USE_CPU}")


def require(platform: str) -> None:
    """Makes sure that a program lowered for `platform` ("cpu" or "cuda") finds its kernels."""
    if platform == "cpu":
        cpu()
        return
    # With no card the program is only being lowered or exported, which needs no kernels.
    cards = _cards()
    for card, name in cards.items():
        described = f"JAX uses the {name}, of compute capability {card[0]}.{card[1]}"
        if card < _OLDEST_CARD:
            raise ImportError(
                f"{described}, but jax-splat needs 7.5 (Turing) or later: choose another card "
                f"with CUDA_VISIBLE_DEVICES. {_USE_CPU}"
            )
        built = cuda().architectures
        if not any(_runs_on(entry, card) for entry in built.split(";")):
            wanted = ";".join(f"{major}{minor}" for major, minor in sorted(cards))
            remedy = _rebuild(f"JAX_SPLAT_CUDA=ON CUDAARCHS='{wanted}' ")
            raise ImportError(
                f"{described}, but jax-splat's CUDA kernels were built for {built}: {remedy}. "
                f"{_USE_CPU}"
            )


def _cards() -> dict[tuple[int, int], str]:
    """The name of one card of each compute capability that JAX can use."""
    try:
        devices = jax.local_devices(backend="cuda")
    except RuntimeError:
        return {}
    cards = {}
    for device in devices:
        major, minor = re.findall(r"\d+", device.compute_capability)
        cards[int(major), int(minor)] = device.device_kind
    return cards


def _runs_on(architecture: str, card: tuple[int, int]) -> bool:
    """Whether a card runs the code for one entry of CMake's CUDA_ARCHITECTURES."""
    parts = re.fullmatch(r"(\d+)(\d)([af]?)(-real|-virtual)?", architecture)
    if parts is None:  # Such as "native" or "all", which only the driver can judge.
        return True
    built = int(parts[1]), int(parts[2])
    if parts[3] == "a":
        return card == built
    # Machine code, and PTX for one family, stay within their major version.
    is_portable = parts[3] == "" and parts[4] != "-real"
    return card >= built and (is_portable or card[0] == built[0])
