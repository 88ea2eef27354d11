"""The About dialog: versions and the device in use, for bug reports."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QPushButton, QWidget

from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.preview.sample import SAMPLE_CREDIT
from rawdenoise_gui.gui.system.versions import describe_system
from rawdenoise_gui.gui.widgets.common import Button, Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings


class AboutDialog(QDialog):
    def __init__(
        self, settings: Settings, metadata: CaptureMetadata, worker: Worker, show_log: QAction, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("About RawDenoise")
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setAccessibleName("Versions")
        self.report.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        metrics = self.report.fontMetrics()
        self.report.setMinimumSize(72 * metrics.averageCharWidth(), 19 * metrics.lineSpacing())
        self.copy, self.log, close = QPushButton("Checking…"), Button(show_log), QPushButton("Close")
        self.copy.setEnabled(False)
        self.copy.clicked.connect(self._copy)
        close.clicked.connect(self.reject)
        heading = Column(Label("RawDenoise", "title"), Label("Removes noise from camera RAW files."), spacing=2)
        credit, buttons = Label(SAMPLE_CREDIT, "muted", wrap=True), Row(self.copy, self.log, STRETCH, close)
        self.setLayout(Column(heading, self.report, credit, buttons, margin=16, spacing=12))
        close.setDefault(True)
        close.setFocus()

        self.finished.connect(lambda: worker.cancel("about"))
        worker.stream(
            "about",
            lambda progress: describe_system(settings, metadata),
            lambda entry: self._append_entry(*entry),
            on_error=lambda error: self._append_entry("Error", f"{type(error).__name__}: {error}"),
            on_end=self._on_complete,
        )

    def _append_entry(self, name: str, value: str) -> None:
        self.report.appendPlainText(f"{name:13}{value}")

    def _on_complete(self) -> None:
        self.copy.setText("Copy")
        self.copy.setEnabled(True)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.report.toPlainText())
        self.copy.setText("Copied")
