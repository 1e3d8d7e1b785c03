"""What this machine has: an NVIDIA driver, its cards, and CUDA compilers."""

import ctypes
import dataclasses
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

Version = tuple[int, int]

# CUdevice_attribute in cuda.h: the major and minor compute capability.
_CAPABILITY_ATTRIBUTES = (75, 76)
_USUAL_HOME = "/usr/local/cuda"


@dataclasses.dataclass(frozen=True)
class Driver:
    version: Version  # The newest CUDA that it supports.
    cards: tuple[int, ...]  # Compute capabilities, such as 86 for 8.6.


@dataclasses.dataclass(frozen=True)
class Nvcc:
    path: Path
    version: Version
    architectures: tuple[int, ...]


def find_driver() -> Driver | None:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def ask(function: str, *arguments: int) -> int:
        """The integer that a call leaves in its first argument, or 0 if it fails."""
        answer = ctypes.c_int()
        return 0 if getattr(library, function)(ctypes.byref(answer), *arguments) else answer.value

    def capability(index: int) -> int:
        device = ask("cuDeviceGet", index)
        major, minor = (ask("cuDeviceGetAttribute", key, device) for key in _CAPABILITY_ATTRIBUTES)
        return 10 * major + minor

    version = ask("cuDriverGetVersion")
    if not version:  # The toolkit's stub, which is only for linking.
        return None
    count = 0 if library.cuInit(0) else ask("cuDeviceGetCount")
    return Driver((version // 1000, version % 1000 // 10), tuple(map(capability, range(count))))


def find_compilers() -> Iterator[Nvcc]:
    """Every nvcc that runs, the user's own first."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    on_path = shutil.which("nvcc")
    paths = [f"{home}/bin/nvcc", on_path] if home else [on_path, f"{_USUAL_HOME}/bin/nvcc"]
    for folder in sys.path:
        wheels = Path(folder, "nvidia", "cu13")
        # jax[cuda13] brings nvcc, but not all the headers.
        if all((wheels / "include" / name).exists() for name in ("cccl", "cuda_runtime.h")):
            paths.append(str(wheels / "bin" / "nvcc"))
    return (nvcc for path in paths if path and (nvcc := examine(path)))


def examine(program: str) -> Nvcc | None:
    """None if `program` is not an nvcc that runs."""
    path = shutil.which(program)
    if path is None:
        return None
    release = re.search(r"release (\d+)\.(\d+)", _output(path, "--version"))
    if release is None:
        return None
    architectures = map(int, re.findall(r"compute_(\d+)", _output(path, "--list-gpu-arch")))
    version = (int(release[1]), int(release[2]))
    return Nvcc(Path(path).absolute(), version, tuple(sorted(set(architectures))))


def complaint(nvcc: Nvcc, flags: Sequence[str]) -> str:
    """Why nvcc fails on an empty file, as it does with a glibc or a GCC newer than it knows."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.cu")
        source.touch()
        command = [nvcc.path, *flags, "-c", source, "-o", source.with_suffix(".o")]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        return ""
    lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
    return next((line for line in lines if re.search("error|fatal", line)), lines[0]).strip()


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except OSError:
        return ""
