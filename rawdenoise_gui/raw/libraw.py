"""Decoding with LibRaw: rawpy, and the few calls of LibRaw's C interface that rawpy leaves out."""

import ctypes
import io
import itertools
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import rawpy
from rawpy import _rawpy

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.frame import Region

_C = ctypes.CDLL(str(Path(rawpy.__file__).with_name("raw_r.dll")) if sys.platform == "win32" else _rawpy.__file__)
_C.libraw_get_iparams.restype = ctypes.c_void_p
_C.libraw_get_imgother.restype = ctypes.c_void_p
_C.libraw_cameraList.restype = ctypes.POINTER(ctypes.c_char_p)
_C.libraw_get_rgb_cam.restype = ctypes.c_float
_POINTER_SIZE = ctypes.sizeof(ctypes.c_void_p)
_PROBE_FILE_SIZE = 786_432  # LibRaw identifies a headerless AVT F-080C file by this size alone
_MAX_STRUCT_SIZE = 1 << 20  # bytes: an upper bound on sizeof(libraw_data_t)
# offsetof(libraw_data_t, ...) in LibRaw 0.22 on 64-bit systems, for members that no function returns.
_INSET_CROPS = 174  # sizes.raw_inset_crops
_NORMALISED_NAME = 388  # idata.normalized_make, then normalized_model
_CANON_CROP = 2052  # makernotes.canon.DefaultCropAbsolute
_EXPOSURE_SHIFT = 4980  # makernotes.common.ExposureCalibrationShift
_WHITE_BALANCE_APPLIED = 192_592  # color.as_shot_wb_applied
_OTHER = 192_680  # other, which follows all of these, so that its address verifies them


def _get_handle(raw: rawpy.RawPy) -> ctypes.c_void_p:
    """Return the `libraw_data_t *` of `raw`, which follows the vtable pointer in both the Cython and the C++ object."""
    instance = ctypes.c_size_t.from_address(id(raw) + object.__basicsize__ + _POINTER_SIZE).value
    return ctypes.c_void_p(instance + _POINTER_SIZE)


@cache
def _verify_layout() -> None:
    """rawpy has no public handle. Compare ours with a public array's address before it is ever dereferenced."""
    with rawpy.imread(io.BytesIO(bytes(_PROBE_FILE_SIZE))) as raw:
        address = (handle := _get_handle(raw)).value or 0
        if (
            not 0 < raw.tone_curve.ctypes.data - address < _MAX_STRUCT_SIZE
            or _C.libraw_get_raw_width(handle) != raw.sizes.raw_width
            or _C.libraw_get_imgother(handle) != address + _OTHER
        ):
            raise UserError(f"rawpy {rawpy.__version__} has an unsupported memory layout; reinstall RawDenoise")


@contextmanager
def open_raw(data: bytes) -> Iterator[rawpy.RawPy]:
    """Identify a file without unpacking it. Arrays taken from the result are invalid after the block."""
    _verify_layout()
    with rawpy.RawPy() as raw:
        # LibRaw would print data errors to stderr. Redirecting that would also hide other threads' messages.
        _C.libraw_set_dataerror_handler(_get_handle(raw), None, None)
        raw.open_buffer(io.BytesIO(data))
        yield raw


def get_camera_name(raw: rawpy.RawPy) -> tuple[str, str]:
    """Return make and model, also of files that have no EXIF."""
    start = _C.libraw_get_iparams(_get_handle(raw))  # char guard[4], make[64], model[64]
    make, model = (ctypes.string_at(start + offset).decode(errors="replace") for offset in (4, 68))
    return make, model


def _read_member(raw: rawpy.RawPy, offset: int, layout: str) -> tuple:
    return struct.unpack(layout, ctypes.string_at((_get_handle(raw).value or 0) + offset, struct.calcsize(layout)))


def get_normalised_name(raw: rawpy.RawPy) -> tuple[str, str]:
    """Return make and model, with regional and rebranded names replaced by the original's."""
    names = _read_member(raw, _NORMALISED_NAME, "64s64s")
    make, model = (name.partition(b"\0")[0].decode(errors="replace") for name in names)
    return make, model


def list_supported_cameras() -> list[str]:
    """Return marketing names, such as "Sony ILCE-7M4 (A7 IV)"."""
    return [name.decode(errors="replace") for name in itertools.takewhile(bool, _C.libraw_cameraList())]


def is_white_balanced(raw: rawpy.RawPy) -> bool:
    """Whether the camera applied the as-shot gains to the data, as in small RAWs and multiple exposures."""
    return bool(_read_member(raw, _WHITE_BALANCE_APPLIED, "i")[0])


def get_exposure_shift(raw: rawpy.RawPy) -> float:
    """Return the manufacturer's exposure bias of the raw data in stops, negative for underexposure, or 0."""
    return _read_member(raw, _EXPOSURE_SHIFT, "f")[0]


def get_camera_crops(raw: rawpy.RawPy) -> tuple[Region | None, Region | None]:
    """Return the camera's full crop and that of its aspect ratio setting, relative to `raw.raw_image`."""
    sensor = Region(0, 0, raw.sizes.raw_height, raw.sizes.raw_width)
    insets = (_read_member(raw, _INSET_CROPS + 8 * index, "4H") for index in range(2))
    crops = [Region(top, left, height, width) for left, top, width, height in insets]
    top, left, bottom, right = _read_member(raw, _CANON_CROP, "4h")
    if left >= 0 and right > left:  # LibRaw's first crop of a Canon already has the aspect ratio
        crops = [Region(top, left, bottom - top + 1, right - left + 1), crops[0]]
    full, aspect = (crop if crop.intersect(sensor) == crop else None for crop in crops)
    return full, aspect


def get_camera_to_srgb(raw: rawpy.RawPy) -> np.ndarray:
    """Return (3, colours), for white-balanced values. The identity if LibRaw has no matrix for the camera."""
    return np.array([[_C.libraw_get_rgb_cam(_get_handle(raw), i, j) for j in range(raw.num_colors)] for i in range(3)])


def get_black_pattern(raw: rawpy.RawPy) -> np.ndarray:
    """Return the cell of offsets, in DN, that `black_level_per_channel` omits for patterns larger than 2×2."""
    curve = raw.tone_curve  # `cblack` follows it: four levels, the pattern's size, the pattern
    levels = np.array((ctypes.c_uint * 4102).from_address(curve.ctypes.data + curve.nbytes))
    rows, columns = map(int, levels[4:6])
    if not 4 < rows * columns <= 4096:
        return np.zeros((1, 1), np.float32)
    pattern = levels[6 : 6 + rows * columns].reshape(rows, columns)
    return (pattern - pattern.min()).astype(np.float32)
