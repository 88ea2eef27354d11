"""Conversion between coordinates of the upright, cropped image and of the sensor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.inference.tiling import translate_region
from rawdenoise_gui.isp.develop import apply_orientation
from rawdenoise_gui.raw.frame import Region

type Point = tuple[float, float]
type Size = tuple[int, int]  # width, height

# By EXIF orientation: whether rows are flipped, columns are flipped, and the axes are then transposed.
_TRANSFORMS = {
    orientation: (bool(view[0, 0] >= 3), bool(view[0, 0] % 3), len(view) == 3)
    for orientation in range(1, 9)
    for view in [apply_orientation(np.arange(6).reshape(2, 3), orientation)]
}


class Box(NamedTuple):
    """A rectangle of the upright, cropped image, in pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2


def make_centred_box(centre: Point, size: Size, image_size: Size) -> Box:
    """Return the box of `size` that is nearest to `centre` and inside the image."""
    width, height = min(size[0], image_size[0]), min(size[1], image_size[1])
    x = min(max(round(centre[0] - width / 2), 0), image_size[0] - width)
    y = min(max(round(centre[1] - height / 2), 0), image_size[1] - height)
    return Box(x, y, width, height)


@dataclass(frozen=True)
class Geometry:
    crop: Region
    orientation: int

    @property
    def size(self) -> Size:
        box = self.to_image(self.crop)
        return box.width, box.height

    def to_image(self, region: Region) -> Box:
        top, left, height, width = self._flip_region(translate_region(region, self.crop))
        return Box(top, left, height, width) if _TRANSFORMS[self.orientation][2] else Box(left, top, width, height)

    def to_sensor(self, box: Box) -> Region:
        transposed = _TRANSFORMS[self.orientation][2]
        region = self._flip_region(Region(*box) if transposed else Region(box.y, box.x, box.height, box.width))
        return region._replace(top=region.top + self.crop.top, left=region.left + self.crop.left)

    def _flip_region(self, region: Region) -> Region:
        flip_rows, flip_columns, _ = _TRANSFORMS[self.orientation]
        top = self.crop.height - region.top - region.height if flip_rows else region.top
        left = self.crop.width - region.left - region.width if flip_columns else region.left
        return region._replace(top=top, left=left)
