"""scikit-build-core, plus nvcc from PyPI for a machine that needs one and has none."""

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403  # pyright: ignore[reportWildcardImportFromLibrary]

import cuda_choice

Settings = dict[str, str | list[str]] | None


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return _toolkit(config_settings) + build.get_requires_for_build_wheel(config_settings)


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return _toolkit(config_settings) + build.get_requires_for_build_editable(config_settings)


def _toolkit(config_settings: Settings) -> list[str]:
    defines = {
        key.removeprefix("skbuild.").removeprefix("cmake.define."): value
        for key, value in (config_settings or {}).items()
        if isinstance(value, str)
    }
    choice = cuda_choice.choose(defines)
    return [] if choice.skipped or choice.nvcc else [cuda_choice.PYPI_TOOLKIT]
