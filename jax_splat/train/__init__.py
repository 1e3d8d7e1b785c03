"""Trains a scene from photographs, in static shapes."""

from jax_splat.train._checkpoints import Checkpoints
from jax_splat.train._clone_and_split import CloneAndSplit
from jax_splat.train._drawing import refined_cameras
from jax_splat.train._evaluate import Score, evaluate
from jax_splat.train._fit import Progress, TrainingError, fit
from jax_splat.train._init import init
from jax_splat.train._layout import split_views
from jax_splat.train._losses import photometric_loss, psnr
from jax_splat.train._memory import check_memory
from jax_splat.train._recipe import Rates, Recipe
from jax_splat.train._relocation import Relocation
from jax_splat.train._ssim import ssim
from jax_splat.train._start import first_scene
from jax_splat.train._state import Parameters, State
from jax_splat.train._step import step
from jax_splat.train._strategy import Moment, Strategy
from jax_splat.train._target import Target

__all__ = [
    "Checkpoints",
    "CloneAndSplit",
    "Moment",
    "Parameters",
    "Progress",
    "Rates",
    "Recipe",
    "Relocation",
    "Score",
    "State",
    "Strategy",
    "Target",
    "TrainingError",
    "check_memory",
    "evaluate",
    "first_scene",
    "fit",
    "init",
    "photometric_loss",
    "psnr",
    "refined_cameras",
    "split_views",
    "ssim",
    "step",
]
