"""Writing a frame as a DNG."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rawdenoise_gui import __version__
from rawdenoise_gui.raw.exif import get_description_tags
from rawdenoise_gui.raw.frame import Frame, FrameKind, format_camera_name
from rawdenoise_gui.raw.lens_warp import build_warp_tags
from rawdenoise_gui.raw.metadata import get_packed_exif
from rawdenoise_gui.raw.previews import write_preview, write_thumbnail
from rawdenoise_gui.raw.raw_data import get_storage_scale, write_raw_data
from rawdenoise_gui.raw.sensor import D65, XYZ_TO_SRGB, is_valid_neutral
from rawdenoise_gui.raw.tags import CFA_PATTERN, D65_ILLUMINANT, EXTRA_CAMERA_PROFILES, PLANE_COLOURS, Photometric, Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, TiffWriter, make_field, make_fields
from rawdenoise_gui.raw.xmp import set_provenance

# darktable merges green with magenta, and tells four colours apart only under these names. The matrix defines them.
_FOUR_COLOURS = "RGBY"
_OPCODE_LISTS = {Tag.OpcodeList1, Tag.OpcodeList2, Tag.OpcodeList3}
_FIRST_TAG_OF_DNG_1_6 = 52525


def write_dng(
    frame: Frame, path: Path, *, preview: np.ndarray | None, provenance: dict[str, str], compress: bool = True
) -> None:
    """Write `frame` to `path`, not atomically. `preview` is (height, width, 3) uint8 sRGB, unrotated."""
    exif = get_packed_exif(frame)
    raw_tags = frame.passthrough.raw_tags | build_warp_tags(frame)
    frame = replace(frame, passthrough=replace(frame.passthrough, raw_tags=raw_tags))
    with path.open("wb") as file:
        # Maker notes hold offsets into the file, so they stay where exiv2 put them: at its start.
        writer = TiffWriter(file, exif)
        main = get_description_tags(exif) | _build_main_tags(frame)
        main[Tag.XMLPacket] = make_field(FieldType.BYTE, set_provenance(frame.passthrough.xmp, provenance))
        if frame.passthrough.profiles:
            main[EXTRA_CAMERA_PROFILES] = make_field(FieldType.LONG, [*map(writer.add, frame.passthrough.profiles)])
        previews = []
        if preview is not None:
            main |= write_thumbnail(writer, preview)
            previews.append(writer.add_directory(write_preview(writer, preview) | frame.passthrough.preview_tags))
        image = _build_image_tags(frame) | write_raw_data(writer, frame, compress)
        if provenance:
            image[Tag.NoiseReductionApplied] = make_field(FieldType.RATIONAL, 1)
        if previews:
            main[Tag.SubIFDs] = make_field(FieldType.LONG, [writer.add_directory(image), *previews])
        writer.finish(main if previews else main | image)


def encode_minimal_dng(frame: Frame) -> bytes:
    """Encode only uncompressed 16-bit pixels and their levels, for LibRaw to demosaic in memory."""
    minimal = Frame(frame.pixels, frame.pattern, frame.colours, frame.black, frame.white, np.ones(len(frame.colours)))
    writer = TiffWriter(file := io.BytesIO())
    tags = _build_main_tags(minimal) | _build_image_tags(minimal)
    writer.finish(tags | write_raw_data(writer, minimal, compress=False))
    return file.getvalue()


def _build_main_tags(frame: Frame) -> Directory:
    metadata, passthrough = frame.metadata, frame.passthrough
    camera = format_camera_name(metadata.make.partition(" ")[0], metadata.model)
    max_tag = max([0, *passthrough.main_tags, *passthrough.raw_tags])
    backward_version = 4 if passthrough.float_scale else 3 if _OPCODE_LISTS & passthrough.raw_tags.keys() else 1
    tags: Directory = {
        Tag.DNGVersion: make_field(FieldType.BYTE, (1, 6 if max_tag >= _FIRST_TAG_OF_DNG_1_6 else 4, 0, 0)),
        Tag.DNGBackwardVersion: make_field(FieldType.BYTE, (1, backward_version, 0, 0)),
        Tag.UniqueCameraModel: make_field(FieldType.ASCII, camera.strip() or "Unknown camera"),
        Tag.Software: make_field(FieldType.ASCII, f"RawDenoise {__version__}"),
        Tag.Orientation: make_field(FieldType.SHORT, frame.orientation),
        Tag.BaselineExposure: make_field(FieldType.SRATIONAL, frame.baseline_exposure),
    }
    return tags | _build_colour_tags(frame) | passthrough.main_tags


def _build_colour_tags(frame: Frame) -> Directory:
    colour_count, passthrough = len(frame.colours), frame.passthrough
    tags: Directory = {}
    if colour_count > 1 and Tag.ColorMatrix1 not in passthrough.main_tags:
        # A DNG must have a matrix. Without one from the camera, readers take its colours for sRGB's.
        matrix = np.resize(XYZ_TO_SRGB, (colour_count, 3)) if frame.xyz_to_camera is None else frame.xyz_to_camera
        if colour_count == 4 and is_valid_neutral(matrix @ D65, colour_count):
            # darktable reads no neutral of four colours and balances by the matrix alone, so the matrix gets the
            # balance. The calibration undoes that for every other reader.
            balance = frame.neutral / (matrix @ D65)
            matrix = balance[:, None] * matrix
            tags[Tag.CameraCalibration1] = make_field(FieldType.SRATIONAL, np.diag(1 / balance))
        tags[Tag.ColorMatrix1] = make_field(FieldType.SRATIONAL, matrix)
        tags[Tag.CalibrationIlluminant1] = make_field(FieldType.SHORT, D65_ILLUMINANT)
    if colour_count > 1 and passthrough.has_neutral and Tag.AsShotWhiteXY not in passthrough.main_tags:
        tags[Tag.AsShotNeutral] = make_field(FieldType.RATIONAL, frame.neutral)
    return tags


def _build_image_tags(frame: Frame) -> Directory:
    scale, margins = get_storage_scale(frame), frame.passthrough.margins
    top, left = (len(margins.top), margins.left.shape[1]) if margins else (0, 0)
    height, width, samples = np.atleast_3d(frame.pixels).shape
    crop, aspect = frame.crop or frame.bounds, frame.pixel_aspect
    is_mosaic = frame.kind is FrameKind.MOSAIC
    black = np.broadcast_to(np.atleast_3d(frame.black), (*frame.black.shape[:2], samples)) * scale
    shorts: dict[Tag, ArrayLike] = {Tag.BlackLevelRepeatDim: black.shape[:2]}
    shorts[Tag.PhotometricInterpretation] = Photometric.CFA if is_mosaic else Photometric.LINEAR_RAW
    longs = {Tag.NewSubfileType: 0, Tag.ActiveArea: (top, left, top + height, left + width)}
    longs |= {Tag.DefaultCropOrigin: (crop.left, crop.top), Tag.DefaultCropSize: (crop.width, crop.height)}
    longs |= {Tag.BlackLevel: np.rint(black), Tag.WhiteLevel: [round(frame.white * scale)] * samples}
    tags = make_fields(FieldType.LONG, longs)
    tags[Tag.DefaultScale] = make_field(FieldType.RATIONAL, (max(aspect, 1), max(1 / aspect, 1)))
    if frame.passthrough.float_scale:
        tags[Tag.BlackLevel] = make_field(FieldType.RATIONAL, black)
    if is_mosaic:
        names = _FOUR_COLOURS if len(frame.colours) == 4 else frame.colours
        planes = np.array([PLANE_COLOURS.index(name) for name in names])
        shorts |= {Tag.CFARepeatPatternDim: frame.pattern.shape, Tag.CFALayout: 1}
        tags |= make_fields(FieldType.BYTE, {CFA_PATTERN: planes[frame.pattern], Tag.CFAPlaneColor: planes})
    return tags | make_fields(FieldType.SHORT, shorts) | frame.passthrough.raw_tags
