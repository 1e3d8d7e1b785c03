"""What a user is told when the compiled modules do not suit the machine."""

import re
import sys
import types
from pathlib import Path

import jax
import pytest

from jax_splat._ffi import native


@pytest.fixture
def install(monkeypatch):
    """Pretends that these cards are present, and that this CUDA module is."""
    for name in ("cpu", "cuda"):
        monkeypatch.setattr(native, name, getattr(native, name).__wrapped__)

    def pretend(cards, architectures, interface_version=native.INTERFACE_VERSION):
        def local_devices(backend):
            if not cards:
                raise RuntimeError(f"Unknown backend {backend}")
            return [types.SimpleNamespace(compute_capability=c, device_kind="X9") for c in cards]

        module = architectures and types.SimpleNamespace(
            architectures=architectures, interface_version=interface_version, handlers={}
        )
        monkeypatch.setattr(jax, "local_devices", local_devices)
        monkeypatch.setitem(sys.modules, "_jax_splat_cuda", module)

    return pretend


@pytest.mark.parametrize(
    ("card", "suitable", "unsuitable"),
    [
        ("9.0", "90", "100"),
        ("9.0", "75", "75-real;120"),
        ("8.9", "80-real", "90-virtual"),
        ("8.0", "native", "86-real"),
        ("12.0", "90-virtual", "90a"),
        ("10.3", "100f", "100a"),
        ("12.1", "75-real;120", "100f"),
    ],
)
def test_a_module_for_another_card_says_how_to_rebuild(install, card, suitable, unsuitable):
    install([card], suitable)
    native.require("cuda")
    install([card], unsuitable)
    wanted = card.replace(".", "")
    with pytest.raises(ImportError, match=f"X9.* for {unsuitable}.*CUDAARCHS='{wanted}' pip inst"):
        native.require("cuda")


def test_the_release_wheels_suit_every_card_for_x86_from_turing_on(install):
    script = (Path(__file__).resolve().parents[2] / ".ci/wheels").read_text("utf-8")
    (architectures,) = re.findall(r"CUDAARCHS:-(.*?)}", script)
    cards = ["7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1", "13.0"]
    install(cards, architectures)
    native.require("cuda")


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ((["9.0"], None), "not installed.*JAX_SPLAT_CUDA=ON pip install.*JAX_PLATFORMS=cpu"),
        ((["9.0"], "90", -1), "another version.*pip install"),
        ((["9.0", "8.6"], "90"), "8.6.*CUDAARCHS='86;90'"),
        ((["7.0"], None), "Turing.*JAX_PLATFORMS=cpu"),
    ],
)
def test_a_card_without_kernels_gets_a_remedy(install, machine, message):
    install(*machine)
    with pytest.raises(ImportError, match=message):
        native.require("cuda")


def test_without_a_card_only_the_cpu_module_is_needed(install, monkeypatch):
    install([], None)
    native.require("cuda")
    monkeypatch.setitem(sys.modules, "_jax_splat_cpu", None)
    with pytest.raises(ImportError, match=r"CPU kernels are not installed.*pip install"):
        native.require("cpu")


def test_a_module_that_does_not_load_gives_the_loader_s_reason(install, monkeypatch, tmp_path):
    (tmp_path / "_jax_splat_cpu.py").write_text("raise ImportError('GLIBCXX_9 not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "_jax_splat_cpu", raising=False)
    with pytest.raises(ImportError, match=r"do not load \(GLIBCXX_9 not found\).*pip install"):
        native.cpu()
