"""Drives the main window through the events that Qt would send for a user's input."""

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage, QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMenu

LEFT, NO_MODIFIERS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
TIMEOUT_MS = 60_000


def to_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def measure_roughness(pixels):
    return np.median(abs(pixels[:, 2:] - pixels[:, :-2]).sum(2))


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def list_stems(items):
    return "".join(item.path.stem for item in items)


def drop_files(window, *urls):
    """Return the drop action reported to the file manager, or None if the drop is rejected."""
    data = QMimeData()
    data.setUrls([url if isinstance(url, QUrl) else QUrl.fromLocalFile(url) for url in urls])
    actions, centre = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, QPointF(window.rect().center())
    shift = Qt.KeyboardModifier.ShiftModifier  # asks for a move
    QApplication.sendEvent(window.windowHandle(), entering := QDragEnterEvent(centre, actions, data, LEFT, shift))
    if not entering.isAccepted():
        return None
    QApplication.sendEvent(window.windowHandle(), dropping := QDropEvent(centre, actions, data, LEFT, shift))
    return dropping.dropAction()


class WindowDriver:
    def __init__(self, window, qtbot):
        self.window, self.qtbot, self.panes, self.controllers = window, qtbot, window.panes, window.controllers
        self.preview, self.session = self.controllers.preview, self.controllers.session
        self.viewer = self.panes.compare.viewer

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def wait_until_idle(self):
        for _ in range(2):  # a repaint may start more work
            QApplication.processEvents()
            self.wait_until(lambda: not self.window.is_busy)

    def open(self, *paths):
        drop_files(self.window, *paths)
        self.wait_until_idle()

    def press(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.window.windowHandle(), combination.key(), combination.keyboardModifiers())

    def click(self, widget, position=None):
        assert widget.isVisible()
        assert widget.isEnabled()
        QTest.mouseClick(widget, LEFT, pos=position or widget.rect().center())

    def drag(self, widget, start, offset):
        QTest.mousePress(widget, LEFT, pos=start)
        for fraction in (0.5, 1):
            QTest.mouseMove(widget, start + QPoint(*offset) * fraction)
        QTest.mouseRelease(widget, LEFT, pos=start + QPoint(*offset))

    def scroll_wheel(self, position, notches):
        point, angle = QPointF(position), QPoint(0, 120 if notches > 0 else -120)
        options = Qt.MouseButton.NoButton, NO_MODIFIERS, Qt.ScrollPhase.NoScrollPhase, False
        for _ in range(abs(notches)):
            QApplication.sendEvent(self.viewer, QWheelEvent(point, point, QPoint(), angle, *options))

    def choose(self, box, text):
        index = box.findText(text)
        assert index >= 0
        box.setCurrentIndex(index)
        box.activated.emit(index)

    def choose_from_menu(self, menu, *texts):
        """Trigger the item of `menu` that starts with the last of `texts`; the others name its submenus."""
        menu.aboutToShow.emit()
        actions = menu.actions()
        for text in texts:
            action = next(action for action in actions if action.text().replace("&", "").startswith(text))
            actions = submenu.actions() if (submenu := QMenu.menuInAction(action)) else ()
        assert action.isEnabled()
        menu.hide()
        action.trigger()
        self.activate_window()

    def activate_window(self):
        if not QApplication.activeModalWidget():
            self.window.activateWindow()
            self.wait_until(self.window.isActiveWindow)

    def click_thumbnail(self, row, modifier=NO_MODIFIERS):
        strip = self.panes.filmstrip
        strip.scrollToItem(strip.item(row))
        QTest.mouseClick(strip.viewport(), LEFT, modifier, strip.visualItemRect(strip.item(row)).center())

    def find_dialog(self, dialog_class):
        (dialog,) = (dialog for dialog in self.window.findChildren(dialog_class) if dialog.isVisible())
        return dialog

    def accept_file_dialog(self, path):
        dialog = self.find_dialog(QFileDialog)
        dialog.findChild(QLineEdit).setText(str(path))
        dialog.accept()
        self.window.activateWindow()
        self.wait_until(self.window.isActiveWindow)

    def grab_image(self):
        self.wait_until_idle()
        return to_array(self.viewer.grab().toImage())

    @property
    def message(self):
        return self.panes.message_bar.text.text() if self.panes.message_bar.isVisible() else ""

    @property
    def captions(self):
        return [side.caption for side in self.viewer.content.sides]

    @property
    def state(self):
        return self.session.state
