"""The visible part of the image. Screen lengths are in device pixels, so that 100% is exact on any display."""

import math
from dataclasses import dataclass, replace

from rawdenoise_gui.gui.state.geometry import Box, Point, Size

ZOOM_STOPS = (1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0)


@dataclass(frozen=True)
class Viewport:
    image_size: Size = (1, 1)
    screen_size: Size = (1, 1)
    fixed_zoom: float | None = None  # None fits the whole image on screen
    centre: Point = (0.0, 0.0)

    @property
    def fit_zoom(self) -> float:
        """The zoom that shows the whole image, at most 1."""
        return min(self.screen_size[0] / self.image_size[0], self.screen_size[1] / self.image_size[1], 1.0)

    @property
    def zoom(self) -> float:
        return max(self.fixed_zoom or 0.0, self.fit_zoom)

    @property
    def origin(self) -> tuple[int, int]:
        """The screen position of the image's top left corner, rounded because a fractional one would blur it."""
        return self._compute_origin(0), self._compute_origin(1)

    @property
    def visible(self) -> Box:
        left, top = (max(math.floor(value), 0) for value in self.to_image((0, 0)))
        right, bottom = map(min, map(math.ceil, self.to_image(self.screen_size)), self.image_size, strict=True)
        return Box(left, top, max(right - left, 1), max(bottom - top, 1))

    def to_image(self, point: Point) -> Point:
        x, y = self.origin
        return (point[0] - x) / self.zoom, (point[1] - y) / self.zoom

    def to_screen(self, point: Point) -> Point:
        x, y = self.origin
        return x + point[0] * self.zoom, y + point[1] * self.zoom

    def switch_image(self, image_size: Size) -> Viewport:
        """Keep the zoom and the relative position on an image of another size."""
        x, y = (self._clamp_centre(axis) * image_size[axis] / self.image_size[axis] for axis in (0, 1))
        return replace(self, image_size=image_size, centre=(x, y))

    def zoom_to(self, zoom: float | None, anchor: Point | None = None) -> Viewport:
        """Keep the image point at the screen position `anchor` (default: the centre) fixed. None fits the image."""
        if zoom is None or (zoom <= self.fit_zoom and zoom < 1):
            return replace(self, fixed_zoom=None)
        zoom = min(zoom, ZOOM_STOPS[-1])
        anchor = anchor or self._screen_centre
        x, y = self.to_image(anchor)
        centre = (x + (self._screen_centre[0] - anchor[0]) / zoom, y + (self._screen_centre[1] - anchor[1]) / zoom)
        return replace(self, fixed_zoom=zoom, centre=centre)

    def step_zoom(self, direction: int, anchor: Point | None = None) -> Viewport:
        if direction > 0:
            return self.zoom_to(next((stop for stop in ZOOM_STOPS if stop > self.zoom * 1.01), ZOOM_STOPS[-1]), anchor)
        return self.zoom_to(next((stop for stop in reversed(ZOOM_STOPS) if stop < self.zoom * 0.99), None), anchor)

    def pan_by(self, right: float, down: float) -> Viewport:
        """Move the image by `right` and `down` screen pixels."""
        centre = (self._clamp_centre(0) - right / self.zoom, self._clamp_centre(1) - down / self.zoom)
        return replace(self, centre=centre)

    @property
    def _screen_centre(self) -> Point:
        return self.screen_size[0] / 2, self.screen_size[1] / 2

    def _clamp_centre(self, axis: int) -> float:
        """Return `centre[axis]`, clamped so that the image covers as much of the screen as it can."""
        half = min(self._screen_centre[axis] / self.zoom, self.image_size[axis] / 2)
        return min(max(self.centre[axis], half), self.image_size[axis] - half)

    def _compute_origin(self, axis: int) -> int:
        return round(self._screen_centre[axis] - self._clamp_centre(axis) * self.zoom)
