"""Building a frame from a DNG's own tags: LibRaw shifts odd margins, and then permutes the black levels."""

import io
import logging
import struct
from dataclasses import replace

import numpy as np
lazy import tifffile

from rawdenoise_gui.raw import opcodes
from rawdenoise_gui.raw.bad_pixels import find_bad_pixels, repair_bad_pixels
from rawdenoise_gui.raw.frame import Frame, FrameKind, PassthroughMetadata, Region, find_smallest_cell
from rawdenoise_gui.raw.sensor import NO_MOSAIC, choose_neutral, clip_crop, is_valid_neutral, split_sensor
from rawdenoise_gui.raw.tags import CFA_PATTERN, EXTRA_CAMERA_PROFILES, PLANE_COLOURS, Compression, Photometric, Tag
from rawdenoise_gui.raw.tiff import (
    Directory,
    FieldType,
    TiffWriter,
    get_integer,
    get_numbers,
    make_field,
    read_directories,
)

# Tags that remain valid for the denoised image. Levels, digests, noise profiles and previews' tags do not.
_MAIN_TAGS = (
    *(50708, 50709, 50735, 50736, 50740, 50741, 50827),  # camera, lens, private maker notes, original file name
    *(*range(50721, 50730), 50778, 50779, 50879, 50964, 50965, *range(52529, 52539)),  # colour, up to 3 illuminants
    *(50731, 50732, 50734, 50739, 51109, 51110),  # baselines and the rendering of shadows
    *(*range(50831, 50835), 50931, 50932, 50934, *range(50936, 50943), 50981, 50982, 51107, 51108),  # the profile
    *(52543, 52544, 52551, 52552),  # its tables and dynamic range
    *(51043, 51044, 51058, 51081, 51105, 51089, 51090, 51091),  # CinemaDNG's reel; a proxy's original size
)
# Scale, crops, sharpness hints, and Apple's map of local tone.
_RAW_TAGS = (Tag.DefaultScale, 50733, 50737, 50738, 50780, 51125, 52525)
_MAX_PROFILE_COUNT = 32
_MAX_FLOAT_VALUE = 1e12  # of floating-point values: far above any image's, and safe to scale and square
_DAYLIGHT_ILLUMINANTS = (21, 1, 20, 22, 23, 4, 9, 10, 11)  # EXIF's light sources, from the nearest to D65

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it would print warnings to stderr


def read_float_pixels(data: bytes, image: Directory) -> np.ndarray:
    """Decode the whole sensor as float32. LibRaw would round it to 14 bits, which loses an HDR merge's shadows."""
    offsets = tuple(get_numbers(image, Tag.TileOffsets, get_numbers(image, Tag.StripOffsets)))
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        pages = [page for top in tiff.pages for page in (top, *(top.aspage().pages or ()))]
        page = {page.dataoffsets: page for page in pages}[offsets].aspage()
        sensor = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
    return np.nan_to_num(sensor.astype(np.float32, copy=False), copy=False).clip(-_MAX_FLOAT_VALUE, _MAX_FLOAT_VALUE)


def _read_extra_profiles(data: bytes, main: Directory) -> tuple[bytes, ...]:
    """Re-encode each profile, which is an embedded TIFF of no stated length."""
    profiles = []
    for start in get_numbers(main, EXTRA_CAMERA_PROFILES)[:_MAX_PROFILE_COUNT]:
        for directory in read_directories(io.BytesIO(data[int(start) :]))[:1]:
            TiffWriter(file := io.BytesIO(), b"IIRC\0\0\0\0").finish(directory)
            profiles.append(file.getvalue())
    return tuple(profiles)


