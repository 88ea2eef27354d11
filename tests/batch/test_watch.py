import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from rawdenoise_gui.batch import watch
from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.batch.watch import DirectoryWatcher
from rawdenoise_gui.raw.completeness import is_fully_copied
from rawdenoise_gui.raw.ratings import write_rating
from rawdenoise_gui.settings import Settings
from tests.builders import make_dng


@pytest.fixture
def poll_for(monkeypatch):
    """Poll, advance the clock by `seconds`, poll again, and return the names of the arrivals."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watch, "time", clock)

    def poll(watcher, seconds=10):
        sources = watcher.poll()
        clock.now += seconds
        return [source.path.name for source in sources + watcher.poll()]

    return poll


def test_poll_returns_existing_and_new_files_once_and_no_result(tmp_path, poll_for):
    source, watcher = make_dng(tmp_path / "a.dng"), DirectoryWatcher(tmp_path, ["rejects"])
    assert poll_for(watcher, watch.SETTLE_SECONDS / 2) == []
    assert poll_for(watcher) == ["a.dng"]
    run_batch([Job(Source(source), None, Settings(strength=0, name_template="clean/{stem}"))])
    for name in ("day/b.DNG", "rejects/c.dng", ".hidden.dng", "d.dng.part"):
        make_dng(tmp_path / name)
    assert poll_for(watcher) == ["b.DNG"]
    assert poll_for(watcher) == []


@pytest.mark.parametrize("is_preallocated", [False, True])
def test_poll_waits_for_stalled_copy(tmp_path, poll_for, is_preallocated):
    path, watcher = make_dng(tmp_path / "a.dng"), DirectoryWatcher(tmp_path)
    content = path.read_bytes()
    for length in (0, 6, 200, len(content) // 2, (len(content) - 100) // 512 * 512):
        path.write_bytes(content[:length].ljust(len(content) * is_preallocated, b"\0"))
        assert poll_for(watcher, 60) == []
    path.write_bytes(content)
    assert poll_for(watcher) == ["a.dng"]


def test_poll_returns_truncated_file_after_timeout_and_again_when_complete(tmp_path, poll_for):
    path, watcher = make_dng(tmp_path / "a.dng"), DirectoryWatcher(tmp_path)
    path.write_bytes(path.read_bytes()[:-1])
    assert poll_for(watcher, watch.STALL_TIMEOUT) == ["a.dng"]
    make_dng(path)
    assert poll_for(watcher) == ["a.dng"]


@pytest.mark.parametrize("follow_sidecars", [False, True])
def test_poll_returns_rated_file_again_only_if_following_sidecars(tmp_path, poll_for, follow_sidecars):
    path, watcher = make_dng(tmp_path / "a.dng"), DirectoryWatcher(tmp_path, follow_sidecars=follow_sidecars)
    poll_for(watcher)
    write_rating(path, 4)
    assert poll_for(watcher) == ["a.dng"] * follow_sidecars


def test_poll_survives_removed_directory(tmp_path, poll_for):
    watcher = DirectoryWatcher(make_dng(tmp_path / "card" / "a.dng").parent)
    shutil.rmtree(watcher.directory)
    assert poll_for(watcher) == []
    make_dng(watcher.directory / "b.dng")
    assert poll_for(watcher) == ["b.dng"]


def test_is_fully_copied_rejects_unwritten_preview_after_sensor_data_and_accepts_padding(tmp_path):
    path, rng = tmp_path / "a.nef", np.random.default_rng(0)
    with tifffile.TiffWriter(path) as writer:
        writer.write(rng.integers(1, 4096, (200, 200), np.uint16), photometric="cfa", metadata=None)
        writer.write(rng.integers(1, 256, (100, 100), np.uint8), subfiletype=1, metadata=None)
    content = path.read_bytes()
    path.write_bytes(content + bytes(100_000))
    assert is_fully_copied(path)
    path.write_bytes(content[:-9000] + bytes(9000))
    assert not is_fully_copied(path)


def test_is_fully_copied_accepts_real_files(shared):
    paths = [*(shared / "raws" / "good").iterdir(), *(shared / "noisy-photo").iterdir()]
    assert [path.name for path in paths if not is_fully_copied(path)] == []
