"""presets.json with every key set. Add a fixture for each new version, and never rewrite one."""

import json
import shutil
from pathlib import Path

from rawdenoise_gui.batch.presets import apply_preset, describe_conditions, load_presets, save_preset
from rawdenoise_gui.settings import Settings

STORED = Path(__file__).with_name("presets-1.json")


def test_every_key_of_version_1_is_loaded_and_saved(home):
    shutil.copy(STORED, home / "presets.json")
    (preset,) = load_presets()
    assert (preset.name, describe_conditions(preset)) == ("Concert 夜", "SONY ILCE-7RM3, ISO 3200 to 12800")
    expected = {"jpeg_quality": 80, "jpeg_size": 2048, "tiff_compress": True, "tiff_colour_space": "prophoto"}
    expected |= {"strip_location": True, "strip_serials": True, "name_template": "web/{stem}", "if_exists": "replace"}
    settings = Settings("best", 0.8, 0.5, "cpu", "jpeg", False, True, True, ("fast",), **expected)
    assert apply_preset(preset, Settings()) == settings
    save_preset(preset)
    assert json.loads((home / "presets.json").read_bytes()) == json.loads(STORED.read_bytes())
