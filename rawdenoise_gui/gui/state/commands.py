"""Commands: pure functions from a `Session` to the next one. Run them with `SessionController.execute`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import replace
from functools import cache
from pathlib import Path
from typing import Any, Concatenate

from rawdenoise_gui.batch.presets import Preset, apply_preset
from rawdenoise_gui.batch.sources import FileStamp, Source
from rawdenoise_gui.gui.state.filtering import Filter, sort_items
from rawdenoise_gui.gui.state.geometry import Box
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.state.session import Batch, Crop, Edits, Session, Watch, WhiteBalance
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.raw.formats import RAW_SUFFIXES
from rawdenoise_gui.settings import OUTPUT_FIELDS, PHOTO_FIELDS, Settings, copy_fields

type Command[**P] = Callable[Concatenate[Session, P], Session]
MAX_RECENT_PATHS = 10


def set_preferences(session: Session, **changes: Any) -> Session:
    return replace(session, preferences=replace(session.preferences, **changes))


def set_destination(session: Session, directory: Path | None) -> Session:
    """None saves beside each original."""
    last = session.preferences.destination or session.preferences.last_destination
    session = set_proposed_destination(session, None)
    return set_preferences(session, destination=str(directory or ""), last_destination=last)


def set_proposed_destination(session: Session, directory: Path | None) -> Session:
    return replace(session, proposed_destination=directory)


def add_recent_paths(session: Session, paths: Sequence[Path]) -> Session:
    """Several files that were opened together count as their directories."""
    names = [str(path.parent if len(paths) > 1 and path.suffix.lower() in RAW_SUFFIXES else path) for path in paths]
    recent = tuple(dict.fromkeys([*names, *session.preferences.recent_paths]))
    return set_preferences(session, recent_paths=recent[:MAX_RECENT_PATHS])


def edit_items(session: Session, items: Iterable[Item | None], **changes: Any) -> Session:
    """Change fields of the `Edits` of `items`."""
    edited = {item: replace(session.get_edits(item), **changes) for item in items if item}
    return replace(session, edits=session.edits | edited)


def edit_current(session: Session, **changes: Any) -> Session:
    return edit_items(session, [session.current], **changes)


def set_shared_settings(session: Session, **changes: Any) -> Session:
    """Change output fields, which all photos share, or the defaults of the other fields."""
    return set_preferences(session, settings=replace(session.preferences.settings, **changes))


def set_settings(session: Session, **changes: Any) -> Session:
    """Change these fields, and no others, of each selected photo's settings."""
    return _map_selected_settings(session, lambda settings: replace(settings, **changes))


def use_darks(session: Session, items: Iterable[Item], model_name: str) -> Session:
    """Choose the model that holds the calibration of dark frames for `items`."""
    return _map_settings(session, items, lambda settings: replace(settings, model=model_name))


def use_preset(session: Session, preset: Preset) -> Session:
    """Apply `preset` to the selected photos, and its output fields, if any, to all photos."""
    shared = session.preferences.settings
    session = set_preferences(session, settings=copy_fields(apply_preset(preset, shared), shared, OUTPUT_FIELDS))
    return _map_selected_settings(session, lambda settings: apply_preset(preset, settings))


def reset_settings(session: Session) -> Session:
    """Make the selected photos follow their automatic preset or the defaults again."""
    return edit_items(session, session.selection, own_settings=None)


def set_default_settings(session: Session) -> Session:
    """Make the current photo's settings those of every photo that has neither its own nor an automatic preset."""
    settings = session.settings
    session = set_preferences(session, settings=copy_fields(settings, session.preferences.settings, PHOTO_FIELDS))
    return _map_settings(session, [session.current] if session.current else [], lambda _: settings)


def copy_settings(session: Session) -> Session:
    return replace(session, copied_edits=replace(session.current_edits, own_settings=session.settings))


