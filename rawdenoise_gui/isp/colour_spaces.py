"""The colour spaces of developed results: their ICC profiles, and the conversion from developed sRGB."""

import io
from typing import NamedTuple

import numpy as np
lazy from imagecodecs import cms_profile
lazy from PIL import ImageCms

from rawdenoise_gui.isp.develop import GAMUT_KNEE, GAMUT_SLOPE, build_tone_table

_MAX_CODE = 65_535
_CHUNK_PIXELS = 65_536
_DEFAULT_DESCRIPTION = "RGB built-in"  # Little CMS's


class _WideSpace(NamedTuple):
    description: str  # as long as _DEFAULT_DESCRIPTION, which it replaces in the encoded profile
    white: tuple[float, float]  # x, y
    primaries: tuple[tuple[float, float], ...]  # x, y of red, green and blue
    gamma: float


_WIDE_SPACES = {
    "adobe-rgb": _WideSpace("AdobeRGB1998", (0.3127, 0.3290), ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), 563 / 256),
    "prophoto": _WideSpace(
        "ProPhoto RGB", (0.3457, 0.3585), ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)), 1.8
    ),
}


def create_profile(colour_space: str) -> bytes:
    """Return the ICC profile of one of `settings.COLOUR_SPACES`."""
    if colour_space == "srgb":
        return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    space = _WIDE_SPACES[colour_space]
    primaries = [value for primary in space.primaries for value in (*primary, 1.0)]
    profile = cms_profile("rgb", whitepoint=(*space.white, 1.0), primaries=primaries, gamma=space.gamma)
    return profile.replace(_DEFAULT_DESCRIPTION.encode("utf-16-be"), space.description.encode("utf-16-be"))


def convert_colour_space(image: np.ndarray, colour_space: str) -> None:
    """Convert the uint16 (height, width, 3) result of `develop` to `colour_space`, in place.

    Colours well inside sRGB stay as they are. Those that `develop` compressed into it get their saturation back.
    """
    if colour_space == "srgb":
        return
    matrix = np.linalg.solve(_get_colorants(colour_space), _get_colorants("srgb")).astype(np.float32)
    encoded, tone_table = np.linspace(0, 1, _MAX_CODE + 1), build_tone_table(16)
    toned = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4).astype(np.float32)
    # The light before the tone curve, for each code.
    light = ((np.searchsorted(tone_table, np.arange(_MAX_CODE + 1)) / (len(tone_table) - 1)) ** 2).astype(np.float32)
    row_count = max(1, _CHUNK_PIXELS // image.shape[1])
    for chunk in np.split(image, range(row_count, len(image), row_count)):
        codes = np.ascontiguousarray(chunk.reshape(-1, 3).T)
        planes, scene = toned.take(codes), light.take(codes)
        expanded = (scene - scene.max(0) * np.float32(GAMUT_KNEE * (1 - GAMUT_SLOPE))) / np.float32(GAMUT_SLOPE)
        is_compressed = expanded < scene
        values = expanded[is_compressed]  # negative outside sRGB, where the tone curve is mirrored
        indices = (np.sqrt(abs(values).clip(max=1)) * (len(tone_table) - 1)).astype(np.int32)
        planes[is_compressed] = np.copysign(toned.take(tone_table.take(indices)), values)
        planes = (matrix @ planes).clip(0, 1) ** np.float32(1 / _WIDE_SPACES[colour_space].gamma)
        chunk[...] = np.rint(planes * _MAX_CODE).T.reshape(chunk.shape)


def _get_colorants(colour_space: str) -> np.ndarray:
    """Return the (3, 3) matrix from linear RGB to the XYZ of ICC, whose white is D50."""
    profile = ImageCms.ImageCmsProfile(io.BytesIO(create_profile(colour_space))).profile
    colorants = (profile.red_colorant, profile.green_colorant, profile.blue_colorant)
    return np.array([colorant[0] for colorant in colorants if colorant]).T
