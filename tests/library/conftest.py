import shutil
from pathlib import Path

import pytest

from rawdenoise_gui.library.catalogue import describe_model

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def install_model(home):
    """Return a function that installs the stored camera model of a format, whose serial number is SN-0451."""

    def install(version):
        (home / "cameras").mkdir(exist_ok=True)
        return describe_model(Path(shutil.copy(STORED / f"camera-{version}-all-keys.safetensors", home / "cameras")))

    return install
