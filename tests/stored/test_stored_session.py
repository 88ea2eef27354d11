"""session.json as released versions wrote it. Add a fixture for each new version, and never rewrite one."""

import shutil
from pathlib import Path

import pytest

from rawdenoise_gui.batch.jobs import Job, JobState, Outcome
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.gui.state.filtering import Filter, Order, SortKey
from rawdenoise_gui.gui.state.item import ModelKey
from rawdenoise_gui.gui.state.session import Batch, Edits, Session, Watch, WhiteBalance
from rawdenoise_gui.gui.state.session_file import get_session_path, load_session, save_session
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_load_session_reads_every_key_of_version_1(is_saved_again):
    shutil.copy(Path(__file__).with_name("session-1-all-keys.json"), get_session_path())
    if is_saved_again:
        save_session(load_session(Session()))
    session = load_session(Session())
    first, second, third = session.items
    own = Settings("best", 0.5)
    assert first.source == Source(Path("/card/DCIM/caf\udce9.nef"), Path("DCIM"))
    assert first.metadata == CaptureMetadata("Acme", "One", "", "50 mm", 6400, 0.01, 2.8, "2026:01:10 20:00:00")
    assert (first.stars, first.labels, third.is_rejected) == (4, ("red",), True)
    develop_settings = DevelopSettings(1.5, (0.5, 1, 0.7))
    assert session.edits == {first: Edits(own, develop_settings, WhiteBalance.PICKED, Path("/card/clean.nef"))}
    job = Job(first.source, Path("/out"), own, DevelopSettings(1))
    assert first.outcome == Outcome(
        job, JobState.DONE, Path("/out/DCIM/a.dng"), "", "standard/bayer", ("no maker notes",)
    )
    assert first.outcome_models == (ModelKey("mine", "ab12", ("Acme", "One")),)
    assert second.pending_job == Job(second.source, None, Settings(grain=0.8, format="jpeg"))
    assert (third.outcome.state, third.outcome.error) == (JobState.FAILED, "the file is empty")
    assert (session.current, session.selection, session.visible) == (first, {first}, (first,))
    assert (session.filter, session.order) == (Filter(2, 4, 800, "Acme One", "2026-01-10"), Order(SortKey.RATING, True))
    assert session.batch == Batch((first, second), 1600, 0)
    assert (session.watch, session.destination) == (Watch(Path("/card"), {"/card/b.nef": None}), Path("/pictures"))


def test_load_session_reads_file_stamps():
    shutil.copy(Path(__file__).with_name("session-1-stamps.json"), get_session_path())
    save_session(load_session(Session()))
    session = load_session(Session())
    assert session.items[0].stamp == (25_000_000, 1_768_075_200_000_000_000)
    assert session.watch.seen_stamps == {"/card/a.nef": session.items[0].stamp}
