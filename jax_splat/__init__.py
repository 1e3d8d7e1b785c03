"""A differentiable Gaussian splatting rasterizer for JAX."""

from jax_splat._base import startup as _startup  # noqa: F401

# isort: split
import importlib as _importlib
import types as _types
import typing as _typing

from jax_splat._additive import render_additive
from jax_splat._backends import Backend, backends
from jax_splat._camera import Camera
from jax_splat._deferred import render_deferred
from jax_splat._editing import concatenate, select, transform
from jax_splat._export import export_checks
from jax_splat._ffi.export import prepare_for_export as _prepare_for_export
from jax_splat._gaussians import Gaussians, Harmonics
from jax_splat._motion import Motion
from jax_splat._options import Options
from jax_splat._plan import Plan, plan
from jax_splat._probe import Probe
from jax_splat._render import project, rasterize, render
from jax_splat._results import Rendering, Splats, Stats
from jax_splat._shard import shard
from jax_splat._sharded import render_sharded
from jax_splat._stack import stack
from jax_splat._version import __version__ as __version__
from jax_splat._weights import Contributions, Picks, contributions, pick
from jax_splat._window import Window

if _typing.TYPE_CHECKING:
    from jax_splat import io as io
    from jax_splat import mesh as mesh
    from jax_splat import train as train
    from jax_splat import viewer as viewer

__all__ = [
    "Backend",
    "Camera",
    "Contributions",
    "Gaussians",
    "Harmonics",
    "Motion",
    "Options",
    "Picks",
    "Plan",
    "Probe",
    "Rendering",
    "Splats",
    "Stats",
    "Window",
    "backends",
    "concatenate",
    "contributions",
    "export_checks",
    "pick",
    "plan",
    "project",
    "rasterize",
    "render",
    "render_additive",
    "render_deferred",
    "render_sharded",
    "select",
    "shard",
    "stack",
    "transform",
]

_prepare_for_export([globals()[name] for name in __all__])


def __getattr__(name: str) -> _types.ModuleType:
    # Loaded on first use, so that rendering alone imports no file or image library.
    if name in ("io", "mesh", "train", "viewer"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
