"""The source distribution."""

import tarfile
from pathlib import Path

import splat_backend

ROOT = Path(__file__).resolve().parents[2]


def test_the_sdist_holds_all_that_a_build_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / splat_backend.build_sdist(str(tmp_path))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    sources = {
        path.relative_to(ROOT).as_posix()
        for folder in ("build_backend", "jax_splat", "kernels")
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert names >= sources | {"CMakeLists.txt", "pyproject.toml", "README.md", "LICENSE"}
    assert not any(name.startswith((".venv/", "build/")) for name in names)
