"""Undo and redo. A step reverts only what its command changed, so photos that were opened since then stay."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from copy import replace
from typing import NamedTuple

from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.filtering import Filter
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.state.session import Edits, Session
from rawdenoise_gui.settings import OUTPUT_FIELDS, PHOTO_FIELDS, copy_fields

MAX_STEPS = 100
_MERGE_SECONDS = 1.0  # the longest pause within one movement of a slider
_UNDOABLE_COMMANDS: dict[Callable[..., Session], str] = {
    commands.set_settings: "Settings",
    commands.set_exposure: "Exposure",
    commands.set_white_balance: "White Balance",
    commands.paste_settings: "Paste",
    commands.use_darks: "Darks",
    commands.use_preset: "Preset",
    commands.reset_settings: "Reset",
    commands.set_default_settings: "Default Settings",
    commands.remove_items: "Removal",
}
_SLIDER_COMMANDS = commands.set_settings, commands.set_exposure


class Step(NamedTuple):
    text: str  # follows "Undo" in the menu
    before: Session
    after: Session


class History:
    def __init__(self) -> None:
        self.undo_steps: deque[Step] = deque(maxlen=MAX_STEPS)
        self.redo_steps: deque[Step] = deque()
        self._merge_key: Hashable = None
        self._recorded_at = 0.0

    def record(self, command: Callable[..., Session], names: tuple[str, ...], before: Session, after: Session) -> None:
        """Add a step if `command` is undoable and changed something. `names` are those of its keyword arguments."""
        if command not in _UNDOABLE_COMMANDS or _get_content(before) == _get_content(after):
            return
        key, now = (command, names, after.selection, after.items), time.monotonic()
        if command in _SLIDER_COMMANDS and key == self._merge_key and now - self._recorded_at < _MERGE_SECONDS:
            before = self.undo_steps.pop().before
        self.undo_steps.append(Step(_UNDOABLE_COMMANDS[command], before, after))
        self.redo_steps.clear()
        self._merge_key, self._recorded_at = key, now

    def undo(self, session: Session) -> Session:
        self.redo_steps.append(step := self.undo_steps.pop())
        self._merge_key = None
        return _apply_difference(session, step.after, step.before)

    def redo(self, session: Session) -> Session:
        self.undo_steps.append(step := self.redo_steps.pop())
        return _apply_difference(session, step.before, step.after)


def _get_content(session: Session) -> tuple[object, ...]:
    return session.items, session.edits, session.preferences.settings


def _apply_difference(session: Session, source: Session, target: Session) -> Session:
    """Make the changes that lead from `source` to `target`, and select the photos that `target` has selected."""
    present, source_items, target_items = set(session.items), set(source.items), set(target.items)
    items = [item for item in target.items if item in present or item not in source_items]
    paths = {item.path for item in items}  # a removed photo may have been opened again
    items += [item for item in session.items if item not in source_items and item.path not in paths]
    changed = {item for item in target_items if source.edits.get(item) is not target.edits.get(item)}
    edits: dict[Item | None, Edits] = {
        item: each for item in items if (each := (target if item in changed else session).edits.get(item))
    }
    for item in changed & present & set(items):  # attaching a reference is not undoable
        if (reference := session.get_edits(item).reference) != edits.get(item, Edits()).reference:
            edits[item] = replace(edits.get(item, Edits()), reference=reference)
    old, new = source.preferences.settings, target.preferences.settings
    names = [name for name in (*PHOTO_FIELDS, *OUTPUT_FIELDS) if getattr(old, name) != getattr(new, name)]
    session = commands.set_preferences(session, settings=copy_fields(new, session.preferences.settings, names))
    if not source.items and not session.items:  # emptying the filmstrip had reset these
        session = commands.set_preferences(session, destination=target.preferences.destination)
        session = replace(session, proposed_destination=target.proposed_destination, filter=target.filter)
    session = replace(session, items=tuple(items), edits=frozendict(edits))
    if target.current and not session.filter.matches(target.current):  # or the change would be invisible
        session = replace(session, filter=Filter())
    session = commands.refresh_visible(commands.select_items(session, target.selection, target.current))
    return session if session.items else commands.remove_items(session, ())
