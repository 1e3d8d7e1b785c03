"""Measures `jax-splat poses` on a capture's photos, and on a video of them.

    python benchmarks/poses.py CAPTURE

Its time is set against pycolmap's alone. Each is a program of its own, so start-up counts. Then the
same training runs on the capture's poses and on those found from the photos. The photos must have
one size, with even sides.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
from PIL import Image

THREE_CALLS = """
import sys, zlib, pycolmap
photos, work = sys.argv[1:]
pycolmap.extract_features(work + "/database.db", photos)
pycolmap.match_exhaustive(work + "/database.db")
models = pycolmap.incremental_mapping(work + "/database.db", photos, work)
print(max(model.num_reg_images() for model in models.values()))
"""
TRAINING = ("--downscale", 2, "--steps", 2000, "--max-gaussians", 20_000)


def timed(*arguments: object) -> tuple[str, str]:
    """The times, and what the program printed."""
    start, before = time.monotonic(), os.times()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.monotonic() - start:5.1f} s, {cpu:5.1f} s of CPU", output


def write_video(photos: list[Path], path: Path) -> None:
    """Each photo stands for half a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30)
        for photo in photos:
            with Image.open(photo) as image:
                if photo == photos[0]:
                    stream.width, stream.height = image.size
                for _ in range(15):
                    container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def main(capture: Path, work: Path) -> None:
    photos = capture / "images"
    write_video(sorted(photos.iterdir()), work / "walk.mp4")
    times, posed = timed("-c", THREE_CALLS, photos, work)
    print(f"pycolmap  {times}, {posed.strip()} posed", flush=True)
    for name, source in (("photos", photos), ("video", work / "walk.mp4")):
        times, _ = timed("-m", "jax_splat.cli", "poses", source, "-o", work / name)
        stages = json.loads((work / name / "poses.json").read_bytes())["stages"]
        print(f"{name:<9} {times}, {len(stages['reconstruct']['rotations'])} posed", flush=True)
    for name, source in (("given", capture), ("found", work / "photos")):
        timed("-m", "jax_splat.cli", "train", source, "-o", work / name, *TRAINING)
        metrics = json.loads((work / name / "metrics.json").read_bytes())
        scores = {photo["name"]: round(photo["psnr"], 2) for photo in metrics["photos"]}
        print(f"{name} poses: {metrics['psnr']:.2f} dB held out, {scores}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
