"""Generated photos and capture sets of any size."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_frame, save_dng


def write_photo(path, megapixels, layout="RGGB"):
    """A small noisy frame, repeated. Its noise is as costly to compress as any."""
    (height, width), frame = _get_shape(megapixels), make_frame(1200, 1800, layout)
    missing = [(0, max(height - 1200, 0)), (0, max(width - 1800, 0)), (0, 0)][: frame.pixels.ndim]
    return save_dng(replace(frame, pixels=np.pad(frame.pixels, missing, "wrap")[:height, :width]), path)


def write_capture_set(directory, megapixels):
    """Twenty files: four scenes of one clean and three noisy frames, one of them shifted, and four darks."""
    height, width = _get_shape(megapixels)
    columns = np.random.default_rng(0).normal(0, 4, width)

    def save(name, light, seed, pattern_gain, **settings):
        frame = make_frame(scene=light, seed=seed, **settings)
        frame.pixels[:] = np.rint(frame.pixels + pattern_gain * columns)
        save_dng(frame, directory / f"{name}.dng")

    for scene in range(4):
        rng = np.random.default_rng(scene)
        coarse = ndimage.gaussian_filter(rng.normal(0, 5, (40, 60)), 2)
        coarse = coarse[np.arange(height) * 40 // height][:, np.arange(width) * 60 // width]
        fine = ndimage.gaussian_filter(rng.uniform(0, 2, (1000, 1000)), 2)
        light = 0.1 * np.exp(coarse / 2) * fine[np.arange(height) % 1000][:, np.arange(width) % 1000]
        save(f"{scene}-clean", np.roll(light, scene == 1, 1), 0, 0, gain=0.12, read=1.5, iso=100)
        for index in range(3):
            save(f"{scene}-{index}", light / 40, 10 * scene + index, 1, read=10)
        save(f"dark-{scene}", 0 * light, 100 + scene, 1, read=10)
    return directory


def read_megapixels(path):
    _, _, height, width = read_frame(path).bounds
    return height * width / 1e6


def _get_shape(megapixels):
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    return height, height * 3 // 2
