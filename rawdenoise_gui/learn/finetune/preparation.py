"""From evidence to what training needs: calibrations, a sampler of batches, and a validator."""

from dataclasses import replace
from typing import NamedTuple

from rawdenoise_gui.inference.denoiser import Denoiser
from rawdenoise_gui.inference.device import lock_device
from rawdenoise_gui.inference.tiling import round_up
from rawdenoise_gui.learn.album.album import calibrate_album
from rawdenoise_gui.learn.finetune.calibrate import calibrate_pairs
from rawdenoise_gui.learn.finetune.evidence import Evidence
from rawdenoise_gui.learn.finetune.simulation import (
    extract_album_pairs,
    list_closeups,
    simulate_album_pair,
    simulate_dark_pair,
)
from rawdenoise_gui.learn.finetune.validator import ValidationResult, Validator, correct_pairs
from rawdenoise_gui.learn.pairs.batches import BatchSampler
from rawdenoise_gui.learn.pairs.pair import Pair
from rawdenoise_gui.noise.calibration import Calibration, choose_calibration, merge_calibrations
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress

MIN_CROP_SIZE = 120  # pixels


class TrainingSetup(NamedTuple):
    calibrations: list[Calibration]
    sampler: BatchSampler
    validator: Validator  # its pairs are corrected with `calibrations`
    profile: NoiseProfile  # typical of the evidence
    base: ValidationResult  # of the base model as it is
    calibrated: ValidationResult  # of its network with `calibrations`


def prepare_training(
    evidence: Evidence, denoiser: Denoiser, earlier: list[Calibration], progress: Progress
) -> TrainingSetup:
    """`denoiser` runs the base model without its `earlier` calibrations, to which those of `evidence` are added.

    The new calibrations are dropped if they lower the score. An ISO is scored on its real pairs if it has a clean
    frame, and otherwise on simulated ones too.
    """
    pairs = [
        replace(pair, profile=denoiser.choose_profile(pair.noisy, pair.profile))
        for pair in evidence.pairs + evidence.darks
    ]
    measured, pairs = calibrate_pairs(pairs, progress.subrange(0, 0.4))
    calibrations = merge_calibrations([*measured, *map(calibrate_album, evidence.albums), *earlier])
    album_calibrations, extracted = [], []
    for album, step in zip(evidence.albums, progress.subrange(0.4, 0.9).split(len(evidence.albums)), strict=True):
        calibration = choose_calibration(calibrations, album.photos[0].sensor)
        assert calibration
        album_calibrations.append(calibration)
        extracted.append(extract_album_pairs(album, calibration, denoiser, step))

    layout = denoiser.choose_layout(evidence.frames[0])
    size = round_up(MIN_CROP_SIZE, denoiser.networks[layout.name].multiple)
    scenes = [scene for each in extracted for scene in each.training_scenes]
    residuals = [pair for each in extracted for pair in each.residuals]

    def create_sampler(corrected: list[Pair]) -> BatchSampler:
        with lock_device(denoiser.device):
            return BatchSampler(corrected + scenes, layout, size, denoiser.device, residuals=residuals)

    sampler, scored = create_sampler(pairs := correct_pairs(pairs, calibrations)), []
    scored_isos = {pair.noisy.metadata.iso for pair in evidence.pairs if not pair.burst_size}
    for album, calibration, each in zip(evidence.albums, album_calibrations, extracted, strict=True):
        if album.iso not in scored_isos:
            noise = sampler.get_noise(each.validation_scenes[0])
            scored += [simulate_album_pair(album, each.validation_scenes, calibration, noise), *list_closeups(album)]
    scored_isos |= {pair.noisy.metadata.iso for pair in evidence.pairs} | {album.iso for album in evidence.albums}
    darks = {dark.noisy.metadata.iso: dark for dark in sampler.darks if dark.noisy.metadata.iso not in scored_isos}
    scored += map(simulate_dark_pair, darks.values())

    progress.report(0.9)
    validator = Validator(pairs + correct_pairs(scored, calibrations))
    base, calibrated = validator.validate(denoiser, earlier), validator.validate(denoiser)
    if calibrated.score <= base.score:
        calibrations, calibrated, pairs = earlier, base, correct_pairs(pairs, earlier)
        sampler, validator = create_sampler(pairs), Validator(pairs + correct_pairs(scored, earlier))
    return TrainingSetup(
        calibrations, sampler, validator, [*sampler.pairs, *residuals, *pairs][0].profile, base, calibrated
    )
