"""The metrics of the Measure tab, computed from the pixels that would be saved, developed as on screen."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.gui.preview.layers import Layers, RenderSettings
from rawdenoise_gui.gui.preview.linear import SampledRegion
from rawdenoise_gui.gui.preview.planes import get_render_mode
from rawdenoise_gui.isp import metrics
from rawdenoise_gui.isp.demosaic import split_into_bands
from rawdenoise_gui.isp.develop import LUMINANCE, apply_orientation
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region

_WINDOW_SIZE = 9
_MAD_TO_SIGMA = 1.4826


class Noise(NamedTuple):
    """Standard deviations, in percent of white."""

    luminance: float
    colour: float


class Scores(NamedTuple):
    psnr: float
    ssim: float
    challenge: float


@dataclass(frozen=True)
class CropMetrics:
    """Each pair is before and after."""

    histograms: tuple[np.ndarray, np.ndarray]
    noise: tuple[Noise, Noise]


def render_region(frame: Frame, region: Region, settings: RenderSettings, progress: Progress) -> np.ndarray:
    """Return `region` as full-size upright uint8 sRGB, in bands that bound the memory."""
    mode, caches = get_render_mode(settings.settings), [settings.cache] if settings.cache else []
    unrotated = replace(frame, orientation=1)
    bands = [
        Layers(unrotated, SampledRegion(band, 1), progress, mode=mode)
        .update(caches, progress)
        .render(settings, progress)
        for band in split_into_bands(region)
    ]
    return apply_orientation(np.vstack(bands), frame.orientation)


def compute_histogram(values: np.ndarray) -> np.ndarray:
    """Return the fraction of uint8 `values` in each of 128 bins."""
    return np.bincount(values.ravel() >> 1, minlength=128) / values.size


def measure_visible_noise(image: np.ndarray) -> Noise:
    """Measure deviations from the local mean in uint8 sRGB. The median rejects edges, but not fine texture."""
    values = image / np.float32(2.55)
    size = min(_WINDOW_SIZE, *((length - 1) // 2 * 2 + 1 for length in image.shape[:2]))
    means = values
    for axis in (0, 1):
        means = np.lib.stride_tricks.sliding_window_view(means, size, axis).mean(-1)
    residuals = values[size // 2 :, size // 2 :][: len(means), : means.shape[1]] - means
    luminance = residuals @ LUMINANCE
    colour = residuals[..., ::2] - luminance[..., None]
    return Noise(*(_MAD_TO_SIGMA * float(np.median(abs(part))) for part in (luminance, colour)))


def measure_crop(frame: Frame, region: Region, settings: RenderSettings, progress: Progress) -> CropMetrics:
    original = replace(settings, cache=None)
    before, after = (render_region(frame, region, each, progress) for each in (original, settings))
    greys = [compute_histogram(np.rint(image @ LUMINANCE).astype(np.uint8)) for image in (before, after)]
    return CropMetrics((greys[0], greys[1]), (measure_visible_noise(before), measure_visible_noise(after)))


def compute_scores(
    frame: Frame, reference: Frame, region: Region, settings: RenderSettings, progress: Progress
) -> list[Scores]:
    """Return the scores of the original and of the result against `reference`."""
    reference_image = render_region(reference, region, replace(settings, cache=None), progress)
    rows = []
    for each in (replace(settings, cache=None), settings):
        image = render_region(frame, region, each, progress)
        psnr = metrics.compute_psnr(image, reference_image)
        progress.report(1)
        ssim = metrics.compute_ssim(image, reference_image)
        rows.append(Scores(psnr, ssim, metrics.compute_challenge_score(psnr, ssim)))
    return rows
