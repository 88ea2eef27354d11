"""File names that not every system allows."""

import sys

import pytest

LATIN_1_NAME = pytest.param("caf\udce9", marks=pytest.mark.skipif(sys.platform != "linux", reason="not UTF-8"))
