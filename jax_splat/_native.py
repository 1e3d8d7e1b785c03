"""Loads the compiled modules and registers their handlers with XLA."""

import functools
import importlib
from types import ModuleType

import jax

# Equal to kInterfaceVersion in kernels/binding/module.h.
_INTERFACE_VERSION = 1


def _load(name: str, platform: str) -> ModuleType:
    module = importlib.import_module(name)
    if module.interface_version != _INTERFACE_VERSION:
        raise ImportError(f"{name} was built from another version of jax-splat: reinstall it.")
    for target, handler in module.handlers.items():
        jax.ffi.register_ffi_target(target, handler, platform=platform)
    return module


@functools.cache
def cpu() -> ModuleType:
    return _load("_jax_splat_cpu", "cpu")


@functools.cache
def cuda() -> ModuleType:
    return _load("_jax_splat_cuda", "CUDA")


def require(platform: str) -> None:
    """Makes sure that a program lowered for `platform` ("cpu" or "cuda") finds its kernels."""
    if platform == "cpu":
        cpu()
    elif jax.default_backend() == "gpu":
        cuda()
