"""Writing a developed image as a TIFF, JPEG or PNG.

exiv2 copies a whole file several times to add metadata. So a TIFF or PNG is first written with one pixel and given its
metadata, and then that pixel is replaced by the image.
"""

import io
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
lazy import tifffile
lazy from imagecodecs import delta_encode, png_encode
lazy from isal import isal_zlib
lazy from PIL import Image

from rawdenoise_gui.isp.colour_spaces import convert_colour_space, create_profile
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.raw.image_files import PNG_HEADER_BYTES, encode_png_chunk, write_with_png_chunk
from rawdenoise_gui.raw.tags import Compression, Tag
from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, make_fields, read_directories
from rawdenoise_gui.settings import Settings

# Takes the path, an upright (height, width, 3) sRGB image, the settings, and a function that adds metadata to the file.
type ImageWriter = Callable[[Path, np.ndarray, Settings, Callable[[], None]], None]

_STRIP_ROWS = 64
_HORIZONTAL_PREDICTOR = 2
_DEFLATE_LEVEL = 1  # higher levels take longer, and save nothing on 16-bit photos
_PNG_SUB_FILTER, _PNG_PIXEL_BYTES = 1, 6
_ZLIB_HEADER, _FINAL_DEFLATE_BLOCK = b"\x78\x01", b"\x03\x00"


def _write_tiff(path: Path, image: np.ndarray, settings: Settings, add_metadata: Callable[[], None]) -> None:
    profile = create_profile(settings.tiff_colour_space)
    tifffile.imwrite(path, image[:1, :1], photometric="rgb", iccprofile=profile, metadata=None)
    add_metadata()

    def encode_strip(top: int) -> memoryview:
        strip = _extract_strip(image, top)
        convert_colour_space(strip, settings.tiff_colour_space)
        if settings.tiff_compress:
            return memoryview(isal_zlib.compress(delta_encode(strip, axis=1).data, _DEFLATE_LEVEL))
        return strip.data

    start, strips = path.read_bytes(), map_parts(encode_strip, range(0, len(image), _STRIP_ROWS))
    shorts = {Tag.Compression: Compression.DEFLATE, Tag.Predictor: _HORIZONTAL_PREDICTOR}
    with path.open("wb") as file:
        writer = TiffWriter(file, start)
        longs = {Tag.ImageLength: [len(image)], Tag.ImageWidth: [image.shape[1]], Tag.RowsPerStrip: [_STRIP_ROWS]}
        longs |= {Tag.StripOffsets: [*map(writer.add, strips)], Tag.StripByteCounts: [each.nbytes for each in strips]}
        directory = read_directories(io.BytesIO(start))[0] | make_fields(FieldType.LONG, longs)
        writer.finish(directory | make_fields(FieldType.SHORT, shorts if settings.tiff_compress else {}))


def _write_jpeg(path: Path, image: np.ndarray, settings: Settings, add_metadata: Callable[[], None]) -> None:
    pil_image = Image.fromarray(np.ascontiguousarray(image))
    if settings.jpeg_size:
        pil_image.thumbnail((settings.jpeg_size, settings.jpeg_size), Image.Resampling.LANCZOS)
    pil_image.save(path, "JPEG", quality=settings.jpeg_quality, subsampling=0, icc_profile=create_profile("srgb"))
    add_metadata()


def _write_png(path: Path, image: np.ndarray, settings: Settings, add_metadata: Callable[[], None]) -> None:
    # Pillow writes no 16-bit colour and imagecodecs no profile, so the iCCP chunk is inserted here.
    pixel = memoryview(png_encode(image[:1, :1].copy()))
    write_with_png_chunk(path, pixel, b"iCCP", b"sRGB\0\0" + zlib.compress(create_profile("srgb")))
    add_metadata()
    small, metadata_end = path.read_bytes(), PNG_HEADER_BYTES
    while small[metadata_end + 4 : metadata_end + 8] != b"IDAT":
        metadata_end += 12 + int.from_bytes(small[metadata_end : metadata_end + 4])
    header = encode_png_chunk(b"IHDR", struct.pack(">IIBB3x", image.shape[1], len(image), 16, 2))  # 16-bit RGB
    with path.open("wb") as file:
        file.writelines([small[: PNG_HEADER_BYTES - len(header)], header, small[PNG_HEADER_BYTES:metadata_end]])
        file.writelines([*_encode_png_pixels(image), encode_png_chunk(b"IEND", b"")])


def _encode_png_pixels(image: np.ndarray) -> list[bytes]:
    """Return the IDAT chunks: one zlib stream, whose strips are compressed in parallel. libpng would use one core."""

    def encode_strip(top: int) -> tuple[bytes, int, int]:
        strip = _extract_strip(image, top)
        rows = strip.astype(">u2").view(np.uint8).reshape(len(strip), -1)
        filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        filtered[:, 0], filtered[:, 1 : 1 + _PNG_PIXEL_BYTES] = _PNG_SUB_FILTER, rows[:, :_PNG_PIXEL_BYTES]
        np.subtract(rows[:, _PNG_PIXEL_BYTES:], rows[:, :-_PNG_PIXEL_BYTES], out=filtered[:, 1 + _PNG_PIXEL_BYTES :])
        compressor = isal_zlib.compressobj(_DEFLATE_LEVEL, wbits=-isal_zlib.MAX_WBITS)
        blocks = compressor.compress(filtered.data) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
        return encode_png_chunk(b"IDAT", blocks), isal_zlib.adler32(filtered.data), filtered.size

    chunks, checksum = [encode_png_chunk(b"IDAT", _ZLIB_HEADER)], zlib.adler32(b"")
    for chunk, strip_checksum, length in map_parts(encode_strip, range(0, len(image), _STRIP_ROWS)):
        chunks.append(chunk)
        checksum = zlib.adler32_combine(checksum, strip_checksum, length)
    return [*chunks, encode_png_chunk(b"IDAT", _FINAL_DEFLATE_BLOCK + checksum.to_bytes(4))]


def _extract_strip(image: np.ndarray, top: int) -> np.ndarray:
    """Return contiguous rows from `top`. A rotated image is copied by whole pixels, which nearly halves the time."""
    pixels = image[top : top + _STRIP_ROWS].view(f"V{3 * image.itemsize}")
    return np.ascontiguousarray(pixels).view(image.dtype)


IMAGE_WRITERS: dict[str, tuple[int, ImageWriter]] = {  # by format: the bits of a sample, and the writer
    "tiff": (16, _write_tiff),
    "jpeg": (8, _write_jpeg),
    "png": (16, _write_png),
}