def paste_settings(session: Session) -> Session:
    """Paste the settings and the exposure. A white balance is in one camera's own units, so it is not pasted."""
    copied = session.copied_edits
    assert copied and copied.own_settings
    settings = copied.own_settings
    session = _map_selected_settings(session, lambda _: settings)
    return set_exposure(session, copied.develop_settings.exposure, session.selection)


def set_presets(session: Session, presets: Sequence[Preset]) -> Session:
    return replace(session, presets=tuple(presets))


def set_exposure(session: Session, stops: float, items: Iterable[Item | None]) -> Session:
    @cache
    def derive_edits(old: Edits) -> Edits:
        return replace(old, develop_settings=replace(old.develop_settings, exposure=stops))

    return replace(
        session, edits=session.edits | {item: derive_edits(session.get_edits(item)) for item in items if item}
    )


def set_white_balance(session: Session, origin: WhiteBalance, neutral: tuple[float, ...] | None = None) -> Session:
    develop_settings = replace(session.current_edits.develop_settings, neutral=neutral)
    return edit_current(session, develop_settings=develop_settings, white_balance=origin)


def select_items(session: Session, items: Iterable[Item], current: Item | None) -> Session:
    """Select `items` and `current`, and display `current`."""
    selection = frozenset([*items, current] if current else ())
    session = session if selection == session.selection else replace(session, selection=selection)
    return session if current is session.current else replace(session, current=current, crops=(), crop_index=0)


def select_item(session: Session, item: Item | None) -> Session:
    return select_items(session, (), item)


def select_adjacent_item(session: Session, offset: int) -> Session:
    if not session.current:
        return session
    index = session.visible.index(session.current) + offset
    return select_item(session, session.visible[min(max(index, 0), len(session.visible) - 1)])


def set_filter(session: Session, **changes: Any) -> Session:
    return refresh_visible(replace(session, filter=replace(session.filter, **changes)))


def clear_filter(session: Session) -> Session:
    return refresh_visible(replace(session, filter=Filter()))


def set_order(session: Session, **changes: Any) -> Session:
    return refresh_visible(replace(session, order=replace(session.order, **changes)))


def refresh_visible(session: Session) -> Session:
    """Filter and sort the items again. If the current one is gone, the next that is left replaces it."""
    visible = tuple(sort_items(list(filter(session.filter.matches, session.items)), session.order))
    shown, current, previous = set(visible), session.current, session.visible
    if current not in shown:
        index = previous.index(current) if current in previous else 0
        candidates = (
            *filter(session.selection.__contains__, visible),
            *previous[index:],
            *previous[:index][::-1],
            *visible,
        )
        current = next((item for item in candidates if item in shown), None)
    session = replace(session, visible=previous if visible == previous else visible)
    return select_items(session, session.selection & shown, current)


def add_sources(session: Session, sources: Sequence[Source], **edits: Any) -> Session:
    """Append the sources that are not listed yet, with `edits`. Select the first new one, or else `sources[0]`.

    The filter is cleared, because it could hide them.
    """
    known = {os.fspath(item.path): item for item in session.items}
    added = [Item(source) for source in sources if os.fspath(source.path) not in known]
    session = edit_items(replace(session, items=(*session.items, *added)), added if edits else [], **edits)
    return select_item(clear_filter(session), added[0] if added else known[os.fspath(sources[0].path)])


def add_arrivals(session: Session, sources: Mapping[Source, FileStamp]) -> Session:
    """Append sources from the watched directory. The selection and the filter stay as they are."""
    assert session.watch
    known = {os.fspath(item.path) for item in session.items}
    added = [Item(source) for source in sources if os.fspath(source.path) not in known]
    stamps = {os.fspath(source.path): stamp for source, stamp in sources.items()}
    watch = replace(session.watch, seen_stamps=session.watch.seen_stamps | stamps)
    return refresh_visible(replace(session, items=(*session.items, *added), watch=watch))


