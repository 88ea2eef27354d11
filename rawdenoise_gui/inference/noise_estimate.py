"""Estimating a frame's noise with the learned estimator."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
lazy import torch

from rawdenoise_gui.library.model_file import read_header
from rawdenoise_gui.noise.banding import measure_banding
from rawdenoise_gui.noise.blocks import detect_floor, gather_blocks
from rawdenoise_gui.noise.bounds import compute_max_gain, compute_max_read_noise
from rawdenoise_gui.noise.confidence import compute_confidence
from rawdenoise_gui.noise.profile import Lift, NoiseProfile
from rawdenoise_gui.noise.white_noise import fit_white_noise
from rawdenoise_gui.paths import AUXILIARY_MODELS
from rawdenoise_gui.raw.clipping import MIN_CLIPPING_FRACTION
from rawdenoise_gui.raw.frame import Frame, FrameKind, repeat_cell
lazy from rawdenoise_gui.inference.mosaic_split import BAYER_COMPATIBLE, choose_layout, count_parts, split_frame
lazy from rawdenoise_gui.library.weights import load_auxiliary_network
lazy from rawdenoise_gui.nets.conditioning import decode_correlation
lazy from rawdenoise_gui.nets.estimator import BLOCK_SIZE, NoiseEstimator, compute_grid_radius_squared
lazy from rawdenoise_gui.nets.layouts import BAYER, LINEAR, MONO, Layout

_FILE_STEM = "noise-estimator"
MAX_BLOCKS = 2048
MAX_BLOCKS_WITH_STEPS = 12_000  # to locate steps in the gain more exactly
MIN_BLOCKS = 9
MIN_RADIAL_LIFT = 0.12  # as a natural logarithm, like MIN_STEP
MIN_STEP = 0.35
MIN_STEP_FRACTION = 0.03  # of the blocks


class _Blocks(NamedTuple):
    signal: np.ndarray  # (rows, columns, channels, size, size), above black
    valid: np.ndarray  # (rows, columns): neither saturated nor constant
    rows: np.ndarray  # the coordinates of the blocks' centres in the frame
    columns: np.ndarray


def estimate_noise(frame: Frame) -> NoiseProfile:
    """Describe the noise of a whole frame of any size. Runs on the CPU, imports torch, and is thread-safe."""
    layout = choose_layout(frame)
    if layout in BAYER_COMPATIBLE and layout.name not in _list_layouts():
        # Demosaicing gives each mosaic another variance and correlation, and spreads banding unevenly over them.
        parts = tuple(_estimate_frame(part.frame, BAYER, layout != LINEAR) for part in split_frame(frame, BAYER))
        return replace(max(parts, key=lambda part: part.gain.mean()), parts=parts)
    return _estimate_frame(frame, layout, count_parts(frame, layout) == 1)


def _estimate_frame(frame: Frame, layout: Layout, may_have_banding: bool) -> NoiseProfile:
    is_supported = (frame.kind is not FrameKind.LINEAR or layout == LINEAR) and frame.period < BLOCK_SIZE // 2
    profile = _estimate_mosaic(frame, layout, MAX_BLOCKS) if is_supported else None
    if profile and count_parts(frame, layout) > 1:  # Its planes have other coordinates and lags.
        lift = np.median(profile.lift.factors) if profile.lift else 1
        profile = replace(
            profile, gain=profile.gain * lift, read_noise=profile.read_noise * lift, lift=None, correlation=None
        )
    if profile is None:
        profile = fit_white_noise(frame)
    gain_factor = min(compute_max_gain(frame) / profile.gain.min(), 1)
    read_factor = min(compute_max_read_noise(frame) / profile.read_noise.min(), 1)
    profile = replace(profile, gain=profile.gain * gain_factor, read_noise=profile.read_noise * read_factor)
    # Clipping at black makes an offset's effect depend on the level, and texture hides it.
    if profile.clipped_black or profile.confidence < 1 or not may_have_banding:
        return profile
    return replace(profile, banding=measure_banding(frame, profile.gain.mean(), profile.read_noise.mean()))


def _estimate_mosaic(frame: Frame, layout: Layout, max_blocks: int) -> NoiseProfile | None:
    """Return None if too few blocks hold noise."""
    blocks = _sample_block_grid(frame, layout, max_blocks)
    if blocks.valid.sum() < MIN_BLOCKS:
        return None
    floor = detect_floor([blocks.signal[blocks.valid].reshape(blocks.valid.sum(), -1)])
    profile, has_steps = _run_estimator(frame, layout, blocks, floor)
    if floor is not None and floor < -2.5 * profile.read_noise.max():  # too far below black to be clipped noise
        profile, has_steps = _run_estimator(frame, layout, blocks, None)
    is_sparse = frame.bounds.height * frame.bounds.width > 2 * max_blocks * BLOCK_SIZE**2
    if has_steps and is_sparse and max_blocks == MAX_BLOCKS:
        return _estimate_mosaic(frame, layout, MAX_BLOCKS_WITH_STEPS)
    return replace(profile, confidence=_judge_profile(frame, layout, blocks, profile))


def _judge_profile(frame: Frame, layout: Layout, blocks: _Blocks, profile: NoiseProfile) -> float:
    colours = repeat_cell(frame.pattern if layout == MONO else layout.pattern, (BLOCK_SIZE, BLOCK_SIZE))
    colour = int(np.bincount(colours.ravel()).argmax())
    samples = blocks.signal[blocks.valid][:, 0][:, colours == colour]
    lift = profile.lift.factors[blocks.valid] if profile.lift else 1
    variance = (lift * profile.sigma(samples.mean(1) / lift, colour)) ** 2
    return compute_confidence(samples, variance, colours == colour)


def _sample_block_grid(frame: Frame, layout: Layout, max_blocks: int) -> _Blocks:
    """Sample an even grid of blocks, each of which starts where the layout's pattern does."""
    period = math.lcm(layout.period, frame.period)
    spacing = max(math.sqrt(frame.bounds.height * frame.bounds.width / max_blocks), BLOCK_SIZE)
    starts = []
    for length, phase in zip(frame.pixels.shape, layout.phase(frame.pattern) or (0, 0), strict=False):
        first = -phase % period
        count = min(max(int((length - first) / spacing), 1), (length - first) // BLOCK_SIZE, max_blocks)
        starts.append(first + np.linspace(0, (length - first - BLOCK_SIZE) // period, count).astype(int) * period)
    values, signal = gather_blocks(frame, starts[0][:, None], starts[1], (BLOCK_SIZE, BLOCK_SIZE))
    is_varying = (signal[..., period:] != signal[..., :-period]).any((2, 3, 4))
    valid = is_varying & (values.max((2, 3, 4), initial=0) < frame.white)
    # A colour that clipped below the white level has lost its noise, whatever value the reader gave it.
    unclipped = valid & (signal.max((2, 3, 4), initial=0) < MIN_CLIPPING_FRACTION * frame.value_range)
    valid = unclipped if unclipped.sum() >= MIN_BLOCKS else valid
    return _Blocks(np.ascontiguousarray(signal, np.float32), valid, *(each + (BLOCK_SIZE - 1) / 2 for each in starts))


def _run_estimator(frame: Frame, layout: Layout, blocks: _Blocks, floor: float | None) -> tuple[NoiseProfile, bool]:
    """Return the profile, and whether its lift is more than radial."""
    y, x = 2 * blocks.rows / frame.bounds.height - 1, 2 * blocks.columns / frame.bounds.width - 1
    radius_squared = compute_grid_radius_squared(torch.from_numpy(y), torch.from_numpy(x)).float()
    # Networks are trained on clipping at zero only, so the floor is shifted to zero.
    signal = (blocks.signal - np.float32(floor or 0)) * np.float32(4096 / frame.value_range)
    if is_neutralised := layout.name not in _list_layouts() or count_parts(frame, layout) > 1:
        signal = _neutralise_colours(signal, frame.pattern if layout == MONO else layout.pattern)
    inputs = (torch.as_tensor(each)[None] for each in (signal, radius_squared, blocks.valid, floor is not None))
    estimator = _load_estimator(BAYER if is_neutralised else layout)
    with torch.inference_mode():
        estimate = estimator(*inputs)
        correlation = decode_correlation(estimate.correlation)[0].numpy()
    log_gain, log_read_noise, radial, local = (each[0].double().numpy() for each in estimate[:4])

    if is_neutralised:
        log_gain = np.full(len(frame.colours), log_gain.mean())
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(local, 1, "edge"), (3, 3))
    local = np.median(windows, (2, 3))
    has_steps = bool((abs(local - np.median(local[blocks.valid])) > MIN_STEP)[blocks.valid].mean() > MIN_STEP_FRACTION)
    log_lift, lift = radial + local, None
    if has_steps or np.ptp(radial) > MIN_RADIAL_LIFT:
        if not has_steps:
            log_lift = radial + np.median(local[blocks.valid])
        lift = Lift(blocks.rows + frame.origin[0], blocks.columns + frame.origin[1], np.exp(log_lift))
    else:
        log_gain = log_gain + np.median(log_lift[blocks.valid])
    gain, read_variance = np.exp(log_gain) * frame.value_range / 4096, np.exp(2 * log_read_noise)
    read_variance = max(read_variance - (floor or 0) / gain.mean(), read_variance / 4)
    return NoiseProfile(gain, gain * math.sqrt(read_variance), floor, lift, correlation), has_steps


def _neutralise_colours(signal: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Bring each block's colours to one level, so that any mosaic looks like a Bayer mosaic of a grey scene.

    That level is their harmonic mean, which preserves the mean ratio of shot noise variance to signal.
    """
    colours = repeat_cell(pattern, signal.shape[-2:]).ravel()
    masks = (colours == np.unique(colours)[:, None]).astype(np.float32)
    averaging, pixels = (masks / masks.sum(1, keepdims=True)).T, signal.reshape(-1, colours.size)
    level = pixels @ averaging
    # A gradient of hue would leave the pattern visible, so each colour loses its own quadratic trend.
    y, x = np.indices(signal.shape[-2:], np.float32).reshape(2, -1) / BLOCK_SIZE - 0.5
    trends = np.concatenate([masks * term for term in (1, y, x, y * y, x * y, x * x)])
    detail = pixels - pixels @ np.linalg.pinv(trends) @ trends
    inverse = 1 / (abs(level) + np.sqrt(np.square(detail) @ averaging) + 1e-6)
    scale = inverse / (inverse @ masks.mean(1))[:, None]
    return (detail * (scale @ masks) + ((level * scale) @ masks.mean(1))[:, None]).reshape(signal.shape)


@cache
def _list_layouts() -> set[str]:
    return set(read_header(AUXILIARY_MODELS / f"{_FILE_STEM}.safetensors").networks)


@cache
def _load_estimator(layout: Layout) -> NoiseEstimator:
    return load_auxiliary_network(_FILE_STEM, NoiseEstimator, layout)
