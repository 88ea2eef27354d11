"""Saving a frame as a DNG, or developed as a TIFF, JPEG or PNG."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.batch.image_writers import IMAGE_WRITERS
from rawdenoise_gui.batch.naming import SUFFIXES as SUFFIXES
from rawdenoise_gui.failures import require_space
from rawdenoise_gui.isp.demosaic import bin_frame
from rawdenoise_gui.isp.develop import DevelopSettings, apply_orientation, correct_pixel_aspect, develop, develop_region
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import Frame
from rawdenoise_gui.raw.metadata import copy_metadata
from rawdenoise_gui.raw.privacy import strip_metadata
from rawdenoise_gui.settings import Settings

_PREVIEW_SIZE = 1280


def export_frame(
    frame: Frame,
    path: Path,
    settings: Settings,
    provenance: dict[str, str],
    develop_settings: DevelopSettings,
    progress: Progress,
    sources: Sequence[os.stat_result] = (),
    overwrite: bool = False,
) -> tuple[str, ...]:
    """Write `path` atomically, no more readable than `sources`, and return warnings.

    Raises FileExistsError if `path` exists, unless `overwrite`. A DNG ignores `develop_settings`.
    """
    warnings: list[str] = []
    frame = strip_metadata(frame, location=settings.strip_location, serials=settings.strip_serials)
    with atomic_path(path, overwrite, sources) as partial:
        try:
            if settings.is_dng:
                preview = _render_preview(frame)
                write_dng(frame, partial, preview=preview, provenance=provenance, compress=settings.compress)
            else:
                bits, write = IMAGE_WRITERS[settings.format]
                image = render_image(frame, develop_settings, bits, progress.subrange(0, 0.7))
                is_srgb = settings.format != "tiff" or settings.tiff_colour_space == "srgb"
                write(
                    partial,
                    image,
                    settings,
                    lambda: warnings.extend(copy_metadata(frame, partial, provenance, is_srgb)),
                )
        except Exception:
            require_space(path.parent)  # each library reports a full disk with a different exception
            raise
        progress.report(1)
    return tuple(warnings)


def render_image(frame: Frame, develop_settings: DevelopSettings, bits: int, progress: Progress) -> np.ndarray:
    """Return the developed, cropped and oriented image as (height, width, 3) sRGB with `bits` (8 or 16) a sample."""
    image = develop_region(frame, frame.crop or frame.bounds, develop_settings, progress, bits)
    return apply_orientation(correct_pixel_aspect(image, frame.pixel_aspect), frame.orientation)


def _render_preview(frame: Frame) -> np.ndarray:
    linear = bin_frame(frame.extract_region(frame.crop or frame.bounds), _PREVIEW_SIZE)
    return correct_pixel_aspect(develop(linear, frame, DevelopSettings()), frame.pixel_aspect)
