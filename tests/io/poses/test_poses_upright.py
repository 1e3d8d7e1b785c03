"""A model in any frame is turned so that −y is up."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jax_splat.io._poses._upright import upright_rotation

ORBIT = np.arange(0, 360, 15)


@pytest.mark.parametrize(
    ("yaws", "pitch", "rolls"),
    [
        pytest.param(ORBIT, -35, 0, id="an orbit"),
        pytest.param(ORBIT / 3, -35, 0, id="an arc"),
        pytest.param(0 * ORBIT, 0, 0, id="a straight walk"),
        pytest.param(ORBIT, -20, 90 * (ORBIT % 60 == 0), id="some photos on their side"),
        pytest.param(180 * (ORBIT % 2), -90, 0, id="a drone's survey"),
    ],
)
def test_up_is_found(yaws, pitch, rolls):
    angles = np.column_stack(np.broadcast_arrays(yaws, pitch, rolls))
    angles = angles + np.random.default_rng(0).normal(0, 1, angles.shape)
    model_from_true = Rotation.from_rotvec([1, 2, -0.5])
    cameras = (model_from_true * Rotation.from_euler("YXZ", angles, degrees=True)).inv()
    turn = upright_rotation(cameras.as_matrix())
    assert np.linalg.det(turn) == pytest.approx(1)
    assert (turn @ model_from_true.apply([0, 1, 0]))[1] > np.cos(np.radians(3))
