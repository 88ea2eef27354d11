"""The samples that models are scored on, read one scene at a time: the user's own pairs, or the challenge's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rawdenoise_gui.batch.sources import find_sources
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.isp.demosaic import bin_frame
from rawdenoise_gui.isp.develop import DevelopSettings, compute_auto_exposure, develop_region
from rawdenoise_gui.learn.pairs.capture_set import check_captures
from rawdenoise_gui.learn.pairs.captures import Capture, Role, group_by_scene, sort_captures
from rawdenoise_gui.learn.pairs.challenge import ChallengeCamera, find_cameras, parse_gain
from rawdenoise_gui.learn.pairs.pair import Pair, expand_block_mask
from rawdenoise_gui.learn.pairs.pair_list import PairPaths, find_entry
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame

# The challenge's code passes no data range, so its pinned scikit-image assumes that floats range from -1 to 1.
CHALLENGE_SSIM_RANGE = 2


@dataclass(frozen=True, eq=False)
class EvaluationSample:
    path: Path
    noisy: Frame
    profile: NoiseProfile
    render: Callable[[Frame], np.ndarray]  # develops `noisy`, or its denoised result, like `reference`
    reference: np.ndarray  # (height, width, 3) uint8 sRGB
    valid: np.ndarray  # (height, width) mask of the pixels that are scored
    ssim_range: int = 1


def find_samples(directory: Path, warn: Callable[[str], object]) -> Iterator[EvaluationSample]:
    """`directory` has the challenge's layout, or `noisy` and `clean` subdirectories, or unsorted RAW files."""
    if cameras := find_cameras(directory):
        yield from (_load_challenge_sample(camera, paths) for camera in cameras for paths in camera.pairs)
        return
    noisy, clean = (find_entry(directory, name) for name in ("noisy", "clean"))
    captures = _pair_by_stem(noisy, clean) if noisy and clean else []
    if not any(capture.role is Role.CLEAN for capture in captures):  # No file names matched.
        captures = sort_captures([source.path for source in find_sources([directory])], Progress())
    for scene in group_by_scene(capture for capture in captures if capture.role is not Role.DARK):
        yield from map(_build_sample, _check_scene(scene, warn))


def _pair_by_stem(noisy_directory: Path, clean_directory: Path) -> list[Capture]:
    def list_stems(directory: Path) -> list[tuple[str, Path]]:
        return [((relative / path.stem).as_posix().casefold(), path) for path, relative in find_sources([directory])]

    clean, captures = dict(list_stems(clean_directory)), []
    for scene, (stem, path) in enumerate(list_stems(noisy_directory), 1):
        if stem in clean:
            captures += [Capture(clean[stem], Role.CLEAN, scene), Capture(path, Role.NOISY, scene)]
        else:
            captures.append(Capture(path, problem=f"{clean_directory.name} holds no file of this name"))
    return captures


def _check_scene(captures: list[Capture], warn: Callable[[str], object]) -> list[Pair]:
    capture_set = check_captures(captures, Progress())
    for finding in capture_set.findings:
        if not finding.used or finding.has_warning:
            warn(f"{finding.path}: {'' if finding.used else 'not used: '}{finding.message}")
    return capture_set.pairs


def _build_sample(pair: Pair) -> EvaluationSample:
    reference = pair.get_reference(bounds := pair.noisy.bounds)
    settings = DevelopSettings(compute_auto_exposure(bin_frame(reference, 256), reference))
    render = partial(develop_region, region=bounds, develop_settings=settings)
    valid = expand_block_mask(pair.mask, bounds)
    return EvaluationSample(pair.path, pair.noisy, pair.profile, render, render(reference), valid)


def _load_challenge_sample(camera: ChallengeCamera, paths: PairPaths) -> EvaluationSample:
    """Raises `UserError` on a bad file: a mean over part of a published set could be mistaken for the whole set's."""
    try:
        clean = camera.read_file(path := paths.clean)
        (frame, profile), gain = camera.read_noisy_frame(path := paths.noisy), parse_gain(paths)
        if frame.pixels.shape != clean.frame.pixels.shape:
            raise UserError(f"its size {frame.pixels.shape} differs from its clean frame's {clean.frame.pixels.shape}")
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    reference, render = clean.render_srgb(clean.frame, 1), partial(clean.render_srgb, gain=gain)
    valid = np.ones(reference.shape[:2], bool)
    return EvaluationSample(path, frame, profile, render, reference, valid, CHALLENGE_SSIM_RANGE)
