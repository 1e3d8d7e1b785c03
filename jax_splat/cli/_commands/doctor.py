"""`jax-splat doctor`: what is installed, and whether it works."""

import collections
import importlib.metadata
import os
import platform
import re
import subprocess
from collections.abc import Iterator

import jax

import jax_splat as js
from jax_splat._base.text import printable
from jax_splat.cli._cache import current_folder
from jax_splat.cli._self_test import measure_errors

# Far above float32 rounding, and far below what a wrong formula gives.
_TOLERANCE = 1e-4
_DRIVER_SECONDS = 20
_INSTRUCTIONS = {16: " (AVX-512)", 8: " (AVX2)"}
_USE_CPU = "To use the CPU instead, set JAX_PLATFORMS=cpu."


def doctor() -> None:
    """Print versions, kernels and devices, and check one small render."""
    _show_versions()
    problems = list(dict.fromkeys(_examine()))
    for problem in problems:
        _show("problem", problem)
    if problems:
        raise ValueError("this installation needs mending: see the lines that start with problem.")
    print("No problems found.")


def _show(name: str, value: object) -> None:
    # Flushed, so that a crash in a driver leaves what came before it.
    print(f"{name:<14}{printable(value)}", flush=True)


def _show_versions() -> None:
    _show("jax-splat", js.__version__)
    _show("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    _show("JAX", jax.__version__)
    _show("jaxlib", _installed("jaxlib"))
    _show("GPU plugin", ", ".join(_plugins()) or "not installed")
    for package in ("viser", "pycolmap", "av", "scikit-image", "trimesh"):
        _show(package, _installed(package))


def _installed(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _plugins() -> list[str]:
    packages = {(item.name or "", item.version) for item in importlib.metadata.distributions()}
    pattern = re.compile(r"jax[-_]cuda\d+[-_](plugin|pjrt)")
    return sorted(f"{name} {version}" for name, version in packages if pattern.fullmatch(name))


def _examine() -> Iterator[str]:
    """Shows each finding, and yields each problem with its remedy."""
    cpu, cuda = js.backends()["cpu"], js.backends()["cuda"]
    lanes = f"{cpu.lanes} lanes{_INSTRUCTIONS.get(cpu.lanes or 0, '')}"
    _show("CPU kernels", "none" if cpu.problem else lanes)
    _show("CUDA kernels", "none" if cuda.problem else f"for {', '.join(cuda.architectures)}")
    _show("cache", _cache_state())
    if cpu.problem:
        yield cpu.problem
    try:
        devices = jax.local_devices()
    except Exception as error:  # JAX raises several kinds here, one of them with no message.
        _show("devices", "none")
        yield _no_device(error)
        return
    counts = collections.Counter(map(_device_name, devices))
    _show("devices", ", ".join(f"{count} x {name}" for name, count in counts.items()))
    if devices[0].platform == "cpu" and not _chose_cpu() and (cards := _nvidia_cards()):
        yield _unseen(cards)
        if cuda.problem:
            yield cuda.problem
    yield from _check_render()


def _cache_state() -> str:
    folder = current_folder()
    if folder is None:
        return "off"
    is_read_only = os.path.exists(folder) and not os.access(folder, os.W_OK)
    return f"{folder} (read-only)" if is_read_only else folder


def _device_name(device: jax.Device) -> str:  # pyright: ignore[reportInvalidTypeForm]
    capability = getattr(device, "compute_capability", None)
    return device.device_kind + (f" (compute capability {capability})" if capability else "")


def _no_device(error: Exception) -> str:
    cause = _one_line(error) or "it found none"
    if chosen := os.environ.get("JAX_PLATFORMS"):
        return (
            f"JAX starts no device with JAX_PLATFORMS={chosen} ({cause}): unset it, or set it to "
            "cpu, or to cuda where there is an NVIDIA GPU and JAX's plugin for it."
        )
    return f"JAX starts no device ({cause}): reinstall JAX and its GPU plugin together. {_USE_CPU}"


def _chose_cpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return is_hidden or os.environ.get("JAX_PLATFORMS", "").split(",")[0] == "cpu"


def _nvidia_cards() -> list[str]:
    """The cards that the driver lists, whether or not JAX can use them."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        result = subprocess.run(command, capture_output=True, timeout=_DRIVER_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return result.stdout.decode(errors="replace").splitlines()


def _unseen(cards: list[str]) -> str:
    remedy = 'run `pip install "jax[cuda13]"`, or "jax[cuda12]" with a driver older than 580'
    if _plugins():
        remedy = (
            "check that the GPU plugin has jaxlib's version, that the driver is 580 or later for "
            "cuda13, and that CUDA_VISIBLE_DEVICES names a card"
        )
    return f"The driver lists an {cards[0]}, but JAX does not use it: {remedy}. {_USE_CPU}"


def _check_render() -> Iterator[str]:
    try:
        errors = measure_errors()
    except Exception as error:
        _show("render", "fails")
        # An ImportError is the core's own, and has its remedy.
        remedy = "" if isinstance(error, ImportError) else f" Reinstall jax-splat. {_USE_CPU}"
        yield _one_line(error) + remedy
        return
    for name, error in (("render", errors.picture), ("gradient", errors.gradient)):
        is_right = error <= _TOLERANCE
        _show(name, f"{'right' if is_right else 'wrong'} (relative error {error:.1e})")
        if not is_right:
            yield (
                "The kernels give wrong numbers: reinstall jax-splat with no CXXFLAGS or CUDAFLAGS "
                "of your own. If that does not help, report it with this output."
            )


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
