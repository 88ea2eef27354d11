"""Step 3: what the check found and what to reshoot, and the choices for training."""

import math
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QTreeWidget, QTreeWidgetItem

from rawdenoise_gui.gui.controllers.images import to_qimage
from rawdenoise_gui.gui.formatting import format_count, format_menu_text, format_sentence, format_tooltip
from rawdenoise_gui.gui.widgets.common import ComboBox, Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Form, Row
from rawdenoise_gui.gui.widgets.models import populate_models
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.gui.wizard.controllers.wizard import WizardController
from rawdenoise_gui.gui.wizard.state.corrections import SCENE_ROLES
from rawdenoise_gui.gui.wizard.state.wizard import FinetuneOptions, Step
from rawdenoise_gui.gui.wizard.widgets.pages.page import Page
from rawdenoise_gui.learn.finetune.evidence import NO_EVIDENCE_MESSAGE, Evidence
from rawdenoise_gui.learn.finetune.recipes import RECIPES, choose_recipe
from rawdenoise_gui.learn.pairs.capture_set import Finding
from rawdenoise_gui.learn.pairs.captures import Capture, Role
from rawdenoise_gui.library.catalogue import STANDARD

_GRADES = (("Not used", "bad"), ("Could be better", "warning"), ("Good", "good"), ("Not needed", "muted"))
_THUMBNAIL = QSize(48, 32)


class FindingsPage(Page):
    name = "Check"
    forward = "Start &teaching"
    previous = Step.PHOTOS
    busy_text = "Measuring the photos…"

    def __init__(self, controller: WizardController) -> None:
        super().__init__(controller)
        self.summary = Label(wrap=True)
        self.table = QTreeWidget()
        self.table.setAccessibleName("Findings")
        self.table.setHeaderLabels(["Photo", "Scene", "Verdict", "What was found"])
        self.table.setRootIsDecorated(False)
        self.table.setWordWrap(True)
        self.table.setIconSize(_THUMBNAIL)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        for index, characters in enumerate((32, 9, 19)):
            self.table.setColumnWidth(index, characters * self.fontMetrics().averageCharWidth())

        self.extend = QCheckBox()
        self.extend.setChecked(True)
        self.advanced, self._duration = QCheckBox("&Advanced"), Label(role="muted")
        self.base = ComboBox("Start from", {})
        others = [model for model in controller.session.state.models if not model.camera and model.name != STANDARD]
        populate_models(self.base, STANDARD, others)
        self.recipe = ComboBox("Recipe", {name: name for name in RECIPES})
        self._recipe_description = Label(role="muted", wrap=True)
        self.recipe.setCurrentText(controller.state.options.recipe)
        self.minutes = QDoubleSpinBox(decimals=1, minimum=0.1, maximum=120, value=controller.state.options.minutes)
        for box in (self.base, self.recipe):
            box.setMinimumContentsLength(14)
        fields = {"Minutes": self.minutes, "Start from": self.base, "Recipe": self.recipe}
        forms = (Form({name: field}) for name, field in fields.items())
        self._choices = Container(Column(Row(*forms, STRETCH, spacing=14), self._recipe_description))
        self._choices.hide()
        self._options = Container(Column(Row(self.advanced, 18, self.extend, STRETCH, self._duration), self._choices))
        self.setLayout(Column(self.summary, self.table, self._options, spacing=10, grow=self.table))
        self.advanced.toggled.connect(self._choices.setVisible)
        self.extend.toggled.connect(self._describe_options)
        self.base.currentIndexChanged.connect(self._select_default_recipe)
        self.recipe.currentIndexChanged.connect(self._describe_options)
        self.minutes.valueChanged.connect(self._describe_options)
        self._describe_options()

    @property
    def is_complete(self) -> bool:
        return bool(self.state.evidence and self.state.evidence.frames)

    def refresh(self) -> None:
        evidence = self.state.evidence
        self._options.setVisible(self.is_complete)
        self.extend.setText(f"A&dd these shots to “{format_menu_text(self.state.earlier_model)}”")
        self.extend.setVisible(bool(self.state.earlier_model))
        self._describe_options()
        self.table.clear()
        if not evidence:
            self.title = "Checking the shots"
            self.summary.setText("Each photo's noise is measured, and tripod shots are lined up and compared.")
            return
        captures = {capture.path: capture for capture in self.state.captures}
        rows = [(finding, captures[finding.path]) for finding in evidence.findings]
        rows.sort(key=lambda pair: (_get_grade(pair[0]), pair[1].scene or math.inf, pair[1].path))
        self.table.addTopLevelItems([_make_row(*pair) for pair in rows])
        self.title = "These shots will do" if evidence.frames else "These shots will not do"
        self.summary.setText(_describe_evidence(evidence, captures))

    def go_forward(self) -> None:
        self.minutes.interpretText()
        base = self._extended_model or self.base.currentData() or STANDARD
        self.controller.start_training(FinetuneOptions(base, self.recipe.currentData(), self.minutes.value()))

    @property
    def _extended_model(self) -> str:
        return self.state.earlier_model if self.extend.isChecked() else ""

    def _select_default_recipe(self) -> None:
        cards = {model.name: model.card for model in self.controller.session.state.models}
        self.recipe.setCurrentText(choose_recipe(cards.get(self.base.currentData() or STANDARD, {})))

    def _describe_options(self) -> None:
        recipe = RECIPES[self.recipe.currentData()]
        self._recipe_description.setText(recipe.description)
        is_trainable = not self.state.evidence or self.state.evidence.is_trainable
        self.recipe.setEnabled(is_trainable)
        self.minutes.setEnabled(trains := is_trainable and bool(recipe.phases))
        self.base.setEnabled(not self._extended_model)
        duration = f"Teaching takes {self.minutes.value():g} min at most, and you can stop it sooner."
        self._duration.setText(duration if trains else "This takes a few seconds.")


