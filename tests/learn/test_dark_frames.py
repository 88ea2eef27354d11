"""Sorting lens-cap frames with strong glow, and dim scenes that resemble them."""

from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.learn.pairs.captures import Role, sort_captures
from rawdenoise_gui.progress import Progress
from tests.builders import save_dng
from tests.learn.capture_sets import SIZE, make_noisy_frame, make_scene, write_capture_set
from tests.learn.commands import run_command

Y, X = np.indices(SIZE) / SIZE[0]
CORNER, GRADIENT, BLACK = np.exp(-np.hypot(Y, X) / 0.15), 0.3 + 0.7 * Y**2, np.zeros(SIZE)


def write_burst(directory, light, glow=BLACK, name="frame", **settings):
    """`glow` is in digital numbers, and has shot noise."""
    paths = []
    for seed in range(3):
        frame = make_noisy_frame(light, seed, **settings)
        pixels = frame.pixels + 4 * np.random.default_rng(seed).poisson(glow / 4).astype(np.uint16)
        paths.append(save_dng(replace(frame, pixels=pixels), directory / f"{name}-{seed}.dng"))
    return paths


def sort_roles(paths):
    return [capture.role for capture in sort_captures(paths, Progress())]


@pytest.mark.parametrize(
    ("layout", "glow"),
    [
        ("RGGB", 600 * CORNER),
        ("RGGB", 12000 * CORNER),
        ("RGGB", 2000 * GRADIENT),
        ("xtrans", 4000 * CORNER),
        ("mono", 4000 * CORNER),
    ],
)
def test_sort_captures_classifies_strong_glow_as_dark(layout, glow, tmp_path):
    assert sort_roles(write_burst(tmp_path, BLACK, glow, layout=layout)) == [Role.DARK] * 3


def test_sort_captures_classifies_moderate_glow_as_dark_at_low_bit_depth(tmp_path):
    frame = replace(make_noisy_frame(BLACK, 0, 3), white=1535)
    assert sort_roles([save_dng(frame, tmp_path / "dark.dng")]) == [Role.DARK]


def test_sort_captures_separates_darks_from_scene_with_same_glow(tmp_path):
    paths = write_burst(tmp_path, BLACK, 4000 * CORNER, "dark") + write_burst(tmp_path, make_scene(1), 4000 * CORNER)
    assert sort_roles(paths) == [Role.DARK] * 3 + [Role.NOISY] * 3


@pytest.mark.parametrize(
    ("layout", "light"),
    [
        ("RGGB", 0.5 * make_scene(1)),
        ("RGGB", 0.4 * GRADIENT),
        ("RGGB", 10 * CORNER),
        ("RGGB", BLACK + 0.1),
        ("RGGB", BLACK + 3),
        ("RGGB", BLACK + 400),
        ("mono", 3 * GRADIENT),
        ("mono", 10 * (np.hypot(Y - 0.5, X - 0.7) < 0.25)),
    ],
    ids=["dim", "dim sky", "lamp", "even sky", "wall", "saturated", "monochrome sky", "monochrome moon"],
)
def test_sort_captures_keeps_dim_or_smooth_light_as_scene(layout, light, tmp_path):
    assert Role.DARK not in sort_roles(write_burst(tmp_path, light, layout=layout, flaws=0))


@pytest.mark.parametrize("layout", ["RGGB", "mono"])
def test_sort_captures_keeps_scene_with_contrast_below_the_noise(layout, tmp_path):
    light = 0.03 * (np.sin(25 * X) * np.sin(20 * Y) > 0)  # 12 DN, like the noise's sigma
    assert sort_roles(write_burst(tmp_path, light, layout=layout)) == [Role.NOISY] * 3


def test_sort_captures_separates_broad_monochrome_glow_from_sky(tmp_path):
    glow = 2000 * np.exp(-np.hypot(Y, X) / 0.8)
    paths = write_burst(tmp_path, BLACK, glow, "dark", layout="mono")
    paths += write_burst(tmp_path, 30 * make_scene(1), glow, "scene", layout="mono")
    paths += write_burst(tmp_path, 8 * GRADIENT, glow, "sky", layout="mono")
    assert [role is Role.DARK for role in sort_roles(paths)] == [True] * 3 + [False] * 6


def test_finetune_reports_glowing_frames_as_dark(tmp_path):
    write_capture_set(tmp_path, scenes=1, darks=0)
    write_burst(tmp_path, BLACK, 4000 * CORNER, "cap")
    result = run_command("finetune", tmp_path, "-o", tmp_path / "a.safetensors", "--recipe", "calibration")
    assert result.exit_code == 0 and result.stdout.count(".dng: dark frame") == 3 and "scene 2" not in result.stdout
