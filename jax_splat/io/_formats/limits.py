"""How much of a scene file is kept, and how far a compressed one may expand."""

from jax_splat._base.constants import rest_size
from jax_splat.io._scene_info import SceneInfo

MAX_DEGREE = 3
# Where levels are shared, one wild value must not use them up.
MAX_LOG_SCALE = 20
MAX_COLOR = 8

# Trained scenes expand 10 to 30 times. Small files may expand further, as synthetic ones do.
_MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**28


def loaded_bytes(info: SceneInfo) -> int:
    return info.count * 4 * (14 + 3 * rest_size(info.degree))


def least_stored_bytes(info: SceneInfo) -> int:
    """The size of the smallest file from which this scene would be read."""
    size = loaded_bytes(info)
    return 0 if size <= _ALWAYS_ALLOWED_BYTES else -(-size // _MAX_EXPANSION)


def check_expansion(expanded_bytes: int, stored_bytes: int) -> None:
    if expanded_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored_bytes):
        raise ValueError(
            f"its {stored_bytes:,} bytes would expand to {expanded_bytes:,}, past the limit of "
            f"{_MAX_EXPANSION} times or {_ALWAYS_ALLOWED_BYTES // 2**20} MiB: the file is "
            "damaged, so copy it again or export the scene as PLY."
        )
