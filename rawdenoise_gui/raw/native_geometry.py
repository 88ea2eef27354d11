"""The active area and the crops of a file in a manufacturer's format."""

import numpy as np
import rawpy

from rawdenoise_gui.raw import libraw
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.tags import DEFAULT_USER_CROP, Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, get_numbers, make_field

_SONY_IMAGE_SIZE = 0x7038  # width and height without the padding of the last tiles
_DEMOSAIC_MARGIN = 2  # pixels that Adobe's DNG SDK requires around the default crop of a mosaic
_MIN_CROP_FRACTION = 0.25  # of the active area's height and width: a smaller crop describes a preview
_DCRAW_WIDTH = 5  # a tag that only readers derived from dcraw know
_RAWTHERAPEE_TRIMMED_WIDTHS = (3984, 4288, 4600, 4928, 5504, 6048, 7392, 8000)  # trimmed in the source too


def find_active_area(raw: rawpy.RawPy, image: Directory) -> Region:
    """Return the part of `raw.raw_image` that holds image data. `image` is the TIFF directory of the raw data."""
    sizes = raw.sizes
    active = Region(sizes.top_margin, sizes.left_margin, sizes.height, sizes.width)
    if libraw.get_normalised_name(raw)[0] != "Sony" or not (crop := libraw.get_camera_crops(raw)[0]):
        return active
    # LibRaw trims Sony's sensors by a table of widths, which lacks new bodies and confuses some modes.
    sensor = Region(0, 0, sizes.raw_height, sizes.raw_width)
    centred = (2 * crop.left + crop.width, 2 * crop.top + crop.height)
    default = centred if Tag.TileWidth in image else (sensor.width, sensor.height)
    width, height = map(int, np.resize(get_numbers(image, _SONY_IMAGE_SIZE, default), 2))
    unpadded = Region(0, 0, height, width).intersect(sensor)
    candidates = (unpadded and unpadded.intersect(active), unpadded)
    return next((area for area in candidates if area and area.intersect(crop) == crop), active)


def find_crops(raw: rawpy.RawPy, active: Region, is_mosaic: bool) -> tuple[Region, Directory]:
    """Return the camera's crop relative to `active`, and the DefaultUserCrop tag for an aspect ratio within that."""
    margin = _DEMOSAIC_MARGIN if is_mosaic else 0
    limits = Region(margin, margin, active.height - 2 * margin, active.width - 2 * margin)

    def clip_to(region: Region | None, bounds: Region) -> Region:
        inside = region and region._replace(top=region.top - active.top, left=region.left - active.left)
        inside = inside and inside.intersect(bounds)
        is_plausible = inside and min(inside.height / active.height, inside.width / active.width) >= _MIN_CROP_FRACTION
        return inside if inside and is_plausible else bounds

    full_crop, aspect_crop = libraw.get_camera_crops(raw)
    crop = clip_to(full_crop, limits)
    if (user := clip_to(aspect_crop, crop)) == crop:
        return crop, {}
    top, left = user.top - crop.top, user.left - crop.left
    edges = np.divide((top, left, top + user.height, left + user.width), (crop.height, crop.width) * 2)
    return crop, {DEFAULT_USER_CROP: make_field(FieldType.RATIONAL, edges)}


def build_rawtherapee_tags(raw: rawpy.RawPy, active: Region) -> Directory:
    """RawTherapee 5.9 trims a Sony's spare columns by camera name, even if the active area already excludes them.

    It takes the width from the last directory that states one, so these tags for the preview's include the columns.
    """
    sizes = raw.sizes
    has_spare_columns = active.height == sizes.raw_height and 0 < sizes.raw_width - active.width <= 32
    is_sony = libraw.get_normalised_name(raw)[0] == "Sony"
    if not is_sony or not has_spare_columns or sizes.raw_width in _RAWTHERAPEE_TRIMMED_WIDTHS:
        return {}
    return {_DCRAW_WIDTH: make_field(FieldType.SHORT, sizes.raw_width)}
