"""settings.json as released versions wrote it. Add a fixture for each new version, and never rewrite one."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from rawdenoise_gui.gui.state.preferences import Preferences, ViewMode, load_preferences, save_preferences
from rawdenoise_gui.settings import Settings

STORED = Path(__file__).parent


def test_load_preferences_reads_version_1(home):
    shutil.copy(STORED / "settings-1.json", home / "settings.json")
    settings = Settings("Random weights", 0.8, 0.5, "cpu", "tiff", False)
    assert load_preferences() == Preferences(settings, "Pictures", 1600, "Card", "side", False, False, False, 1)


def test_every_key_of_version_1_is_loaded_and_saved(home):
    shutil.copy(STORED / "settings-1-all-keys.json", home / "settings.json")
    settings = Settings("best", 0.8, 0.5, "cpu", "png", False, True, True, ("fast", "nafnet"))
    layout = ViewMode.REMOVED, False, False, False, 1, "01d9d0cb0003"
    expected = Preferences(settings, "/photos/夜", 1600, "/card/caf\udce9", *layout, "/usr/bin/darktable", "/opt/ART")
    assert load_preferences() == expected
    save_preferences(expected)
    saved = json.loads((home / "settings.json").read_bytes())
    assert saved.items() >= json.loads((STORED / "settings-1-all-keys.json").read_bytes()).items()
    assert len(saved) == len(asdict(settings)) + len(Preferences.__struct_fields__)  # "version" replaces "settings"
