"""Text for people: names from users and their files, errors and scores."""

import contextlib
from typing import Any


def printable(text: object) -> str:
    """One line, with control characters spelled out so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(line: str, *, quiet: bool) -> None:
    if not quiet:
        # A reader that has gone, as `tee` has after Ctrl-C, must not cost the work.
        with contextlib.suppress(OSError):
            print(printable(line), flush=True)


def explanation(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def summary(scores: dict[str, Any], *, with_corrected: bool = False) -> str:
    """Of the scores as `metrics.json` holds them."""
    kind = "held-out" if scores["held_out"] else "training"
    kind = f"aligned {kind}" if scores.get("aligned") else kind
    count = len(scores["photos"])

    def pair(prefix: str) -> str:
        return f"PSNR {scores[f'{prefix}psnr']:.2f} dB and SSIM {scores[f'{prefix}ssim']:.4f}"

    text = f"Raw {pair('')}, colour-corrected {pair('corrected_')}," if with_corrected else pair("")
    depth = (
        f", with a depth error of {scores['depth_error']:.2%}" if "depth_error" in scores else ""
    )
    return f"{text} on {count:,} {kind} photo{'s' * (count != 1)}{depth}"
