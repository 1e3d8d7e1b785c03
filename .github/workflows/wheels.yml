# Builds the wheels and the sdist. For a published release, it also uploads them to PyPI, which must
# list this workflow and the environment `pypi` as a trusted publisher.
name: Wheels

on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cpu-and-cuda:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: pipx run build --sdist
      - run: bash .ci/wheels
        env:
          # nvcc already compiles for several cards at once.
          CMAKE_BUILD_PARALLEL_LEVEL: 2
      - uses: actions/upload-artifact@v4
        with:
          name: linux-x86-64-and-sdist
          path: dist/*

  cpu:
    strategy:
      matrix:
        os: [ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx run --spec "cibuildwheel==4.*" cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist/*.whl

  publish:
    if: github.event_name == 'release'
    needs: [cpu-and-cuda, cpu]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
