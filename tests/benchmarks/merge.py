"""Times `rawdenoise merge` against denoising each of the same frames."""

import tempfile

lazy import numpy as np
lazy from scipy import ndimage

from tests.benchmarks.measure import report, run_rawdenoise
lazy from tests.builders import make_frame, save_dng
lazy from tests.bursts import make_texture

_PATCH_SIZE = 500  # pixels


def write_burst(directory, megapixels, frame_count):
    """Frames that are shifted by whole and by fractional pixels, each with its own noise."""
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    patch = make_texture(shape=(_PATCH_SIZE, _PATCH_SIZE)).astype(np.float32)
    rows, columns = np.arange(height) % _PATCH_SIZE, np.arange(height * 3 // 2) % _PATCH_SIZE
    rng = np.random.default_rng(0)
    for index in range(frame_count):
        moved = ndimage.shift(patch, (*rng.normal(0, 6, 2), 0), order=1, mode="grid-wrap")
        frame = make_frame(scene=moved[rows][:, columns], gain=14.0, read=27.0, seed=index)
        save_dng(frame, directory / f"{index}.dng")
    return directory


def time_merge(directory):
    paths = sorted(directory.iterdir())
    with tempfile.TemporaryDirectory() as output:
        denoised = run_rawdenoise("denoise", *paths, "-o", output)
        pair, merged = (run_rawdenoise("merge", *frames, "-o", output) for frames in (paths[:2], paths))
    report(f"denoise {len(paths)} frames", denoised.seconds, f"{denoised.cpu_seconds:.1f} CPU seconds")
    for count, usage in ((2, pair), (len(paths), merged)):
        note = f"{usage.cpu_seconds:.1f} CPU seconds, peak {usage.gigabytes:.2f} GB"
        report(
            f"merge {count} frames", usage.seconds, f"{note}, {usage.seconds / denoised.seconds:.2f} times denoising"
        )
