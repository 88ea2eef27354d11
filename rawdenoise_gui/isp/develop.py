"""From linear camera colours to sRGB: white balance, neutral highlights, camera matrix, exposure, tone curve."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from rawdenoise_gui.isp.demosaic import demosaic, split_into_bands
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, FrameKind, Region

MAX_EXPOSURE = 8.0
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
_SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], LUMINANCE, [0.0193, 0.1192, 0.9505]])
GAMUT_KNEE = 0.06  # as a fraction of the strongest primary
GAMUT_SLOPE = 0.15
_CHUNK_PIXELS = 32_768  # stays in the processor's cache through all steps


@dataclass(frozen=True)
class DevelopSettings:
    """Rendering parameters for display and for developed formats. They never affect a DNG."""

    exposure: float = 0.0  # in stops
    neutral: tuple[float, ...] | None = None  # each colour's response to white; None is as shot


def develop(linear: np.ndarray, frame: Frame, develop_settings: DevelopSettings, bits: int = 8) -> np.ndarray:
    """Return sRGB (height, width, 3) of 8 or 16 `bits`, from `linear` as `demosaic` or `bin_frame` returns it."""
    image = np.empty((*linear.shape[:2], 3), f"uint{bits}")
    _develop_into(image, np.moveaxis(linear, 2, 0), frame, develop_settings)
    return image


def develop_region(
    frame: Frame,
    region: Region,
    develop_settings: DevelopSettings,
    progress: Progress | None = None,
    bits: int = 8,
) -> np.ndarray:
    """Demosaic and develop `region` in bands, to sRGB (height, width, 3) of 8 or 16 `bits`, in sensor orientation.

    Raises `Cancelled` between bands.
    """
    image = np.empty((region.height, region.width, 3), f"uint{bits}")
    is_ready = frame.kind is FrameKind.LINEAR and frame.black.shape[:2] == (1, 1) and not frame.gain_maps

    def develop_band(band: Region) -> None:
        out = image[band.top - region.top :][: band.height]
        if is_ready:
            _develop_into(out, np.moveaxis(frame.pixels[band.slices], 2, 0), frame, develop_settings, is_in_dn=True)
        else:
            _develop_into(out, np.moveaxis(demosaic(frame, band), 2, 0), frame, develop_settings)

    map_parts(develop_band, split_into_bands(region), progress)
    return image


def _develop_into(
    image: np.ndarray, planes: np.ndarray, frame: Frame, develop_settings: DevelopSettings, is_in_dn: bool = False
) -> None:
    """`planes` is (colours, height, width), with any strides, from 0 to 1 or else from the frame's black to white."""
    table = build_tone_table(8 * image.itemsize)
    max_value = np.float32((len(table) - 1) ** 2)
    colour_count, height, width = planes.shape
    black = np.resize(frame.black if is_in_dn else 0, colour_count).astype(np.float32)
    span = frame.white - black if is_in_dn else np.ones(colour_count, np.float32)
    matrix = compute_srgb_matrix(frame, develop_settings).T * (max_value / span)
    # Once balanced, no colour may exceed the first to clip, or saturated highlights would turn magenta.
    ceiling = (_get_neutral(frame, develop_settings) * span)[:, None]
    step = max(1, _CHUNK_PIXELS // max(width, 1))
    for row in range(0, height, step):
        chunk = np.array(planes[:, row : row + step], np.float32, order="C").reshape(colour_count, -1)
        if is_in_dn:
            chunk -= black[:, None]
        chunk = matrix @ np.minimum(chunk, ceiling, out=chunk)
        _compress_gamut(chunk)
        np.sqrt(chunk.clip(np.float32(0), max_value, out=chunk), out=chunk)
        for primary, plane in enumerate(table.take(chunk.astype(np.intp), mode="clip")):
            image[row : row + step, :, primary] = plane.reshape(-1, width)


def apply_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of `array` (height, width, ...), transformed from sensor orientation by EXIF `orientation` 1..8."""
    if orientation in (2, 3, 7, 8):
        array = array[:, ::-1]
    if orientation in (3, 4, 6, 7):
        array = array[::-1]
    return array.swapaxes(0, 1) if orientation >= 5 else array


def correct_pixel_aspect(image: np.ndarray, pixel_aspect: float) -> np.ndarray:
    """Resample an integer (height, width, 3) `image` in sensor orientation so that its pixels are square."""
    axis = int(pixel_aspect > 1)
    size = image.shape[axis]
    stretched = round(size * max(pixel_aspect, 1 / pixel_aspect))
    if stretched == size:
        return image
    coordinates = ((np.arange(stretched) + 0.5) * size / stretched - 0.5).clip(0, size - 1)
    before, after = (image.take(nearest(coordinates).astype(int), axis) for nearest in (np.floor, np.ceil))
    weight = np.expand_dims(coordinates % 1, (1 - axis, 2)).astype(np.float32)
    return np.rint(before * (1 - weight) + after * weight).astype(image.dtype)


def compute_auto_exposure(linear: np.ndarray, frame: Frame) -> float:
    """Return the stops, 0..MAX_EXPOSURE, that raise the mean to 0.14, or the 98th percentile to 0.8 if sooner."""
    patches = np.minimum(_compute_patch_means(linear), _get_neutral(frame, DevelopSettings()))
    # By the strongest primary: under a blue stage light, luminance is low while blue is near its limit.
    primaries = patches @ compute_srgb_matrix(frame, DevelopSettings())
    mean, bright = max(*primaries.mean(0), 1e-9), max(*np.quantile(primaries, 0.98, axis=0), 1e-9)
    return float(np.clip(math.log2(min(0.14 / mean, 0.8 / bright)), 0, MAX_EXPOSURE))


def compute_auto_neutral(linear: np.ndarray) -> tuple[float, ...]:
    """Return the grey-world neutral of `linear` (height, width, colours), with its largest component at 1."""
    patches = _compute_patch_means(linear)
    unclipped = patches[patches.max(1) < 0.95]
    mean = unclipped.mean(0) if len(unclipped) else np.zeros(linear.shape[2])
    if mean.max() <= 0:  # all black or all saturated
        return (1.0,) * len(mean)
    return tuple((mean / mean.max()).clip(0.05).tolist())


def _compress_gamut(planes: np.ndarray) -> None:
    """Compress, in place, primaries far below a pixel's strongest. Clipping at zero would flatten stage lights."""
    compressed = planes * np.float32(GAMUT_SLOPE)
    compressed += planes.max(0) * np.float32(GAMUT_KNEE * (1 - GAMUT_SLOPE))
    np.maximum(planes, compressed, out=planes)


def _compute_patch_means(linear: np.ndarray) -> np.ndarray:
    """Return (patches, colours) means, about 64 along the image, so that noise does not count as brightness."""
    size = min(max(1, max(linear.shape[:2]) // 64), *linear.shape[:2])
    rows, columns = linear.shape[0] // size, linear.shape[1] // size
    lines = linear[: rows * size, : columns * size].reshape(rows, size, -1).mean(1)
    return lines.reshape(rows * columns, size, -1).mean(1)


def _get_neutral(frame: Frame, develop_settings: DevelopSettings) -> np.ndarray:
    neutral = np.asarray(frame.neutral if develop_settings.neutral is None else develop_settings.neutral, np.float32)
    return neutral / neutral.max()


def compute_srgb_matrix(frame: Frame, develop_settings: DevelopSettings) -> np.ndarray:
    """Return the (colours, 3) matrix from camera colours to balanced, exposed, linear sRGB."""
    if frame.xyz_to_camera is not None and len(frame.colours) > 1:
        response = frame.xyz_to_camera @ _SRGB_TO_XYZ
    else:  # with no matrix, assume that each filter passes the primaries that it is named for
        passes = {"R": "R", "G": "G", "B": "B", "C": "GB", "E": "GB", "M": "RB", "Y": "RG"}
        response = np.array([[primary in passes.get(name, "RGB") for primary in "RGB"] for name in frame.colours])
    matrix = np.linalg.pinv(response / response.sum(1, keepdims=True)).T
    gain = 2.0 ** (develop_settings.exposure + frame.baseline_exposure)
    return np.ascontiguousarray(matrix * gain / _get_neutral(frame, develop_settings)[:, None], np.float32)


@cache
def build_tone_table(bits: int) -> np.ndarray:
    """Return a table of the tone curve and the sRGB encoding, indexed by the square root of linear light."""
    light = np.linspace(0, 1, 2 ** (12 if bits == 8 else 18)) ** 2
    shoulder = 1 - (1 - light) ** 2.4  # lifts middle grey as cameras do, and rolls off towards white
    toe = (light + 0.015) / (light + 0.03)
    toned = shoulder * toe / toe[-1]
    encoded = np.where(toned <= 0.0031308, 12.92 * toned, 1.055 * toned ** (1 / 2.4) - 0.055)
    return np.rint(encoded * (2**bits - 1)).astype(f"uint{bits}")
