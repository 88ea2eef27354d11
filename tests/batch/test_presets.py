import pytest

from rawdenoise_gui.batch.presets import Preset, apply_preset, choose_preset, create_preset, load_presets, save_preset
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings

PRESETS = [
    Preset("manual"),
    Preset("high", automatic=True, min_iso=3200),
    Preset("higher", automatic=True, min_iso=12800),
    Preset("sony", automatic=True, camera="sony  ilce-7rm3", max_iso=6400),
]


@pytest.mark.parametrize(
    ("model", "iso", "expected"),
    [
        ("Z 6", 3199, None),
        ("Z 6", 3200, "high"),
        ("Z 6", 25600, "higher"),
        ("ILCE-7RM3", 6400, "sony"),
        ("Z 6", None, None),
    ],
)
def test_choose_preset_returns_most_specific_match(model, iso, expected):
    preset = choose_preset(PRESETS, CaptureMetadata("SONY", model, iso=iso))
    assert (preset and preset.name) == expected


def test_saved_preset_replaces_same_name_and_leaves_output_settings():
    save_preset(create_preset("Night", Settings(strength=0.1)))
    save_preset(create_preset(" night ", Settings(strength=0.5, format="png", average_with=("fast",))))
    (preset,) = load_presets()
    assert apply_preset(preset, Settings(format="tiff")) == Settings(
        strength=0.5, format="tiff", average_with=("fast",)
    )


@pytest.mark.parametrize("content", ["{broken", '{"version": 2, "presets": []}'])
def test_save_preset_keeps_unreadable_file(home, content):
    (home / "presets.json").write_text(content)
    with pytest.raises(UserError, match=r"presets\.json"):
        save_preset(Preset("night"))
    assert (home / "presets.json").read_text() == content
