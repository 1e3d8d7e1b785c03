"""Trains a scene from photographs, in static shapes."""

import sys as _sys

from jax_splat.train._adam import Adam
from jax_splat.train._align import Alignment, align
from jax_splat.train._appearance import Appearance
from jax_splat.train._checkpoints import Checkpoints
from jax_splat.train._data.first_scene import first_scene
from jax_splat.train._data.split import split_views
from jax_splat.train._densify.clone_and_split import CloneAndSplit
from jax_splat.train._densify.long_axis_split import LongAxisSplit
from jax_splat.train._densify.relocation import Relocation
from jax_splat.train._densify.strategy import Moment, Strategy
from jax_splat.train._drawing import refined_cameras
from jax_splat.train._evaluate import Score, evaluate
from jax_splat.train._export import register_types as _register_types
from jax_splat.train._fit import Progress, TrainingError, fit
from jax_splat.train._geometry_losses import depth_loss, depth_variance_loss, normal_loss
from jax_splat.train._init import init
from jax_splat.train._lenses import refined_lenses
from jax_splat.train._losses import photometric_loss, psnr
from jax_splat.train._memory import check_memory
from jax_splat.train._model import Model, PerGaussian
from jax_splat.train._prune import Pruned, prune
from jax_splat.train._recipe import Rates, Recipe
from jax_splat.train._run.metrics import compute_metrics
from jax_splat.train._run.run import run
from jax_splat.train._run.run_folder import RunFolder
from jax_splat.train._run.settings import Settings
from jax_splat.train._ssim import ssim
from jax_splat.train._state import Parameters, State
from jax_splat.train._step import step
from jax_splat.train._target import Target

__all__ = [
    "Adam",
    "Alignment",
    "Appearance",
    "Checkpoints",
    "CloneAndSplit",
    "LongAxisSplit",
    "Model",
    "Moment",
    "Parameters",
    "PerGaussian",
    "Progress",
    "Pruned",
    "Rates",
    "Recipe",
    "Relocation",
    "RunFolder",
    "Score",
    "Settings",
    "State",
    "Strategy",
    "Target",
    "TrainingError",
    "align",
    "check_memory",
    "compute_metrics",
    "depth_loss",
    "depth_variance_loss",
    "evaluate",
    "first_scene",
    "fit",
    "init",
    "normal_loss",
    "photometric_loss",
    "prune",
    "psnr",
    "refined_cameras",
    "refined_lenses",
    "run",
    "split_views",
    "ssim",
    "step",
]

_register_types()

# Pickles of 0.1.0 look for public names in these modules, for which this package stands in.
for _name in ("_clone_and_split", "_layout", "_relocation", "_start", "_strategy"):
    _sys.modules[f"{__name__}.{_name}"] = _sys.modules[__name__]
