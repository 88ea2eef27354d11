"""The bars around the image: messages, the batch's progress, and the status bar."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QStatusBar, QToolButton, QWidget

from rawdenoise_gui.batch.jobs import JobState, format_summary
from rawdenoise_gui.gui.controllers.batch import BatchController
from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import describe_capture, describe_time_left, format_count, format_tooltip
from rawdenoise_gui.gui.preview.sample import SAMPLE_CREDIT
from rawdenoise_gui.gui.state.session import get_sample_path
from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Button, ElidedLabel, Label, ProgressBar, Separator, ToolButton
from rawdenoise_gui.gui.widgets.layouts import Column, Row

_MAX_MESSAGE_LENGTH = 400
_RUNNING_ACTIONS = Action.PAUSE_BATCH, Action.CANCEL_BATCH
_RESULT_ACTIONS = Action.SHOW_RESULTS, Action.EDIT_RESULTS


def _make_close_button() -> QToolButton:
    close = QToolButton()
    close.setText("×")
    close.setAccessibleName("Dismiss")
    return close


class MessageBar(QFrame):
    """A non-modal message about an error, or about a choice made for the user."""

    def __init__(self, show_log: QAction) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.text = Label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(100)
        self._log = ToolButton(show_log)
        close = _make_close_button()
        close.clicked.connect(self.hide)
        self.setLayout(Row(6, self.text, self._log, close, margin=5, grow=self.text))
        self.hide()

    def show_message(self, text: str, logged: bool = False) -> None:
        self.text.setText(text if len(text) <= _MAX_MESSAGE_LENGTH else f"{text[:_MAX_MESSAGE_LENGTH]}…")
        self._log.setVisible(logged)
        self.show()


class BatchBar(QWidget):
    def __init__(self, batch: BatchController, actions: ActionMap) -> None:
        super().__init__()
        self._batch = batch
        self.headline, self.detail, self.bar = Label(), ElidedLabel(), ProgressBar()
        keys = (*_RUNNING_ACTIONS, Action.RETRY_BATCH, Action.SHOW_SUMMARY, *_RESULT_ACTIONS)
        self.buttons = {key: Button(actions[key]) for key in keys}
        self._close = _make_close_button()
        self._close.clicked.connect(batch.dismiss)
        progress = Column(Row(self.headline, self.detail, spacing=12, grow=self.detail), self.bar, spacing=4)
        line = Row(4, progress, 8, *self.buttons.values(), self._close, margin=7, grow=progress)
        self.setLayout(Column(Separator(), line, spacing=0))
        batch.changed.connect(self.refresh)
        self.hide()

    def refresh(self) -> None:
        batch, running = self._batch, self._batch.is_running
        self.setVisible(bool(batch.items))
        if not batch.items:
            return
        visible = dict.fromkeys(_RUNNING_ACTIONS, running) | {Action.SHOW_SUMMARY: not running}
        visible |= dict.fromkeys(_RESULT_ACTIONS, not running and bool(batch.output_directory))
        visible[Action.RETRY_BATCH] = not running and bool(batch.unfinished)
        for key, widget in self.buttons.items():
            widget.setVisible(visible[key])
        self.buttons[Action.PAUSE_BATCH].setText("Resume" if batch.control.paused else "Pause")
        self.buttons[Action.RETRY_BATCH].setText("Resume" if batch.interrupted else "Retry")
        self._close.setVisible(not running)
        self.bar.setVisible(running)
        self.bar.set_fraction(batch.status.overall if batch.status else 0)
        headline, detail = self._describe_progress() if running else self._describe_outcomes()
        self.headline.setText(headline)
        self.detail.setText(detail)
        self.detail.setToolTip(format_tooltip(detail))

    def _describe_progress(self) -> tuple[str, str]:
        batch = self._batch
        index = min(batch.finished_count, len(batch.items) - 1)
        if batch.control.cancelled.is_set():
            return "Cancelling…", ""
        parts = [batch.items[index].path.name]
        if batch.status and batch.status.seconds_left is not None and not batch.control.paused:
            parts.append(describe_time_left(batch.status.seconds_left))
        if batch.failure_count:
            parts.append(f"{batch.failure_count:,} failed")
        verb = "Paused at" if batch.control.paused else "Saving"
        return f"{verb} {index + 1:,} of {len(batch.items):,}", " · ".join(parts)

    def _describe_outcomes(self) -> tuple[str, str]:
        outcomes = self._batch.outcomes
        if interrupted := self._batch.interrupted:
            return "Saving was interrupted", f"{format_count(len(interrupted), 'photo')} to go"
        failed = next((outcome for outcome in outcomes if outcome.state is JobState.FAILED), None)
        if failed:
            return format_summary(outcomes), f"{failed.job.source.path.name}: {failed.error}"
        if warned := next((outcome for outcome in outcomes if outcome.warnings), None):
            return format_summary(outcomes), f"{warned.job.source.path.name}: {warned.warnings[0]}"
        if len(outcomes) == 1 and len(self._batch.items) == 1 and outcomes[0].result:
            return "Saved" if outcomes[0].state is JobState.DONE else "Already saved", str(outcomes[0].result)
        return format_summary(outcomes), str(self._batch.output_directory or "")


class WatchBar(QWidget):
    def __init__(self, session: SessionController, actions: ActionMap) -> None:
        super().__init__()
        self._session, self.detail, self.stop = session, ElidedLabel(), Button(actions[Action.STOP_WATCHING])
        line = Row(4, Label("Watching"), 6, self.detail, self.stop, margin=7, grow=self.detail)
        self.setLayout(Column(Separator(), line, spacing=0))
        session.changed.connect(self.refresh)
        self.hide()

    def refresh(self) -> None:
        state = self._session.state
        self.setVisible(bool(state.watch))
        if state.watch:
            where = f"in {state.destination}" if state.destination else "beside them"
            self.detail.setText(f"{state.watch.directory}  ·  new photos are denoised and saved {where}")


class StatusBar(QStatusBar):
    def __init__(self, preview: PhotoController, actions: ActionMap) -> None:
        super().__init__()
        self._preview, self._actions = preview, actions
        self.setSizeGripEnabled(False)
        self.setContentsMargins(8, 0, 8, 0)
        self.photo, self.activity, self._bar = ElidedLabel(), Label(role="muted"), ProgressBar()
        self._bar.setFixedWidth(110)
        self._stop, self._resume = ToolButton(actions[Action.STOP_PREVIEW]), ToolButton(actions[Action.RESUME_PREVIEW])
        self.setMinimumHeight(self._stop.sizeHint().height() + 6)
        self.addPermanentWidget(self.photo, 1)
        for widget in (self.activity, self._bar, self._stop, self._resume):
            self.addPermanentWidget(widget)
        for signal in (preview.photo_changed, preview.denoiser.progressed, actions[Action.PICK_WHITE].toggled):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        photo, item, denoiser = self._preview.photo, self._preview.session.state.current, self._preview.denoiser
        parts = [item.path.name] if item else []
        if photo:
            width, height = photo.geometry.size
            parts += [*describe_capture(photo.frame.metadata), f"{width} × {height}", *photo.frame.warnings]
            parts += [SAMPLE_CREDIT] if photo.path == get_sample_path() else []
        self.photo.setText("  ·  ".join(parts))
        self.photo.setToolTip(format_tooltip("\n".join(parts)))
        working = denoiser.is_unfinished and not denoiser.stopped
        if self._actions[Action.PICK_WHITE].isChecked():
            activity = "Click something grey or white"
        elif not photo:
            activity = "Opening…" if item and not item.error else ""
        elif working:
            activity = "Denoising the preview" if denoiser.caches else "Getting ready…"
        else:
            activity = "Preview stopped" if denoiser.is_unfinished else ""
        self.activity.setText(activity)
        self._bar.set_fraction(denoiser.fraction)
        self._bar.setVisible(working)
        self._stop.setVisible(working)
        self._resume.setVisible(bool(denoiser.profile) and denoiser.stopped and denoiser.is_unfinished)
