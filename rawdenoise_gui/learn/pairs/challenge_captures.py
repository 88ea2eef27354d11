"""One camera of the challenge as a `CaptureSet`. Its frames are aligned, and their names state the ratios."""

import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.isp.demosaic import normalise_pixels
from rawdenoise_gui.learn.pairs.capture_set import MIN_USABLE_FRACTION, CaptureSet
from rawdenoise_gui.learn.pairs.captures import MIN_SIZE, TOO_SMALL_MESSAGE
from rawdenoise_gui.learn.pairs.challenge import ChallengeCamera, parse_gain
from rawdenoise_gui.learn.pairs.masks import find_usable_blocks, hold_out_tiles
from rawdenoise_gui.learn.pairs.pair import Pair


def load_challenge_captures(camera: ChallengeCamera) -> CaptureSet:
    @cache
    def read_reference(path: Path) -> np.ndarray:
        try:
            return normalise_pixels(camera.read_file(path).frame)
        except UserError as error:
            raise UserError(f"{path.name} {error}") from error

    capture_set = CaptureSet(has_iso=False)
    pairs: list[Pair] = []
    for paths in camera.pairs:
        try:
            (frame, profile), reference = camera.read_noisy_frame(paths.noisy), read_reference(paths.clean)
            if len(shapes := {reference.shape, frame.pixels.shape, *(p.noisy.pixels.shape for p in pairs[:1])}) > 1:
                raise UserError(f"its size differs from its clean frame's or the other pairs': {sorted(shapes)}")
            if min(reference.shape) < MIN_SIZE:
                raise UserError(TOO_SMALL_MESSAGE)
            pair = Pair(frame, profile, reference, parse_gain(paths), path=paths.noisy)
            pair = replace(pair, mask=find_usable_blocks(pair, frame.bounds))
            if pair.mask.mean() < MIN_USABLE_FRACTION:
                raise UserError(f"does not match {paths.clean.name} at a gain of {pair.ratio:.3g}")
            pairs.append(pair)
            capture_set.add_finding(paths.noisy, True, f"gain {pair.ratio:.3g}, {pair.mask.mean():.0%} usable")
        except UserError as error:
            capture_set.add_finding(paths.noisy, False, str(error))
    # Several clean files may show one scene, so all pairs hold out the same tiles. The first pairs are scored.
    random.Random(0).shuffle(pairs)
    return replace(capture_set, pairs=hold_out_tiles(pairs, 1))
