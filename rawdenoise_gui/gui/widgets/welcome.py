"""The page shown while no photo is open."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame

from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Button, Label, set_style_property
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row


class WelcomePage(QFrame):
    def __init__(self, actions: ActionMap) -> None:
        super().__init__()
        self.setObjectName("welcome")
        logo = Label()
        logo.setPixmap(QIcon("icons:rawdenoise.svg").pixmap(72))
        title = Label("Drop RAW photos here", "title")
        lines = Label("One photo, a folder or a whole memory card.\nYour originals are never changed.", "muted")
        hint = Label("No RAW at hand?", "muted")
        for widget in (logo, title, lines):
            widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.sample = Button(actions[Action.OPEN_SAMPLE])
        self._zone = QFrame()
        self._zone.setObjectName("dropzone")
        buttons = Button(actions[Action.OPEN], "primary"), Button(actions[Action.OPEN_DIRECTORY])
        sample_row = Row(STRETCH, hint, self.sample, STRETCH, spacing=10)
        question = Label("Have a tripod?", "muted")
        wizard_row = Row(STRETCH, question, Button(actions[Action.FINETUNE]), STRETCH, spacing=10)
        rows = 14, Row(STRETCH, *buttons, STRETCH), 30, Column(sample_row, wizard_row)
        self._zone.setLayout(Column(STRETCH, logo, 6, title, lines, *rows, STRETCH, spacing=8))
        self.setLayout(Column(self._zone, margin=32))

    def set_highlighted(self, active: bool) -> None:
        set_style_property(self._zone, "active", active)
