"""Step 2: the sorted captures, and the controls that correct their roles and scenes."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QFrame, QPushButton, QStackedWidget

from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.widgets import dialogs
from rawdenoise_gui.gui.widgets.common import ComboBox, ElidedLabel, Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Row
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.corrections import SCENE_ROLES, get_next_scene, list_scenes
from rawdenoise_gui.gui.wizard.state.wizard import Step
from rawdenoise_gui.gui.wizard.widgets.gallery import ROLE_NAMES, Gallery
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.learn.pairs.captures import Capture, Role


class PhotosPage(Page):
    name = "Add"
    forward = "&Check them"
    previous = Step.START
    busy_text = "Sorting the photos…"

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        self._displayed: Sequence[Capture] = ()
        self.gallery, self.hint = Gallery(), ElidedLabel()
        self.role = ComboBox("Kind of frame", {name: role.value for role, name in ROLE_NAMES.items()})
        self.scene = ComboBox("Scene", {})
        self.remove = QPushButton("&Remove")
        self.remove.setToolTip("Takes it off this list. The file is not touched.")
        self.add_photos, self.add_directory = QPushButton("&Add photos…"), QPushButton("Add a &folder…")
        for box in (self.role, self.scene):
            box.setPlaceholderText(box.accessibleName())
            box.setMinimumContentsLength(12)
        self._corrections = Container(Row(self.hint, self.role, self.scene, self.remove, grow=self.hint))
        self._views = QStackedWidget()
        self._views.addWidget(_make_drop_zone())
        self._views.addWidget(self.gallery)
        bar = Row(self._corrections, 18, self.add_photos, self.add_directory, grow=self._corrections)
        self.setLayout(Column(self._views, bar, spacing=8))

        start = controller.session.state.preferences.last_directory
        add, correct = controller.add_paths, controller.correct_captures
        self.add_photos.clicked.connect(lambda: dialogs.choose_photos(self, "Add photos", start, True, add))
        self.add_directory.clicked.connect(lambda: dialogs.choose_directory(self, "Add a folder", start, add))
        self.gallery.itemSelectionChanged.connect(self._show_selection)
        self.role.activated.connect(lambda: correct(self._correctable, role=Role(self.role.currentData())))
        self.scene.activated.connect(lambda: correct(self._correctable, scene=self.scene.currentData()))
        self.remove.clicked.connect(lambda: controller.remove_captures({each.path for each in self.gallery.selected}))
        QShortcut(QKeySequence.StandardKey.Delete, self.gallery, self.remove.click)

    @property
    def is_complete(self) -> bool:
        return bool(self.state.captures)

    def refresh(self) -> None:
        captures = self.state.captures
        self.title = "Is every photo in its place?" if captures else "Add the photos"
        self._views.setCurrentIndex(int(bool(captures)))
        self._corrections.setEnabled(bool(captures) and not self.controller.is_busy)
        if captures is not self._displayed:
            self._displayed = captures
            self.gallery.set_content(captures)
        self._show_selection()
        self.setFocusProxy(self.gallery if captures else self.add_photos)

    def go_forward(self) -> None:
        self.controller.check_captures()

    @property
    def _correctable(self) -> set[Path]:
        return {capture.path for capture in self.gallery.selected if not capture.problem}

    def _show_selection(self) -> None:
        captures, selected = self.state.captures, self.gallery.selected
        if len(selected) == 1:
            self.hint.setText(": ".join(filter(None, [selected[0].path.name, selected[0].problem])))
        elif selected:
            self.hint.setText(f"{format_count(len(selected), 'photo')} selected")
        elif captures and self.state.skipped_count:
            self.hint.setText(
                f"This sample is enough: {format_count(self.state.skipped_count, 'photo')} need not be read."
            )
        else:
            self.hint.setText("If one is not, select it and say what it is." if captures else "")
        self.scene.clear()
        for scene in list_scenes(captures):
            self.scene.addItem(f"Scene {scene}", scene)
        self.scene.addItem("A new scene", get_next_scene(captures))
        _select_common_value(self.role, {capture.role.value for capture in selected})
        _select_common_value(self.scene, {each.scene if each.role in SCENE_ROLES else None for each in selected})
        for widget in (self.role, self.scene, self.remove):
            widget.setVisible(bool(captures))
            widget.setEnabled(bool(selected if widget is self.remove else self._correctable))


def _select_common_value(box: QComboBox, values: set) -> None:
    box.setCurrentIndex(box.findData(next(iter(values))) if len(values) == 1 else -1)


def _make_drop_zone() -> QFrame:
    title = Label("Drop the files or their folder here", "title")
    lines = title, Label("In any order: they are sorted for you.", "muted")
    for line in lines:
        line.setAlignment(Qt.AlignmentFlag.AlignCenter)
    zone = QFrame()
    zone.setObjectName("dropzone")
    zone.setLayout(Column(STRETCH, *lines, STRETCH))
    return zone
