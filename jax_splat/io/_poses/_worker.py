"""The calls to pycolmap. This is a script, run as `python _worker.py STAGE` in the work folder.

It reads its arguments from standard input and writes its result to `result.json`. It has a process
of its own because pycolmap aborts on a failed check, and can corrupt the heap of a program that
uses zlib. It imports nothing from jax_splat, since that would load JAX.
"""

import zlib  # noqa: F401  pycolmap corrupts the heap unless zlib is loaded before it.

# isort: split
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

_DATABASE, _IMAGES, _MAPPED = "database.db", "images", "mapped"
_MODELS = {"pinhole": "SIMPLE_RADIAL", "fisheye": "OPENCV_FISHEYE"}
_MODELS["equirectangular"] = "EQUIRECTANGULAR"
# As a share of the longer side: between an action camera's and that of a whole circle of 180°.
_FISHEYE_FOCAL = 0.4
# Each thread of SIFT takes memory in proportion to the pixels.
_FEATURE_SIDE, _FEATURE_THREADS = 1600, 8
_VOCABULARY_WORDS, _DESCRIPTORS_PER_WORD = 2048, 40
# A camera that sees fewer points may stand anywhere.
_LEAST_POINTS = 15
_ENOUGH_POSED = 0.8
# A step of this share of the scene's distance shows depth, and this share of pairs may lack one.
_LEAST_PARALLAX, _ONLY_TURNS = 0.03, 0.97


def features(cameras: list[dict[str, Any]], lens: str) -> None:
    with pycolmap.Database.open(_DATABASE) as database:
        if is_new := database.num_keypoints() == 0:
            database.clear_all_tables()
    for camera in cameras if is_new else ():
        _add_camera(camera["names"], camera["focal"], lens)
    options = pycolmap.FeatureExtractionOptions()
    options.max_image_size = _FEATURE_SIDE
    options.num_threads = min(_FEATURE_THREADS, os.cpu_count() or 1)
    pycolmap.extract_features(_DATABASE, _IMAGES, extraction_options=options)


def _add_camera(names: list[str], focal: float | None, lens: str) -> None:
    options = pycolmap.ImageReaderOptions()
    options.camera_model = _MODELS[lens]
    if lens == "fisheye":
        options.default_focal_length_factor = _FISHEYE_FOCAL
    pycolmap.import_images(_DATABASE, _IMAGES, pycolmap.CameraMode.SINGLE, names, options)
    with pycolmap.Database.open(_DATABASE) as database:
        camera = database.read_all_cameras()[-1]
        for index in camera.focal_length_idxs() if focal else ():
            camera.params[index] = focal
        # COLMAP matches no fisheye whose focal length is marked as unknown.
        camera.has_prior_focal_length |= bool(focal) or lens != "pinhole"
        database.update_camera(camera)


def match_all() -> None:
    pairing = pycolmap.ExhaustivePairingOptions()
    pairing.block_size = 10  # Progress is logged for each block.
    pycolmap.match_exhaustive(_DATABASE, pairing_options=pairing)


def match_neighbors() -> None:
    """Each picture with those that come 1, 2, 4, 8, 16 and 32 places after it."""
    pairing = pycolmap.SequentialPairingOptions()
    pairing.overlap, pairing.quadratic_overlap = 6, True
    pycolmap.match_sequential(_DATABASE, pairing_options=pairing)


