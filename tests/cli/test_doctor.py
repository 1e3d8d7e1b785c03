"""`jax-splat doctor` and `jax-splat --version`."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import equinox as eqx
import jax
import pytest

import jax_splat as js
from jax_splat.cli import main
from jax_splat.cli._commands import doctor as _doctor

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
VERSION = PROJECT["project"]["version"]


def rows(output):
    return [(line[:14].strip(), line[14:]) for line in output.splitlines()]


def problems(output):
    return " ".join(value for name, value in rows(output) if name == "problem")


def run_doctor(prelude="", **environment):
    program = f"import sys; {prelude}\nfrom jax_splat.cli import main; sys.exit(main(['doctor']))"
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in result.stderr
    assert dict(rows(result.stdout))["JAX"] == jax.__version__
    return result


def test_the_version_is_the_package_s(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"jax-splat {VERSION}\n"
    assert js.__version__ == VERSION


def test_a_sound_installation_is_described_and_passes(capsys):
    assert main(["doctor"]) == 0
    found = dict(rows(capsys.readouterr().out))
    assert (found["jax-splat"], found["JAX"], found["cache"]) == (VERSION, jax.__version__, "off")
    assert found["Python"].startswith(sys.version.split()[0])
    assert found["CPU kernels"].split()[0] in ("4", "8", "16")
    assert jax.devices()[0].device_kind in found["devices"]
    assert found["render"].startswith("right") and found["gradient"].startswith("right")


@pytest.mark.parametrize(
    ("damage", "verdicts"),
    [
        (lambda means: means + 0.01, ["wrong", "wrong"]),
        (jax.lax.stop_gradient, ["right", "wrong"]),
        (lambda means: means * float("nan"), ["wrong", "wrong"]),
    ],
)
def test_wrong_numbers_fail_the_check(damage, verdicts, monkeypatch, capsys):
    render = js.render

    def damaged(scene, camera):
        return render(eqx.tree_at(lambda s: s.means, scene, replace_fn=damage), camera)

    monkeypatch.setattr(js, "render", damaged)
    assert main(["doctor"]) == 1
    output = capsys.readouterr().out
    assert [dict(rows(output))[name].split()[0] for name in ("render", "gradient")] == verdicts
    assert problems(output).count("reinstall") == 1


def test_missing_kernels_get_the_command_that_builds_them():
    result = run_doctor("sys.modules['_jax_splat_cpu'] = None", JAX_PLATFORMS="cpu")
    assert result.returncode == 1
    assert dict(rows(result.stdout))["CPU kernels"] == "none"
    assert problems(result.stdout).count("are not installed: run `pip install") == 1


def test_a_bad_platform_is_named():
    result = run_doctor(JAX_PLATFORMS="cdua")
    assert result.returncode == 1
    assert "JAX_PLATFORMS=cdua" in problems(result.stdout)
    assert "unset it" in problems(result.stdout)


@pytest.mark.parametrize(
    ("environment", "plugins", "remedy"),
    [
        ({}, [], 'pip install "jax[cuda13]"'),
        ({}, ["jax-cuda13-plugin 0.1"], "has jaxlib's version"),
        ({"JAX_PLATFORMS": "cpu"}, [], None),
        ({"CUDA_VISIBLE_DEVICES": ""}, [], None),
    ],
)
def test_a_card_that_jax_does_not_use_is_a_problem_unless_chosen(
    environment, plugins, remedy, tmp_path, monkeypatch, capsys
):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'NVIDIA X9'\n")
    tool.chmod(0o755)
    processors = jax.local_devices(backend="cpu")
    real = jax.local_devices
    monkeypatch.setattr(jax, "local_devices", lambda **kw: real(**kw) if kw else processors)
    monkeypatch.setattr(_doctor, "_plugins", lambda: plugins)
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (environment | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    assert main(["doctor"]) == (1 if remedy else 0)
    output = capsys.readouterr().out
    assert dict(rows(output))["render"].startswith("right")
    if remedy:
        assert "NVIDIA X9" in problems(output) and remedy in problems(output)
