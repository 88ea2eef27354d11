"""Full-reference quality metrics. Images are sRGB, (height, width[, 3]): unsigned integers, or floats in 0..1."""

import math

import numpy as np
lazy from scipy.ndimage import uniform_filter
lazy from skimage.color import rgb2gray

_SSIM_WINDOW = 7
_BAND_ROWS = 256


def compute_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Return the PSNR in dB; infinity for equal images."""
    bands = (slice(top, top + _BAND_ROWS) for top in range(0, len(image), _BAND_ROWS))
    error = sum(float(np.square(_to_float(image[rows]) - _to_float(reference[rows])).sum()) for rows in bands)
    return 10 * math.log10(image.size / error) if error else math.inf


def compute_ssim(image: np.ndarray, reference: np.ndarray) -> float:
    """Return the mean SSIM of the luminance, in -1..1, with scikit-image's defaults; NaN under 7 rows or columns."""
    if min(image.shape[:2]) < _SSIM_WINDOW:
        return math.nan
    # scikit-image 0.27 deprecates `structural_similarity` without shipping its successor.
    overlap, radius, total = _SSIM_WINDOW - 1, _SSIM_WINDOW // 2, 0.0
    bessel = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    for top in range(0, len(image) - overlap, _BAND_ROWS):
        bands = (_to_float(whole[top : top + _BAND_ROWS + overlap]) for whole in (image, reference))
        x, y = (rgb2gray(band) if band.ndim == 3 else band for band in bands)
        mean_x, mean_y, squares, product = (uniform_filter(v, _SSIM_WINDOW) for v in (x, y, x * x + y * y, x * y))
        mean_squares, mean_product = mean_x**2 + mean_y**2, mean_x * mean_y
        luminance = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
        structure = (2 * bessel * (product - mean_product) + 0.03**2) / (bessel * (squares - mean_squares) + 0.03**2)
        total += (luminance * structure)[radius:-radius, radius:-radius].mean(1).sum()
    return float(total / (len(image) - overlap))


def compute_challenge_score(psnr: float, ssim: float) -> float:
    """Return the score of the MIPI 2024 few-shot denoising challenge: `psnr` in dB plus log(`ssim`) to base 1.2."""
    return psnr + math.log(max(ssim, 1e-6), 1.2)


def _to_float(image: np.ndarray) -> np.ndarray:
    return image / (np.iinfo(image.dtype).max if image.dtype.kind == "u" else np.float64(1))
