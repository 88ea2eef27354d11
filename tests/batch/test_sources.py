from pathlib import Path

import pytest

from rawdenoise_gui.batch.sources import Source, find_card_root, find_sources, propose_destination
from rawdenoise_gui.raw.dng import write_dng
from tests.builders import make_dng, make_frame


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(b"x")


def test_find_sources_sorts_and_skips_system_files(tmp_path):
    photos = ["a.Nef", "B.CR3", "empty.dng", "夜景/第二/星.raf"]
    ignored = ["B.JPG", "B.xmp", "B.CR3.xmp", "._B.CR3", ".Trashes/c.nef", "@eaDir/a.nef", "$RECYCLE.BIN/d.arw"]
    create_files(tmp_path, *photos, *ignored, "directory.dng/notes.txt")
    assert find_sources([tmp_path]) == [Source(tmp_path / name, Path(name).parent) for name in photos]


def test_find_sources_skips_results_by_content_only_in_directories(tmp_path):
    result = tmp_path / "renamed.DNG"
    write_dng(make_frame(), result, preview=None, provenance={"version": "1"})
    foreign = make_dng(tmp_path / "other-denoised.dng")
    assert find_sources([tmp_path]) == [Source(foreign)]
    assert find_sources([result]) == [Source(result)]


def test_find_sources_deduplicates_and_survives_symlink_cycles(tmp_path):
    create_files(tmp_path, "day/a.nef")
    (tmp_path / "day" / "back").symlink_to(tmp_path)
    (tmp_path / "day" / "itself").symlink_to(tmp_path / "day" / "itself")
    found = find_sources([tmp_path, tmp_path / "day", tmp_path / "day" / "a.nef"])
    assert found == [Source(tmp_path / "day" / "a.nef", Path("day"))]


def test_find_sources_keeps_missing_path(tmp_path):
    assert find_sources([tmp_path / "gone"]) == [Source(tmp_path / "gone")]


@pytest.mark.parametrize("dropped", ["", "DCIM", "DCIM/100CANON", "DCIM/100CANON/a.cr2"])
def test_propose_destination_is_outside_the_card(tmp_path, dropped):
    create_files(tmp_path, "DCIM/100CANON/a.cr2")
    assert find_card_root(tmp_path / dropped) == tmp_path
    assert not propose_destination([tmp_path / dropped]).is_relative_to(tmp_path)


def test_propose_destination_returns_none_without_card(tmp_path):
    assert propose_destination([tmp_path]) is None


def test_propose_destination_finds_card_below_opened_directory(tmp_path):
    create_files(tmp_path, "media/EOS_DIGITAL/DCIM/100CANON/a.cr2")
    assert not propose_destination([tmp_path]).is_relative_to(tmp_path)
