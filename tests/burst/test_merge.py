"""`merge_burst`, against the noise-free base frame."""

from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import torch
from scipy import ndimage

from rawdenoise_gui.burst.blocks import BlockGrid
from rawdenoise_gui.burst.merge import merge_burst
from rawdenoise_gui.burst.noise import NoiseMap
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Cancelled, Progress
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_frame, save_dng
from tests.bursts import make_texture, shake_scene, write_burst, write_shaken_burst

INTERIOR = np.s_[18:-18, 18:-18]


def merge_files(paths, progress=None):
    base = read_frame(paths[0])
    return merge_burst(base, estimate_noise(base), paths[1:], progress or Progress())


def measure_errors(paths, scene, **options):
    """Return the merge, its error, and the base frame's error."""
    merged, truth = merge_files(paths), make_frame(scene=scene, gain=0, **options).pixels.astype(float)
    return merged, merged.frame.pixels - truth, read_frame(paths[0]).pixels - truth


def compute_variance_ratio(error, base_error, region=INTERIOR):
    return np.mean(error[region] ** 2) / np.mean(base_error[region] ** 2)


@pytest.mark.parametrize("layout", ["RGGB", "GBRG", "xtrans", "mono", "quad", "cmyg", "linear"])
def test_merge_burst_divides_the_variance_by_the_frame_count(tmp_path, layout):
    scene = make_texture()[:191, :262]
    paths = write_burst(tmp_path, [scene, *(shake_scene(scene, seed) for seed in range(1, 4))], layout=layout)
    merged, error, base_error = measure_errors(paths, scene, layout=layout)
    assert not merged.rejected
    assert compute_variance_ratio(error, base_error) < 0.33
    assert abs(error.mean()) < 3


def test_merge_burst_reports_the_remaining_noise_of_each_part(tmp_path):
    paths = write_shaken_burst(tmp_path, 4, layout="quad")
    base = read_frame(paths[0])
    profile = estimate_noise(base)
    merged = merge_burst(base, replace(profile, parts=(profile,) * 4), paths[1:], Progress())
    assert [part.gain[0] / profile.gain[0] for part in merged.profile.parts] == pytest.approx([0.25] * 4, rel=0.2)
    assert [part.gain[0] for part in merged.fallback.profile.parts] == [profile.gain[0]] * 4


@pytest.mark.parametrize("signal", [0, 1, 4, 30])
def test_compute_clipping_matches_clipped_noise(signal):
    profile, variance = NoiseProfile(np.full(3, 0.5), np.full(3, 2.0), floor=0.0), 0.5 * signal + 4
    samples = np.random.default_rng(0).normal(signal, variance**0.5, 100_000).clip(min=0)
    grid = BlockGrid(make_frame())
    bias, fraction = NoiseMap(profile, grid).compute_clipping(torch.full((3, *grid.map_shape), samples.mean()))
    assert bias.numpy() == pytest.approx(samples.mean() - signal, abs=0.05)
    assert fraction.numpy() == pytest.approx(samples.var() / variance, abs=0.03)


def test_merge_burst_follows_parallax(tmp_path):
    scene = make_texture()
    paths = write_burst(tmp_path, [scene, *(shake_scene(scene, seed, parallax=seed) for seed in range(1, 4))])
    _, error, base_error = measure_errors(paths, scene)
    for region in (np.s_[18:60, 18:-18], np.s_[-60:-18, 18:-18]):
        assert compute_variance_ratio(error, base_error, region) < 0.4


def test_merge_burst_compensates_exposure_and_flicker(tmp_path):
    scene = make_texture()
    rows = np.arange(len(scene))[:, None, None]
    factors = [exposure * (1 + 0.1 * np.sin(rows / 25 + exposure * 9)) for exposure in (0.8, 1.1, 1.4)]
    paths = write_burst(tmp_path, [scene, *(shake_scene(scene, seed) * each for seed, each in enumerate(factors))])
    _, error, base_error = measure_errors(paths, scene)
    assert compute_variance_ratio(error, base_error) < 0.4


