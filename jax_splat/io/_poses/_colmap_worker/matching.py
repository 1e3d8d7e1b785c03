"""Finds features and matches them. Each stage skips what the database has already."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from . import DATABASE, IMAGES

_MODELS = {"pinhole": "SIMPLE_RADIAL", "fisheye": "OPENCV_FISHEYE"}
_MODELS["equirectangular"] = "EQUIRECTANGULAR"
# As a share of the longer side: between an action camera's and that of a whole circle of 180°.
_FISHEYE_FOCAL = 0.4
# Each thread of SIFT takes memory in proportion to the pixels.
_FEATURE_SIDE, _FEATURE_THREADS = 1600, 8
_VOCABULARY_WORDS, _DESCRIPTORS_PER_WORD = 2048, 40
_LEAST_WORDS = 16


def features(cameras: list[dict[str, Any]], lens: str) -> None:
    with pycolmap.Database.open(DATABASE) as database:
        if is_new := database.num_keypoints() == 0:
            database.clear_all_tables()
    for camera in cameras if is_new else ():
        _add_camera(camera["names"], camera["focal"], lens)
    options = pycolmap.FeatureExtractionOptions()
    options.max_image_size = _FEATURE_SIDE
    options.num_threads = min(_FEATURE_THREADS, os.cpu_count() or 1)
    pycolmap.extract_features(DATABASE, IMAGES, extraction_options=options)


def _add_camera(names: list[str], focal: float | None, lens: str) -> None:
    options = pycolmap.ImageReaderOptions()
    options.camera_model = _MODELS[lens]
    if lens == "fisheye":
        options.default_focal_length_factor = _FISHEYE_FOCAL
    pycolmap.import_images(DATABASE, IMAGES, pycolmap.CameraMode.SINGLE, names, options)
    with pycolmap.Database.open(DATABASE) as database:
        camera = database.read_all_cameras()[-1]
        for index in camera.focal_length_idxs() if focal else ():
            camera.params[index] = focal
        # COLMAP matches no fisheye whose focal length is marked as unknown.
        camera.has_prior_focal_length |= bool(focal) or lens != "pinhole"
        database.update_camera(camera)


def match_all() -> None:
    pairing = pycolmap.ExhaustivePairingOptions()
    pairing.block_size = 10  # Progress is logged for each block.
    pycolmap.match_exhaustive(DATABASE, pairing_options=pairing)


def match_neighbors() -> None:
    """Each picture with those that come 1, 2, 4, 8, 16 and 32 places after it."""
    pairing = pycolmap.SequentialPairingOptions()
    pairing.overlap, pairing.quadratic_overlap = 6, True
    pycolmap.match_sequential(DATABASE, pairing_options=pairing)


def match_similar(count: int) -> None:
    """The vocabulary is learned from the pictures' own features, so none is downloaded."""
    random = np.random.default_rng(0)
    with pycolmap.Database.open(DATABASE) as database:
        images = database.read_all_images()
        share = -(-_VOCABULARY_WORDS * _DESCRIPTORS_PER_WORD // len(images))
        rows = (database.read_descriptors(image.image_id).data for image in images)
        sample = np.concatenate([random.permutation(own)[:share].astype("f4") for own in rows])
    build = pycolmap.VisualIndex.BuildOptions()
    build.num_visual_words = min(_VOCABULARY_WORDS, len(sample) // _DESCRIPTORS_PER_WORD)
    build.num_iterations, build.num_rounds = 10, 1
    if build.num_visual_words < _LEAST_WORDS:
        return
    index = pycolmap.VisualIndex.create(128, 64)
    index.build(build, pycolmap.FeatureDescriptorsFloat(pycolmap.FeatureExtractorType.SIFT, sample))
    index.write("vocabulary.bin")
    pairing = pycolmap.VocabTreePairingOptions()
    pairing.vocab_tree_path = Path("vocabulary.bin")
    pairing.num_images, pairing.max_num_features = count, 2000
    pycolmap.match_vocabtree(DATABASE, pairing_options=pairing)
