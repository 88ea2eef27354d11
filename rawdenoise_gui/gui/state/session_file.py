"""The schema of session.json: the filmstrip, each photo's settings and state, the batch and the watched directory.

A key never changes its meaning, and a new key has a default. Values that many photos share are stored once, in
tables that the photos index.
"""

import json  # not msgspec.json, which rejects the surrogate escapes of paths that are not UTF-8
import os
import time
from collections.abc import Hashable
from copy import replace
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert, field, to_builtins

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.batch.jobs import Job, JobState, Outcome
from rawdenoise_gui.batch.sources import FileStamp, Source
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.filtering import Filter, Order
from rawdenoise_gui.gui.state.item import Item, ModelKey
from rawdenoise_gui.gui.state.session import Batch, Edits, Session, Watch, WhiteBalance
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.paths import get_user_directory
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import decode_settings, encode_settings

VERSION = 1

type _Index = Annotated[int, Meta(ge=0)]
_NO_METADATA = CaptureMetadata()
_STATES = {
    "done": JobState.DONE,
    "already_done": JobState.ALREADY_DONE,
    "earlier_kept": JobState.EARLIER_KEPT,
    "below_iso": JobState.BELOW_ISO,
    "below_rating": JobState.BELOW_RATING,
    "source_is_result": JobState.SOURCE_IS_RESULT,
    "failed": JobState.FAILED,
    "cancelled": JobState.CANCELLED,
}
_WHITE_BALANCES = {"as_shot": WhiteBalance.AS_SHOT, "auto": WhiteBalance.AUTO, "picked": WhiteBalance.PICKED}
_KEYS = {member: key for table in (_STATES, _WHITE_BALANCES) for key, member in table.items()}


class _Record(Struct, omit_defaults=True):
    pass


class _Capture(_Record):
    """What filters, presets and names need. The serial number is not stored."""

    make: str = field(default="", name="make")
    model: str = field(default="", name="model")
    lens: str = field(default="", name="lens")
    iso: int | None = field(default=None, name="iso")
    seconds: float | None = field(default=None, name="seconds")
    aperture: float | None = field(default=None, name="aperture")
    taken: str = field(default="", name="taken")


class _Develop(_Record):
    exposure: Annotated[float, Meta(ge=-20, le=20)] = field(default=0.0, name="exposure")
    neutral: tuple[float, ...] | None = field(default=None, name="neutral")


class _Edits(_Record):
    develop: _Develop = field(name="develop")
    settings_index: _Index | None = field(default=None, name="settings")
    white_balance: Literal["as_shot", "auto", "picked"] = field(default="as_shot", name="white_balance")
    reference: str = field(default="", name="reference")


class _Job(_Record):
    develop: _Develop = field(name="develop")
    settings_index: _Index = field(name="settings")
    destination: str = field(default="", name="destination")


class _Outcome(_Record):
    job: _Job = field(name="job")
    state: str = field(name="state")  # a key of `_STATES`
    result: str = field(default="", name="result")
    error: str = field(default="", name="error")
    weights: str = field(default="", name="weights")
    warnings: tuple[str, ...] = field(default=(), name="warnings")


class _Model(_Record):
    name: str = field(name="name")
    digest: str = field(name="digest")
    camera: tuple[str, str] | None = field(default=None, name="camera")


class _Photo(_Record):
    path: str = field(name="path")
    relative_directory: str = field(default=".", name="relative_directory")
    capture: _Capture | None = field(default=None, name="capture")
    stars: Annotated[int, Meta(ge=-1, le=5)] = field(default=0, name="stars")  # a copy: the sidecars decide
    labels: tuple[str, ...] = field(default=(), name="labels")
    edits: _Edits | None = field(default=None, name="edits")
    pending_job: _Job | None = field(default=None, name="pending_job")
    outcome: _Outcome | None = field(default=None, name="outcome")
    models_index: _Index = field(default=0, name="models")
    stamp: FileStamp | None = field(default=None, name="stamp")


class _Batch(_Record):
    photo_indices: list[_Index] = field(name="photos")
    min_iso: int = field(default=0, name="min_iso")
    min_rating: int | None = field(default=None, name="min_rating")


class _Watch(_Record):
    directory: str = field(name="directory")
    seen_paths: list[str] = field(name="seen")
    stamps: list[FileStamp | None] = field(default_factory=list, name="stamps")  # of `seen_paths`


class _SessionFile(_Record):
    version: int = field(name="version")
    photos: list[_Photo] = field(name="photos")
    settings: list[dict[str, Any]] = field(name="settings")
    models: list[list[_Model]] = field(name="models")
    current_index: _Index | None = field(name="current")
    selected_indices: list[_Index] = field(name="selection")
    filter: Filter = field(name="filter")
    order: Order = field(name="order")
    batch: _Batch = field(name="batch")
    watch: _Watch | None = field(default=None, name="watch")
    proposed_destination: str = field(default="", name="proposed_destination")


class _Table[T: Hashable](dict[T, int]):
    """Looking a new value up appends it."""

    def __missing__(self, value: T) -> int:
        return self.setdefault(value, len(self))


def get_session_path() -> Path:
    return get_user_directory() / "session.json"


def save_session(session: Session) -> None:
    """Write atomically, readable by the user alone. Safe on any thread. Raises OSError."""
    text = json.dumps(to_builtins(_encode_session(session)))
    get_session_path().parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(get_session_path()) as path:
        path.touch(0o600)
        path.write_text(text, encoding="utf-8")


