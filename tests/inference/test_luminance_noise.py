"""The noise that blending gives back."""

from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.inference.luminance_noise import RegionLuminanceNoise
from rawdenoise_gui.raw.frame import Region
from tests.results import make_pair


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "mono", "linear", "quad"])
@pytest.mark.parametrize("region", [Region(0, 0, 5, 7), Region(91, 101, 50, 99), Region(150, 288, 50, 1)])
def test_region_luminance_noise_is_independent_of_the_region(layout, region):
    noisy, clean = make_pair(layout, np.full((200, 289, 3), 0.1))
    part, whole = (RegionLuminanceNoise(noisy, clean, each) for each in (region, noisy.bounds))
    for name in ("luminance", "grain", "level"):
        assert np.allclose(getattr(part, name), getattr(whole, name)[region.slices], atol=1e-6)
    assert part.grain.std() > 0.5 * whole.grain.std()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("light", [0.001, 0.5, 5])
def test_region_luminance_noise_has_no_banding_or_streaks_beside_a_highlight(axis, light):
    scene = np.full((192, 192, 3), 0.001)
    np.moveaxis(scene, axis, 0)[:, 64:] = light
    noisy, clean = make_pair("mono", scene, read=10)
    offsets = np.expand_dims(np.random.default_rng(0).normal(0, 8, 192), 1 - axis)
    noisy = replace(noisy, pixels=np.rint(noisy.pixels + offsets * (noisy.pixels < noisy.white)).astype(np.uint16))
    shadow = np.moveaxis(RegionLuminanceNoise(noisy, clean, noisy.bounds).luminance, axis, 0)[:, :64]
    assert shadow.mean(1).std() < 0.1 * shadow.std()
