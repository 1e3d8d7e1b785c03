"""Starts one command in several processes that can join through `jax.distributed`, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax


class Process(NamedTuple):
    popen: subprocess.Popen
    log: Path  # Its stdout and stderr.


@contextlib.contextmanager
def launched(arguments, folder, *, count=2, devices=1):
    """Runs `python *arguments(address, count, index)` in each, and kills what is left at the end.

    Each has `devices` CPU devices, and writes its log in `folder`.
    """
    address = f"127.0.0.1:{_free_port()}"
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_CPU_COLLECTIVES_IMPLEMENTATION": "gloo",
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "JAX_DISABLE_MOST_OPTIMIZATIONS": str(jax.config.values["jax_disable_most_optimizations"]),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    # gRPC would send even loopback traffic to a proxy.
    environment = {k: v for k, v in environment.items() if not k.lower().endswith("_proxy")}
    processes = []
    try:
        for index in range(count):
            log = folder / f"process-{index}.log"
            command = [sys.executable, *map(str, arguments(address, count, index))]
            with log.open("w") as file:
                popen = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
            processes.append(Process(popen, log))
        yield processes
    finally:
        for process in processes:
            process.popen.kill()
            process.popen.wait()


def finish(processes, timeout=240):
    """Waits for all to succeed, and gives their logs. One failure ends the wait."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        codes = [process.popen.poll() for process in processes]
        if None not in codes or any(codes):
            break
        time.sleep(0.05)
    logs = [process.log.read_text() for process in processes]
    codes = [process.popen.poll() for process in processes]
    assert set(codes) == {0}, f"exit codes {codes}:\n" + "\n".join(logs)
    return logs


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
