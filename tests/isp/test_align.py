from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.isp import align
from rawdenoise_gui.isp.align import compute_overlap, find_shift, match_reference, measure_exposure_ratio
from tests.builders import make_frame

_RANDOM = np.random.default_rng(0).normal(size=(3, 300, 420))
_TEXTURE = sum(ndimage.gaussian_filter(plane, blur) * blur for plane, blur in zip(_RANDOM, (2, 6, 20), strict=True))
SCENE = (0.2 * np.exp(_TEXTURE)).clip(0, 0.9)


def make_pair(shift=(0, 0), ratio=100, layout="RGGB", scene=SCENE):
    """Return a dark, noisy frame with a black level error of 2, and a clean reference that `shift` aligns with it."""
    noisy = make_frame(layout=layout, scene=scene / ratio, gain=2, read=3)
    moved = ndimage.shift(scene, np.negative(shift), mode="reflect").clip(0)
    return replace(noisy, black=noisy.black - 2), make_frame(layout=layout, scene=moved, gain=0.2, read=2, seed=1)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono", "linear"])
@pytest.mark.parametrize("shift", [(0, 0), (1, -3), (-20, 11)])
def test_find_shift_is_exact_for_integer_shifts(layout, shift):
    assert find_shift(*make_pair(shift, layout=layout)) == shift


def test_find_shift_tolerates_noise_above_signal():
    assert find_shift(*make_pair((1, 3), ratio=1000)) == pytest.approx((1, 3), abs=0.5)


def test_find_shift_finds_fractional_shift():
    assert find_shift(*make_pair((0.5, -2.3))) == pytest.approx((0.5, -2.3), abs=0.15)


def test_find_shift_refines_coarse_shift_in_large_frame(monkeypatch):
    monkeypatch.setattr(align, "_WINDOW_SIZE", 200)
    assert find_shift(*make_pair((-31, 17), ratio=30)) == (-31, 17)


def test_find_shift_ignores_hot_pixels_and_banding():
    rng = np.random.default_rng(2)
    fixed_pattern = 3000 * (rng.random(SCENE.shape) < 2e-4) + rng.normal(0, 3, SCENE.shape[1])
    frames = [replace(frame, pixels=(frame.pixels + fixed_pattern).astype(np.float32)) for frame in make_pair((3, 5))]
    assert find_shift(*frames) == pytest.approx((3, 5), abs=0.25)


@pytest.mark.parametrize("ratio", [1, 30, 1000])
def test_measure_exposure_ratio_tolerates_black_error(ratio):
    assert measure_exposure_ratio(*make_pair(ratio=ratio)) == pytest.approx(ratio, rel=0.03)


def test_measure_exposure_ratio_ignores_saturation_and_motion():
    noisy, clean = make_pair(scene=SCENE * 4)
    pixels = clean.pixels.copy()
    pixels[:80, :100] = 9000
    assert (clean.pixels == clean.white).mean() > 0.05
    assert measure_exposure_ratio(noisy, replace(clean, pixels=pixels)) == pytest.approx(100, rel=0.02)


def test_featureless_scene_has_exposure_ratio_and_zero_shift():
    frames = make_frame(scene=0.02), make_frame(scene=0.4, gain=0.2, seed=1)
    assert find_shift(*frames) == (0, 0)
    assert measure_exposure_ratio(*frames) == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(("layout", "shift"), [("RGGB", (1, 3)), ("GBRG", (-2.5, 0.4)), ("xtrans", (2, -1))])
def test_match_reference_equals_noise_free_frame(layout, shift):
    noisy, clean = make_pair(shift, ratio=20, layout=layout)
    expected = make_frame(layout=layout, scene=SCENE / 20, gain=0).pixels - 512.0
    matched = match_reference(noisy, clean).pixels - noisy.black
    assert abs(matched - expected)[compute_overlap(noisy, shift).slices].mean() < 0.02 * expected.mean()


def test_match_reference_rejects_other_size_and_saturated_reference():
    with pytest.raises(UserError, match="same camera"):
        match_reference(make_frame(), make_frame(width=64))
    with pytest.raises(UserError, match="overexposed"):
        match_reference(make_frame(), make_frame(scene=9.0))


def test_match_reference_rejects_other_scene():
    with pytest.raises(UserError, match="same scene"):
        match_reference(make_pair()[0], make_pair(scene=SCENE[::-1, ::-1])[1])
