"""The command line's compilation cache."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from jax_splat.cli import _cache

# Runs a command that compiles a render and its gradient, and checks their values.
COUNTING = """
import collections, sys
import jax.monitoring
from jax_splat.cli import main

events = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name.split("/")[-1]]))
status = main(["doctor"])
print("counts", events["compile_requests_use_cache"], events["cache_hits"])
sys.exit(status)
"""
SETTINGS = """
import jax
import jax_splat

assert jax.config.jax_compilation_cache_dir is None
from jax_splat.cli._cache import current_folder, enable_cache

assert jax.config.jax_compilation_cache_dir is None
enable_cache()
print(current_folder())
"""
LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"


class Run(NamedTuple):
    programs: int
    hits: int
    warnings: list[str]


def python(program, home, **settings):
    inherited = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    environment = inherited | {"XDG_CACHE_HOME": str(home)} | settings
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def run(home):
    result = python(COUNTING, home)
    counts = re.search(r"counts (\d+) (\d+)", result.stdout).groups()
    return Run(*map(int, counts), re.findall("jax-splat: warning: (.*)", result.stderr))


def entries(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*-cache")}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The cache that one run leaves, and that run."""
    home = tmp_path_factory.mktemp("cache")
    return home / "jax-splat", run(home)


def test_a_second_run_compiles_nothing(first):
    folder, cold = first
    stored = entries(folder)
    assert (cold.hits, cold.warnings) == (0, []) and len(stored) == cold.programs > 0
    assert run(folder.parent) == (cold.programs, cold.programs, [])
    assert entries(folder) == stored
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """JAX's, as a new process has them. `enable_cache` changes these instead of the real ones."""
    values = {"jax_enable_compilation_cache": True, "jax_compilation_cache_dir": None}
    config = SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(_cache, "jax", SimpleNamespace(config=config))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(LEAST_SECONDS.upper(), raising=False)
    return values


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_an_entry_that_was_cut_short_is_deleted_and_no_other(first, settings, tmp_path, kept):
    folder = shutil.copytree(first[0], tmp_path / "jax-splat")
    whole = entries(folder)
    _cache.enable_cache()
    (folder / "cut-cache").write_bytes(max(whole.values(), key=len)[:kept])
    settings["jax_compilation_cache_dir"] = None
    _cache.enable_cache()
    assert entries(folder) == whole


@pytest.mark.parametrize(("free", "seconds"), [(2**40, 0), (100, math.inf)])
def test_nothing_is_written_to_a_full_disk(settings, monkeypatch, free, seconds):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    _cache.enable_cache()
    assert _cache.current_folder() and settings[LEAST_SECONDS] == seconds


def test_a_chosen_folder_is_used_and_nothing_in_it_is_deleted(settings, tmp_path):
    (tmp_path / "a-cache").write_bytes(b"damaged")
    settings["jax_compilation_cache_dir"] = str(tmp_path)
    _cache.enable_cache()
    assert _cache.current_folder() == str(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a-cache"]


def test_only_the_command_enables_the_cache_and_it_starts_no_backend(tmp_path):
    # Starting any backend fails with this platform.
    result = python(SETTINGS, tmp_path, JAX_PLATFORMS="none")
    assert result.stdout == f"{tmp_path / 'jax-splat'}\n"


def test_there_is_no_cache_when_it_is_switched_off_or_has_no_place(settings, tmp_path):
    settings["jax_enable_compilation_cache"] = False
    _cache.enable_cache()
    assert _cache.current_folder() is None and not list(tmp_path.iterdir())
    settings["jax_enable_compilation_cache"] = True
    (tmp_path / "jax-splat").touch()
    _cache.enable_cache()
    assert _cache.current_folder() is None


@pytest.mark.parametrize(
    ("platform", "xdg", "expected"),
    [
        ("linux", "", "/home/a/.cache/jax-splat"),
        ("linux", "relative", "/home/a/.cache/jax-splat"),
        ("linux", "/fast", "/fast/jax-splat"),
        ("darwin", "", "/home/a/Library/Caches/jax-splat"),
    ],
)
def test_the_folder_follows_the_platform_s_convention(platform, xdg, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("HOME", "/home/a")
    monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert _cache.default_folder() == Path(expected)


def test_trimming_keeps_the_entries_read_last_and_all_other_files(tmp_path):
    for name, read_at in {"a-cache": 3, "b-cache": 1, "c-cache": 4, "d-cache": 2, "e": 0}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (read_at, 0))
    _cache.trim(tmp_path, max_bytes=25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-cache", "c-cache", "e"]
