"""Locations of the shipped files and of the user's data."""

import os
from pathlib import Path

lazy from platformdirs import user_data_path  # pretraining runs without it

_PACKAGE = Path(__file__).parent
# A wheel holds these directories inside the package, a checkout beside it.
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent
SHIPPED_MODELS = _ROOT / "models"
AUXILIARY_MODELS = SHIPPED_MODELS / "auxiliary"  # networks that are not denoisers
RESOURCES = _ROOT / "resources"


def get_user_directory() -> Path:
    """Return the directory of the settings, the log and the user's camera models."""
    return Path(os.environ.get("RAWDENOISE_HOME") or user_data_path("RawDenoise", appauthor=False))
