"""The base class of the wizard's pages."""

from PySide6.QtWidgets import QWidget

from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Step, WizardState


class Page(QWidget):
    name = ""  # in the row of steps
    title = ""
    forward = "&Next"
    previous: Step | None = None
    busy_text = ""  # displayed while the worker runs

    def __init__(self, controller: WizardController) -> None:
        super().__init__()
        self.controller = controller

    @property
    def state(self) -> WizardState:
        return self.controller.state

    @property
    def is_complete(self) -> bool:
        return True

    @property
    def activity(self) -> str:
        return self.busy_text

    def refresh(self) -> None:
        """Display the current state."""

    def go_forward(self) -> None:
        self.controller.go_to(Step(self.state.step + 1))
