"""TIFF, EXIF and DNG tags, and the values of some."""

from enum import IntEnum

from PIL import ExifTags

Tag = ExifTags.Base


class Photometric(IntEnum):
    GREY = 1
    RGB = 2
    YCBCR = 6
    CFA = 32803
    LINEAR_RAW = 34892


class Compression(IntEnum):
    NONE = 1
    JPEG = 7
    DEFLATE = 8
    VC5 = 9
    LOSSY_JPEG = 34892
    JPEG_XL = 52546


# The DNG tags that `Tag` lacks.
CFA_PATTERN = 33422  # `Tag.CFAPattern` is EXIF's tag of the same name
EXTRA_CAMERA_PROFILES = 50933
DEFAULT_USER_CROP = 51125

D65_ILLUMINANT = 21  # a value of CalibrationIlluminant1
FLOAT_SAMPLES = 3  # a value of SampleFormat
PLANE_COLOURS = "RGBCMYW"  # by their numbers in CFAPlaneColor
