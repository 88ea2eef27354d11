"""Reading any RAW file as a frame."""

import io
from dataclasses import replace
from pathlib import Path

import rawpy

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import require_regular_file
from rawdenoise_gui.raw import container
from rawdenoise_gui.raw.bad_pixels import find_marked_pixels, repair_bad_pixels
from rawdenoise_gui.raw.clipping import estimate_clipping_level, extend_highlights
from rawdenoise_gui.raw.damage import find_byte_runs, has_erased_jpeg_data, has_erased_pixels
from rawdenoise_gui.raw.dng_source import build_dng_frame, read_float_pixels
from rawdenoise_gui.raw.dual_iso import is_dual_iso
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame, FrameKind
from rawdenoise_gui.raw.libraw import get_camera_name, open_raw
from rawdenoise_gui.raw.metadata import attach_metadata
from rawdenoise_gui.raw.native_source import build_native_frame, is_diagonal
from rawdenoise_gui.raw.tags import FLOAT_SAMPLES, Photometric, Tag
from rawdenoise_gui.raw.tiff import Directory, get_integer, read_directories

_DAMAGED_MESSAGE = "the image data is damaged; copy the file from the card again"
_UNSUPPORTED_MESSAGE = "not a RAW file with a decodable image; if the camera is new, try Adobe DNG Converter first"
_DUAL_ISO_MESSAGE = "this is a dual ISO photo, whose rows alternate between two gains; merge them with cr2hdr first"
_MULTI_FRAME_WARNING = (
    "the file holds several frames (pixel shift, dual pixel or a burst), and the result only the first: keep the source"
)
_ZERO_TAIL_LENGTH = 4096  # bytes


def read_frame(path: Path) -> Frame:
    """Raises `UserError` with the cause if the file cannot be read. Safe to call on several threads."""
    try:
        require_regular_file(path)
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from error
    directories = read_directories(io.BytesIO(data))
    container.check_container(data, directories)
    main, image = directories[0] if directories else {}, container.find_raw_directory(directories)
    runs = find_byte_runs(data)
    if has_erased_jpeg_data(data, image, runs):
        raise UserError(_DAMAGED_MESSAGE)
    try:
        frame = _decode_frame(data, main, image)
    except (rawpy.LibRawFileUnsupportedError, rawpy.LibRawNotImplementedError) as error:
        raise UserError(_UNSUPPORTED_MESSAGE) from error
    except rawpy.LibRawIOError as error:
        raise UserError(container.TRUNCATED_MESSAGE) from error
    except (rawpy.LibRawTooBigError, rawpy.LibRawUnsufficientMemoryError, MemoryError) as error:
        raise UserError("the image is too large for this computer's memory") from error
    except (rawpy.LibRawError, ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
        raise UserError(_DAMAGED_MESSAGE) from error
    _check_pixels(frame, data)
    if has_erased_pixels(data, image, runs, frame):
        raise UserError(_DAMAGED_MESSAGE)
    if data.startswith(container.RW2_MAGIC) and frame.kind is not FrameKind.LINEAR:  # it stores bad pixels as 0
        repair_bad_pixels(frame.pixels, frame.pattern, find_marked_pixels(frame.pixels, 0))
    if container.count_raw_images(directories) > 1 if Tag.DNGVersion in main else _has_second_frame(data):
        frame = replace(frame, warnings=(*frame.warnings, _MULTI_FRAME_WARNING))
    if frame.kind is not FrameKind.LINEAR and frame.passthrough.float_scale is None:
        level = estimate_clipping_level(frame.pixels, frame.pattern, frame.black.max(), frame.white)
        if level < frame.white:
            extend_highlights(frame, level)
    return attach_metadata(frame, data, path, main)


def _decode_frame(data: bytes, main: Directory, image: Directory) -> Frame:
    is_dng = Tag.DNGVersion in main
    if is_dng and get_integer(image, Tag.SampleFormat) == FLOAT_SAMPLES:
        return build_dng_frame(read_float_pixels(data, image), data, main, image)
    with open_raw(container.hide_invalid_pointers(data, main)) as raw:
        container.check_size(raw.sizes.height, raw.sizes.width)
        raw.unpack()
        # LibRaw takes the grey TIFF of a telescope's or a microscope's camera for a Bayer mosaic.
        is_grey = Tag.Make not in main and get_integer(image, Tag.PhotometricInterpretation) == Photometric.GREY
        if (is_dng or is_grey) and not is_diagonal(raw):
            return build_dng_frame(raw.raw_image, data, main, image)
        return replace(build_native_frame(raw, image), metadata=_get_libraw_metadata(raw))


def _has_second_frame(data: bytes) -> bool:
    """rawpy gives no frame count, but rejects a request for a missing frame before it decodes anything."""
    try:
        with rawpy.imread(io.BytesIO(data), shot_select=1) as raw:
            raw.unpack()
    except rawpy.LibRawError:
        return False
    return True


def _get_libraw_metadata(raw: rawpy.RawPy) -> CaptureMetadata:
    """The fallback for formats whose metadata exiv2 cannot read."""
    other = raw.other
    return CaptureMetadata(
        *get_camera_name(raw),
        lens=raw.lens.model,
        iso=round(other.iso_speed) or None,
        seconds=other.shutter_speed or None,
        aperture=other.aperture or None,
        taken=f"{other.timestamp:%Y:%m:%d %H:%M:%S}" if other.timestamp.year > 1970 else "",
    )


def _check_pixels(frame: Frame, data: bytes) -> None:
    if not frame.black.max() < frame.white:
        raise UserError(f"the file is damaged: black level {frame.black.max():g}, white level {frame.white:g}")
    # A failed copy can leave a file of full length that ends in zeros, which no sensor with a pedestal records.
    end = container.find_image_range(io.BytesIO(data))[1] or len(data)
    if frame.black.min() > 0 and not frame.pixels[-1].any() and data.endswith(bytes(_ZERO_TAIL_LENGTH), 0, end):
        raise UserError(container.TRUNCATED_MESSAGE)
    if is_dual_iso(frame):
        raise UserError(_DUAL_ISO_MESSAGE)
