"""Building pairs from sorted captures: exposure ratios, alignment and masks, with a finding for each file."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.align import Shift, compute_overlap, find_shift, measure_exposure_ratio, shift_frame
from rawdenoise_gui.isp.demosaic import bin_frame, normalise_pixels
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.learn.pairs.captures import Capture, Role, group_by_scene
from rawdenoise_gui.learn.pairs.masks import find_usable_blocks, hold_out_tiles
from rawdenoise_gui.learn.pairs.pair import MASK_BLOCK, Pair, average_blocks
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, FrameKind
from rawdenoise_gui.raw.read import read_frame

type FramesByPath = dict[Path, Frame]

MAX_SHIFT = 0.6  # pixels between frames that count as aligned
MIN_BURST_SIZE = 3
MAX_DARKS = 16  # at one ISO and exposure time; more would add little but memory
MIN_USABLE_FRACTION = 0.25
WARNING_VARIANCE_RATIO, MAX_VARIANCE_RATIO = 0.1, 0.5  # the reference's variance over the noisy frame's
MIN_DETAIL_CONTRAST = 0.02  # as a fraction of the mean level
_DETAIL_BLOCK = 6  # pixels: a whole number of Bayer and of X-Trans cells
NO_PAIR_MESSAGE = (
    "there is no usable pair. On a tripod, take one clean frame (base ISO, long exposure) and a few noisy ones of "
    f"the same scene, or at least {MIN_BURST_SIZE} noisy ones alone"
)


@dataclass(frozen=True)
class Finding:
    path: Path
    used: bool
    message: str
    has_warning: bool = False
    is_needless: bool = False  # unused, although nothing is wrong with it


@dataclass
class CaptureSet:
    """Holds the decoded frames."""

    pairs: list[Pair] = field(default_factory=list)
    darks: list[Pair] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    has_iso: bool = True  # False if the frames' ISOs are derived from their noise

    def add_finding(self, path: Path, used: bool, message: str, has_warning: bool = False) -> None:
        self.findings.append(Finding(path, used, message, has_warning))


def check_captures(
    captures: Sequence[Capture], progress: Progress, other_isos: Collection[int | None] = ()
) -> CaptureSet:
    """Read the clean, noisy and dark captures, and build the pairs. An unusable file becomes a finding.

    `other_isos` are those of further evidence, which a single dark frame can add to.
    """
    capture_set = CaptureSet()
    for capture in captures:
        if capture.problem:
            capture_set.add_finding(capture.path, False, capture.problem)
    scenes = group_by_scene(each for each in captures if not each.problem and each.role in (Role.CLEAN, Role.NOISY))

    def check_scene(members: list[Capture]) -> CaptureSet:
        result, step = CaptureSet(), Progress(cancel=progress.cancel)
        frames = _read_frames(members, result, step)
        clean, noisy = (
            {each.path: frames[each.path] for each in members if each.role is role and each.path in frames}
            for role in (Role.CLEAN, Role.NOISY)
        )
        return replace(result, pairs=hold_out_tiles(_build_pairs(clean, noisy, result, step), len(scenes)))

    # Two scenes at a time keep the cores busy during each one's serial steps.
    for result in map_parts(check_scene, scenes, progress.subrange(0, 0.9), ThreadPoolExecutor(2, "scene")):
        capture_set.pairs += result.pairs
        capture_set.findings += result.findings
    darks = [capture for capture in captures if capture.role is Role.DARK and not capture.problem]
    isos = {*other_isos, *(pair.noisy.metadata.iso for pair in capture_set.pairs)}
    _add_darks(darks, isos, capture_set, progress.subrange(0.9, 1))
    return capture_set


def _add_darks(darks: list[Capture], isos: set[int | None], capture_set: CaptureSet, progress: Progress) -> None:
    """`isos` are those of the other evidence. Beside that, one dark frame at another ISO is taken for a stray."""
    iso_counts, counts, needed = Counter(each.metadata.iso for each in darks), Counter[object](), []
    for capture in darks:
        counts[key := (capture.metadata.iso, capture.metadata.seconds)] += 1
        if isos and capture.metadata.iso not in isos and iso_counts[capture.metadata.iso] == 1:
            capture_set.add_finding(capture.path, False, "no other usable frame has this dark frame's ISO")
        elif counts[key] > MAX_DARKS:
            message = f"not needed: {MAX_DARKS} dark frames are enough"
            capture_set.findings.append(Finding(capture.path, False, message, is_needless=True))
        else:
            needed.append(capture)

    def build_dark(path: Path) -> Pair:
        mask = np.ones([size // MASK_BLOCK for size in frames[path].pixels.shape[:2]], bool)
        return Pair(frames[path], estimate_noise(frames[path]), path=path, mask=mask)

    frames = _read_frames(needed, capture_set, progress.subrange(0, 0.5))
    for dark in map_parts(build_dark, frames, progress.subrange(0.5, 1)):
        if dark.noisy.kind is FrameKind.LINEAR and dark.noisy.metadata.iso not in isos:
            capture_set.add_finding(dark.path, False, "is demosaiced, so its pattern cannot be measured")
        else:
            capture_set.darks.append(dark)
            capture_set.add_finding(dark.path, True, "dark frame")


def _read_frames(captures: Sequence[Capture], capture_set: CaptureSet, progress: Progress) -> FramesByPath:
    def read_capture(capture: Capture) -> Frame | Finding:
        try:
            return read_frame(capture.path)
        except (OSError, UserError) as error:
            return Finding(capture.path, False, format_error(error, capture.path, None))

    results = map_parts(read_capture, captures, progress)
    capture_set.findings += [result for result in results if isinstance(result, Finding)]
    return {each.path: result for each, result in zip(captures, results, strict=True) if isinstance(result, Frame)}


def _build_pairs(clean: FramesByPath, noisy: FramesByPath, capture_set: CaptureSet, progress: Progress) -> list[Pair]:
    if not noisy:
        for path in clean:
            capture_set.add_finding(path, False, "no noisy frame shows this scene: take some without moving the camera")
        return []
    anchor = next(iter((clean or noisy).values()))
    noisy, shift = _select_aligned(noisy, anchor, capture_set, progress.subrange(0, 0.4))
    if not clean and len(noisy) < MIN_BURST_SIZE:
        for path in noisy:
            message = f"its scene needs a clean frame, or {MIN_BURST_SIZE} noisy ones from a steady tripod"
            capture_set.add_finding(path, False, message)
        return []
    reference, variance = _build_reference(clean, shift, capture_set) if clean else (_average_frames(noisy.values()), 0)
    overlap = compute_overlap(reference, shift if clean else (0, 0))

    def build_pair(path: Path) -> tuple[Pair | None, Finding]:
        frame = noisy[path]
        try:
            ratio = measure_exposure_ratio(frame, reference)
            burst_size = 0 if clean else len(noisy)
            if burst_size:  # against the other frames alone
                ratio = (burst_size * ratio - 1) / (burst_size - 1)
            pair = Pair(frame, estimate_noise(frame), reference.pixels, ratio, burst_size, path)
            pair = replace(pair, mask=find_usable_blocks(pair, overlap))
            return pair, Finding(path, True, *_describe_pair(pair, shift, variance))
        except UserError as error:
            return None, Finding(path, False, str(error))

    results = map_parts(build_pair, noisy, progress.subrange(0.5, 1))
    capture_set.findings += [finding for _, finding in results]
    return [pair for pair, _ in results if pair]


def _select_aligned(
    frames: FramesByPath, anchor: Frame, capture_set: CaptureSet, progress: Progress
) -> tuple[FramesByPath, Shift]:
    """Return the largest set of mutually aligned frames, and their shift from `anchor` in pixels."""
    shifts = map_parts(
        lambda frame: (0.0, 0.0) if frame is anchor else find_shift(frame, anchor), frames.values(), progress
    )
    median_shift = min(shifts, key=lambda each: (sum(min(math.dist(each, other), 2) for other in shifts), each[0] % 1))
    aligned = {}
    for (path, frame), shift in zip(frames.items(), shifts, strict=True):
        if (distance := math.dist(shift, median_shift)) <= MAX_SHIFT:
            aligned[path] = frame
        else:
            message = f"the tripod shook by {distance:.1f} pixels: reshoot with a timer or a remote"
            capture_set.add_finding(path, False, message)
    return aligned, median_shift


def _build_reference(clean: FramesByPath, shift: Shift, capture_set: CaptureSet) -> tuple[Frame, float]:
    """Return the mean of the clean frames after `shift`, and its normalised noise variance at the median level."""
    first = next(iter(clean.values()))
    matching = []
    for path, frame in clean.items():
        is_match = frame is first or _is_same_view(frame, first)
        matching += [frame] * is_match
        message = "clean reference" if is_match else "differs from this scene's first clean frame in view or light"
        capture_set.add_finding(path, is_match, message)
    fused = _average_frames([shift_frame(frame, shift) for frame in matching])
    level = max(float(np.median(fused.pixels[::17, ::17])), 1e-6) * first.value_range
    return fused, float(estimate_noise(first).sigma(level, 0) / first.value_range) ** 2 / len(matching)


def _is_same_view(frame: Frame, other: Frame) -> bool:
    first, second = (binned / binned.mean() for binned in (bin_frame(frame, 48), bin_frame(other, 48)))
    agreeing = abs(first - second) < 0.08 * (second + 0.2)
    return bool(agreeing.mean() > 0.97) and math.hypot(*find_shift(frame, other)) <= MAX_SHIFT


def _average_frames(frames: Collection[Frame]) -> Frame:
    """Return the mean with black at 0 and white at 1. A pixel that is saturated in any frame stays saturated."""
    first, *others = frames
    total, saturated = normalise_pixels(first), first.pixels >= first.white
    for frame in others:
        total += normalise_pixels(frame)
        saturated |= frame.pixels >= frame.white
    total /= len(frames)
    total[saturated] = 1
    return replace(first, pixels=total, black=np.zeros_like(first.black), white=1.0)


def _describe_pair(pair: Pair, shift: Shift, reference_variance: float) -> tuple[str, bool]:
    """Return the finding's `message` and `has_warning`. Raises `UserError` if the pair is unusable."""
    assert pair.reference_pixels is not None
    value_range = pair.noisy.value_range
    level = float(np.median(pair.reference_pixels[::17, ::17])) / pair.ratio * value_range
    variance_ratio = reference_variance / (pair.ratio * float(pair.profile.sigma(level, 0)) / value_range) ** 2
    advice = "reshoot it at base ISO with a longer exposure"
    if variance_ratio > 1 / MAX_VARIANCE_RATIO:
        raise UserError("its clean frame is noisier than it is: are the two swapped?")
    if variance_ratio > MAX_VARIANCE_RATIO:
        raise UserError(f"its clean frame is nearly as noisy as it is: {advice}")
    if pair.mask.mean() < MIN_USABLE_FRACTION:
        raise UserError("most of the scene moved or is blown out: reshoot something still, under a steady light")
    other_count = pair.burst_size - 1
    parts = [f"against the mean of {other_count} others" if pair.burst_size else f"exposure ratio {pair.ratio:.3g}"]
    if any(shift) and not pair.burst_size:
        parts.append(f"aligned by {math.hypot(*shift):.1f} pixels")
    parts.append(f"{pair.mask.mean():.0%} usable")
    if variance_ratio > WARNING_VARIANCE_RATIO:
        parts.append(f"but its clean frame is noisy too: {advice}")
        return ", ".join(parts), True
    if pair.burst_size:
        reference_variance = (float(pair.profile.sigma(level, 0)) / value_range) ** 2 / pair.burst_size
    if not _has_detail(pair.reference_pixels, reference_variance):
        parts.append("but it is blurred or featureless: reshoot something with fine detail, in focus")
        return ", ".join(parts), True
    return ", ".join(parts), False


def _has_detail(pixels: np.ndarray, variance: float) -> bool:
    """Return whether 0.5% of the blocks differ from their four neighbours' mean by more than noise and shading do."""
    means = average_blocks(pixels, _DETAIL_BLOCK)
    neighbours = (means[:-2, 1:-1] + means[2:, 1:-1] + means[1:-1, :-2] + means[1:-1, 2:]) / 4
    threshold = max(4.5 * math.sqrt(1.25 * variance) / _DETAIL_BLOCK, MIN_DETAIL_CONTRAST * float(means.mean()))
    return bool((abs(means[1:-1, 1:-1] - neighbours) > threshold).mean() > 0.005)
