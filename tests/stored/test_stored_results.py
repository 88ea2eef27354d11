"""`results-1` holds a source, its sidecar, two results and the output of `info --json`, as written by 0.2.0."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from rawdenoise_gui.batch.jobs import Job, JobState
from rawdenoise_gui.batch.provenance import Provenance
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.cli.main import main
from rawdenoise_gui.library.catalogue import choose_models
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.settings import Settings

RESULT_SETTINGS = {
    "photo-denoised.dng": Settings(grain=0.35),
    "photo-denoised.jpg": Settings(
        strength=0.8, grain=0.5, format="jpeg", self_ensemble=True, four_inputs=True, average_with=("fast",)
    ),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("results-1"), tmp_path / "results"))


@pytest.mark.parametrize("name", RESULT_SETTINGS)
def test_provenance_schema_keeps_every_stored_key(name):
    record = read_provenance(Path(name))
    assert len(record) >= 8
    assert msgspec.to_builtins(msgspec.convert(record, Provenance)) == record


@pytest.mark.parametrize(("name", "settings"), RESULT_SETTINGS.items())
@pytest.mark.parametrize("change", ["none", "rating", "no_sidecar", "rating_in_both", "weights"])
def test_run_batch_recognises_stored_result(monkeypatch, name, settings, change):
    sidecar = Path("photo.xmp")
    if change.startswith("rating"):
        sidecar.write_text(sidecar.read_text().replace('"4"', '"5"'))
    if change == "rating_in_both":
        Path(name).write_bytes(Path(name).read_bytes().replace(b"Rating>4<", b"Rating>1<"))
    elif change == "no_sidecar":
        sidecar.unlink()
    elif change == "weights":
        retrained = [replace(model, digest="other") for model in choose_models(settings, CaptureMetadata())]
        monkeypatch.setattr("rawdenoise_gui.batch.task.choose_models", lambda settings, metadata: retrained)
    (outcome,) = run_batch([Job(Source(Path("photo.dng")), None, settings)])
    assert (outcome.state, outcome.result) == (JobState.ALREADY_DONE, Path(name))


@pytest.mark.parametrize("change", ["pixels", "model"])
def test_run_batch_does_not_reuse_stored_result_after_real_change(change):
    source = Path("photo.dng")
    if change == "pixels":
        source.write_bytes(source.read_bytes()[:-2] + b"\x01\x04")
    (outcome,) = run_batch([Job(Source(source), None, Settings("fast" if change == "model" else None, grain=0.35))])
    assert (outcome.state, outcome.result) == (JobState.DONE, Path("photo-denoised-2.dng"))


def test_info_json_keeps_released_keys_and_values():
    expected = json.loads(Path("info.json").read_text())
    report = json.loads(CliRunner().invoke(main, ["info", expected["file"], "--json"]).stdout)
    assert report.pop("noise").keys() >= expected.pop("noise").keys()  # estimates, which may improve
    assert {key: report[key] for key in expected} == expected
