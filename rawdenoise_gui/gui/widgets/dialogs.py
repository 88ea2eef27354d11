"""Dialogs. None runs its own event loop: each returns at once, and calls `on_accept` later."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QMessageBox, QTreeWidget, QTreeWidgetItem, QWidget

from rawdenoise_gui.batch.jobs import JobState, Outcome, format_summary
from rawdenoise_gui.gui.formatting import describe_weights
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.common import Label
from rawdenoise_gui.gui.widgets.layouts import Column
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.raw.formats import RAW_SUFFIXES

type PathsCallback = Callable[[list[Path]], object]
_GESTURES = [
    ("Pan", "Drag, or Ctrl with the arrow keys"),
    ("Zoom at the pointer", "Wheel, pinch or double click"),
    ("Move the divider", "Drag it, or Shift with ← and →"),
    ("Move a loupe", "Drag it or its marker, or the arrow keys"),
    ("Select several photos", "Click with Ctrl or Shift"),
    ("Reset a slider", "Double click"),
]


def choose_photos(parent: QWidget, title: str, start: str, multiple: bool, on_accept: PathsCallback) -> None:
    # Some systems' dialogs match patterns by letter case.
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted(RAW_SUFFIXES))
    dialog = make_file_dialog(parent, title, start, on_accept)
    dialog.setNameFilters([f"RAW photos ({patterns})", "All files (*)"])
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles if multiple else QFileDialog.FileMode.ExistingFile)
    dialog.open()


def choose_directory(parent: QWidget, title: str, start: str, on_accept: PathsCallback) -> None:
    dialog = make_file_dialog(parent, title, start, on_accept)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()


def choose_png(parent: QWidget, title: str, proposed: Path, on_accept: PathsCallback) -> None:
    start = next((directory for directory in proposed.parents if directory.is_dir()), "")
    dialog = make_file_dialog(parent, title, str(start), on_accept)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilter("PNG picture (*.png)")
    dialog.setDefaultSuffix("png")
    dialog.selectFile(proposed.name)
    dialog.open()


def show_summary(parent: QWidget, outcomes: Sequence[Outcome]) -> None:
    """List `outcomes`: failures first, then those with warnings."""
    rows = []
    for outcome in sorted(outcomes, key=lambda each: (each.state is not JobState.FAILED, not each.warnings)):
        source, notes = outcome.job.source, [outcome.error, *outcome.warnings, str(outcome.result or "")]
        name, state = source.relative_directory / source.path.name, outcome.state.value.capitalize()
        row = QTreeWidgetItem(
            [str(name), state.replace("iso", "ISO"), describe_weights(outcome.weights), "; ".join(filter(None, notes))]
        )
        if outcome.state is JobState.FAILED or outcome.warnings:
            row.setForeground(1, get_colour("warning" if outcome.result else "bad"))
        rows.append(row)
    _show_table(parent, "Summary", format_summary(outcomes), ["Photo", "State", "Model", "Result"], rows, 900)


def show_shortcuts(parent: QWidget) -> None:
    groups = {"Mouse and arrow keys": _GESTURES}
    for spec in (key.value for key in Action if key.value.keys):
        groups.setdefault(spec.menu.replace("&", ""), []).append((spec.plain_text, spec.native_keys))
    rows, font = [], parent.font()
    font.setBold(True)
    for title, lines in groups.items():
        rows.append(heading := QTreeWidgetItem([title]))
        heading.setFont(0, font)
        heading.setForeground(0, get_colour("accent"))
        heading.addChildren([QTreeWidgetItem(list(line)) for line in lines])
    _show_table(parent, "Keyboard shortcuts", "Tab moves between the controls.", ["To", "Use"], rows, 560)


def confirm(parent: QWidget, question: str, yes: str, no: str, on_accept: Callable[[], object]) -> QMessageBox:
    """Ask before work is lost. Enter and Escape both select `no`."""
    box = QMessageBox(parent, textFormat=Qt.TextFormat.PlainText, text=question)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setWindowTitle(parent.windowTitle())
    box.addButton(yes, QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton(no, QMessageBox.ButtonRole.RejectRole))
    box.accepted.connect(lambda: QTimer.singleShot(0, parent, on_accept))  # after the box has closed
    box.open()
    return box


def make_file_dialog(parent: QWidget, title: str, start: str, on_accept: PathsCallback) -> QFileDialog:
    dialog = QFileDialog(parent, title, start)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.accepted.connect(lambda: on_accept([Path(name) for name in dialog.selectedFiles()]))
    return dialog


def _show_table(
    parent: QWidget, title: str, headline: str, columns: list[str], rows: list[QTreeWidgetItem], width: int
) -> None:
    dialog = QDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    table = QTreeWidget()
    table.setHeaderLabels(columns)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.addTopLevelItems(rows)
    table.expandAll()
    buttons = QDialogButtonBox()
    buttons.addButton("Close", QDialogButtonBox.ButtonRole.RejectRole)
    buttons.rejected.connect(dialog.reject)
    full_text = Label(role="muted", wrap=True)  # the last column is often elided
    full_text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    table.currentItemChanged.connect(lambda row, _: full_text.setText(row.text(len(columns) - 1) if row else ""))
    if rows:
        table.setCurrentItem(rows[0])
    dialog.setLayout(Column(Label(headline), table, full_text, buttons, margin=12, spacing=10))
    dialog.resize(width, 460)
    dialog.open()
    for index in range(len(columns) - 1):
        table.setColumnWidth(index, min(max(table.sizeHintForColumn(index) + 20, 70), 300))
