"""Decodes a video with PyAV, and makes of a frame the picture that a player shows."""

import contextlib
import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import av.container
import av.filter
import numpy as np
from av.error import FFmpegError, InvalidDataError
from PIL import Image

from jax_splat.io._messages import warn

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


class Video:
    """The main video track of a file.

    Attributes:
        count: Of its frames. It and `seconds` come from the packets: headers may lack them.
    """

    def __init__(self, path: Path, max_side: int) -> None:
        self.path, self._max_side = path, max_side
        self.count, first, last = 0, np.inf, -np.inf
        with self._opened() as (container, stream):
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            for packet in self._packets(container, stream):
                if packet.size and not packet.is_discard:
                    self.count += 1
                    if packet.pts is not None:
                        first, last = min(first, packet.pts), max(last, packet.pts)
            self.seconds = max(0.0, (last - first) * float(stream.time_base or 1))
        self._graph: av.filter.Graph | None = None
        self._turn: Image.Transpose | None = None

    def frames(self) -> Iterator[av.VideoFrame]:
        decoded = 0
        with self._opened() as (container, stream):
            stream.thread_type = "AUTO"
            for packet in self._packets(container, stream):
                frames = []
                with contextlib.suppress(InvalidDataError):
                    frames = stream.decode(packet)
                for frame in frames:
                    if self._graph is None:
                        self._graph, self._turn = self._converter(frame), _turn(frame)
                    if not frame.is_corrupt:
                        decoded += 1
                        yield frame
            stated = max(self.count, stream.frames - _discarded(stream))
        if decoded < 0.95 * stated:
            warn(self.path, f"it is damaged: only {decoded:,} of its {stated:,} frames are whole.")

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        """Upright, with square pixels, in 8-bit RGB, and of the same size for every frame."""
        assert self._graph is not None
        try:
            self._graph.vpush(frame)
            image = Image.fromarray(self._graph.vpull().to_ndarray())
        except FFmpegError as error:
            raise self._unreadable(error) from None
        return image if self._turn is None else image.transpose(self._turn)

    def _converter(self, frame: av.VideoFrame) -> av.filter.Graph:
        size = np.array([frame.width * self._pixel_aspect, frame.height])
        step = 2 if frame.color_trc == _HLG else 1  # The colorspace filter takes no odd size.
        size *= min(1, self._max_side / size.max())
        width, height = step * np.maximum(1, np.round(size) // step)
        scale = f"w={width:.0f}:h={height:.0f}:flags=bicubic+accurate_rnd+full_chroma_int"
        filters = [("scale", scale)]
        if frame.color_trc == _PQ:
            filters = [
                ("scale", f"{scale}:out_transfer=bt709:out_primaries=bt709:intent=perceptual")
            ]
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

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            # Absolute, or FFmpeg would take what comes before a colon for a protocol.
            with av.open(os.path.abspath(self.path), metadata_errors="ignore") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise ValueError(
                        f"{self.path} has no video track that can be decoded: pass an H.264, "
                        "HEVC, VP9, AV1 or ProRes video."
                    )
                yield container, stream
        except FFmpegError as error:
            raise self._unreadable(error) from None

    @staticmethod
    def _packets(
        container: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[av.Packet]:
        with contextlib.suppress(InvalidDataError):  # The file is cut short.
            yield from container.demux(stream)

    def _unreadable(self, error: FFmpegError) -> ValueError:
        return ValueError(
            f"{self.path} cannot be read as a video ({error.strerror}): if it is one, copy it "
            "again from the camera, whole."
        )


def _discarded(stream: av.VideoStream) -> int:
    """A phone trims a video by hiding frames, which its header still counts."""
    return sum(entry.is_discard for entry in stream.index_entries)


def _turn(frame: av.VideoFrame) -> Image.Transpose | None:
    if (data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    matrix = np.frombuffer(bytes(data), np.int32)[[0, 1, 3, 4]]
    a, b, c, d = (np.sign(matrix) * (np.abs(matrix) > np.abs(matrix).max() / 2)).tolist()
    return _TURNS.get((a, b, c, d))
