"""Owns the `Session`: executes commands, signals what they changed, and searches for photos and models."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from rawdenoise_gui.batch.sources import Source, find_card_root, find_sources, propose_destination
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import describe_damaged_models
from rawdenoise_gui.gui.preview.sample import make_sample
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.commands import Command
from rawdenoise_gui.gui.state.history import History
from rawdenoise_gui.gui.state.preferences import Preferences
from rawdenoise_gui.gui.state.session import Session, get_sample_path
from rawdenoise_gui.library.catalogue import ModelInfo, list_damaged_models, list_models


class SessionController(QObject):
    items_changed = Signal()
    visible_changed = Signal()
    selection_changed = Signal()
    current_changed = Signal()
    changed = Signal()  # after every command
    crops_changed = Signal()
    layout_changed = Signal()  # the view mode, or the visibility of a pane
    models_changed = Signal()
    message_posted = Signal(str)

    def __init__(self, state: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.state = state  # assigned only by `execute`
        self.history = History()
        self._worker = Worker("find", self)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy()

    def execute[**P](self, command: Command[P], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Replace the state with `command(state, *args, **kwargs)`. Call it on the GUI thread."""
        old = self.state
        new = self.state = command(old, *args, **kwargs)
        self.history.record(command, tuple(kwargs), old, new)
        for signal, is_due in (
            (self.visible_changed, new.visible is not old.visible),
            (self.selection_changed, new.selection is not old.selection or new.current is not old.current),
            (self.items_changed, new.items is not old.items),
            (self.current_changed, new.current is not old.current),
            (self.changed, True),
            (self.crops_changed, (new.crops, new.crop_index) != (old.crops, old.crop_index)),
            (self.layout_changed, _get_layout(new.preferences) != _get_layout(old.preferences)),
            (self.models_changed, new.models is not old.models),
        ):
            if is_due:
                signal.emit()

    def refresh_models(self) -> None:
        """List the installed models again, as after a camera model was saved or deleted."""

        def on_listed(listing: tuple[list[ModelInfo], list[str]]) -> None:
            used, reported = self._list_used_models(), self.state.damaged_models
            self.execute(commands.set_models, *listing)
            messages = describe_damaged_models(each for each in self.state.damaged_models if each not in reported)
            for name in sorted(used - self._list_used_models()):
                messages.append(f"The model “{name}” is no longer installed, so the choice is automatic again.")
            if messages:
                self.message_posted.emit(" ".join(messages))

        self._worker.submit("models", lambda progress: (list_models(), list_damaged_models()), on_listed)

    def add_paths(self, paths: Iterable[Path]) -> None:
        """Add the RAW files among `paths` and under those that are directories."""
        paths, destination = [path.absolute() for path in paths], self.state.destination

        def search() -> tuple[list[Source], Path | None]:
            sources = find_sources(paths)
            # A card may be anywhere below an opened directory, so one source from each directory is tested too.
            tested = [*paths, *{source.path.parent: source.path for source in sources}.values()]
            # Only the sources' cards count: a destination also has a DCIM directory once a card was saved into it.
            cards = [card for path in tested if (card := find_card_root(path))]
            if destination and not any(destination.resolve().is_relative_to(card.resolve()) for card in cards):
                return sources, None
            return sources, propose_destination(tested)

        if paths:
            self._submit(search, lambda result: self._on_found(paths, *result), paths[0])

    def add_sample(self) -> None:
        def on_made(paths: tuple[Path, Path]) -> None:
            self.execute(commands.add_sources, [Source(paths[0])], reference=paths[1])

        self._submit(make_sample, on_made, get_sample_path())

    def propose_destination(self, directory: Path) -> None:
        self.execute(commands.set_proposed_destination, directory)
        self.message_posted.emit(f"These photos are on a memory card, so results will be saved in {directory}.")

    def report_error(self, error: Exception, path: Path) -> None:
        self.message_posted.emit(f"{path.name}: {format_error(error, path)}")

    def close(self) -> None:
        self._worker.close()

    def _list_used_models(self) -> set[str]:
        settings = self.state.preferences.settings, *(edits.own_settings for edits in self.state.edits.values())
        return {each.model for each in settings if each and each.model}

    def _submit[T](self, work: Callable[[], T], on_result: Callable[[T], None], path: Path) -> None:
        key = object()  # unique, so that a second drop does not cancel the first
        self._worker.submit(key, lambda progress: work(), on_result, on_error=partial(self.report_error, path=path))

    def _on_found(self, paths: list[Path], sources: list[Source], destination: Path | None) -> None:
        if not sources:
            self.message_posted.emit("There are no RAW files there, other than ones that RawDenoise made.")
            return
        known = {item.path.parent for item in self.state.items} if self.state.destination else set()
        self.execute(commands.add_sources, sources)
        self.execute(commands.add_recent_paths, paths)
        if destination and destination != self.state.proposed_destination:
            self.propose_destination(destination)
        elif self.state.destination and any(source.path.parent not in known for source in sources):
            self.message_posted.emit(f"These photos will be saved in {self.state.destination}, as chosen earlier.")


def _get_layout(preferences: Preferences) -> tuple[object, ...]:
    return preferences.view_mode, preferences.show_filmstrip, preferences.show_crops, preferences.show_panel
