"""Runs one stage of `_colmap_worker`, and follows its log."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from jax_splat.io._poses._progress import Show

LOG = "colmap.log"

# As a package of its own, so that jax_splat and JAX are not loaded.
_PROGRAM = "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
_PROGRAM += "runpy.run_module('_colmap_worker', run_name='__main__')"
_COMMAND = [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parent)]
_COUNTED = re.compile(r"(?:Processed file|(?:Processing|Indexing|Matching) image) \[(\d+)/(\d+)\]")
_BLOCK = re.compile(r"Processing block \[(\d+)/(\d+), (\d+)/(\d+)\]")
_REGISTERED = re.compile(r"num_reg_frames=(\d+)")
_FAILURE = re.compile(r"^\w*(?:Error|Exception): .*|Check failed.*|what\(\): .*")


def run_colmap(stage: str, arguments: dict[str, Any], work: Path, count: int, show: Show) -> Any:
    """Gives what the stage returns. `count` is the number of pictures."""
    failure, pipe = None, subprocess.PIPE
    with (
        (work / LOG).open("ab", buffering=0) as log,
        subprocess.Popen(
            [*_COMMAND, stage], cwd=work, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
        ) as child,
    ):
        assert child.stdin is not None and child.stdout is not None
        try:
            with contextlib.suppress(BrokenPipeError):  # Its status will say why.
                child.stdin.write(json.dumps(arguments).encode() + b"\n")
                child.stdin.flush()
            for data in child.stdout:
                log.write(data)
                line = data.decode(errors="replace")
                failure = _FAILURE.search(line) or failure
                if progress := _progress(line, count):
                    show(*progress)
            status = child.wait()
        finally:
            child.kill()
            with contextlib.suppress(BrokenPipeError):
                child.stdin.close()
    if status:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if status == -signal.SIGKILL:
            cause = "killed, as when memory runs out"
        raise ChildProcessError(
            f"pycolmap failed ({failure[0].strip()[:200] if failure else cause}): see "
            f"{work / LOG}. The work so far is kept, and another try goes on from there."
        )
    return json.loads((work / "result.json").read_bytes())


def _progress(line: str, count: int) -> tuple[int, int] | None:
    if found := _COUNTED.search(line):
        return int(found[1]), int(found[2])
    if found := _BLOCK.search(line):
        row, rows, column, columns = map(int, found.groups())
        return (row - 1) * columns + column - 1, rows * columns
    if found := _REGISTERED.search(line):
        return int(found[1]), count
    return None
