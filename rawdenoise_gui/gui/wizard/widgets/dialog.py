"""The wizard's dialog: the list of steps, the current page, and the navigation buttons."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColorSpace, QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QPushButton, QStackedWidget, QWidget

from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.widgets.common import (
    Label,
    ProgressBar,
    Separator,
    accept_as_copy,
    get_dropped_paths,
    set_style_property,
)
from rawdenoise_gui.gui.widgets.dialogs import confirm
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Step
from rawdenoise_gui.gui.wizard.widgets.pages.advice import AdvicePage
from rawdenoise_gui.gui.wizard.widgets.pages.findings import FindingsPage
from rawdenoise_gui.gui.wizard.widgets.pages.naming import NamingPage
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.gui.wizard.widgets.pages.photos import PhotosPage
from rawdenoise_gui.gui.wizard.widgets.pages.result import ResultPage
from rawdenoise_gui.gui.wizard.widgets.pages.training import TrainingPage

_SIZE = QSize(1100, 640)
_PAGES = AdvicePage, PhotosPage, FindingsPage, TrainingPage, ResultPage, NamingPage


class WizardDialog(QDialog):
    def __init__(self, session: SessionController, worker: Worker, colour_space: QColorSpace, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Teach it your camera")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAcceptDrops(True)
        self.controller = WizardController(session, worker, colour_space, self)
        self.pages: list[Page] = [page(self.controller) for page in _PAGES]
        self._stack = QStackedWidget()
        for page in self.pages:
            self._stack.addWidget(page)
        self._steps = [Label(f"{number}  {page.name}") for number, page in enumerate(self.pages, 1)]
        self.title, self.error = Label(role="title"), Label(role="warning", wrap=True)
        self.activity, self._bar = Label(role="muted"), ProgressBar()
        self._bar.setFixedWidth(220)
        self.back, self.forward, self.cancel = QPushButton("&Back"), QPushButton(), QPushButton("Cancel")
        self.forward.setProperty("role", "primary")
        self.forward.setMinimumWidth(140)
        self.forward.setDefault(True)
        footer = Row(self._bar, 4, self.activity, STRETCH, self.cancel, 12, self.back, self.forward)
        steps = Row(*self._steps, STRETCH, spacing=26)
        items = steps, self.title, self._stack, self.error, Separator(), footer
        self.setLayout(Column(*items, margin=16, spacing=8, grow=self._stack))
        self.resize(_SIZE.boundedTo(self.screen().availableSize() * 0.92))

        self.forward.clicked.connect(lambda: self.page.go_forward())
        self.back.clicked.connect(self._go_back)
        self.cancel.clicked.connect(self.reject)
        self.controller.changed.connect(self._refresh)
        self.controller.progressed.connect(self._show_progress)
        self.controller.saved.connect(self.accept)
        self._focus_key: tuple[Step, bool] | None = None
        self._refresh()

    @property
    def page(self) -> Page:
        return self.pages[self.controller.state.step]

    def confirm_discard(self, verb: str, on_accept: Callable[[], object]) -> None:
        """Call `on_accept`, after asking the user if there is unsaved work."""
        if not self.controller.state.has_unsaved_work:
            on_accept()
        elif self.controller.state.step is Step.TRAIN:
            question = "It is still learning your camera. What it has learnt so far would be lost."
            confirm(self, question, f"Discard and {verb}", "Keep teaching", on_accept)
        else:
            confirm(self, "The new model is not saved yet.", f"Discard and {verb}", "Keep it", on_accept)

    def reject(self) -> None:
        if not self._is_saving:
            self.confirm_discard("close", self.discard)

    def discard(self) -> None:
        self.done(QDialog.DialogCode.Rejected)

    def done(self, result: int) -> None:
        self.controller.changed.disconnect(self._refresh)
        self.controller.go_to(Step.START)  # cancels the work and frees the frames, even while the dialog is referenced
        super().done(result)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self.controller.state.step <= Step.CHECK and get_dropped_paths(event.mimeData()):
            accept_as_copy(event)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        accept_as_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_as_copy(event)
        self.controller.add_paths(get_dropped_paths(event.mimeData()))

    @property
    def _is_saving(self) -> bool:
        return self.controller.state.step is Step.SAVE and self.controller.is_busy

    def _go_back(self) -> None:
        step = self.page.previous
        assert step is not None
        if step < Step.RESULT:
            self.confirm_discard("go back", lambda: self.controller.go_to(step))
        else:
            self.controller.go_to(step)

    def _refresh(self) -> None:
        controller, page = self.controller, self.page
        page.refresh()
        self._stack.setCurrentWidget(page)
        for step, name in enumerate(self._steps):
            set_style_property(name, "role", "heading" if step == controller.state.step else "muted")
        self.title.setText(page.title)
        self.error.setText(controller.state.error)
        self.error.setVisible(bool(controller.state.error))
        self.back.setEnabled(page.previous is not None and not self._is_saving)
        self.forward.setText(page.forward)
        self.forward.setEnabled(page.is_complete and not controller.is_busy)
        self._show_progress()
        if self._focus_key != (controller.state.step, controller.is_busy):
            self._focus_key = controller.state.step, controller.is_busy
            (page.focusProxy() or (self.forward if self.forward.isEnabled() else self.title)).setFocus()

    def _show_progress(self) -> None:
        self._bar.setVisible(self.controller.is_busy)
        self._bar.set_fraction(self.controller.fraction)
        self.activity.setText(self.page.activity if self.controller.is_busy else "")