def _get_grade(finding: Finding) -> int:
    """Return an index into `_GRADES`."""
    return 3 if finding.is_needless else 0 if not finding.used else 1 if finding.has_warning else 2


def _make_row(finding: Finding, capture: Capture) -> QTreeWidgetItem:
    grade_text, colour = _GRADES[_get_grade(finding)]
    scene = str(capture.scene) if capture.scene and capture.role in SCENE_ROLES else ""
    item = QTreeWidgetItem([finding.path.name, scene, grade_text, format_sentence(finding.message)])
    item.setForeground(2, get_colour(colour))
    item.setToolTip(0, format_tooltip(str(finding.path)))
    item.setToolTip(3, format_tooltip(item.text(3)))
    image = QPixmap(_THUMBNAIL * 2)
    image.fill(get_colour("panel"))
    if capture.thumbnail is not None:
        fit = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        image = QPixmap.fromImage(to_qimage(capture.thumbnail).scaled(image.size(), *fit))
    item.setIcon(0, QIcon(image))
    return item


def _describe_evidence(evidence: Evidence, captures: dict[Path, Capture]) -> str:
    if not evidence.frames:
        return format_sentence(NO_EVIDENCE_MESSAGE)
    used = [captures[finding.path] for finding in evidence.findings if finding.used]
    scenes = len({capture.scene for capture in used if capture.role is Role.NOISY})
    parts = []
    if evidence.pairs:
        parts.append(f"{format_count(len(evidence.pairs), 'noisy frame')} of {format_count(scenes, 'scene')}")
    if evidence.albums:
        parts.append(format_count(sum(len(album.photos) for album in evidence.albums), "ordinary photo"))
    if evidence.darks:
        parts.append(format_count(len(evidence.darks), "lens-cap frame"))
    lines = [f"It can learn from {', and '.join(parts)}."]
    if scenes == 1 and not evidence.albums:
        lines.append("A second scene would teach it more.")
    if count := sum(_get_grade(finding) < 2 for finding in evidence.findings):
        lines.append(f"Something is wrong with {format_count(count, 'photo')}: go on regardless, or add new shots.")
    return " ".join(lines)
