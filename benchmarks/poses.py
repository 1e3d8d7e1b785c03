"""Times `jax-splat poses` on a folder of photos and on a video of them, against pycolmap alone.

    python benchmarks/poses.py CAPTURE/images

Each is a program of its own, so start-up counts. The photos must have one size, with even sides.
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


def main(photos: Path, work: Path) -> None:
    write_video(sorted(photos.iterdir()), work / "walk.mp4")
    times, posed = timed("-c", THREE_CALLS, photos, work)
    print(f"pycolmap  {times}, {posed.strip()} posed")
    for name, source in (("photos", photos), ("video", work / "walk.mp4")):
        times, _ = timed("-m", "jax_splat.cli", "poses", source, "-o", work / name)
        stages = json.loads((work / name / "poses.json").read_bytes())["stages"]
        print(f"{name:<9} {times}, {len(stages['reconstruct']['rotations'])} posed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
