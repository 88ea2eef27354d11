"""Shared test setup: an offscreen Qt platform, an isolated user directory, and seeded property tests."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["QT_QPA_PLATFORM"] = "offscreen"

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The app's directory for settings, log and camera models, empty for each test."""
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("RAWDENOISE_HOME", str(directory))
    return directory


@pytest.fixture(scope="session")
def shared():
    """The directory of real camera files beside the checkout. Tests that need it are skipped without it."""
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "raws").is_dir():
        pytest.skip("needs the real camera files in ../shared")
    return directory


@pytest.fixture(autouse=True)
def unfreeze_objects():
    """Commands and the window call `gc.freeze`, after which Hypothesis finds no referrers of its generator."""
    yield
    gc.unfreeze()