def build_dng_frame(sensor: np.ndarray, data: bytes, main: Directory, image: Directory) -> Frame:
    """`sensor` is the decoded, linearised `image` of the file `data`. Raises `ValueError` if tags contradict it."""
    samples = get_integer(image, Tag.SamplesPerPixel, 1)
    is_mosaic = get_integer(image, Tag.PhotometricInterpretation) == Photometric.CFA
    if sensor.ndim == 3:
        sensor = sensor[..., 0] if is_mosaic or samples == 1 else sensor[..., :samples]
    sensor = sensor[: get_integer(image, Tag.ImageLength), : get_integer(image, Tag.ImageWidth)]
    top, left, bottom, right = map(int, get_numbers(image, Tag.ActiveArea, (0, 0, *sensor.shape[:2])))
    pixels, margins = split_sensor(sensor, Region(top, left, bottom - top, right - left))
    if not pixels.size or samples > 4:
        raise ValueError(f"expected pixels of 1 to 4 samples, got shape {pixels.shape} with {samples} samples")
    pattern, colours = _read_pattern(image) if is_mosaic else (NO_MOSAIC, {1: "W", 3: "RGB"}.get(samples, "GMCY"))
    matrix = _read_colour_matrix(main, len(colours))
    as_shot = _read_neutral(main, matrix)
    scale, whites = get_numbers(image, Tag.DefaultScale, (1, 1)), _read_white_levels(image, sensor)
    exposure = get_numbers(main, Tag.BaselineExposure, 0)[0]
    orientation = get_integer(main, Tag.Orientation, 1)
    frame = Frame(
        pixels,
        pattern,
        colours,
        _read_black_levels(image, samples, pixels.ndim),
        float(whites.max()),
        choose_neutral(as_shot, matrix, len(colours)),
        matrix,
        crop=_read_crop(image, *pixels.shape[:2]),
        orientation=orientation if 1 <= orientation <= 8 else 1,
        baseline_exposure=float(exposure) if abs(exposure) < 30 else 0.0,
        pixel_aspect=float(scale[0] / scale[-1]) if 0 < scale[-1] / 8 < scale[0] < 8 * scale[-1] else 1.0,
        passthrough=PassthroughMetadata(
            main_tags={tag: main[tag] for tag in _MAIN_TAGS if tag in main},
            raw_tags={tag: image[tag] for tag in _RAW_TAGS if tag in image},
            profiles=_read_extra_profiles(data, main),
            margins=margins,
            has_neutral=is_valid_neutral(as_shot, len(colours)),
        ),
    )
    frame = _apply_opcode_list_1(frame, image, sensor, Region(top, left, *pixels.shape[:2]))
    frame = _attach_opcodes(_equalise_levels(frame, image, whites), image)
    return _scale_float_frame(frame) if sensor.dtype.kind == "f" else frame


def _read_pattern(image: Directory) -> tuple[np.ndarray, str]:
    shape = get_numbers(image, Tag.CFARepeatPatternDim, (2, 2)).astype(int)
    codes = get_numbers(image, CFA_PATTERN).astype(int).reshape(shape)
    planes = get_numbers(image, Tag.CFAPlaneColor, (0, 1, 2)).astype(int).tolist()
    pattern = np.array([[planes.index(code) for code in row] for row in codes], np.uint8)
    return find_smallest_cell(pattern), "".join(PLANE_COLOURS[plane] for plane in planes)


def _read_black_levels(image: Directory, samples: int, dimensions: int) -> np.ndarray:
    rows, columns = get_numbers(image, Tag.BlackLevelRepeatDim, (1, 1)).astype(int).clip(1, 256)
    black = np.resize(get_numbers(image, Tag.BlackLevel, 0), (rows, columns, samples)).astype(np.float32)
    if _is_lossy(image):
        black[:] = 0
    return find_smallest_cell(black if dimensions == 3 else black[..., 0])


def _is_lossy(image: Directory) -> bool:
    """LibRaw decodes such a file's 8 bits to 16, through the curve in its opcodes."""
    return get_integer(image, Tag.Compression) == Compression.LOSSY_JPEG


def _read_white_levels(image: Directory, sensor: np.ndarray) -> np.ndarray:
    if sensor.dtype.kind == "f":
        return get_numbers(image, Tag.WhiteLevel, 1)
    if _is_lossy(image):
        return np.array([65535.0])
    largest = get_numbers(image, Tag.LinearizationTable, 2 ** min(get_integer(image, Tag.BitsPerSample), 16) - 1).max()
    return np.minimum(get_numbers(image, Tag.WhiteLevel, largest), 65535)


def _equalise_levels(frame: Frame, image: Directory, whites: np.ndarray) -> Frame:
    """Apply per-row and per-column black levels, and per-colour `whites`, to the pixels."""
    by_row, by_column = get_numbers(image, Tag.BlackLevelDeltaV, 0), get_numbers(image, Tag.BlackLevelDeltaH, 0)
    has_unequal_whites = frame.kind is FrameKind.LINEAR and np.ptp(whites) > 0
    if not (by_row.any() or by_column.any() or has_unequal_whites):
        return frame
    pixels = frame.pixels.astype(np.float32)
    planes = np.atleast_3d(pixels)
    clipped = planes >= whites[: planes.shape[2]]
    planes -= (by_row - by_row.mean())[:, None, None].astype(np.float32)
    planes -= (by_column - by_column.mean())[:, None].astype(np.float32)
    black = frame.black + np.float32(by_row.mean() + by_column.mean())
    if has_unequal_whites:
        scale = (frame.white / whites).astype(np.float32)
        pixels *= scale
        black = black * scale
    planes[clipped] = frame.white
    return replace(frame, pixels=pixels, black=black)