def match_similar(count: int) -> None:
    """The vocabulary is learned from the pictures' own features, so none is downloaded."""
    random = np.random.default_rng(0)
    with pycolmap.Database.open(_DATABASE) as database:
        images = database.read_all_images()
        share = -(-_VOCABULARY_WORDS * _DESCRIPTORS_PER_WORD // len(images))
        rows = (database.read_descriptors(image.image_id).data for image in images)
        sample = np.concatenate([random.permutation(own)[:share].astype("f4") for own in rows])
    build = pycolmap.VisualIndex.BuildOptions()
    build.num_visual_words = min(_VOCABULARY_WORDS, len(sample) // _DESCRIPTORS_PER_WORD)
    build.num_iterations, build.num_rounds = 10, 1
    if build.num_visual_words < _LEAST_POINTS:
        return
    index = pycolmap.VisualIndex.create(128, 64)
    index.build(build, pycolmap.FeatureDescriptorsFloat(pycolmap.FeatureExtractorType.SIFT, sample))
    index.write("vocabulary.bin")
    pairing = pycolmap.VocabTreePairingOptions()
    pairing.vocab_tree_path = Path("vocabulary.bin")
    pairing.num_images, pairing.max_num_features = count, 2000
    pycolmap.match_vocabtree(_DATABASE, pairing_options=pairing)


def reconstruct(count: int) -> dict[str, Any]:
    """Keeps the best model. Gives its rotations by name, and the number of separate models."""
    if _only_turns():
        return {"rotations": {}, "pieces": 0, "only_turns": True}
    _estimate_focal_lengths()
    options = pycolmap.IncrementalPipelineOptions()
    options.random_seed = 0
    # The defaults adjust the whole model far more often and finely than its poses gain from.
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.3
    options.ba_global_function_tolerance, options.ba_local_function_tolerance = 1e-6, 1e-4
    options.ba_global_max_refinements, options.ba_local_max_refinements = 3, 1
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        models = list(pycolmap.incremental_mapping(_DATABASE, _IMAGES, scratch, options).values())
        pieces = len(models)
        # The global mapper bridges weaker links, but misplaces cameras more often.
        if max((model.num_reg_images() for model in models), default=0) < _ENOUGH_POSED * count:
            settings = pycolmap.GlobalPipelineOptions()
            settings.random_seed = 0
            models += pycolmap.global_mapping(_DATABASE, _IMAGES, scratch, settings).values()
    for model in models:
        for image in map(model.image, list(model.reg_image_ids())):
            if image.num_points3D < _LEAST_POINTS and image.frame_id is not None:
                model.deregister_frame(image.frame_id)
    best = max(models, key=_worth, default=pycolmap.Reconstruction())
    Path(_MAPPED).mkdir(exist_ok=True)
    best.write(_MAPPED)
    posed = map(best.image, best.reg_image_ids())
    rotations = {image.name: image.cam_from_world().rotation.matrix().tolist() for image in posed}
    return {"rotations": rotations, "pieces": pieces}


def _worth(model: pycolmap.Reconstruction) -> int:
    """Misplaced cameras raise the number of poses, but not that of the observations."""
    return model.num_reg_images() * model.compute_num_observations()


def _only_turns() -> bool:
    """Whether all was taken from one spot, for which the mappers would invent positions."""
    with pycolmap.Database.open(_DATABASE) as database:
        cameras = {
            i.image_id: database.read_camera(i.camera_id) for i in database.read_all_images()
        }
        pairs, counts = database.read_two_view_geometry_num_inliers()
        pairs = [pair for pair, n in zip(pairs, counts, strict=True) if n >= 2 * _LEAST_POINTS]
        turns = []
        for ids in map(pycolmap.pair_id_to_image_pair, pairs[:: len(pairs) // 500 + 1]):
            geometry = database.read_two_view_geometry(*ids)
            flat = pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC
            if is_turn := geometry.config == flat and geometry.H is not None:
                # A turn's homography is K·R·K⁻¹, for some focal length. A flat scene's is not.
                first, second = (_plausible_intrinsics(cameras[i]) for i in ids)
                skews = np.linalg.cond(np.linalg.inv(second) @ np.array(geometry.H) @ first)
                is_turn = skews.min() < 1 + _LEAST_PARALLAX
            turns.append(is_turn)
    return bool(turns) and bool(np.mean(turns) > _ONLY_TURNS)


def _plausible_intrinsics(camera: pycolmap.Camera) -> np.ndarray:
    x, y = camera.width / 2, camera.height / 2
    focals = np.geomspace(0.3, 3, 100) * max(camera.width, camera.height)
    return np.array([[[focal, 0, x], [0, focal, y], [0, 0, 1]] for focal in focals])


def _estimate_focal_lengths() -> None:
    """From a wrong guess, the mappers can settle on a bent scene that has every photo posed."""
    with pycolmap.Database.open(_DATABASE) as database:
        if all(camera.has_prior_focal_length for camera in database.read_all_cameras()):
            return
    # On a copy, since it also prunes the matches by a focal length that is still rough.
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        copy = shutil.copy(_DATABASE, scratch)
        options = pycolmap.ViewGraphCalibrationOptions()
        options.random_seed, options.reestimate_relative_pose = 0, False
        pycolmap.calibrate_view_graph(copy, options)
        with pycolmap.Database.open(copy) as calibrated, pycolmap.Database.open(_DATABASE) as own:
            for camera in calibrated.read_all_cameras():
                own.update_camera(camera)


def write_model(rotation: list[list[float]]) -> None:
    model = pycolmap.Reconstruction(_MAPPED)
    model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(np.array(rotation)), np.zeros(3)))
    Path("sparse/0").mkdir(parents=True, exist_ok=True)
    model.write("sparse/0")
    # COLMAP does not notice a full disk.
    if pycolmap.Reconstruction("sparse/0").num_points3D() != model.num_points3D():
        raise OSError("the model was not written whole")


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    Path("result.json").write_text(json.dumps(globals()[sys.argv[1]](**arguments)))
