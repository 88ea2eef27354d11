"""Synthetic hand-held bursts."""

import numpy as np
from scipy import ndimage

from tests.builders import make_frame, save_dng

SHAPE = (192, 264)


def make_texture(seed=0, shape=SHAPE):
    """Linear RGB with detail at every scale."""
    rng = np.random.default_rng(seed)
    luminance = sum(sigma * ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (1, 2, 4, 8, 16))
    colour = ndimage.gaussian_filter(rng.normal(0, 8, (*shape, 3)), (12, 12, 0))
    return 0.08 * np.exp(0.7 * luminance[..., None] + colour)


def shake_scene(scene, seed, parallax=0.0):
    """Rotate and shift `scene`. `parallax` moves its lower half that many pixels further."""
    rng = np.random.default_rng(seed)
    angle, shift = np.radians(rng.normal(0, 0.4)), rng.normal(0, 2.5, 2)
    y, x = np.indices(scene.shape[:2]) - np.array(scene.shape[:2])[:, None, None] / 2
    rows = np.cos(angle) * y - np.sin(angle) * x + shift[0] + scene.shape[0] / 2
    columns = np.sin(angle) * y + np.cos(angle) * x + shift[1] + scene.shape[1] / 2 + parallax * (y > 0)
    planes = [ndimage.map_coordinates(plane, (rows, columns), mode="mirror") for plane in np.moveaxis(scene, 2, 0)]
    return np.stack(planes, 2).clip(min=0)


def write_burst(directory, scenes, **options):
    """Write one noisy frame for each scene, all taken within a second, and return their paths."""
    options = {"gain": 40.0, "read": 60.0, "taken": "2026:01:10 20:00:00", **options}
    return [
        save_dng(make_frame(scene=scene, seed=index, **options), directory / f"IMG_{index}.dng")
        for index, scene in enumerate(scenes)
    ]


def write_shaken_burst(directory, count=3, **options):
    scene = make_texture()
    return write_burst(directory, [scene, *(shake_scene(scene, seed) for seed in range(1, count))], **options)
