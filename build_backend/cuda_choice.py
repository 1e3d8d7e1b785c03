"""Decides whether to build the CUDA module, with which nvcc, and for which cards.

The build backend imports this file, and CMake runs it, so that the two cannot disagree.
"""

import dataclasses
import json
import os
import shlex
import sys
from collections.abc import Iterable, Mapping

import cuda_machine
from cuda_machine import Driver, Nvcc

# The parts are named one by one, since nvcc's own wheel does not pin the versions of the others.
# Earlier ones cannot compile against glibc 2.42.
PYPI_TOOLKIT = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.2.*"
_PYPI_MAJOR = 13
_OLDEST_MAJOR = 12
# The first with the atomics on vectors that kernels/cuda/warp.h uses.
_OLDEST_NVCC = (12, 1)
_TURING = 75
# Machine code for 80 also runs on 86 and 89, and later cards compile the PTX when they load it.
_COMMON_CARDS = (75, 80, 90, 100, 120)

# Each CMake variable, and the environment variable that stands in for it.
_ENVIRONMENT = {
    "JAX_SPLAT_CUDA": "JAX_SPLAT_CUDA",
    "CMAKE_CUDA_COMPILER": "CUDACXX",
    "CMAKE_CUDA_ARCHITECTURES": "CUDAARCHS",
    "CMAKE_CUDA_HOST_COMPILER": "CUDAHOSTCXX",
    "CMAKE_CUDA_FLAGS": "CUDAFLAGS",
}
_MODES = {"AUTO": "AUTO"} | dict.fromkeys(("ON", "1", "TRUE", "YES"), "ON")
_MODES |= dict.fromkeys(("OFF", "0", "FALSE", "NO"), "OFF")
_WITHOUT_CUDA = "To install for the CPU alone, set JAX_SPLAT_CUDA=OFF."


class CannotBuild(SystemExit):
    """Ends the build with a message and no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(f"jax-splat: {message}")


@dataclasses.dataclass(frozen=True)
class Choice:
    """With `skipped`, the reason not to build. Otherwise no `nvcc` means the one from PyPI."""

    skipped: str = ""
    nvcc: Nvcc | None = None
    architectures: str = ""
    passed_over: str = ""  # Why each nvcc that was found will not do.


def choose(defines: Mapping[str, str]) -> Choice:
    """`defines` holds CMake variables, which win over the environment."""
    mode, compiler, architectures, host_compiler, flags = (
        defines.get(variable) or os.environ.get(name, "") for variable, name in _ENVIRONMENT.items()
    )
    if (mode := mode.upper() or "AUTO") not in _MODES:
        raise CannotBuild(f"JAX_SPLAT_CUDA is {mode!r}: set it to AUTO, ON or OFF.")
    if _MODES[mode] == "OFF":
        return Choice(skipped="JAX_SPLAT_CUDA is OFF")
    driver = cuda_machine.find_driver()
    if mode == "AUTO" and (reason := _unusable(driver)):
        return Choice(skipped=reason)
    flags = [*shlex.split(flags), *(["-ccbin", host_compiler] if host_compiler else [])]
    nvcc, passed_over = (
        (_named_compiler(compiler, flags), "") if compiler else _found_compiler(driver, flags)
    )
    if nvcc and not architectures:
        cards = [card for card in driver.cards if card >= _TURING] if driver else []
        architectures = _architectures(cards or _COMMON_CARDS, nvcc)
    return Choice(nvcc=nvcc, architectures=architectures, passed_over=passed_over)


def _unusable(driver: Driver | None) -> str:
    if driver is None:
        return "there is no NVIDIA driver"
    if not driver.cards:
        return "the NVIDIA driver shows no card"
    if max(driver.cards) < _TURING:
        return "the cards are older than Turing"
    if driver.version[0] < _OLDEST_MAJOR:
        return f"the driver is older than CUDA {_OLDEST_MAJOR}, which JAX needs too"
    return ""


def _fault(nvcc: Nvcc, flags: list[str]) -> str:
    if nvcc.version < _OLDEST_NVCC:
        return "is older than CUDA {}.{}".format(*_OLDEST_NVCC)
    if complaint := cuda_machine.complaint(nvcc, flags):
        return f"fails on an empty file ({complaint}), and may need another compiler in CUDAHOSTCXX"
    return ""


def _named_compiler(program: str, flags: list[str]) -> Nvcc:
    nvcc = cuda_machine.examine(program)
    fault = _fault(nvcc, flags) if nvcc else "is not an nvcc that runs"
    if nvcc is None or fault:
        raise CannotBuild(
            f"CUDACXX or CMAKE_CUDA_COMPILER is {program!r}, which {fault}: correct it or unset it."
        )
    return nvcc


def _found_compiler(driver: Driver | None, flags: list[str]) -> tuple[Nvcc | None, str]:
    # A driver runs code from any toolkit of its own major version or an earlier one. With no
    # card, the module is for some other machine.
    newest = driver.version[0] if driver and driver.cards else sys.maxsize
    passed_over = ""
    for nvcc in cuda_machine.find_compilers():
        fault = "is too new for the driver" if nvcc.version[0] > newest else _fault(nvcc, flags)
        if not fault:
            return nvcc, passed_over
        passed_over += f"\n{nvcc.path} {fault}."
    if driver is None or newest >= _PYPI_MAJOR:
        return None, passed_over
    remedy = "update the driver to 580 or later"
    if newest >= _OLDEST_MAJOR:
        toolkit = "{}.{}".format(*max(driver.version, _OLDEST_NVCC))
        remedy = f"install CUDA Toolkit {toolkit} and set CUDA_HOME to its folder, or {remedy}"
    supported = "{}.{}".format(*driver.version)
    raise CannotBuild(
        f"the NVIDIA driver supports CUDA {supported}, no nvcc here suits it, and the one on PyPI "
        f"needs CUDA {_PYPI_MAJOR}: {remedy}. {_WITHOUT_CUDA}{passed_over}"
    )


def _architectures(cards: Iterable[int], nvcc: Nvcc) -> str:
    """A card that is newer than nvcc gets the nearest earlier PTX, which the driver compiles."""
    cards = set(cards)
    nearest = {max((a for a in nvcc.architectures if a <= card), default=card) for card in cards}
    return ";".join(str(a) if a in cards else f"{a}-virtual" for a in sorted(nearest))


def cmake_settings(defines: Mapping[str, str]) -> dict[str, str]:
    choice = choose(defines)
    if choice.skipped:
        return {"skipped": choice.skipped}
    if choice.nvcc is None:
        raise CannotBuild(
            f"found no nvcc that suits this machine: run pip install '{PYPI_TOOLKIT}', or set "
            f"CUDA_HOME to a CUDA Toolkit. {_WITHOUT_CUDA}{choice.passed_over}"
        )
    # nvcc looks for its libraries in lib64, but its wheels keep them in lib.
    libraries = choice.nvcc.path.parent.parent / "lib"
    return {
        "skipped": "",
        "compiler": str(choice.nvcc.path),
        "architectures": choice.architectures,
        "libraries": str(libraries) if (libraries / "libcudart_static.a").exists() else "",
    }


if __name__ == "__main__":
    print(json.dumps(cmake_settings(dict(pair.split("=", 1) for pair in sys.argv[1:]))))
