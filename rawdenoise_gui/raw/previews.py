"""The thumbnail and the preview that a DNG shows in file browsers."""

import io

import numpy as np
from PIL import Image

from rawdenoise_gui.raw.tags import Compression, Photometric, Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, TiffWriter, make_field, make_fields

_THUMBNAIL_SIZE = (256, 256)
_SRGB = 2


def write_thumbnail(writer: TiffWriter, preview: np.ndarray) -> Directory:
    image = Image.fromarray(preview)
    image.thumbnail(_THUMBNAIL_SIZE, Image.Resampling.BOX)
    return _write_ifd(writer, image.tobytes(), image.size, Compression.NONE, Photometric.RGB)


def write_preview(writer: TiffWriter, preview: np.ndarray) -> Directory:
    image, encoded = Image.fromarray(preview), io.BytesIO()
    image.save(encoded, "JPEG", quality=88, subsampling="4:2:0")
    return _write_ifd(writer, encoded.getvalue(), image.size, Compression.JPEG, Photometric.YCBCR) | {
        Tag.YCbCrCoefficients: make_field(FieldType.RATIONAL, (0.299, 0.587, 0.114)),
        Tag.YCbCrSubSampling: make_field(FieldType.SHORT, (2, 2)),
        Tag.YCbCrPositioning: make_field(FieldType.SHORT, 1),
        Tag.ReferenceBlackWhite: make_field(FieldType.RATIONAL, (0, 255, 128, 255, 128, 255)),
    }


def _write_ifd(writer: TiffWriter, data: bytes, size: tuple[int, int], compression: int, photometric: int) -> Directory:
    shorts = {Tag.BitsPerSample: (8, 8, 8), Tag.SamplesPerPixel: 3, Tag.PlanarConfiguration: 1}
    shorts |= {Tag.Compression: compression, Tag.PhotometricInterpretation: photometric}
    longs = {Tag.NewSubfileType: 1, Tag.ImageWidth: size[0], Tag.ImageLength: size[1], Tag.PreviewColorSpace: _SRGB}
    longs |= {Tag.RowsPerStrip: size[1], Tag.StripOffsets: writer.add(data), Tag.StripByteCounts: len(data)}
    return make_fields(FieldType.SHORT, shorts) | make_fields(FieldType.LONG, longs)
