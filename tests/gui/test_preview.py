"""The preview must show what would be saved, in whatever order its blocks were denoised."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from rawdenoise_gui.gui.preview import cache as cache_module
from rawdenoise_gui.gui.preview.cache import DenoiseCache
from rawdenoise_gui.gui.preview.layers import Layers, RenderSettings
from rawdenoise_gui.gui.preview.linear import SampledRegion, align_region, choose_step, sample_linear
from rawdenoise_gui.gui.preview.measure import measure_visible_noise, render_region
from rawdenoise_gui.gui.preview.photo import find_initial_crops, open_photo
from rawdenoise_gui.gui.preview.planes import PlaneSampler, StackedComponents, get_render_mode
from rawdenoise_gui.inference.augmentation import PLAIN
from rawdenoise_gui.inference.components import mix_components
from rawdenoise_gui.inference.ensemble import Ensemble
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.isp.develop import DevelopSettings, develop
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.settings import Settings
from tests.builders import make_dng, make_frame
from tests.gui.conftest import BlurDenoiser, FakeBackend
from tests.isp.test_lens import WARP, add_opcodes

PROFILE = NoiseProfile(np.ones(3), np.ones(3))


def fill_cache(frame, after_each=lambda cache: None):
    cache = DenoiseCache(frame, PROFILE, None, Ensemble(((BlurDenoiser("standard", FakeBackend()), PLAIN),)))
    while not cache.covers(frame.bounds):
        cache.denoise_block(frame.bounds, Progress())
        after_each(cache)
    return cache


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "mono", "linear", "cmyg"])
@pytest.mark.parametrize("zoom", [0.5, 0.35, 0.15])
def test_sample_linear_preserves_colour_at_reduced_size(layout, zoom):
    frame = make_frame(101, 131, layout, gain=0, scene=np.ones((101, 131, 3)) * (0.1, 0.2, 0.4))
    step = choose_step(frame, zoom)
    area = align_region(frame, Region(13, 7, 88, 124), step)
    assert step * zoom <= 1.2
    assert np.allclose(sample_linear(frame, area), demosaic(frame)[50, 60], atol=2e-3)


@pytest.mark.parametrize("step", [1, 4])
def test_layers_have_no_seams_after_blocks_and_pans(step, monkeypatch):
    monkeypatch.setattr(cache_module, "_MAX_BLOCK_COLUMNS", 1)
    monkeypatch.setattr(cache_module, "_MAX_BLOCK_CELLS", 1)
    frame = make_frame(200, 300, gain=30)
    incremental = [Layers(frame, align_region(frame, Region(0, 0, 120, 160), step), Progress())]

    def pan(cache):
        incremental[-1].update([cache], Progress())
        moved = Region(5 * len(incremental), 11 * len(incremental), 120, 160)
        incremental.append(Layers(frame, align_region(frame, moved, step), Progress(), incremental[-1]))

    cache = fill_cache(frame, pan)
    expected = Layers(frame, incremental[-1].area, Progress()).update([cache], Progress())
    settings = RenderSettings(DevelopSettings(), cache, Settings(strength=0.8, grain=1))
    assert len(cache.blocks) == 12
    difference = abs(incremental[-1].render(settings, Progress()).astype(int) - expected.render(settings, Progress()))
    assert np.quantile(difference, 0.999) <= 1  # AHD may choose another direction for a pixel here and there


@pytest.mark.parametrize("file_format", ["dng", "linear-dng", "jpeg"])
@pytest.mark.parametrize(
    ("options", "mosaic_tolerance"),
    [
        ({"strength": 0}, 0.01),
        ({"grain": 0}, 0.01),
        ({}, 0.7),
        ({"strength": 0.6, "grain": 0.5}, 2),
        ({"luminance": 0.5, "shadows": -0.5, "highlights": 0.5, "sharpen": 1}, 1),
        ({"colour": 0.5}, 2),
    ],
)
def test_render_region_matches_saved_result(options, mosaic_tolerance, file_format):
    frame, develop_settings = add_opcodes(make_frame(gain=10), WARP, 0.3), DevelopSettings(exposure=0.5)
    cache, settings = fill_cache(frame), Settings(format=file_format, **options)
    result = run_pipeline(frame, cache.ensemble, profile=PROFILE, settings=settings)
    shown = render_region(frame, frame.bounds, RenderSettings(develop_settings, cache, settings), Progress())
    difference = abs(shown.astype(int) - develop(demosaic(result), frame, develop_settings)).mean()
    assert difference <= (mosaic_tolerance if file_format == "dng" else 0.7)


@pytest.mark.parametrize("options", [{"grain": 1}, {"colour": 0}, {"luminance": 0.3}])
def test_render_region_has_the_saved_noise_in_any_region_under_vignetting(options):
    frame = add_opcodes(make_frame(260, 400, gain=60, scene=0.05), None, 1.5)
    cache, settings, region = fill_cache(frame), Settings(format="tiff", **options), Region(13, 205, 110, 190)
    result = run_pipeline(frame, cache.ensemble, profile=PROFILE, settings=settings)
    shown = render_region(frame, region, RenderSettings(DevelopSettings(), cache, settings), Progress())
    assert abs(shown.astype(int) - develop(demosaic(result, region), frame, DevelopSettings())).max() <= 1


@pytest.mark.parametrize("layout", ["RGGB", "xtrans"])
def test_layers_update_corrects_the_lens_at_reduced_size_when_the_mode_changes(layout):
    frame = add_opcodes(make_frame(120, 180, layout, gain=0), WARP, 0.3)
    mode, cache = get_render_mode(Settings(format="png")), fill_cache(frame)
    full = Layers(frame, align_region(frame, frame.bounds, 1), Progress(), mode=mode).noisy
    layers = Layers(frame, align_region(frame, frame.bounds, 6), Progress()).update([cache], Progress())
    errors = []
    for each in (None, mode):
        errors.append(abs(layers.update([cache], Progress(), each).noisy - full.reshape(20, 6, 30, 6, 3).mean((1, 3))))
    assert errors[1].mean() < 0.25 * errors[0].mean()
    assert not layers.is_outdated([cache], mode)


@pytest.mark.parametrize("light", [0.003, 0.02, 0.3])
def test_removed_noise_averages_to_grey_in_shadows(light):
    scene = np.ones((300, 400, 3)) * (light, light, light / 4)
    frame, reference = (make_frame(scene=scene, gain=gain, read=150) for gain in (60, 0))
    perfect = SimpleNamespace(describe_weights=id, get_warnings=id, denoise=lambda *_, **__: reference)
    cache = DenoiseCache(frame, PROFILE, None, perfect)
    cache.denoise_block(frame.bounds, Progress())
    layers = Layers(frame, align_region(frame, frame.bounds, 2), Progress()).update([cache], Progress())
    removed = layers.render(RenderSettings(DevelopSettings(), cache, Settings(grain=0), removed=True), Progress())
    assert removed.mean((0, 1)) == pytest.approx([118] * 3, abs=2)
    assert removed.std() > 5


def test_find_initial_crops_selects_dark_detailed_and_flat_patches(tmp_path):
    y, x = np.indices((960, 1440))
    scene = 0.2 + 0.05 * np.sin(x / 25) * np.sin(y / 25)
    scene[200:440, 200:440] = 0.005
    scene[550:790, 600:840] += 0.15 * (np.sin(x / 3) * np.sin(y / 3))[550:790, 600:840]
    scene[200:440, 1000:1240] = 0.3
    crops = find_initial_crops(open_photo(make_dng(tmp_path / "scene.dng", scene=scene), Progress()))
    assert [crop.name for crop in crops] == ["Darkest", "Most detail", "Flattest"]
    assert np.allclose([crop.box.centre for crop in crops], [(320, 320), (720, 670), (1120, 320)], atol=110)


def test_measure_visible_noise_ignores_edges():
    grey = np.random.default_rng(0).normal(100, 0.04 * 255, (112, 144, 1))
    grey[:, 70:] += 80
    noise = measure_visible_noise(np.rint(grey).astype(np.uint8).repeat(3, 2))
    assert noise.luminance == pytest.approx(4, rel=0.1)
    assert noise.colour < 0.01


@pytest.mark.parametrize("step", [1, 2])
def test_sample_stack_keeps_level_positive_beside_warped_highlights(step):
    scene = np.full((120, 160, 3), 0.002)
    scene[30:90, 40:120] = 0.9
    frame = add_opcodes(make_frame(scene=scene, gain=1), WARP)
    denoised = replace(frame, pixels=make_frame(scene=scene, gain=0).pixels.astype(np.float32))
    sampler, area = PlaneSampler(frame, get_render_mode(Settings(format="jpeg"))), SampledRegion(frame.bounds, step)
    stack = StackedComponents(sampler.sample_stack(denoised, area, sampler.sample_original(area)))
    assert stack.luminance_noise.level.min() > 0.0005
    assert np.isfinite(mix_components(stack, frame, Settings(shadows=0.5))).all()
