"""From matches to a model."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from pycolmap import Camera, Reconstruction

from . import DATABASE, IMAGES, LEAST_POINTS
from .parallax import only_turns

# The mappers read a copy of the database, so that their trials leave no trace in it.
_COPY, _SCRATCH, _MAPPED = "trial.db", "trials", "mapped"
_ENOUGH_POSED = 0.8
_TRIAL_PICTURES = 30


def reconstruct() -> dict[str, Any]:
    """Keeps the best model. Gives its rotations by name, and the number of separate models."""
    if only_turns():
        return {"rotations": {}, "pieces": 0, "only_turns": True}
    with pycolmap.Database.open(DATABASE) as database:
        names = sorted(image.name for image in database.read_all_images())
        guessed = database.read_all_cameras()
    os.makedirs(_SCRATCH, exist_ok=True)
    if all(camera.has_prior_focal_length for camera in guessed):
        cameras, models = guessed, _incremental(guessed, names)
    else:
        cameras, models = _with_unknown_focal_lengths(guessed, names)
    pieces = len(models)
    # The global mapper bridges weaker links, but misplaces cameras more often.
    if _best(models).num_reg_images() < _ENOUGH_POSED * len(names):
        models += _global(cameras)
    best = _best(models)
    os.makedirs(_MAPPED, exist_ok=True)
    best.write(_MAPPED)
    posed = map(best.image, best.reg_image_ids())
    rotations = {image.name: image.cam_from_world().rotation.matrix().tolist() for image in posed}
    return {"rotations": rotations, "pieces": pieces}


def _with_unknown_focal_lengths(
    guessed: list[Camera], names: list[str]
) -> tuple[list[Camera], list[Reconstruction]]:
    """From a wrong start, a mapper can settle on a bent scene that has every picture posed.

    COLMAP's guess is far off for wide lenses, and its estimate from the matches for an even orbit.
    So both are tried on a part of the pictures, and the better fit goes on.
    """
    # A power of two, as are the gaps between matched neighbours.
    stride = max(k for k in (1, 2, 4) if k == 1 or k * _TRIAL_PICTURES <= len(names))
    first = max(0, len(names) // stride - _TRIAL_PICTURES) // 2
    part = names[::stride][first : first + _TRIAL_PICTURES]
    trials = [(start, _incremental(start, part)) for start in (_estimated(), guessed)]
    cameras, models = max(trials, key=lambda trial: _worth(_best(trial[1])))
    if part == names:
        return cameras, models
    cameras, best = trials[0][0], _best(models)
    if best.num_reg_images() > len(part) / 2:
        refined = {best.image(number).camera_id for number in best.reg_image_ids()}
        for camera in cameras:
            if camera.camera_id in refined:
                camera.params = best.camera(camera.camera_id).params.tolist()
    return cameras, _incremental(cameras, names)


def _estimated() -> list[Camera]:
    options = pycolmap.ViewGraphCalibrationOptions()
    options.random_seed, options.reestimate_relative_pose = 0, False
    pycolmap.calibrate_view_graph(_database_with([]), options)
    with pycolmap.Database.open(_COPY) as database:
        return database.read_all_cameras()


def _incremental(cameras: list[Camera], names: list[str]) -> list[Reconstruction]:
    options = pycolmap.IncrementalPipelineOptions()
    options.random_seed, options.image_names = 0, names
    # The defaults adjust the whole model far more often and finely than its poses gain from.
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.3
    options.ba_global_function_tolerance, options.ba_local_function_tolerance = 1e-6, 1e-4
    options.ba_global_max_refinements, options.ba_local_max_refinements = 3, 1
    models = pycolmap.incremental_mapping(_database_with(cameras), IMAGES, _SCRATCH, options)
    return list(map(_without_weak_poses, models.values()))


def _global(cameras: list[Camera]) -> list[Reconstruction]:
    options = pycolmap.GlobalPipelineOptions()
    options.random_seed = 0
    models = pycolmap.global_mapping(_database_with(cameras), IMAGES, _SCRATCH, options)
    return list(map(_without_weak_poses, models.values()))


def _database_with(cameras: list[Camera]) -> str:
    for stale in Path().glob(f"{_COPY}*"):  # A crash leaves SQLite's journal too.
        stale.unlink()
    with pycolmap.Database.open(shutil.copy(DATABASE, _COPY)) as database:
        for camera in cameras:
            database.update_camera(camera)
    return _COPY


def _without_weak_poses(model: Reconstruction) -> Reconstruction:
    for image in map(model.image, list(model.reg_image_ids())):
        if image.num_points3D < LEAST_POINTS and image.frame_id is not None:
            model.deregister_frame(image.frame_id)
    return model


def _best(models: list[Reconstruction]) -> Reconstruction:
    return max(models, key=_worth, default=Reconstruction())


def _worth(model: Reconstruction) -> float:
    """A bent scene explains fewer matches, or explains them less well."""
    error = max(model.compute_mean_reprojection_error(), 0.01)
    return model.num_reg_images() * model.compute_num_observations() / error


def write_model(rotation: list[list[float]]) -> None:
    model = pycolmap.Reconstruction(_MAPPED)
    model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(np.array(rotation)), np.zeros(3)))
    Path("sparse/0").mkdir(parents=True, exist_ok=True)
    model.write("sparse/0")
    # COLMAP does not notice a full disk.
    if pycolmap.Reconstruction("sparse/0").num_points3D() != model.num_points3D():
        raise OSError("the model was not written whole")
