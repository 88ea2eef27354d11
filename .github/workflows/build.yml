name: Test and build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # A Linux bundle needs at least the glibc that it was built on, so this is the oldest Ubuntu that Qt allows.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version

      - name: Install what Qt and the checks need on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          xargs -a packaging/qt-packages.txt sudo apt-get install --yes --no-install-recommends \
            libimage-exiftool-perl fonts-dejavu-core xvfb xdotool
      - name: Install, with the CPU build of torch
        run: |
          python -m pip install uv
          uv pip install --system --torch-backend cpu --editable ".[dev]"

      - name: Lint
        if: runner.os == 'Linux'
        run: |
          ruff check .
          ruff format --check .
          mypy
          lint-imports
      - name: Test
        run: python -m pytest

      - name: Build and check the bundle
        run: python packaging/build
      - uses: actions/upload-artifact@v5
        with:
          name: RawDenoise-${{ runner.os }}
          path: dist/RawDenoise-*
          compression-level: 0
          if-no-files-found: error
