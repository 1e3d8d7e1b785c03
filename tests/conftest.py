"""Fixtures for the test data, and the checks that JAX_SPLAT_REQUIRE asks for."""

import importlib.util
import os
import sys
import zlib  # noqa: F401  pycolmap corrupts the heap unless zlib is loaded before it.
from pathlib import Path

import compiling
import jax
import pytest

REQUIRED = {name.strip() for name in os.environ.get("JAX_SPLAT_REQUIRE", "").split(",")} - {""}
SHARED = Path(os.environ.get("JAX_SPLAT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
HAS_DATA = (SHARED / "goldens").is_dir() and (SHARED / "data").is_dir()
NO_DATA = f"no test data in {SHARED}: set JAX_SPLAT_SHARED to the folder that holds it"

# Test workers and the programs that they start share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Handlers fill their outputs and scratch with NaN first, so that a missed write cannot hide.
os.environ.setdefault("JAX_SPLAT_POISON", "1")
# For tests/sharding. Other tests use the first, and the programs that they start get only one.
jax.config.update("jax_num_cpu_devices", 4)
# Most tests spend their time compiling, here and in programs started here. See `optimized`.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
jax.config.update("jax_disable_most_optimizations", True)
# The older emitters compile three times as fast. XLA aborts on a flag that it no longer has.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
# The command line must leave the user's compilation cache alone, here and in programs started here.
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
jax.config.update("jax_enable_compilation_cache", False)


def pytest_addoption(parser):
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="run the CUDA kernels on the host; build with JAX_SPLAT_EMULATOR=ON",
    )


def pytest_configure(config):
    if config.getoption("emulate_cuda"):
        assert "jax_splat" not in sys.modules, "importing it has registered the CPU's handlers"
        emulated = importlib.import_module("_jax_splat_emulator").handlers
        importlib.import_module("_jax_splat_cpu").handlers = emulated
    config.addinivalue_line(
        "markers", "sanitizer: small tests that reach every kernel path, for compute-sanitizer"
    )


def pytest_sessionstart():
    if unknown := REQUIRED - {"browser", "cuda", "data", "splat-transform"}:
        raise pytest.UsageError(
            f"JAX_SPLAT_REQUIRE names {sorted(unknown)}: use browser, cuda, data or splat-transform"
        )
    if "cuda" in REQUIRED and jax.default_backend() != "gpu":
        raise pytest.UsageError("JAX_SPLAT_REQUIRE names cuda, but JAX runs on the CPU")
    if "data" in REQUIRED and not HAS_DATA:
        raise pytest.UsageError(f"JAX_SPLAT_REQUIRE names data, but there is {NO_DATA}")


@pytest.fixture(scope="session")
def required():
    """What JAX_SPLAT_REQUIRE names: a test that lacks one of these fails instead of skipping."""
    return REQUIRED


@pytest.fixture(scope="session")
def lacking(required):
    return pytest.fail if "browser" in required else pytest.skip


@pytest.fixture(scope="session")
def with_viser(lacking):
    if importlib.util.find_spec("viser") is None:
        lacking("viser is not installed: install the test extra")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds goldens/ and data/."""
    if not HAS_DATA:
        pytest.skip(NO_DATA)
    return SHARED


@pytest.fixture
def optimized():
    """For tests of what XLA's optimised code does, or that run for longer than they compile."""
    with compiling.optimized():
        yield


@pytest.fixture
def on_cpu():
    """For comparisons with a mesh of CPU devices."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield
