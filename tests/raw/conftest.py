import pytest

from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.read import read_frame


@pytest.fixture
def convert(tmp_path):
    """Takes a file to a DNG as strength 0 does."""

    def run(source, preview=None, provenance=None, **options):
        result = tmp_path / "result.dng"
        write_dng(read_frame(source), result, preview=preview, provenance=provenance or {"model": "test"}, **options)
        return result

    return run


@pytest.fixture(autouse=True)
def assert_no_stderr(capfd):
    """No library may print, whatever the file."""
    yield
    assert capfd.readouterr().err == ""