def test_merge_burst_keeps_the_base_frame_where_something_moved_and_reports_its_noise(tmp_path):
    scene, square = make_texture(), np.s_[66:126, 102:162]
    scenes = [scene.copy() for _ in range(4)]
    for index, each in enumerate(scenes):
        each[square] = make_texture(10 + index)[square]
    paths = write_burst(tmp_path, [scenes[0], *(shake_scene(scenes[seed], seed) for seed in range(1, 4))])
    merged, error, base_error = measure_errors(paths, scenes[0])
    assert compute_variance_ratio(error, base_error, square) < 1.03
    assert compute_variance_ratio(error, base_error, np.s_[18:-18, 18:66]) < 0.33
    gains = merged.profile.gain.mean() * merged.profile.lift.sample(np.array([96]), np.array([40, 132]))[0]
    assert gains == pytest.approx([10, 40], rel=0.3)


def test_merge_burst_keeps_the_detail_that_other_frames_blurred(tmp_path):
    scene = make_texture()
    blurred = [ndimage.gaussian_filter(shake_scene(scene, seed), (2, 2, 0)) for seed in range(1, 4)]
    _, error, base_error = measure_errors(write_burst(tmp_path, [scene, *blurred], gain=8.0, read=12.0), scene)
    assert compute_variance_ratio(error, base_error) < 1.05


def test_merge_burst_leaves_no_trail_of_hot_pixels(tmp_path):
    paths, hot = write_shaken_burst(tmp_path, 4), np.s_[30:170:23, 30:240:27]
    clean = merge_files(paths).frame.pixels
    for path in paths:
        frame = read_frame(path)
        frame.pixels[hot] += 6000
        save_dng(frame, path)
    difference = merge_files(paths).frame.pixels - clean
    assert (abs(difference) > 500).sum() <= 2


def test_merge_burst_removes_the_bias_of_clipping_at_black(tmp_path):
    scene = make_texture()
    scene[48:144, 72:192] = 0.001
    paths = write_burst(tmp_path, [scene, *(shake_scene(scene, seed) for seed in range(1, 4))], black=0)
    merged, error, base_error = measure_errors(paths, scene, black=0)
    shadow = np.s_[66:126, 90:174]
    assert merged.profile.floor is None
    assert abs(error[shadow].mean()) < 0.4 * base_error[shadow].mean()


def test_merge_burst_keeps_saturated_pixels(tmp_path):
    scene = make_texture()
    scene[60:90, 60:120] = 5
    paths = write_burst(tmp_path, [scene, shake_scene(scene, 1) * 0.7])
    assert (merge_files(paths).frame.pixels[60:90, 60:120] == 16383).all()


def test_merge_burst_accepts_a_featureless_scene(tmp_path):
    scene = np.full((96, 132), 0.05)
    merged, error, base_error = measure_errors(write_burst(tmp_path, [scene] * 3), scene)
    assert not merged.rejected
    assert compute_variance_ratio(error, base_error) < 0.4


def test_merge_burst_names_each_frame_that_it_leaves_out(tmp_path):
    paths, scene = write_shaken_burst(tmp_path, 2, serial="1"), make_texture()
    options = {"gain": 40.0, "read": 60.0, "seed": 9}
    frames = {
        "another camera (Testcam Two)": make_frame(scene=scene, model="Two", **options),
        "another camera of the same model": make_frame(scene=scene, serial="2", **options),
        "another size (264 x 120, not 264 x 192)": make_frame(scene=scene[:120], **options),
        "another colour filter pattern": make_frame(scene=scene, layout="BGGR", **options),
        "another scene": make_frame(scene=make_texture(5), **options),
        "exposure differs by 3.0 stops": make_frame(scene=scene / 8, **options),
        "a copy of another frame": replace(read_frame(paths[1])),
    }
    causes = {save_dng(frame, tmp_path / f"{index}.dng"): cause for index, (cause, frame) in enumerate(frames.items())}
    causes[tmp_path / "missing.dng"] = "cannot be read"
    merged = merge_files([*paths, *causes])
    assert merged.rejected.keys() == causes.keys()
    assert all(cause in merged.rejected[path] for path, cause in causes.items()), merged.rejected
    assert np.median(abs(merged.frame.pixels - merge_files(paths).frame.pixels)) < 1


def test_merge_burst_stops_when_cancelled(tmp_path):
    cancel, fractions = Event(), []
    progress = Progress(lambda fraction: (fractions.append(fraction), fraction > 0.3 and cancel.set()), cancel)
    with pytest.raises(Cancelled):
        merge_files(write_shaken_burst(tmp_path), progress)
    assert 0.3 < max(fractions) < 0.6