def load_session(session: Session) -> Session:
    """Return `session` with the stored one's content. No photo is read. Raises UserError if the file is unusable."""
    try:
        stored = dict(json.loads(get_session_path().read_bytes()))
        if stored["version"] > VERSION:
            raise UserError("a newer RawDenoise saved it")
        return _decode_session(convert(stored, _SessionFile), session)
    except FileNotFoundError, NotADirectoryError:
        return session
    except OSError as error:
        raise UserError(f"its file cannot be read ({error.strerror})") from error
    except (ValueError, TypeError, LookupError, ValidationError, RecursionError) as error:
        raise UserError("its file is damaged") from error


def back_up_session() -> Path:
    """Rename the stored session, so that `save_session` does not replace it. Raises OSError."""
    return get_session_path().rename(get_user_directory() / f"session-backup-{time.time_ns()}.json")


def _encode_session(session: Session) -> _SessionFile:
    settings_table, models_table = _Table[Any](), _Table[tuple[ModelKey, ...]]({(): 0})

    def encode_job(job: Job) -> _Job:
        return _Job(_encode_develop(job.develop_settings), settings_table[job.settings], str(job.destination or ""))

    def encode_photo(item: Item) -> _Photo:
        photo = _Photo(os.fspath(item.path), os.fspath(item.source.relative_directory), None, item.stars, item.labels)
        if (it := item.metadata) and it != _NO_METADATA:  # or a file that was unreadable would never be read again
            photo.capture = _Capture(it.make, it.model, it.lens, it.iso, it.seconds, it.aperture, it.taken)
            photo.stamp = item.stamp
        if edits := session.edits.get(item):
            index = settings_table[edits.own_settings] if edits.own_settings else None
            develop = _encode_develop(edits.develop_settings)
            photo.edits = _Edits(develop, index, _KEYS[edits.white_balance], str(edits.reference or ""))  # type: ignore[arg-type]
        # In this order, because the GUI thread sets the outcome before it clears the job.
        job, outcome = item.pending_job, item.outcome
        if outcome:
            details = str(outcome.result or ""), outcome.error, outcome.weights, outcome.warnings
            photo.outcome = _Outcome(encode_job(outcome.job), _KEYS[outcome.state], *details)
        elif job:
            photo.pending_job = encode_job(job)
        photo.models_index = models_table[item.outcome_models]
        return photo

    photos, batch, watch = list(map(encode_photo, session.items)), session.batch, session.watch
    indices = {item: index for index, item in enumerate(session.items)}
    return _SessionFile(
        VERSION,
        photos,
        [encode_settings(settings) for settings in settings_table],
        [[_Model(key.name, key.digest, key.camera) for key in keys] for keys in models_table],
        indices[session.current] if session.current else None,
        sorted(indices[item] for item in session.selection),
        session.filter,
        session.order,
        _Batch([indices[item] for item in batch.items if item in indices], batch.min_iso, batch.min_rating),
        _Watch(str(watch.directory), list(watch.seen_stamps), list(watch.seen_stamps.values())) if watch else None,
        str(session.proposed_destination or ""),
    )


def _decode_session(stored: _SessionFile, session: Session) -> Session:
    settings_table = [decode_settings(values) for values in stored.settings]
    models_table = [tuple(ModelKey(each.name, each.digest, each.camera) for each in keys) for keys in stored.models]

    def decode_job(job: _Job, source: Source) -> Job:
        settings = settings_table[job.settings_index]
        return Job(source, _decode_path(job.destination), settings, _decode_develop(job.develop))

    def decode_item(photo: _Photo) -> Item:
        source = Source(Path(photo.path), Path(photo.relative_directory))
        item = Item(source, stars=photo.stars, labels=photo.labels, outcome_models=models_table[photo.models_index])
        if it := photo.capture:
            item.metadata = CaptureMetadata(it.make, it.model, "", it.lens, it.iso, it.seconds, it.aperture, it.taken)
            item.stamp, item.indexed_taken = photo.stamp, it.taken
        if photo.pending_job:
            item.pending_job = decode_job(photo.pending_job, source)
        if outcome := photo.outcome:
            details = _decode_path(outcome.result), outcome.error, outcome.weights, outcome.warnings
            item.outcome = Outcome(decode_job(outcome.job, source), _STATES[outcome.state], *details)
        return item

    def decode_edits(edits: _Edits) -> Edits:
        own = None if edits.settings_index is None else settings_table[edits.settings_index]
        origin = _WHITE_BALANCES[edits.white_balance]
        return Edits(own, _decode_develop(edits.develop), origin, _decode_path(edits.reference))

    items, batch, watch = tuple(map(decode_item, stored.photos)), stored.batch, stored.watch
    photos = zip(items, stored.photos, strict=True)
    session = replace(
        session,
        items=items,
        edits=frozendict({item: decode_edits(photo.edits) for item, photo in photos if photo.edits}),
        current=None if stored.current_index is None else items[stored.current_index],
        selection=frozenset(items[index] for index in stored.selected_indices),
        filter=stored.filter,
        order=stored.order,
        batch=Batch(tuple(items[index] for index in batch.photo_indices), batch.min_iso, batch.min_rating),
        watch=Watch(Path(watch.directory), frozendict(zip_longest(watch.seen_paths, watch.stamps))) if watch else None,
        proposed_destination=_decode_path(stored.proposed_destination),
    )
    return commands.refresh_visible(session)


def _encode_develop(develop_settings: DevelopSettings) -> _Develop:
    neutral = develop_settings.neutral
    return _Develop(float(develop_settings.exposure), None if neutral is None else tuple(map(float, neutral)))


def _decode_develop(develop: _Develop) -> DevelopSettings:
    return DevelopSettings(exposure=develop.exposure, neutral=develop.neutral)


def _decode_path(text: str) -> Path | None:
    return Path(text) if text else None
