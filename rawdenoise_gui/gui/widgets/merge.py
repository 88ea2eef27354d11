"""The button that offers a merge, and the dialog that runs it and compares it with the single-frame result."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QPushButton, QWidget

from rawdenoise_gui.batch.jobs import JobState
from rawdenoise_gui.gui.controllers.images import Patch
from rawdenoise_gui.gui.controllers.merge import MergeController, Pyramid
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import format_count, format_sentence
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.widgets.common import Button, ComboBox, Label, ProgressBar
from rawdenoise_gui.gui.widgets.layouts import Column, Container, Row
from rawdenoise_gui.gui.widgets.viewer import Side, Viewer, ViewerContent

_INTRODUCTION = "The result has the base photo's moment and framing. Where something moved, only that photo is used."
_MAX_WARNINGS = 4


class MergeOffer(Container):
    """Visible while the current photo is in a stack, or several are selected."""

    def __init__(self, merge: MergeController, session: SessionController, action: QAction) -> None:
        self.button = Button(action)
        super().__init__(Column(self.button, margin=6))
        self._merge = merge
        for signal in (merge.stacks_changed, session.selection_changed):
            signal.connect(self.refresh)
        self.hide()

    def refresh(self) -> None:
        count = len(self._merge.get_candidates())
        self.button.setText(f"Merge {format_count(count, 'photo')}…")
        self.setVisible(bool(count))


class MergeDialog(QDialog):
    """Closing it cancels the merge. `current` gives the settings, unless a base is chosen."""

    def __init__(self, merge: MergeController, current: Item, parent: QWidget) -> None:
        super().__init__(parent)
        self._merge, self._current, self._items = merge, current, tuple(merge.get_candidates())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(f"Merge {format_count(len(self._items), 'photo')}")
        self.base = ComboBox("Base photo", {"The sharpest": None})
        self.base.setMinimumContentsLength(24)
        self.base.addItems([item.path.name for item in self._items])
        self.viewer, self.status, self.bar = Viewer(), Label(wrap=True), ProgressBar()
        self.status.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.start, self.cancel = QPushButton("Merge and save", default=True), QPushButton("Cancel")
        self.start.setProperty("role", "primary")
        self.zoom, close = QPushButton("Fit or 100%"), QPushButton("Close")
        self.start.clicked.connect(self._start_merge)
        self.cancel.clicked.connect(merge.cancel)
        self.zoom.clicked.connect(lambda: self.viewer.toggle_zoom())
        close.clicked.connect(self.reject)
        controls = Row(Label("Base photo"), self.base, None, self.zoom, self.cancel, self.start, close)
        self.setLayout(Column(self.viewer, self.status, self.bar, controls, margin=12, spacing=10, grow=self.viewer))
        merge.reset()
        merge.changed.connect(self.refresh)
        self.viewer.viewport_changed.connect(self._show_comparison)
        self.finished.connect(merge.reset)
        self.resize(parent.size() * 0.85)
        self.refresh()

    def refresh(self) -> None:
        merge, is_running = self._merge, self._merge.is_running
        self.status.setText("\n".join(self._describe_state()))
        self.bar.set_fraction(merge.fraction)
        for widget in (self.bar, self.cancel):
            widget.setVisible(is_running)
        for control in (self.base, self.start):
            control.setEnabled(not is_running)
        self.zoom.setVisible(bool(merge.comparison))
        self._show_comparison()

    def _start_merge(self) -> None:
        base = (None, *self._items)[self.base.currentIndex()]
        self._merge.start(self._items, base, base or self._current)

    def _describe_state(self) -> list[str]:
        outcome, error = self._merge.outcome, self._merge.comparison_error
        if not outcome:
            return ["Merging…" if self._merge.is_running else format_sentence(error) if error else _INTRODUCTION]
        if not outcome.result:
            return [f"Nothing was saved. {outcome.job.source.path.name}: {outcome.error or outcome.state.value}."]
        verb = "Saved" if outcome.state is JobState.DONE else "Already saved"
        lines = [f"{verb} as {outcome.result}", *outcome.warnings[:_MAX_WARNINGS]]
        if (count := len(outcome.warnings) - _MAX_WARNINGS) > 0:
            lines.append(f"And {format_count(count, 'more warning')}.")
        return lines + [f"It cannot be compared: {error}."] * bool(error)

    def _show_comparison(self) -> None:
        merge = self._merge
        if not (merge.comparison and merge.outcome):
            is_comparing = merge.outcome and merge.is_running
            message = "Denoising the base photo alone, to compare…" if is_comparing else "The merge will appear here."
            self.viewer.set_content(ViewerContent(message=message))
            return
        captions = f"{merge.outcome.job.source.path.name} alone", "Merged"
        sides = [Side(*each) for each in zip(captions, map(self._choose_level, merge.comparison), strict=True)]
        box = merge.comparison[1][0].box
        self.viewer.set_content(ViewerContent(sides), (box.width, box.height))

    def _choose_level(self, pyramid: Pyramid) -> Sequence[Patch]:
        """Return the smallest image that is not enlarged. Qt's own reduction aliases beyond a factor of two."""
        zoom = self.viewer.viewport.zoom
        return [patch for patch in pyramid if patch.image.width() >= patch.box.width * min(zoom, 1)][-1:]
