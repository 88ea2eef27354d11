"""The comparison sheet: the whole image and every crop, before and after, as one PNG."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PySide6.QtCore import QBuffer, QPointF, QRectF, Qt
from PySide6.QtGui import QFont, QImage, QPainter, QPen

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.gui.controllers.images import SRGB, to_qimage
from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.formatting import describe_capture, describe_weights
from rawdenoise_gui.gui.preview.layers import RenderSettings
from rawdenoise_gui.gui.preview.measure import render_region
from rawdenoise_gui.gui.preview.photo import CROP_SIZE, Photo
from rawdenoise_gui.gui.preview.sample import SAMPLE_CREDIT
from rawdenoise_gui.gui.state.session import Crop, get_sample_path
from rawdenoise_gui.gui.widgets.painting import draw_tag
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.settings import Settings

_ZOOM, _MARGIN, _LINE_HEIGHT, _GAP = 3, 24, 34, 6
_CELL = (CROP_SIZE[0] * _ZOOM, CROP_SIZE[1] * _ZOOM)
_COLUMN_COUNT = 3
_WIDTH = _MARGIN + _COLUMN_COUNT * (_CELL[0] + _MARGIN)
_ROW_HEIGHT = _LINE_HEIGHT + 2 * _CELL[1] + _GAP  # a crop's title, its before, and its after below that


@dataclass(frozen=True)
class Sheet:
    photo: Photo
    crops: tuple[Crop, ...]
    sides: tuple[tuple[str, RenderSettings], ...]  # the captions and settings, before and after
    heading: str


def make_sheet(preview: PhotoController) -> Sheet | None:
    """Take a snapshot of what `preview` displays. None until a model is loaded."""
    if not ((photo := preview.photo) and preview.denoiser.caches):
        return None
    state = preview.session.state
    parts = [
        photo.path.name,
        *describe_capture(photo.frame.metadata),
        describe_weights(preview.denoiser.caches[0].weights),
    ]
    parts += [f"strength {state.settings.strength:.0%}", f"grain {state.settings.grain:.0%}"]
    parts += [
        f"{name} {value:.0%}"
        for name in ("luminance", "colour", "shadows", "highlights")
        if (value := getattr(state.settings, name)) != getattr(Settings, name)
    ]
    parts += [f"sharpening {amount:.0%}"] if (amount := state.settings.sharpening) else []
    parts += [f"exposure {stops:+.1f} EV"] if (stops := state.current_edits.develop_settings.exposure) else []
    parts += [SAMPLE_CREDIT] if photo.path == get_sample_path() else []
    sides = tuple((preview.get_caption(variant), preview.variants[variant]) for variant in preview.compared_variants)
    return Sheet(photo, state.crops, sides, "  ·  ".join(parts))


def save_sheet(sheet: Sheet, path: Path, progress: Progress) -> Path:
    """Write `sheet` to `path` atomically. Safe on any thread."""
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    _draw_sheet(sheet, progress).save(buffer, "PNG")  # type: ignore[call-overload]
    with atomic_path(path, sources=[sheet.photo.path.stat()]) as temporary_path:
        temporary_path.write_bytes(buffer.data().data())
    return path


def _draw_sheet(sheet: Sheet, progress: Progress) -> QImage:
    photo, half = sheet.photo, (_WIDTH - 3 * _MARGIN) // 2
    width, height = photo.geometry.size
    scale = half / max(width, height)
    crops_top = _MARGIN + _LINE_HEIGHT + round(height * scale) + _GAP
    bottom = crops_top + math.ceil(len(sheet.crops) / _COLUMN_COUNT) * _ROW_HEIGHT
    image = QImage(_WIDTH, bottom + _MARGIN, QImage.Format.Format_RGB32)
    image.setColorSpace(SRGB)
    image.fill(get_colour("panel"))
    with QPainter(image) as painter:
        font = QFont(painter.font())
        font.setPixelSize(15)
        painter.setFont(font)

        def draw_text(text: str, left: float, top: float) -> None:
            painter.setPen(get_colour("text"))
            painter.drawText(QRectF(left, top, _WIDTH, _LINE_HEIGHT), Qt.AlignmentFlag.AlignVCenter, text)

        def draw_image(pixels: np.ndarray, target: QRectF, caption: str, smooth: bool) -> None:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
            painter.drawImage(target, to_qimage(pixels))
            draw_tag(painter, caption, target.topLeft() + QPointF(8, 8))

        draw_text(sheet.heading, _MARGIN, _MARGIN / 2)
        for side, (caption, settings) in enumerate(sheet.sides):
            whole = QRectF(_MARGIN + side * (half + _MARGIN), _MARGIN + _LINE_HEIGHT, width * scale, height * scale)
            draw_image(photo.overview.render(settings, progress), whole, caption, smooth=True)
            for index, crop in enumerate(sheet.crops):
                marker = QRectF(*(value * scale for value in crop.box)).translated(whole.topLeft())
                painter.setPen(QPen(get_colour("text"), 1))
                painter.drawRect(marker)
                draw_tag(painter, str(index + 1), marker.topRight() + QPointF(3, 0))
                row, column = divmod(index, _COLUMN_COUNT)
                left, top = _MARGIN + column * (_CELL[0] + _MARGIN), crops_top + row * _ROW_HEIGHT
                if side == 0:
                    draw_text(f"{index + 1}  {crop.name}, at {_ZOOM:.0%}", left, top)
                top += _LINE_HEIGHT + side * (_CELL[1] + _GAP)
                cell = QRectF(left, top, crop.box.width * _ZOOM, crop.box.height * _ZOOM)
                pixels = render_region(photo.frame, photo.geometry.to_sensor(crop.box), settings, progress)
                draw_image(pixels, cell, caption, smooth=False)
    return image
