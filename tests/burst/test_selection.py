"""Choosing the base frame, and finding stacks."""

from pathlib import Path

from scipy import ndimage

from rawdenoise_gui.burst.selection import MAX_FRAME_COUNT, choose_base, find_stacks
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.bursts import make_texture, shake_scene, write_burst


def describe_photo(name, second, model="One", seconds=0.01):
    return Path(name), CaptureMetadata("Acme", model, iso=800, seconds=seconds, taken=f"2026:01:10 20:00:{second:02}")


def list_stacks(*photos):
    return ["".join(path.name for path in stack) for stack in find_stacks(photos)]


def test_choose_base_returns_the_sharpest_frame_of_the_most_common_scene(tmp_path):
    scene = make_texture()
    blurs = [(1.5, 1.5), (0, 2), (0.6, 0.6), (2, 0)]
    scenes = [ndimage.gaussian_filter(shake_scene(scene, seed), (*blur, 0)) for seed, blur in enumerate(blurs)]
    scenes[0] /= 3  # noise must not count as detail
    paths = write_burst(tmp_path, [*scenes, make_texture(5)])
    assert choose_base([tmp_path / "missing.dng", *paths], Progress()) == paths[2]


def test_find_stacks_groups_by_camera_time_and_exposure():
    photos = [describe_photo(name, second) for name, second in zip("badcef", (0, 0, 2, 1, 9, 20), strict=True)]
    photos += [describe_photo("g", 9, model="Two"), describe_photo("h", 20, seconds=0.04)]
    photos += [describe_photo("i", 30, seconds=4), describe_photo("j", 35, seconds=4), (Path("k"), CaptureMetadata())]
    assert list_stacks(*photos) == ["abcd", "ij"]


def test_find_stacks_splits_a_burst_at_the_frame_limit():
    stacks = find_stacks([describe_photo(f"{index:03}", index // 10) for index in range(MAX_FRAME_COUNT + 6)])
    assert [len(stack) for stack in stacks] == [MAX_FRAME_COUNT, 6]