def _scale_float_frame(frame: Frame) -> Frame:
    """Scale floating-point values to a 16-bit range by a power of two, which is lossless."""
    scale = 2.0 ** max(16 - int(np.ceil(np.log2(max(frame.white, 1)))), 0)
    np.multiply(frame.pixels, scale, out=frame.pixels)
    for strip in frame.passthrough.margins or ():
        strip *= scale
    passthrough = replace(frame.passthrough, float_scale=scale)
    return replace(frame, black=frame.black * np.float32(scale), white=frame.white * scale, passthrough=passthrough)


def _read_crop(image: Directory, height: int, width: int) -> Region | None:
    left, top = map(round, get_numbers(image, Tag.DefaultCropOrigin, (0, 0)))
    columns, rows = map(round, get_numbers(image, Tag.DefaultCropSize, (width, height)))
    return clip_crop(Region(top, left, rows, columns), height, width)


def _read_colour_matrix(main: Directory, colour_count: int) -> np.ndarray | None:
    """Return XYZ to camera, (colour_count, 3), for the calibration illuminant that is nearest to daylight."""

    def get_daylight_rank(index: int) -> int:
        illuminant = get_integer(main, Tag.CalibrationIlluminant1 + index)
        return (*_DAYLIGHT_ILLUMINANTS, illuminant).index(illuminant)

    for index in sorted((1, 0), key=get_daylight_rank):
        matrix = get_numbers(main, Tag.ColorMatrix1 + index)
        if matrix.size == 3 * colour_count > 3 and np.linalg.matrix_rank(matrix.reshape(colour_count, 3)) == 3:
            calibration = get_numbers(main, Tag.CameraCalibration1 + index)
            balance = get_numbers(main, Tag.AnalogBalance)
            matrix = matrix.reshape(colour_count, 3)
            if calibration.size == colour_count * colour_count and calibration.any():
                matrix = calibration.reshape(colour_count, colour_count) @ matrix
            return balance[:, None] * matrix if is_valid_neutral(balance, colour_count) else matrix
    return None


def _read_neutral(main: Directory, matrix: np.ndarray | None) -> np.ndarray:
    white = get_numbers(main, Tag.AsShotWhiteXY)
    if Tag.AsShotNeutral not in main and len(white) == 2 and matrix is not None:
        return matrix @ np.array([*white, 1 - white.sum()])
    return get_numbers(main, Tag.AsShotNeutral)


def _apply_opcode_list_1(frame: Frame, image: Directory, sensor: np.ndarray, active: Region) -> Frame:
    """Repair bad pixels in place. The list is not passed on: it acts on the stored values, which change."""
    if Tag.OpcodeList1 not in image:
        return frame
    try:
        parsed = opcodes.parse_opcodes(image[Tag.OpcodeList1].data)
        mask = find_bad_pixels(parsed, sensor, get_numbers(image, Tag.LinearizationTable))
    except struct.error, ValueError:
        return replace(frame, warnings=("the corrections in OpcodeList1 are damaged and were left out",))
    repair_bad_pixels(frame.pixels, frame.pattern, mask[active.slices])
    if {opcode.code for opcode in parsed} - {opcodes.FIX_BAD_PIXELS_LIST, opcodes.FIX_BAD_PIXELS_CONSTANT}:
        return replace(frame, warnings=("corrections of the stored values (OpcodeList1) were left out",))
    return frame


def _attach_opcodes(frame: Frame, image: Directory) -> Frame:
    tags, maps, warnings = dict(frame.passthrough.raw_tags), [], list(frame.warnings)
    height, width = frame.pixels.shape[:2]
    for tag in (Tag.OpcodeList2, Tag.OpcodeList3):
        if tag not in image:
            continue
        try:
            parsed = opcodes.parse_opcodes(image[tag].data)
            gain_opcodes = (opcode for opcode in parsed if opcode.code == opcodes.GAIN_MAP)
            maps += [opcodes.parse_gain_map(opcode, height, width, tag == Tag.OpcodeList3) for opcode in gain_opcodes]
        except struct.error, ValueError:
            warnings.append(f"the lens corrections in {tag.name} are damaged and were left out")
            continue
        if tag == Tag.OpcodeList2 and _is_lossy(image):
            parsed = [opcode for opcode in parsed if opcode.code != opcodes.MAP_POLYNOMIAL]
        if parsed:
            tags[tag] = make_field(FieldType.UNDEFINED, opcodes.pack_opcodes(parsed))
    passthrough = replace(frame.passthrough, raw_tags=tags)
    return replace(frame, gain_maps=tuple(maps), warnings=tuple(warnings), passthrough=passthrough)
