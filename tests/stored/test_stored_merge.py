"""`merge-1` holds two frames and their merge, whose provenance has the keys `burst` and `merged`."""

import json
import shutil
from pathlib import Path

import msgspec
from click.testing import CliRunner

from rawdenoise_gui.batch.provenance import Provenance
from rawdenoise_gui.cli.main import main
from rawdenoise_gui.raw.metadata import read_provenance

STORED = Path(__file__).with_name("merge-1")


def test_provenance_schema_keeps_the_keys_of_a_merge():
    record = read_provenance(STORED / "IMG_0-merged.dng")
    assert record.keys() >= {"burst", "merged"}
    assert msgspec.to_builtins(msgspec.convert(record, Provenance)) == record


def test_merge_recognises_stored_result(tmp_path):
    directory = shutil.copytree(STORED, tmp_path / "burst")
    arguments = ["merge", str(directory), "--base", str(directory / "IMG_0.dng"), "--strength", "0", "--json"]
    (outcome,) = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert (outcome["state"], outcome["result"]) == ("already-done", str(directory / "IMG_0-merged.dng"))
