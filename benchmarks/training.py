"""Where the time of a training step on bonsai goes, and what free slots and an idle viewer cost.

python benchmarks/training.py
"""

import contextlib
import importlib.util
import tempfile
import time

import jax
from measure import print_table, stages_in_trace
from workloads import shared_folder

import jax_splat as js

# Such a run first refines after step 200, and has filled a million slots by step 2,300.
_STEPS, _EARLY, _LATE = 12_000, 100, 2_500
_SPAN = 100


def _measure(capture: js.io.Capture, slots: int, start: int, viewed: bool) -> dict[str, float]:
    """Times the steps up to `start`, and profiles those after it."""
    recipe, marks = js.train.Recipe(_STEPS, slots), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        scene = js.train.first_scene(capture, recipe)
        viewer = stack.enter_context(js.viewer.Viewer(scene, capture=capture)) if viewed else None

        def report(progress: js.train.Progress) -> bool:
            if viewer:
                viewer.update(progress.state.scene, step=progress.step, steps=_STEPS, loss=0.0)
            marks[progress.step] = time.perf_counter()
            if progress.step == start:
                jax.profiler.start_trace(folder)
            return progress.step == start + _SPAN

        js.train.fit(capture, recipe, start=scene, report=report)
        jax.profiler.stop_trace()
        stages = stages_in_trace(folder, _SPAN)
    stages.pop("upload", None)  # Each photo goes to the card once, in the first round.
    times = stages | {"all kernels": sum(stages.values())}
    # The first steps also wait for their photos.
    return times | (
        {"wall": 1e3 * (marks[start] - marks[start - 200]) / 200} if start > 400 else {}
    )


def main() -> None:
    capture = js.io.load_capture(shared_folder("data/captures/bonsai"))
    points = len(capture.points)
    cases = {
        f"{points:,} slots, full": (points, _EARLY, False),
        f"1,000,000 slots, {points:,} used": (1_000_000, _EARLY, False),
        "1,000,000 slots, full": (1_000_000, _LATE, False),
    }
    if importlib.util.find_spec("viser"):
        cases["the same, with an idle viewer"] = 1_000_000, _LATE, True
    columns = [_measure(capture, *case) for case in cases.values()]
    print(jax.devices()[0].device_kind)
    rows = [
        (f"{stage}, µs", [f"{1e3 * c[stage]:,.0f}" if stage in c else "" for c in columns])
        for stage in columns[-1]
    ]
    print_table(list(cases), rows)


if __name__ == "__main__":
    main()
