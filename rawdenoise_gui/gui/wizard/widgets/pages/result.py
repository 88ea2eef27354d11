"""Step 5: the base and the new model side by side, on held-out tiles."""

from PySide6.QtWidgets import QButtonGroup, QPushButton

from rawdenoise_gui.gui.formatting import format_model_title
from rawdenoise_gui.gui.widgets.common import Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row
from rawdenoise_gui.gui.wizard.controllers.closeups import MAX_CLOSEUPS
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Step
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.gui.wizard.widgets.panels import NEW_MODEL, CloseupPanels


class ResultPage(Page):
    name = "Result"
    previous = Step.CHECK

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        self.summary, self.panels = Label(wrap=True), CloseupPanels()
        self.closeup_buttons = QButtonGroup(self)
        for index in range(MAX_CLOSEUPS):
            closeup_button = QPushButton(f"&{index + 1}", autoDefault=False)
            closeup_button.setCheckable(True)
            closeup_button.setAccessibleName(f"Close-up {index + 1}")
            self.closeup_buttons.addButton(closeup_button, index)
        self.note = Label(role="muted")
        footer = Row(self.note, STRETCH, Label("Close-up", "muted"), *self.closeup_buttons.buttons())
        self.setLayout(Column(self.summary, self.panels, footer, spacing=10))
        self.closeup_buttons.idToggled.connect(self._show_closeup)

    def refresh(self) -> None:
        assert self.controller.report
        status, base = self.controller.report.status, self.state.base_title
        scores = f"It takes away {status.best.score:.1f} dB of noise, and the {base} model {status.base.score:.1f} dB."
        if status.is_estimate:
            scores = (
                "Without a clean frame there is no true score, so judge by the close-ups. In a simulation of the noise "
                f"that was measured, it takes away {status.best.score:.1f} dB, and the {base} model "
                f"{status.base.score:.1f} dB."
            )
        if status.is_better:
            self.title = f"{'An estimated ' * status.is_estimate}{status.gain:.1f} dB better than the {base} model"
            self.forward, fraction = "&Keep it", 1 - 10 ** (-status.gain / 20)
            explanation = (
                "" if status.is_estimate else f"That leaves {fraction:.0%} less noise and error in the picture."
            )
        else:
            self.title, self.forward = f"No better than the {base} model", "&Finish"
            hint = "More scenes, lens-cap frames or more minutes (under Advanced, a step back)"
            hint = "A few shots from a tripod" if status.is_estimate else hint
            explanation = (
                f"So the {base} model is kept, and nothing is saved. It may suit your camera already. "
                f"{hint} may yet help."
            )
        self.summary.setText(f"{scores} {explanation}".strip())
        for index, closeup_button in enumerate(self.closeup_buttons.buttons()):
            closeup_button.setVisible(index < len(self.controller.report.closeups))
        self.closeup_buttons.button(0).setChecked(True)
        self._show_closeup()

    def go_forward(self) -> None:
        if self.state.is_better:
            super().go_forward()
        else:
            self.window().close()

    def _show_closeup(self) -> None:
        assert self.controller.report
        captions = "Noisy", format_model_title(self.state.base_title), NEW_MODEL, "Reference"
        closeup = self.controller.report.closeups[self.closeup_buttons.checkedId()]
        self.panels.set_content(
            [(text, image) for text, image in zip(captions, closeup, strict=True) if image is not None]
        )
        if closeup.reference is None:
            self.note.setText("Enlarged parts of your own photos, brightened to show the shadows.")
        elif self.state.evidence and not self.state.evidence.is_trainable:
            self.note.setText("A faint test picture, added to one of your lens-cap frames.")
        else:
            self.note.setText("Enlarged parts of your shots that were kept out of the teaching.")
