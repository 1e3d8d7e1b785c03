"""What the build decides on machines of each kind, with a mock driver and mock compilers."""

import ctypes
import os
import sys
import types
from pathlib import Path

import pytest

import cuda_choice
import cuda_machine
import splat_backend
from cuda_choice import CannotBuild, cmake_settings

KNOWN = {"11.8": "60 75 80 86 90", "12.4": "60 75 80 86 89 90", "13.0": "75 80 86 89 90 100 120"}
KNOWN |= dict.fromkeys(("12.0", "12.1"), KNOWN["12.4"])
LOAD_LIBRARY = ctypes.CDLL


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Starts with no driver and no nvcc."""
    for name in (*cuda_choice._ENVIRONMENT.values(), "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path/bin"))
    monkeypatch.setattr(cuda_machine, "_USUAL_HOME", str(tmp_path / "usual"))
    search_path = [str(tmp_path / "site")]
    monkeypatch.setattr(cuda_machine, "sys", types.SimpleNamespace(path=search_path))
    monkeypatch.chdir(Path(__file__).resolve().parents[2])
    libraries = {}

    def load(name, *arguments, **settings):
        if not str(name).startswith("libcuda"):
            return LOAD_LIBRARY(name, *arguments, **settings)
        if name not in libraries:
            raise OSError("cannot open shared object file")
        return libraries[name]

    def driver(version, *cards):
        def answering(value):
            def call(pointer, *arguments):
                pointer._obj.value = value(*arguments)
                return 0

            return call

        libraries["libcuda.so.1"] = types.SimpleNamespace(
            cuInit=lambda flags: 0 if cards else 100,
            cuDriverGetVersion=answering(lambda: version) if version else lambda pointer: 34,
            cuDeviceGetCount=answering(lambda: len(cards)),
            cuDeviceGet=answering(lambda index: 1000 + index),
            cuDeviceGetAttribute=answering(lambda key, id: divmod(cards[id - 1000], 10)[key - 75]),
        )

    def nvcc(version, home="path", needs=""):
        """It compiles only if its arguments hold `needs`."""
        path = tmp_path / home / "bin/nvcc"
        path.parent.mkdir(parents=True)
        path.write_text(
            f"""#!/bin/sh
            case "$*" in
              --version) echo "tools, release {version}, V{version}.1" ;;
              --list-gpu-arch) printf 'compute_%s\\n' {KNOWN[version]} ;;
              *"{needs}"*) ;;
              *) printf 'In file included from a.h\\nb.h: error: too new\\n' >&2; exit 1 ;;
            esac"""
        )
        path.chmod(0o755)
        return str(path)

    monkeypatch.setattr(ctypes, "CDLL", load)
    return types.SimpleNamespace(driver=driver, nvcc=nvcc)


def takes_nvcc_from_pypi(settings=None):
    requirements = splat_backend.get_requires_for_build_wheel(settings)
    return any(name.startswith("cuda-toolkit[") for name in requirements)


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (None, "no NVIDIA driver"),
        ((0,), "no NVIDIA driver"),
        ((13000,), "no card"),
        ((13000, 61, 70), "older than Turing"),
        ((11080, 86), "older than CUDA 12"),
    ],
)
def test_without_a_usable_card_only_the_cpu_module_is_built(machine, driver, reason):
    if driver:
        machine.driver(*driver)
    assert not takes_nvcc_from_pypi()
    machine.nvcc("13.0")
    assert reason in cmake_settings({})["skipped"]


@pytest.mark.parametrize(
    ("cards", "version", "architectures"),
    [
        ((90,), "13.0", "90"),
        ((120, 75, 120, 61), "13.0", "75;120"),
        ((120,), "12.4", "90-virtual"),
        ((90, 120), "12.4", "90"),
    ],
)
def test_it_builds_for_the_cards_that_it_finds(machine, cards, version, architectures):
    machine.driver(13010, *cards)
    compiler = machine.nvcc(version)
    settings = cmake_settings({})
    assert (settings["compiler"], settings["architectures"]) == (compiler, architectures)
    assert not takes_nvcc_from_pypi()


@pytest.mark.parametrize(("version", "built"), [("13.0", "75;80;90;100;120"), ("12.4", "75;80;90")])
def test_on_without_a_card_builds_for_the_common_ones(machine, monkeypatch, version, built):
    monkeypatch.setenv("JAX_SPLAT_CUDA", "on")
    assert takes_nvcc_from_pypi()
    machine.nvcc(version)
    assert cmake_settings({})["architectures"] == built


def test_a_driver_without_a_suitable_nvcc_takes_it_from_pypi(machine, tmp_path):
    machine.driver(13000, 89)
    assert takes_nvcc_from_pypi()
    assert cuda_choice.PYPI_TOOLKIT in splat_backend.get_requires_for_build_editable()
    assert cuda_choice.PYPI_TOOLKIT not in splat_backend.get_requires_for_build_sdist()
    machine.nvcc("11.8")
    compiler = machine.nvcc("13.0", "site/nvidia/cu13")
    assert takes_nvcc_from_pypi()
    with pytest.raises(CannotBuild, match="pip install 'cuda-toolkit"):
        cmake_settings({})

    wheels = tmp_path / "site/nvidia/cu13"
    for name in ("include/cccl/cub", "include/cuda_runtime.h", "lib/libcudart_static.a"):
        (wheels / name).parent.mkdir(parents=True, exist_ok=True)
        (wheels / name).touch()
    settings = cmake_settings({})
    assert (settings["compiler"], settings["libraries"]) == (compiler, str(wheels / "lib"))


def test_a_driver_too_old_for_pypi_is_told_which_toolkit_to_install(machine):
    machine.driver(12040, 86)
    machine.nvcc("13.0")
    with pytest.raises(CannotBuild, match=r"install CUDA Toolkit 12\.4 .*JAX_SPLAT_CUDA=OFF"):
        takes_nvcc_from_pypi()
    assert not takes_nvcc_from_pypi({"cmake.define.JAX_SPLAT_CUDA": "OFF"})
    compiler = machine.nvcc("12.4", "usual")
    assert cmake_settings({})["compiler"] == compiler


def test_an_nvcc_without_atomics_on_vectors_is_passed_over(machine, monkeypatch):
    machine.driver(12000, 90)
    too_old = machine.nvcc("12.0")
    with pytest.raises(CannotBuild, match=r"(?s)Toolkit 12\.1 .*nvcc is older than CUDA 12\.1"):
        cmake_settings({})
    compiler = machine.nvcc("12.1", "usual")
    assert cmake_settings({})["compiler"] == compiler
    with pytest.raises(CannotBuild, match=r"CUDACXX .* older than CUDA 12\.1"):
        cmake_settings({"CMAKE_CUDA_COMPILER": too_old})


def test_an_nvcc_that_fails_on_an_empty_file_is_passed_over(machine):
    machine.driver(13000, 90)
    broken = machine.nvcc("13.0", needs="another glibc")
    assert takes_nvcc_from_pypi()
    for defines in ({}, {"CMAKE_CUDA_COMPILER": broken}):
        with pytest.raises(CannotBuild, match=r"empty file \(b\.h: error: too new\)"):
            cmake_settings(defines)
    compiler = machine.nvcc("12.4", "usual")
    assert cmake_settings({})["compiler"] == compiler


@pytest.mark.parametrize(
    ("name", "value", "needs"),
    [
        ("CUDAHOSTCXX", "/my tools/g++-13", "-ccbin /my tools/g++-13"),
        ("CUDAFLAGS", "-O1 '-allow-unsupported-compiler'", "-O1 -allow-unsupported-compiler"),
    ],
)
def test_the_empty_file_is_compiled_with_the_users_settings(
    machine, monkeypatch, name, value, needs
):
    machine.driver(13000, 90)
    compiler = machine.nvcc("13.0", needs=needs)
    monkeypatch.setenv(name, value)
    assert cmake_settings({})["compiler"] == compiler


def test_cmake_variables_override_the_environment_and_that_overrides_detection(
    machine, monkeypatch, tmp_path
):
    machine.driver(13000, 90)
    on_path, at_home, named = (machine.nvcc("13.0", home) for home in ("path", "a home", "named"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "a home"))
    assert cmake_settings({})["compiler"] == at_home
    monkeypatch.setenv("CUDACXX", named)
    monkeypatch.setenv("CUDAARCHS", "75-real;120")
    assert cmake_settings({}).items() >= {("compiler", named), ("architectures", "75-real;120")}
    monkeypatch.setenv("JAX_SPLAT_CUDA", "0")
    assert cmake_settings({})["skipped"]
    defines = {"CMAKE_CUDA_COMPILER": "nvcc", "CMAKE_CUDA_ARCHITECTURES": "80"}
    settings = cmake_settings(defines | {"JAX_SPLAT_CUDA": "AUTO"})
    assert (settings["compiler"], settings["architectures"]) == (on_path, "80")


@pytest.mark.parametrize(
    ("name", "value"),
    [("JAX_SPLAT_CUDA", "maybe"), ("CUDACXX", os.devnull), ("CUDACXX", sys.executable)],
    ids=["mode", "no program", "another program"],
)
def test_a_bad_setting_is_named(machine, monkeypatch, name, value):
    machine.driver(13000, 90)
    monkeypatch.setenv(name, value)
    with pytest.raises(CannotBuild, match=name):
        cmake_settings({})
