"""The window that displays the manual's Markdown pages."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QDialog, QPushButton, QTextBrowser, QWidget

from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row
from rawdenoise_gui.paths import RESOURCES

MANUAL_PATH = RESOURCES.parent / "docs" / "denoising.md"
_WIDTH, _HEIGHT, _IMAGE_WIDTH = 860, 640, 780


class _Browser(QTextBrowser):
    def loadResource(self, resource_type: int, name: QUrl | str) -> object:
        if QUrl(name).path().endswith((".png", ".jpg")):  # Qt would display it at its full size
            image = QImage(str(MANUAL_PATH.parent / QUrl(name).path()))
            return image.scaledToWidth(min(image.width(), _IMAGE_WIDTH), Qt.TransformationMode.SmoothTransformation)
        return super().loadResource(resource_type, name)


class ManualDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("RawDenoise manual")
        self.browser = _Browser(openExternalLinks=True)
        self.browser.document().setDocumentMargin(16)
        back, close = QPushButton("Back"), QPushButton("Close", default=True)
        back.setEnabled(False)
        self.browser.backwardAvailable.connect(back.setEnabled)
        self.browser.setSource(QUrl.fromLocalFile(MANUAL_PATH))
        back.clicked.connect(self.browser.backward)
        close.clicked.connect(self.reject)
        self.setLayout(Column(self.browser, Row(back, STRETCH, close), margin=12))
        self.resize(_WIDTH, _HEIGHT)
