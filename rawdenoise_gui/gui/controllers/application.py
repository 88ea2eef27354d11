"""Creates the main window's controllers, and closes them in order."""

from PySide6.QtCore import QObject

from rawdenoise_gui.gui.controllers.autosave import Autosave
from rawdenoise_gui.gui.controllers.batch import BatchController
from rawdenoise_gui.gui.controllers.index import IndexController
from rawdenoise_gui.gui.controllers.merge import MergeController
from rawdenoise_gui.gui.controllers.metrics import MetricsController
from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.presets import PresetController
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.thumbnails import ThumbnailCache
from rawdenoise_gui.gui.controllers.watch import WatchController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state.preferences import load_preferences
from rawdenoise_gui.gui.state.session import Session


class Controllers:
    def __init__(self, parent: QObject) -> None:
        self.session = SessionController(Session(load_preferences()), parent)
        self.preview = PhotoController(self.session, parent)
        self.metrics = MetricsController(self.preview, parent)
        self.batch = BatchController(self.session, parent)
        self.thumbnails = ThumbnailCache(parent)
        self.worker = Worker("general", parent)  # for other work that is too slow for the GUI thread
        self.index = IndexController(self.session, parent)
        self.merge = MergeController(self.session, self.index, parent)
        self.presets = PresetController(self.session, self.worker)
        self._watch = WatchController(self.session, self.batch, parent)
        self._autosave = Autosave(self.session, parent)
        self.batch.jobs_changed.connect(self._autosave.save_soon)

    def load(self) -> None:
        """Restore the last session, and list the models and presets. Call it once the widgets are connected."""
        self._autosave.restore_session()
        self.batch.refresh()
        self.presets.refresh()
        self.session.refresh_models()

    @property
    def is_busy(self) -> bool:
        controllers = (self.session, self.preview, self.metrics, self.thumbnails, self.index, self.merge)
        return any(controller.is_busy for controller in controllers) or self.batch.is_running or self.worker.is_busy()

    def close(self) -> None:
        self._autosave.close()
        self.batch.control.cancel()  # first, because the preview may be waiting for the batch's device lock
        readers = self._watch, self.index, self.merge, self.metrics, self.preview, self.thumbnails
        for controller in (*readers, self.session, self.batch, self.worker):
            controller.close()
