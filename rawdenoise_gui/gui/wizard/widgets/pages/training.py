"""Step 4: the progress of training."""

import time

from PySide6.QtWidgets import QPushButton

from rawdenoise_gui.gui.formatting import describe_time_left, format_model_title
from rawdenoise_gui.gui.widgets.common import Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Row
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Step
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.gui.wizard.widgets.panels import NEW_MODEL, CloseupPanels
lazy from rawdenoise_gui.gui.wizard.widgets.plot import ScorePlot

_HEIGHT = 384
_HELD_OUT_NOTE = "The score and the close-up come from parts of your shots that it never learns from."
_ESTIMATE_NOTE = "The score is an estimate, from a simulation of the noise that was measured."


class TrainingPage(Page):
    name = "Teach"
    title = "Learning your camera"
    previous = Step.CHECK

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        self.plot: ScorePlot | None = None
        self.headline, self.panels = Label(role="heading", wrap=True), CloseupPanels()
        self.stop = QPushButton("&Stop and keep the best")
        self._plot_layout = Column()
        self._plot_area = Container(self._plot_layout)
        live = Row(self._plot_area, self.panels, spacing=10)
        for index in range(live.count()):
            live.setStretch(index, 1)
        self.panels.setFixedHeight(_HEIGHT)
        self._note = Label(role="muted")
        self.setLayout(Column(self.headline, live, Row(self._note, STRETCH, self.stop), STRETCH, spacing=10))
        self.setFocusProxy(self.headline)  # not the button: a second press of the key that started it would stop it
        self.stop.clicked.connect(controller.stop_training)

    @property
    def activity(self) -> str:
        remaining = self.controller.end_time - time.monotonic()
        if self.controller.stop_event.is_set():
            return "Stopping…"
        if not self.controller.report:
            return "Getting ready…"
        return describe_time_left(remaining).capitalize() if remaining > 0 else "Finishing…"

    def refresh(self) -> None:
        report, base = self.controller.report, format_model_title(self.state.base_title)
        self.stop.setEnabled(not self.controller.stop_event.is_set())
        self._plot_area.setVisible(bool(report))
        if not report:
            self.panels.set_content([])
            self._note.clear()
            self.headline.setText("Measuring your sensor's stripes, glow and hot pixels…")
            return
        status, closeup = report.status, report.closeups[0]
        self._note.setText(_ESTIMATE_NOTE if status.is_estimate else _HELD_OUT_NOTE)
        comparison = f"{'about ' * status.is_estimate}{status.gain:.1f} dB better" if status.is_better else "no better"
        self.headline.setText(f"So far: {comparison} than the {self.state.base_title} model")
        self.panels.set_content([(base, closeup.base), (NEW_MODEL, closeup.new)])
        if not self.plot:
            self.plot = ScorePlot(_HEIGHT)
            self._plot_layout.addWidget(self.plot)
        self.plot.set_content(status, base)
