"""Times restoring, filtering, sorting and tuning a large session in the window.

The photos are links to one small file; a third of them are tuned, and half have a result. Each time ends when the
filmstrip is painted. "Processor" is the window's thread alone. The first filter competes with loading the engine and
reading the sidecars; the other steps start with the window idle.
"""

import argparse
import os
import random
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

from rawdenoise_gui.batch.jobs import JobState, Outcome
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.gui.app import open_window
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.filtering import SortKey
from rawdenoise_gui.gui.state.session import Edits, Session
from rawdenoise_gui.gui.state.session_file import save_session
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings
from tests.benchmarks.window import make_links, report
from tests.builders import make_dng


def store_session(directory, photo_count):
    rng = random.Random(0)
    paths = make_links(make_dng(directory / "photo.dng"), directory / "photos", photo_count)
    session = commands.add_sources(Session(), [Source(path) for path in paths])
    edits = {item: Edits(Settings(strength=rng.randrange(100) / 100)) for item in session.items[::3]}
    session = replace(session, edits=frozendict(edits))
    for item in session.items:
        taken = f"2026:01:{rng.randrange(10, 13)} {rng.randrange(10, 24)}:{rng.randrange(10, 60)}:00"
        item.metadata = CaptureMetadata("Acme", rng.choice(["One", "Two"]), iso=100 << rng.randrange(8), taken=taken)
        item.stars = rng.randrange(-1, 6)
    for item in session.items[::2]:
        item.outcome = Outcome(session.make_job(item), JobState.DONE, item.path.with_stem(f"{item.path.stem}-denoised"))
    save_session(session)


def run(photo_count):
    application = QApplication([])

    def time_action(name, action, target=None):
        start = time.perf_counter(), time.thread_time()
        result = action()
        application.processEvents()
        report(name, time.perf_counter() - start[0], time.thread_time() - start[1], target)
        return result

    def wait_until_idle():
        while window.is_busy:
            time.sleep(0.01)
            application.processEvents()

    window = time_action(f"Opening the window with {photo_count:,} photos", lambda: open_window(application, []), 2)
    session = window.controllers.session
    stars = {item: item.stars for item in session.state.items}
    assert window.panes.filmstrip.count() == photo_count
    time_action("Filter, right after the start", partial(session.execute, commands.set_filter, min_stars=3))
    session.execute(commands.clear_filter)
    wait_until_idle()
    for item in session.state.items:  # the index has replaced the stored ratings, as there are no sidecars
        item.stars = stars[item]
    for name, command, changes in (
        ("Filter by rating", commands.set_filter, {"min_stars": 0}),
        ("Filter by ISO", commands.set_filter, {"min_iso": 400}),
        ("Filter by camera", commands.set_filter, {"camera": "Acme One"}),
        ("Filter by day", commands.set_filter, {"day": "2026-01-11"}),
        ("Show all", commands.clear_filter, {}),
        *((f"Sort by {key}", commands.set_order, {"key": key}) for key in SortKey if key is not SortKey.OPENED),
    ):
        time_action(name, partial(session.execute, command, **changes), 0.1)
        wait_until_idle()
    time_action(
        "Select all", lambda: session.execute(commands.select_items, session.state.items, session.state.current)
    )
    time_action("A slider's step for all", lambda: session.execute(commands.set_settings, grain=0.5))
    time_action("Saving the session, which a worker does", lambda: save_session(session.state))
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, default=5000)
    photo_count = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as directory:
        os.environ["RAWDENOISE_HOME"] = str(Path(directory, "home"))
        store_session(Path(directory), photo_count)
        run(photo_count)


if __name__ == "__main__":
    main()
