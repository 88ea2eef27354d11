"""The immutable value that describes a raw image."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.raw.tiff import Directory


class FrameKind(Enum):
    MOSAIC = auto()  # (height, width) behind a colour filter array
    MONOCHROME = auto()  # (height, width)
    LINEAR = auto()  # (height, width, colours), demosaiced


class Region(NamedTuple):
    """A rectangle of `Frame.pixels`, before any crop or rotation."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def intersect(self, other: Region) -> Region | None:
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom = min(self.top + self.height, other.top + other.height)
        right = min(self.left + self.width, other.left + other.width)
        return Region(top, left, bottom - top, right - left) if bottom > top and right > left else None

    def split_rows(self, rows: int) -> list[Region]:
        """Split into bands of `rows` rows, from top to bottom. The last may have fewer."""
        bottom = self.top + self.height
        return [self._replace(top=top, height=min(rows, bottom - top)) for top in range(self.top, bottom, rows)]


@dataclass(frozen=True)
class CaptureMetadata:
    """What the camera recorded about the exposure. Empty or None where unknown."""

    make: str = ""
    model: str = ""
    serial: str = ""
    lens: str = ""
    iso: int | None = None
    seconds: float | None = None
    aperture: float | None = None
    taken: str = ""  # as in EXIF: "2026:01:10 20:00:00"

    @property
    def shutter(self) -> str:
        if not self.seconds:
            return ""
        return f"1/{1 / self.seconds:.0f} s" if self.seconds < 0.3 else f"{round(self.seconds, 1):g} s"

    @property
    def f_number(self) -> str:
        return f"f/{round(self.aperture, 2 if self.aperture < 1 else 1):g}" if self.aperture else ""


def format_camera_name(make: str, model: str) -> str:
    """Join `make` and `model`, unless `model` already starts with the brand."""
    repeated = model.casefold().startswith(make.casefold().partition(" ")[0])
    return (model if repeated else f"{make} {model}").strip()


class Margins(NamedTuple):
    """The sensor's pixels around the active area. `top` and `bottom` span its full width.

    Values are as stored, in DN. They may be optically black, but also exposed, repeated or zero padding.
    """

    top: np.ndarray
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray


@dataclass(frozen=True, eq=False)
class GainMap:
    """A DNG's correction of lens shading for every `pitch`-th pixel of `area`."""

    area: Region
    pitch: tuple[int, int]
    planes: range  # the colours that it applies to, in a demosaiced frame
    origin: tuple[float, float]  # the row and column of gains[0, 0]
    spacing: tuple[float, float]  # pixels between the map's rows and columns
    gains: np.ndarray  # (rows, columns, planes or 1)
    is_after_demosaicing: bool = False  # from OpcodeList3, where `planes` are colours in any frame


@dataclass(frozen=True, eq=False)
class PassthroughMetadata:
    """The source's metadata that is passed on to the result."""

    exif: bytes = b""  # a TIFF of one pixel with the EXIF, GPS, IPTC and maker notes
    xmp: bytes = b""  # merged with the sidecars
    main_tags: Directory = field(default_factory=dict)  # for the DNG's first directory
    raw_tags: Directory = field(default_factory=dict)  # for the directory of its raw data
    preview_tags: Directory = field(default_factory=dict)  # for the directory of its preview
    native_tags: Directory | None = None  # a manufacturer's format's lens corrections; None for a DNG source
    profiles: tuple[bytes, ...] = ()  # the camera profiles after the first
    margins: Margins | None = None
    has_neutral: bool = True  # False if the camera recorded no white balance
    float_scale: float | None = None  # the factor applied to a floating-point file's values


@dataclass(frozen=True, eq=False)
class Frame:
    """A sensor's image in its own units (DN). Denoising maps a frame to a frame with other `pixels`."""

    # The active area: (height, width) for a mosaic or monochrome, (height, width, colours) if demosaiced.
    # uint16 as read from an integer file, otherwise float32. Never modified.
    pixels: np.ndarray
    # The smallest repeating cell of indices into `colours`, from pixels[0, 0]. [[0]] if there is no mosaic.
    pattern: np.ndarray
    colours: str  # "RGB" (both Bayer greens are 1), "W" for monochrome, or four letters such as "GMCY"
    # float32, a cell that repeats from pixels[0, 0], with as many dimensions as `pixels`.
    black: np.ndarray
    white: float  # the level at which the sensor clips
    neutral: np.ndarray  # each colour's response to the as-shot white, the largest being 1
    xyz_to_camera: np.ndarray | None = None  # (colours, 3), for daylight
    crop: Region | None = None  # the part that editors show; None is all of it
    orientation: int = 1  # as in EXIF
    metadata: CaptureMetadata = field(default_factory=CaptureMetadata)
    baseline_exposure: float = 0.0  # stops
    pixel_aspect: float = 1.0  # a pixel's width over its height
    gain_maps: tuple[GainMap, ...] = ()
    origin: tuple[int, int] = (0, 0)  # the coordinates of pixels[0, 0] before `extract_region`, which gain maps use
    warnings: tuple[str, ...] = ()  # what could not be read
    passthrough: PassthroughMetadata = field(default_factory=PassthroughMetadata)

    @property
    def kind(self) -> FrameKind:
        if self.pixels.ndim == 3:
            return FrameKind.LINEAR
        return FrameKind.MOSAIC if self.pattern.size > 1 else FrameKind.MONOCHROME

    @property
    def bounds(self) -> Region:
        return Region(0, 0, *self.pixels.shape[:2])

    @property
    def period(self) -> int:
        """The size in pixels of the smallest square of whole CFA cells."""
        return math.lcm(*self.pattern.shape)

    @property
    def value_range(self) -> float:
        """The range from black to white, in DN."""
        return self.white - float(self.black.mean())

    def extract_region(self, region: Region) -> Frame:
        """Return a frame whose pixels are a view of `region`."""
        shift = (-region.top, -region.left)
        return replace(
            self,
            pixels=self.pixels[region.slices],
            pattern=np.roll(self.pattern, shift, (0, 1)),
            black=np.roll(self.black, shift, (0, 1)),
            crop=None,
            origin=(self.origin[0] + region.top, self.origin[1] + region.left),
            # Margins and opcodes describe the whole sensor.
            passthrough=replace(self.passthrough, margins=None, raw_tags={}, preview_tags={}, native_tags=None),
        )


def repeat_cell(cell: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Tile `cell` over the first two dimensions of `shape`."""
    rows = np.take(cell, np.arange(shape[1]) % cell.shape[1], axis=1)  # mode="wrap" takes quadratic time
    return np.take(rows, np.arange(shape[0]) % len(cell), axis=0)


def sample_mosaic(colours: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Sample (height, width, colours) through the CFA `pattern`, giving (height, width)."""
    return np.take_along_axis(colours, repeat_cell(pattern.astype(np.uint8), colours.shape)[..., None], 2)[..., 0]


def find_smallest_cell(cell: np.ndarray) -> np.ndarray:
    """Return the smallest part of `cell` whose repetition gives all of it."""
    for axis in (0, 1):
        period = next(n for n in range(1, cell.shape[axis] + 1) if np.array_equal(cell, np.roll(cell, n, axis)))
        cell = np.take(cell, np.arange(period), axis)
    return cell
