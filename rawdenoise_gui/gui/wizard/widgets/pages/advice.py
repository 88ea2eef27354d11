"""Step 1: what the user has, and what to look for or to shoot."""

from PySide6.QtCore import Qt
from PySide6.QtSvgWidgets import QSvgWidget
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QPushButton, QStackedWidget, QWidget

from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.widgets.common import Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Row
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.wizard import Route, Step
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.learn.album.selection import MIN_SCENES
from rawdenoise_gui.learn.pairs.capture_set import MIN_BURST_SIZE
from rawdenoise_gui.paths import RESOURCES

_CARD_COUNT = 4
_CHOICES = {
    Route.PHOTOS: "&Ordinary photos\nThe quickest: nothing to shoot",
    Route.DARKS: "&Lens-cap frames\nStripes, glow and hot pixels only",
    Route.TRIPOD: "A &tripod\nThe most accurate: a dozen shots",
}
_OPTIONAL_DARKS = (
    "cap",
    "Lens cap on, if you like",
    "About four frames at the same high ISO and shutter speed. They show your sensor's stripes, glow and hot pixels.",
)
_ADVICE = {  # the picture, heading and text of each card
    Route.PHOTOS: [
        (
            "album",
            "Twenty or so, of different scenes",
            f"At least {MIN_SCENES}, in RAW, from one camera. A whole folder is fine: a sample of it is read.",
        ),
        (
            "noisy",
            "At the high ISO that you use",
            "Dark photos with deep shadows show the most. Your subjects and your lens's flare are not learnt.",
        ),
        _OPTIONAL_DARKS,
    ],
    Route.DARKS: [
        (
            "cap",
            "Four frames or more",
            "With the lens cap on, at the ISO and shutter speed of your photos, and with the camera about as warm.",
        ),
        ("album", "And photos, if you like", "With ordinary photos too, it also learns the texture of your noise."),
    ],
    Route.TRIPOD: [
        (
            "tripod",
            "Two to five still scenes",
            "In steady light, with some colour, fine detail and shadow. Shoot RAW, fix the focus and the aperture, "
            "and use the timer or a remote.",
        ),
        (
            "clean",
            "One clean frame of each",
            "At base ISO, exposed long enough to be bright without blowing out the highlights. Without one, a burst "
            f"of at least {MIN_BURST_SIZE} noisy frames stands in.",
        ),
        (
            "noisy",
            "Then a few noisy ones",
            "Without moving the camera, three or so at the high ISO that you really use, and as dark as your "
            "difficult photos are.",
        ),
        _OPTIONAL_DARKS,
    ],
}


class AdvicePage(Page):
    name = "Start"
    title = "What do you have?"

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        purpose = "Every sensor has noise of its own, and RawDenoise learns yours in a minute. You can mix all three."
        self.routes, self._advice = QButtonGroup(self), QStackedWidget()
        choices = Row(spacing=10)
        for route, text in _CHOICES.items():
            button = QPushButton(text, autoDefault=False)
            button.setCheckable(True)
            button.setMinimumHeight(3 * self.fontMetrics().height() + 6)
            self.routes.addButton(button, route)
            choices.addWidget(button, 1)
            self._advice.addWidget(_make_cards(_ADVICE[route]))
        self.routes.button(controller.state.route).setChecked(True)
        self.use_open = QCheckBox()
        self.use_open.setChecked(len(controller.session.state.items) >= MIN_SCENES)
        items = Label(purpose, "muted", True), 6, choices, 4, self.use_open, 8, self._advice
        self.setLayout(Column(*items, grow=self._advice))
        self.routes.idToggled.connect(self._show_route)
        controller.session.items_changed.connect(self.refresh)

    def refresh(self) -> None:
        count = len(self.controller.session.state.items)
        self.use_open.setText(f"&Use the {format_count(count, 'photo')} that {'is' if count == 1 else 'are'} open")
        self.use_open.setVisible(bool(count) and not self.state.captures)

    def go_forward(self) -> None:
        uses_open = self.use_open.isVisible() and self.use_open.isChecked()
        self.controller.go_to(Step.PHOTOS, route=Route(self.routes.checkedId()))
        if uses_open:
            self.controller.add_paths([item.path for item in self.controller.session.state.items], skip_results=True)

    def _show_route(self, route: int, is_checked: bool) -> None:
        if is_checked:
            self._advice.setCurrentIndex(route)
            self.use_open.setChecked(route == Route.PHOTOS and len(self.controller.session.state.items) >= MIN_SCENES)


def _make_cards(cards: list[tuple[str, str, str]]) -> QWidget:
    row = Row(spacing=22)
    for index in range(_CARD_COUNT):
        row.addWidget(_make_card(*cards[index]) if index < len(cards) else QWidget(), 1)
    return Container(row)


def _make_card(name: str, heading: str, text: str) -> QWidget:
    image = QSvgWidget(str(RESOURCES / "wizard" / f"{name}.svg"))
    image.renderer().setAspectRatioMode(Qt.AspectRatioMode.KeepAspectRatio)
    image.setFixedHeight(180)
    image.setAccessibleName(heading)
    return Container(Column(image, 6, Label(heading, "heading", True), Label(text, "muted", True), STRETCH))
