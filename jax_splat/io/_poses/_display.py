"""Makes of a video's frame the picture that a player shows."""

from fractions import Fraction

import av
import av.filter
import numpy as np
from PIL import Image

# FFmpeg's numbers for the transfer functions of HDR.
_PQ, _HLG = 16, 18
_Transpose = Image.Transpose
# By a, b, c and d of the display matrix, which sends (x, y) to (a·x + c·y, b·x + d·y).
_TURNS = {
    (-1, 0, 0, 1): _Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): _Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): _Transpose.ROTATE_180,
    (0, 1, -1, 0): _Transpose.ROTATE_270,
    (0, -1, 1, 0): _Transpose.ROTATE_90,
    (0, 1, 1, 0): _Transpose.TRANSPOSE,
    (0, -1, -1, 0): _Transpose.TRANSVERSE,
}


class Display:
    """Gives every frame the size and the turn of `first`."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float, max_side: int) -> None:
        self._graph, self._turn = _converter(first, pixel_aspect, max_side), _turn(first)

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        """Upright, with square pixels, in 8-bit RGB."""
        self._graph.vpush(frame)
        image = Image.fromarray(self._graph.vpull().to_ndarray())
        return image if self._turn is None else image.transpose(self._turn)


def _converter(frame: av.VideoFrame, pixel_aspect: float, max_side: int) -> av.filter.Graph:
    size = np.array([frame.width * pixel_aspect, frame.height])
    step = 2 if frame.color_trc == _HLG else 1  # The colorspace filter takes no odd size.
    size *= min(1, max_side / size.max())
    width, height = step * np.maximum(1, np.round(size) // step)
    scale = f"w={width:.0f}:h={height:.0f}:flags=bicubic+accurate_rnd+full_chroma_int"
    filters = [("scale", scale)]
    if frame.color_trc == _PQ:
        filters = [("scale", f"{scale}:out_transfer=bt709:out_primaries=bt709:intent=perceptual")]
    elif frame.color_trc == _HLG:
        # Its curve is made to suit an ordinary screen too, so only the gamut changes.
        filters = [
            ("scale", f"{scale}:out_color_matrix=bt2020"),
            ("format", "yuv444p12le"),
            ("colorspace", "iall=bt2020:all=bt709"),
        ]
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    filters += [("format", "rgb24"), ("buffersink", None)]
    return graph.link_nodes(source, *(graph.add(*one) for one in filters))


def _turn(frame: av.VideoFrame) -> Image.Transpose | None:
    if (data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    matrix = np.frombuffer(bytes(data), np.int32)[[0, 1, 3, 4]]
    a, b, c, d = (np.sign(matrix) * (np.abs(matrix) > np.abs(matrix).max() / 2)).tolist()
    return _TURNS.get((a, b, c, d))
