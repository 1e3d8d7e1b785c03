"""Runs the stage that is named, with arguments from standard input, into `result.json`."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from .mapping import reconstruct, write_model
from .matching import features, match_all, match_neighbors, match_similar

_STAGES = (features, match_all, match_neighbors, match_similar, reconstruct, write_model)


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    stage = next(stage for stage in _STAGES if stage.__name__ == sys.argv[1])
    Path("result.json").write_text(json.dumps(stage(**arguments)))
