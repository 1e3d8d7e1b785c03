"""Each stage's time beside its floor, from the counters of Nsight Compute (`ncu`).

    python benchmarks/floors.py

A floor is the time that a stage's own work takes at the card's peak rate: its bytes to and from
memory, its instructions, or its accesses to shared memory and the L1 cache, whichever is longest.
"""

import collections
import csv
import subprocess
import sys
import tempfile

import jax
from measure import Ours, print_table, stage_of
from workloads import WORKLOADS

_NAMES = ("object", "field", "blurry", "views")
_TIME = "gpu__time_duration.sum"
_SHARES = {
    "bytes": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "instructions": "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    "L1": "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed",
}


def _draw_each_once() -> None:
    for name in _NAMES:
        workload = WORKLOADS[name]()
        jax.block_until_ready(Ours(workload).both(workload.calls[0]))


def _profile() -> list[dict[str, str]]:
    with tempfile.NamedTemporaryFile("r") as log:
        command = ["ncu", "--clock-control", "none", "--kernel-name", "regex:^[a-z_]+_kernel$"]
        command += ["--metrics", ",".join([_TIME, *_SHARES.values()]), "--print-units", "base"]
        command += ["--csv", "--page", "raw", "--log-file", log.name]
        subprocess.run([*command, sys.executable, __file__, "--draw"], check=True)
        return list(csv.DictReader(line for line in log if line.startswith('"')))


def main() -> None:
    calls: list[dict[str, collections.Counter[str]]] = []
    for kernel in _profile():
        # ncu writes a template's `false` and `true` as digits.
        stage = stage_of(kernel["Kernel Name"].replace("<0>", "<false>").replace("<1>", "<true>"))
        if stage == "project":
            calls.append(collections.defaultdict(collections.Counter))
        if stage not in ("other", "clear"):
            microseconds = float(kernel[_TIME].replace(",", "")) / 1e3
            floors = {
                name: microseconds * float(kernel[key]) / 100 for name, key in _SHARES.items()
            }
            calls[-1][stage].update(floors, time=microseconds)

    def cell(times: collections.Counter[str]) -> str:
        floor, limit = max((times[name], name) for name in _SHARES)
        return f"{times['time']:,.0f} / {floor:,.0f} {limit}"

    cells = {stage: [cell(call[stage]) for call in calls] for stage in calls[0]}
    print_table([f"{name}, µs / floor" for name in _NAMES], cells.items())


if __name__ == "__main__":
    _draw_each_once() if "--draw" in sys.argv else main()
