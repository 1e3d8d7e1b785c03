"""Chooses the size of frames while the camera moves, from how long frames have taken."""

from jax_splat.viewer._frames import SIZES

_BUDGET_SECONDS = 1 / 15
# Frames in a row that take under half the budget before the next size is tried. With fewer, two
# sizes would take turns and the picture would flicker.
_STREAK = 8


class AdaptiveResolution:
    def __init__(self) -> None:
        self.level = 0
        self._quick_frames = 0

    def record(self, level: int, seconds: float) -> None:
        """Takes the time of any frame, moving or still."""
        if seconds > _BUDGET_SECONDS:
            self._change(min(self.level, max(0, level - 1)))
        elif level > self.level:
            self._change(level)
        elif level == self.level:
            self._quick_frames = self._quick_frames + 1 if seconds < _BUDGET_SECONDS / 2 else 0
            if self._quick_frames == _STREAK:
                self._change(min(level + 1, len(SIZES) - 1))

    def _change(self, level: int) -> None:
        self.level, self._quick_frames = level, 0
