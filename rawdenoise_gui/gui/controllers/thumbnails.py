"""Thumbnails for the filmstrip, read only for the photos that become visible."""

from collections import OrderedDict
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.images import to_qimage
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.isp.demosaic import bin_frame
from rawdenoise_gui.isp.develop import DevelopSettings, apply_orientation, develop
from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.raw.metadata import read_capture_metadata
lazy from rawdenoise_gui.raw.read import read_frame
lazy from rawdenoise_gui.raw.thumbnail import read_thumbnail

_MAX_SIZE = 256
_MAX_CACHED = 400


def load_thumbnail(path: Path) -> tuple[CaptureMetadata, QImage]:
    pixels = read_thumbnail(path, _MAX_SIZE)
    if pixels is not None:
        return read_capture_metadata(path), to_qimage(pixels)
    frame = read_frame(path)
    pixels = develop(bin_frame(frame, _MAX_SIZE), frame, DevelopSettings())
    return frame.metadata, to_qimage(apply_orientation(pixels, frame.orientation))


class ThumbnailCache(QObject):
    loaded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._images: OrderedDict[Path, QImage] = OrderedDict()
        self._worker = Worker("thumbnails", self)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy()

    def get_image(self, item: Item) -> QImage | None:
        """Return the cached thumbnail (a null image for an unreadable file), or None, and emit `loaded` later."""
        if item.path in self._images and item.metadata:
            self._images.move_to_end(item.path)
            return self._images[item.path]
        # Nothing is queued: the repaint after each load requests again, so photos that were scrolled past cost nothing.
        if not self._worker.is_busy():
            self._submit_load(item)
        return None

    def close(self) -> None:
        self._worker.close()

    def _submit_load(self, item: Item) -> None:
        def on_loaded(result: tuple[CaptureMetadata, QImage]) -> None:
            metadata, self._images[item.path] = result
            item.metadata = metadata if metadata.iso else item.metadata or metadata
            if len(self._images) > _MAX_CACHED:
                self._images.popitem(last=False)
            self.loaded.emit()

        def on_error(error: Exception) -> None:
            item.error = format_error(error, item.path)
            on_loaded((CaptureMetadata(), QImage()))

        self._worker.submit("thumbnail", lambda progress: load_thumbnail(item.path), on_loaded, on_error=on_error)