def set_watched_directory(session: Session, directory: Path | None) -> Session:
    if session.watch and session.watch.directory == directory:
        return session
    return replace(session, watch=Watch(directory) if directory else None)


def remove_items(session: Session, items: Iterable[Item]) -> Session:
    """Remove `items` from the filmstrip. No file is changed. Removing the last one resets the destination."""
    removed = set(items)
    kept = tuple(item for item in session.items if item not in removed)
    edits = frozendict({item: edits for item, edits in session.edits.items() if item not in removed})
    session = refresh_visible(replace(session, items=kept, edits=edits))
    return session if kept or session.watch else clear_filter(set_destination(session, None))


def set_batch(session: Session, batch: Batch) -> Session:
    return replace(session, batch=batch)


def set_crops(session: Session, crops: tuple[Crop, ...], selected_index: int) -> Session:
    """`selected_index` wraps around, so -1 is the last crop."""
    return replace(session, crops=crops, crop_index=selected_index % max(len(crops), 1))


def select_crop(session: Session, index: int) -> Session:
    return set_crops(session, session.crops, index)


def move_crop(session: Session, index: int, box: Box) -> Session:
    crops = list(session.crops)
    crops[index] = crops[index] if box == crops[index].box else Crop(crops[index].key, box)
    return set_crops(session, tuple(crops), index)


def remove_selected_crop(session: Session) -> Session:
    kept = session.crops[: session.crop_index] + session.crops[session.crop_index + 1 :]
    return set_crops(session, kept, min(session.crop_index, len(kept) - 1))


def set_comparison_model(session: Session, name: str | None) -> Session:
    return replace(session, comparison_model=name)


def set_models(session: Session, models: Sequence[ModelInfo], damaged: Sequence[str] = ()) -> Session:
    """Set the installed models, and reset the choices that name another."""
    names = [model.name for model in models]
    comparison_model = session.comparison_model if session.comparison_model in names else None
    session = replace(session, models=tuple(models), damaged_models=tuple(damaged), comparison_model=comparison_model)

    @cache
    def drop_missing(settings: Settings) -> Settings:
        average_with = tuple(name for name in settings.average_with if name in names)
        return replace(settings, model=settings.model if settings.model in names else None, average_with=average_with)

    return _map_stored_settings(session, drop_missing)


def replace_model(session: Session, old_name: str, new_name: str | None) -> Session:
    """Update the settings that name a model that was renamed, or deleted if `new_name` is None."""
    return _map_stored_settings(session, lambda it: replace(it, model=new_name) if it.model == old_name else it)


def _map_stored_settings(session: Session, function: Callable[[Settings], Settings]) -> Session:
    """Apply `function` to the defaults and to every photo's own settings."""
    changed = {
        item: replace(edits, own_settings=settings)
        for item, edits in session.edits.items()
        if edits.own_settings and (settings := function(edits.own_settings)) != edits.own_settings
    }
    session = replace(session, edits=session.edits | changed)
    return set_preferences(session, settings=function(session.preferences.settings))


def _map_selected_settings(session: Session, function: Callable[[Settings], Settings]) -> Session:
    return _map_settings(session, session.selection, function)


def _map_settings(session: Session, items: Iterable[Item], function: Callable[[Settings], Settings]) -> Session:
    """A photo that ends up with the settings that it would inherit keeps none of its own."""
    derived: dict[object, Edits] = {}  # thousands of selected photos have few distinct settings
    changed = {}
    for item in items:
        key = id(session.edits.get(item)), item.iso, item.camera if session.presets else ""
        if key not in derived:
            inherited = session.get_inherited_settings(item)
            own = copy_fields(function(session.get_settings(item)), inherited, PHOTO_FIELDS)
            derived[key] = replace(session.get_edits(item), own_settings=None if own == inherited else own)
        changed[item] = derived[key]
    return replace(session, edits=session.edits | changed)
