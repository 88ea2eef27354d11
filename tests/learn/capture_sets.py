"""Synthetic calibration captures from a camera with column noise, hot pixels and glow."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from tests.builders import make_frame, save_dng

SIZE = (384, 576)
RATIO = 40
COLUMNS = np.random.default_rng(7).normal(0, 5, SIZE[1])
HOT = np.zeros(SIZE)
HOT[17::53, 29::71] = 600
GLOW = 6 + 14 * np.linspace(0, 1, SIZE[0])[:, None] ** 2


def make_scene(number):
    rng = np.random.default_rng(number)
    blobs = sum(ndimage.gaussian_filter(rng.normal(0, size, SIZE), size) for size in (2, 6, 20))
    return (0.1 * np.exp(1.2 * blobs)).clip(0, 0.7)[..., None] * rng.uniform(0.7, 1.2, 3)


def make_noisy_frame(light, seed, flaws=1.0, **settings):
    frame = make_frame(scene=light / RATIO, seed=seed, **{"gain": 4, "read": 10, "seconds": 0.01, **settings})
    pattern = flaws * (COLUMNS + HOT + GLOW)
    pattern = pattern[..., None] if frame.pixels.ndim == 3 else pattern
    return replace(frame, pixels=np.rint(frame.pixels + pattern).astype(np.uint16))


def make_clean_frame(light, **settings):
    return make_frame(scene=light, **{"gain": 0.12, "read": 1.5, "iso": 100, "seconds": 4, **settings})


def write_capture_set(directory, scenes=2, noisy=2, darks=2, clean=True, flaws=1.0, **settings):
    """File names state each role for the tests; `sort_captures` ignores them."""
    frames = {f"dark-{index}": make_noisy_frame(np.zeros(SIZE), index, flaws, **settings) for index in range(darks)}
    for number in range(1, scenes + 1):
        if clean:
            frames[f"{number}-clean"] = make_clean_frame(make_scene(number), **settings)
        for index in range(noisy):
            frames[f"{number}-noisy-{index}"] = make_noisy_frame(
                make_scene(number), 10 * number + index, flaws, **settings
            )
    return sorted(save_dng(frame, directory / f"{name}.dng") for name, frame in frames.items())


def make_album_scene(number):
    """A scene with black shadows."""
    light = ndimage.zoom(np.random.default_rng(number).normal(size=(4, 6)), SIZE[0] // 4, order=1)
    return make_scene(100 + number) * (3 * light[..., None]).clip(0, 1)


def write_album(directory, count, flaws=1.0, veil=0.0, **settings):
    """Ordinary photos of different scenes. `veil` is flare, in the units of a scene."""
    frames = (make_noisy_frame(make_album_scene(number) + veil, number, flaws, **settings) for number in range(count))
    return [save_dng(frame, directory / f"photo-{number:02}.dng") for number, frame in enumerate(frames)]
