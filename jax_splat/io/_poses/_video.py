"""Decodes the frames of a video with PyAV, and passes over those that are damaged."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import av
import av.container
import numpy as np
from av.error import FFmpegError, InvalidDataError

from jax_splat.io._messages import warn

# Of the frames that a header states. A sound file may have a few less.
_LEAST_SHARE = 0.95


class Video:
    """The main video track of a file.

    Attributes:
        count: Of its frames. It and `seconds` come from the packets: headers may lack them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count, first, last = 0, np.inf, -np.inf
        with self._opened() as (container, stream):
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            for packet in _packets(container, stream):
                if packet is not None and packet.size and not packet.is_discard:
                    self.count += 1
                    if packet.pts is not None:
                        first, last = min(first, packet.pts), max(last, packet.pts)
            self.seconds = max(0.0, (last - first) * float(stream.time_base or 1))
            self._stated = max(self.count, stream.frames - _discarded(stream))

    def frames(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each that is whole, with its number."""
        whole, is_garbled, is_damaged = 0, False, False
        with self._opened() as (container, stream):
            for number, frame in enumerate(_decoded(container, stream)):
                # Damage spreads up to the next key frame, and its blocks would pass for sharpness.
                if frame is None or frame.is_corrupt:
                    is_garbled = is_damaged = True
                elif frame.key_frame or not is_garbled:
                    whole, is_garbled = whole + 1, False
                    yield number, frame
        if not whole:
            raise unreadable(self.path, "no frame is whole")
        if whole < self._stated * (1 if is_damaged else _LEAST_SHARE):
            share = f"{whole:,} of its {self._stated:,} frames"
            warn(self.path, f"it is damaged: only {share} are whole.")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            # Absolute, or FFmpeg would take what comes before a colon for a protocol.
            with av.open(os.path.abspath(self.path), metadata_errors="ignore") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise ValueError(
                        f"{self.path} has no video track that can be decoded: pass a whole "
                        "H.264, HEVC, VP9, AV1 or ProRes video."
                    )
                yield container, stream
        except FFmpegError as error:
            raise unreadable(self.path, error.strerror) from None


def unreadable(path: Path, cause: str | None) -> ValueError:
    return ValueError(
        f"{path} cannot be read as a video ({cause}): if it is one, copy it again from the "
        "camera, whole."
    )


def _packets(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet | None]:
    try:
        yield from container.demux(stream)
    except InvalidDataError:  # The file is cut short.
        yield None  # For which the decoder gives the frames that it holds back.


def _decoded(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame | None]:
    """None stands for a frame that cannot be decoded."""
    stream.thread_type = "AUTO"
    for packet in _packets(container, stream):
        try:
            yield from stream.decode(packet)
        except FFmpegError as error:  # Decoders report damage under many codes.
            if isinstance(error, MemoryError):
                raise
            yield None


def _discarded(stream: av.VideoStream) -> int:
    """A phone trims a video by hiding frames, which its header still counts."""
    return sum(entry.is_discard for entry in stream.index_entries)
