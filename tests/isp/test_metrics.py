import math

import numpy as np
import pytest
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rawdenoise_gui.isp.metrics import compute_challenge_score, compute_psnr, compute_ssim
from tests.builders import make_scene

CLEAN = (make_scene(600, 40) * 255).astype(np.uint8)
NOISY = (CLEAN + np.random.default_rng(0).normal(0, 9, CLEAN.shape)).clip(0, 255).astype(np.uint8)


def test_banded_metrics_match_scikit_image():
    psnr = peak_signal_noise_ratio(CLEAN, NOISY)
    ssim = structural_similarity(rgb2gray(CLEAN), rgb2gray(NOISY), data_range=1)
    assert compute_psnr(NOISY, CLEAN) == pytest.approx(psnr)
    assert compute_ssim(NOISY, CLEAN) == pytest.approx(ssim)
    assert compute_challenge_score(psnr, ssim) == pytest.approx(psnr + math.log(ssim, 1.2))


def test_metrics_are_independent_of_bit_depth():
    for measure in (compute_psnr, compute_ssim):
        assert measure(NOISY.astype(np.uint16) * 257, CLEAN / 255) == pytest.approx(measure(NOISY, CLEAN))


def test_metrics_of_equal_and_tiny_images():
    assert compute_psnr(CLEAN, CLEAN) == math.inf
    assert math.isnan(compute_ssim(NOISY[:3], CLEAN[:3]))
