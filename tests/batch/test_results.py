"""When a result counts as done, what it is named, and who may read it."""

import os
import shutil
import stat
import sys
from dataclasses import replace
from pathlib import Path

import exiv2
import pytest

from rawdenoise_gui.batch import provenance, results, task
from rawdenoise_gui.batch.jobs import Job, JobState
from rawdenoise_gui.batch.provenance import build_provenance, has_same_settings
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source, find_sources
from rawdenoise_gui.library.catalogue import choose_model, choose_models
from rawdenoise_gui.paths import SHIPPED_MODELS
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.image_files import is_complete
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.settings import FORMATS, Settings
from tests.builders import make_dng, make_frame, save_dng
from tests.raw.test_metadata import make_sidecar

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and FIFOs")


@pytest.fixture
def source(tmp_path):
    return make_dng(tmp_path / "a.dng")


def run_job(source, **settings):
    (outcome,) = run_batch([Job(Source(source), None, Settings(**{"strength": 0} | settings))])
    return outcome


def write_rating(path):
    """Rewrite the file's XMP in place, as an editor does."""
    image = exiv2.ImageFactory.open(str(path))
    image.readMetadata()
    image.xmpData()["Xmp.xmp.Rating"] = "3"
    image.writeMetadata()


@pytest.mark.parametrize(
    "change",
    [{"strength": 0.9}, {"grain": 0.9}, {"compress": False}, {"model": "fast"}, {"four_inputs": True}, {}],
    ids=lambda change: next(iter(change), "pixels"),
)
def test_changed_settings_or_pixels_give_numbered_result(source, change):
    first = run_job(source, strength=1).result
    content = first.read_bytes()
    if not change:
        make_dng(source, seed=9)
    settings = {"strength": 1} | change
    assert run_job(source, **settings).result.name == "a-denoised-2.dng"
    assert first.read_bytes() == content
    first.unlink()
    assert run_job(source, **settings).state is JobState.ALREADY_DONE


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("change", ["sidecar", "embedded", "version"])
def test_changed_metadata_or_version_keeps_edited_result(tmp_path, monkeypatch, change, file_format):
    source = save_dng(make_frame(), tmp_path / "a.dng", tile=(32, 32))
    first = run_job(source, format=file_format).result
    write_rating(first)
    content = first.read_bytes()
    if change == "sidecar":
        source.with_suffix(".xmp").write_bytes(make_sidecar('xmp:Rating="5"'))
    elif change == "embedded":
        write_rating(source)
    else:
        monkeypatch.setattr(provenance, "__version__", "99")
    outcome = run_job(source, format=file_format)
    assert (outcome.state, outcome.result, first.read_bytes()) == (JobState.ALREADY_DONE, first, content)


@pytest.mark.parametrize(("is_shipped", "expected"), [(True, JobState.ALREADY_DONE), (False, JobState.DONE)])
def test_new_weights_count_only_for_users_model(source, tmp_path, monkeypatch, is_shipped, expected):
    name = "standard" if is_shipped else str(shutil.copy(SHIPPED_MODELS / "standard.safetensors", tmp_path))
    run_job(source, strength=1, model=name)
    retrained = replace(choose_model(name, CaptureMetadata()), digest="other")
    monkeypatch.setattr(task, "choose_models", lambda settings, metadata: [retrained])
    assert run_job(source, strength=1, model=name).state is expected


@pytest.mark.parametrize("file_format", FORMATS)
def test_truncated_result_is_made_again(source, file_format):
    first = run_job(source, format=file_format).result
    content = first.read_bytes()
    for length in (0, 100, len(content) // 2, len(content) - 20, len(content) - 1):
        first.write_bytes(content[:length])
        outcome = run_job(source, format=file_format)
        assert (outcome.state, outcome.result.stem) == (JobState.DONE, "a-denoised-2")
        outcome.result.unlink()


def test_is_complete_checks_tiff_whose_directory_comes_first(source):
    assert is_complete(source)
    source.write_bytes(source.read_bytes()[:-1])
    assert not is_complete(source)


@pytest.mark.parametrize("file_format", FORMATS)
def test_result_is_skipped_as_source_under_any_name(source, file_format):
    result = run_job(source, format=file_format).result.rename(source.with_name("renamed.nef"))
    assert run_job(result).state is JobState.SOURCE_IS_RESULT
    assert sorted(path.name for path in source.parent.iterdir()) == ["a.dng", "renamed.nef"]


@posix_only
@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    ("source_mode", "sidecar_mode", "expected"),
    [(0o600, 0o644, 0o600), (0o440, 0o644, 0o640), (0o777, 0o666, 0o644), (0o644, 0o600, 0o600)],
)
def test_result_is_no_more_readable_than_source(source, monkeypatch, file_format, source_mode, sidecar_mode, expected):
    (sidecar := source.with_suffix(".xmp")).write_bytes(make_sidecar())
    source.chmod(source_mode)
    sidecar.chmod(sidecar_mode)
    umask = os.umask(0o022)
    try:
        assert stat.S_IMODE(run_job(source, format=file_format).result.stat().st_mode) == expected
    finally:
        os.umask(umask)


@posix_only
def test_fifo_is_refused_as_source_sidecar_and_result(source, tmp_path):
    for name in ("z.nef", "y.dng", "a.xmp", "a-denoised.jpg"):
        os.mkfifo(tmp_path / name)
    jobs = [Job(found, None, Settings(strength=0, format="jpeg")) for found in find_sources([tmp_path])]
    done, *refused = run_batch(jobs)
    assert done.result.name == "a-denoised-2.jpg"
    assert "a.xmp is not a regular file" in done.warnings[0]
    assert ["not a regular file" in outcome.error for outcome in refused] == [True, True]


@pytest.mark.parametrize("name_pattern", ["{}.dng", "{}/same.dng"])
def test_run_batch_lists_and_reads_linearly(tmp_path, monkeypatch, name_pattern):
    count = 12
    paths = [make_dng(tmp_path / "in" / name_pattern.format(seed), seed=seed) for seed in range(count)]
    jobs = [Job(Source(path), tmp_path / "out", Settings(strength=0)) for path in paths]
    run_batch(jobs[:9])
    listed, read, iterdir = [], [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or iterdir(path))
    monkeypatch.setattr(results, "load_provenance", lambda path: read.append(path) or provenance.load_provenance(path))
    monkeypatch.setattr("rawdenoise_gui.batch.runner.GPU_QUEUE_DEPTH", 1)
    outcomes = run_batch(jobs)
    assert [outcome.state for outcome in outcomes] == [JobState.ALREADY_DONE] * 9 + [JobState.DONE] * 3
    assert len({read_provenance(outcome.result)["source"] for outcome in outcomes}) == count
    assert max(listed.count(path) for path in listed if path.is_relative_to(tmp_path)) == 1
    assert len(read) <= 2 * count


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        ("dng", {"format": "linear-dng"}),
        *(("dng", {name: 0.5}) for name in ("luminance", "colour", "shadows", "highlights", "sharpen")),
        ("tiff", {"sharpen": 0}),
        ("tiff", {"lens_corrections": False}),
    ],
)
def test_build_provenance_records_only_detail_settings_that_differ_from_defaults(base, changes):
    def build_record(**options):
        settings = Settings(**{"format": base, **options})
        return build_provenance(
            Job(Source(Path("a.dng")), None, settings), choose_models(settings, CaptureMetadata()), ""
        )

    assert not has_same_settings(build_record(), build_record(**changes))
    assert has_same_settings(build_record(), build_record(sharpen=Settings(format=base).default_sharpening))
