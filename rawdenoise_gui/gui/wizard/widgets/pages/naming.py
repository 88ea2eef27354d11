"""Step 6: naming and saving the model."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit

from rawdenoise_gui.gui.formatting import MAX_NAME_LENGTH, describe_model_scope
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.common import Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Form
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Step
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page


class NamingPage(Page):
    name = "Save"
    title = "Give it a name"
    forward = "&Save"
    previous = Step.RESULT
    busy_text = "Saving…"

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        self.field = QLineEdit(maxLength=MAX_NAME_LENGTH)
        self.field.setMaximumWidth(420)
        self.field.setTextMargins(4, 3, 4, 3)
        self.scope, self._override_warning = Label(wrap=True), Label(role="warning", wrap=True)
        self.automatic = QCheckBox("Set it back to &Automatic")
        self.automatic.setChecked(True)
        text = (
            "Other photos are denoised as before, and the line under the Model list always says which model is at "
            "work. To rename, export or delete it later, open My Cameras in the Camera menu."
        )
        fields, note = Form({"&Name": self.field}), Label(text, "muted", True)
        self.setLayout(
            Column(6, fields, 8, self.scope, note, 8, self._override_warning, self.automatic, STRETCH, spacing=8)
        )
        self.setFocusProxy(self.field)
        controller.saved.connect(self._on_saved)

    def showEvent(self, event: QShowEvent) -> None:
        if not self.field.isModified():
            self.field.setText(self.state.proposed_name)
            self.field.selectAll()

    def refresh(self) -> None:
        assert self.state.result and self.state.result.header.camera
        self.scope.setText(describe_model_scope(self.state.result.header.camera))
        state = self.controller.session.state
        model_name = state.settings.model or state.preferences.settings.model
        self._override_warning.setText(f"The Model list is set to “{model_name}”, which would be used instead.")
        for widget in (self._override_warning, self.automatic):
            widget.setVisible(bool(model_name))

    def go_forward(self) -> None:
        self.controller.save_model(self.field.text())

    def _on_saved(self) -> None:
        if self.automatic.isVisible() and self.automatic.isChecked():
            self.controller.session.execute(commands.set_shared_settings, model=None)
            self.controller.session.execute(commands.set_settings, model=None)
