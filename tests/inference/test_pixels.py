"""Properties of the shipped models' output."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from rawdenoise_gui.inference.blend import blend
from rawdenoise_gui.inference.denoiser import Denoiser, load_denoiser
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.library.catalogue import choose_model, list_models
from rawdenoise_gui.raw.frame import CaptureMetadata, Region, repeat_cell
from rawdenoise_gui.settings import Settings
from tests.builders import BAYER, LAYOUTS, make_frame, make_scene

NAMES = [model.name for model in list_models()]
SIZE = (288, 384)
VALUE_RANGE = 16383 - 512


@pytest.fixture
def standard():
    return load_denoiser(choose_model("standard", CaptureMetadata()), "cpu")


@pytest.fixture
def denoise(standard):
    return lambda frame: standard.denoise(frame, estimate_noise(frame))


def with_tile_size(denoiser, tile_size):
    other = Denoiser(denoiser.name, denoiser.networks, denoiser.device)
    other.cpu_tile_size = tile_size
    return other


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def compute_colour_means(frame, values):
    colours = repeat_cell(frame.pattern, values.shape)
    return np.array([values[colours == colour].mean() for colour in np.unique(colours)])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_denoise_reduces_noise_and_keeps_shape_for_every_layout(layout, standard, denoise):
    noisy, reference = (make_frame(*SIZE, layout, gain=gain, read=60) for gain in (30, 0))
    result = denoise(noisy)
    assert result.pixels.shape == noisy.pixels.shape and np.array_equal(result.pattern, noisy.pattern)
    assert compute_rms(result.pixels - reference.pixels) < 0.3 * compute_rms(
        noisy.pixels.astype(float) - reference.pixels
    )
    weights = {"xtrans": "xtrans", "mono": "mono", "cmyg": "mono"}.get(layout, "bayer")
    assert standard.describe_weights(noisy) == f"standard/{weights}"


@pytest.mark.parametrize("layout", [*BAYER, "xtrans"])
@pytest.mark.parametrize("origin", [(0, 1), (1, 0), (3, 5)])
def test_denoise_handles_any_phase_with_four_black_levels(layout, origin, denoise):
    region, black = Region(*origin, 150, 201), [[500, 620], [410, 555]]
    noisy, reference = (make_frame(160, 210, layout, gain, 20, black).extract_region(region) for gain in (8, 0))
    error = denoise(noisy).pixels - reference.pixels
    assert compute_rms(error) < 0.4 * compute_rms(noisy.pixels.astype(float) - reference.pixels)
    assert all(abs(error[y::2, x::2].mean()) < 8 for y, x in np.ndindex(2, 2))


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "mono"])
def test_denoise_tiles_and_regions_match_untiled_result_in_deep_shadow(layout, standard):
    frame = make_frame(scene=make_scene(400, 500) / 32, layout=layout, gain=10, read=25)
    profile = estimate_noise(frame)
    untiled = standard.denoise(frame, profile).pixels
    difference = with_tile_size(standard, 96).denoise(frame, profile).pixels - untiled
    assert abs(ndimage.uniform_filter(difference, 6)).max() < 0.06 * 25
    region = Region(151, 163, 100, 121)
    assert compute_rms(standard.denoise(frame, profile, region=region).pixels - untiled[region.slices]) < 0.02 * 25


@pytest.mark.parametrize(
    ("name", "layout"), [*((n, "RGGB") for n in NAMES if n != "standard"), ("fast", "xtrans"), ("best", "xtrans")]
)
def test_shipped_model_has_no_tile_seams_beside_highlight(name, layout):
    scene = make_scene(192, 900) / 32
    scene[40:150, 150:300] = 0.6  # with global pooling, this highlight would shift one tile
    frame = make_frame(scene=scene, layout=layout, gain=10, read=25)
    denoiser = load_denoiser(choose_model(name, CaptureMetadata()), "cpu")
    profile, sigma = estimate_noise(frame), np.sqrt(25**2 + 10 * 16000 * scene[..., 1])
    untiled = with_tile_size(denoiser, 2000).denoise(frame, profile).pixels
    difference = (with_tile_size(denoiser, 192).denoise(frame, profile).pixels - untiled) / sigma
    assert abs(ndimage.uniform_filter(difference, 6)).max() < 0.06


@pytest.mark.parametrize("name", NAMES)
def test_shipped_model_has_no_block_artefacts_in_flat_shadow(name):
    frame = make_frame(384, 384, scene=0.0005, gain=10, read=25)
    result = load_denoiser(choose_model(name, CaptureMetadata()), "cpu").denoise(frame, estimate_noise(frame)).pixels
    patches = result.reshape(6, 32, 2, 48, 4, 2).mean((1, 4))  # of 64 × 8 pixels, for each position in the pattern
    steps = np.abs(np.diff(patches, axis=2)).mean((0, 1, 3))
    assert steps[7::8].mean() < 1.5 * np.median(steps)


@pytest.mark.parametrize("size", [7, 22, 47, 48, 49, 95, 96, 97, 191, 193])
def test_denoise_handles_sizes_around_tile_multiples(size, standard):
    profile = estimate_noise(make_frame(*SIZE, scene=0.2))
    for shape, layout in (((size, 98), "BGGR"), ((50, size), "xtrans")):
        frame, reference = (make_frame(*shape, layout, gain, scene=0.2) for gain in (4, 0))
        error = with_tile_size(standard, 96).denoise(frame, profile).pixels - reference.pixels
        assert compute_rms(error) < 0.7 * compute_rms(frame.pixels.astype(float) - reference.pixels)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans"])
@pytest.mark.parametrize("light", [0.0, 0.0005])
def test_denoise_preserves_colour_means_in_shadows_and_dark_frames(layout, light, denoise):
    scene = np.full((*SIZE, 3), light) * (2, 0.5, 1)
    noisy = make_frame(scene=scene, layout=layout, gain=10, read=25)
    result = blend(noisy, denoise(noisy), Settings(grain=0.5))
    assert abs(compute_colour_means(noisy, result.pixels - noisy.pixels)).max() < 0.005 * 25


@pytest.mark.parametrize("grain", [0, 1])
def test_denoise_recovers_true_mean_when_clipped_at_black(grain, denoise):
    scene = make_scene(480, 720) * 0.03
    scene[:, :360] = 0.001
    noisy, reference = (make_frame(scene=scene, gain=gain, read=20, black=0) for gain in (6, 0))
    result = blend(noisy, denoise(noisy), Settings(grain=grain))
    errors = (frame.pixels - reference.pixels.astype(float) for frame in (noisy, result))
    recorded, recovered = (compute_colour_means(noisy, error[:, :300]) for error in errors)
    assert recorded.max() > 4 and abs(recovered).max() < 0.8


def test_denoise_preserves_saturated_pixels(denoise):
    scene = make_scene(*SIZE)
    scene[50:120, 60:200] = scene[200:204, 300:304] = 5
    noisy = make_frame(scene=scene, gain=20, read=40)
    result = blend(noisy, denoise(noisy), Settings(strength=0.8, grain=0.5))
    assert (result.pixels[noisy.pixels >= noisy.white] >= noisy.white).all()


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
def test_denoise_removes_hot_pixels(layout, denoise):
    frame = make_frame(*SIZE, layout, scene=0.002, gain=10, read=25)
    pixels, hot_index = frame.pixels.copy(), np.s_[20::41, 20::53]
    pixels[hot_index] = np.random.default_rng(0).choice([900, 2000, 6000, 16383], pixels[hot_index].shape)
    noisy = replace(frame, pixels=pixels)
    reference = make_frame(*SIZE, layout, scene=0.002, gain=0)
    assert abs(blend(noisy, denoise(noisy), Settings(grain=0.5)).pixels - reference.pixels).max() < 2.5 * 25


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
@pytest.mark.parametrize(("peak", "sharpness", "tolerance"), [(0.03, 1.0, 0.1), (0.1, 0.7, 0.05), (0.6, 0.6, 0.02)])
def test_denoise_preserves_star_flux(layout, peak, sharpness, tolerance, denoise):
    stars = np.zeros(SIZE)
    stars[20::41, 20::53] = 1
    stars = ndimage.gaussian_filter(stars, sharpness)
    noisy = make_frame(scene=0.002 + stars * peak / stars.max(), layout=layout, gain=10, read=25)
    sky = make_frame(*SIZE, layout, scene=0.002, gain=0).pixels.astype(float)
    before, after = ((frame.pixels - sky)[stars > 1e-4].sum() for frame in (noisy, denoise(noisy)))
    assert after / before == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
def test_denoise_creates_no_stars_from_pure_noise(layout, denoise):
    result = denoise(make_frame(600, 800, layout, scene=0.0, gain=10, read=25))
    assert abs(result.pixels - 512).max() < 25


@pytest.mark.parametrize("layout", ["RGGB", "xtrans"])
def test_denoise_removes_row_banding(layout, denoise):
    frame, reference = (make_frame(288, 1536, layout, gain, 25, scene=0.002) for gain in (10, 0))
    rows = np.random.default_rng(1).normal(0, 0.3 * 25, (288, 1))
    result = denoise(replace(frame, pixels=np.rint(frame.pixels + rows).astype(np.uint16)))
    assert (result.pixels - reference.pixels).mean(1).std() < 0.25 * rows.std()


def test_denoise_preserves_noise_free_frame(denoise):
    frame = make_frame(*SIZE, gain=0)
    assert abs(denoise(frame).pixels - frame.pixels).max() < 0.002 * VALUE_RANGE


@pytest.mark.parametrize("grain", [0, 0.5, 1])
def test_blend_is_monotonic_in_strength_and_identity_at_zero(grain, denoise):
    noisy = make_frame(*SIZE, scene=0.1)
    result = denoise(noisy)
    assert np.array_equal(blend(noisy, result, Settings(strength=0, grain=grain)).pixels, noisy.pixels)
    sigmas = [
        blend(noisy, result, Settings(strength=strength, grain=grain)).pixels[::2, ::2].std()
        for strength in np.linspace(0, 1, 11)
    ]
    assert (np.diff(sigmas) < 0).all()


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "linear"])
def test_blend_grain_restores_luminance_noise_only(layout, denoise):
    noisy = make_frame(*SIZE, layout, scene=0.1, gain=20)
    result = denoise(noisy)

    def measure_sigmas(frame):
        rgb = demosaic(frame)[8:-8, 8:-8] / frame.neutral
        return rgb[..., 1].std(), (rgb[..., 0] - rgb[..., 1]).std()

    (luma, chroma), (smooth, _), (grainy, tinted) = map(
        measure_sigmas, (noisy, result, blend(noisy, result, Settings(grain=1)))
    )
    assert 3 * smooth < grainy < luma and tinted < 0.3 * chroma


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
@pytest.mark.parametrize(("light", "value"), [(0.002, 16383), (0.3, 0), (0.3, 512)])
def test_denoise_repairs_defects_in_pairs_and_at_edges(layout, light, value, denoise):
    frame, reference = (make_frame(100, 130, layout, gain, 25, scene=light) for gain in (10, 0))
    pixels = frame.pixels.copy()
    pixels[[20, 20, 50, 52, 98, 0], [30, 31, 60, 60, 70, 0]] = value
    error = denoise(replace(frame, pixels=pixels)).pixels - reference.pixels
    assert abs(error).max() < 2.5 * np.sqrt(10 * light * VALUE_RANGE + 25**2)


def test_denoise_preserves_float_values_above_white(denoise):
    frame = make_frame(*SIZE)
    hdr = replace(frame, pixels=frame.pixels.astype(np.float32), white=4000.0)
    above = hdr.pixels > 4500
    assert above.mean() > 0.05 and np.array_equal(denoise(hdr).pixels[above], hdr.pixels[above])
