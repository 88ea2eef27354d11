"""Building a frame from a manufacturer's RAW format."""

from dataclasses import replace

import numpy as np
import rawpy

from rawdenoise_gui.raw import libraw
from rawdenoise_gui.raw.cameras import format_unique_model
from rawdenoise_gui.raw.frame import Frame, PassthroughMetadata, find_smallest_cell, repeat_cell
from rawdenoise_gui.raw.lens_warp import PANASONIC_DISTORTION
from rawdenoise_gui.raw.native_colour import read_colour
from rawdenoise_gui.raw.native_geometry import build_rawtherapee_tags, find_active_area, find_crops
from rawdenoise_gui.raw.sensor import NO_MOSAIC, clip_crop, split_sensor
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, make_field

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's `flip`
# Sony's vignetting, chromatic aberration and distortion, and Nikon's, which lie beside the raw data.
_LENS_CORRECTIONS = (0x7031, 0x7032, 0x7034, 0x7035, 0x7036, 0x7037, 0xC7D5)
_REBRANDERS = ("Hasselblad", "Kodak", "Leica", "Samsung", "Yuneec")  # Adobe keeps their names for other makes' bodies
_FUJIFILM_BASE_BIAS = -0.72  # stops: RawExposureBias at DR100


def is_diagonal(raw: rawpy.RawPy) -> bool:
    """Fujifilm's Super CCD, whose size LibRaw gives as rotated by 45°."""
    sizes = raw.sizes
    return (sizes.height > sizes.raw_height or sizes.width > sizes.raw_width) and sizes.width - sizes.height in (0, 1)


def build_native_frame(raw: rawpy.RawPy, image: Directory) -> Frame:
    """`image` is the TIFF directory of the raw data, if there is one."""
    sizes, colour_count, colour = raw.sizes, raw.num_colors, read_colour(raw)
    main_tags = dict(colour.main_tags)
    make, model = libraw.get_normalised_name(raw)
    is_rebranded = libraw.get_camera_name(raw)[0] in _REBRANDERS
    if not is_rebranded and (unique_model := format_unique_model(make, model)):
        main_tags[Tag.UniqueCameraModel] = make_field(FieldType.ASCII, unique_model)
    passthrough = PassthroughMetadata(main_tags=main_tags, has_neutral=colour.has_neutral)
    warnings, crop = colour.warnings, None
    if is_diagonal(raw):
        pixels, pattern, white = _demosaic_diagonal(raw), NO_MOSAIC, 65535.0
        black = np.zeros((1, 1, colour_count), np.float32)
        warnings += ("the sensor's diagonal mosaic was demosaiced before denoising",)
    else:
        sensor, active = raw.raw_image, find_active_area(raw, image)
        if sensor.ndim == 3:
            sensor = sensor[..., :colour_count] if colour_count > 1 else sensor[..., 0]
        pixels, margins = split_sensor(sensor, active)
        pattern, black = _read_pattern_and_black(raw, pixels)
        white = _read_white_level(raw, is_mosaic=pattern.size > 1)
        crop, crop_tags = find_crops(raw, active, is_mosaic=pattern.size > 1)
        lens_tags = {tag: image[tag] for tag in _LENS_CORRECTIONS if tag in image}
        passthrough = replace(
            passthrough,
            raw_tags=lens_tags | crop_tags,
            native_tags=lens_tags | {tag: image[tag] for tag in [PANASONIC_DISTORTION] if tag in image},
            preview_tags=build_rawtherapee_tags(raw, active),
            margins=margins,
        )
    return Frame(
        pixels,
        pattern,
        "W" if colour_count == 1 else raw.color_desc.decode()[:colour_count],
        black,
        white,
        colour.neutral,
        colour.xyz_to_camera,
        crop=crop and clip_crop(crop, *pixels.shape[:2]),
        orientation=_ORIENTATIONS[sizes.flip & 7],
        baseline_exposure=_read_baseline_exposure(raw),
        pixel_aspect=1.0 if is_diagonal(raw) else sizes.pixel_aspect,
        warnings=warnings,
        passthrough=passthrough,
    )


def _read_white_level(raw: rawpy.RawPy, is_mosaic: bool) -> float:
    """Canon records the clipping level for the ISO in use, where LibRaw has one per model, or the bit depth's."""
    white, recorded = raw.white_level, min(raw.camera_white_level_per_channel or [0])
    is_canon = libraw.get_normalised_name(raw)[0] == "Canon"
    return float(recorded if is_canon and is_mosaic and white / 2 < recorded < white else white)


def _read_baseline_exposure(raw: rawpy.RawPy) -> float:
    """Return the stops by which the camera underexposed the sensor to protect highlights."""
    make, shift = libraw.get_normalised_name(raw)[0], libraw.get_exposure_shift(raw)
    if not 0 < abs(shift) < 8:
        return 0.0
    # Canon's shift is the menu index of Highlight Tone Priority, whose Enhanced setting is also one stop.
    return {"Fujifilm": round(_FUJIFILM_BASE_BIAS - shift, 2), "Canon": 1.0, "Nikon": -shift}.get(make, 0.0)


def _read_pattern_and_black(raw: rawpy.RawPy, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    levels = np.array(raw.black_level_per_channel, np.float32)
    if pixels.ndim == 3:
        return NO_MOSAIC, levels[None, None, : raw.num_colors]
    channels = NO_MOSAIC
    if raw.num_colors > 1:
        # `raw_pattern` is too small for the mosaics that repeat after 8 rows.
        size = 6 if np.asarray(raw.raw_pattern).size == 36 else 16
        top, left = raw.sizes.top_margin, raw.sizes.left_margin
        cell = [[raw.raw_color(top + y, left + x) for x in range(size)] for y in range(size)]
        channels = find_smallest_cell(np.array(cell, np.uint8))
    extra = libraw.get_black_pattern(raw)
    shape = tuple(np.lcm(channels.shape, extra.shape))
    black = repeat_cell(levels[channels], shape) + repeat_cell(extra, shape)
    pattern = np.where(channels == 3, 1, channels) if raw.num_colors == 3 else channels  # 3 is the second green
    return find_smallest_cell(pattern), find_smallest_cell(black)


def _demosaic_diagonal(raw: rawpy.RawPy) -> np.ndarray:
    """Return (height, width, 3) camera values on a rectangular grid, which the networks need."""
    return raw.postprocess(
        output_color=rawpy.ColorSpace.raw,
        output_bps=16,
        gamma=(1, 1),
        user_wb=[1.0] * 4,
        user_flip=0,
        no_auto_bright=True,
        adjust_maximum_thr=0,
    ).copy()
