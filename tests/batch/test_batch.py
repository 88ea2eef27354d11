import errno
import gc
import os
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rawdenoise_gui.batch import export, runner, task
from rawdenoise_gui.batch.batch_progress import BatchControl
from rawdenoise_gui.batch.jobs import Job, JobState, format_summary
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source, find_sources
from rawdenoise_gui.failures import get_log_path, start_log
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import FORMATS, Settings
from tests.builders import make_dng
from tests.names import LATIN_1_NAME

STRENGTH_ZERO = Settings(strength=0)


@pytest.fixture
def input_root(tmp_path):
    for seed, name in enumerate("abc"):
        make_dng(tmp_path / "shoot" / f"{name}.dng", seed=seed, iso=800 * 2**seed)
    return tmp_path / "shoot"


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "out"


def make_jobs(directory, destination=None, settings=STRENGTH_ZERO):
    return [Job(source, destination, settings) for source in find_sources([directory])]


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def get_states(outcomes):
    return [outcome.state for outcome in outcomes]


def test_run_batch_keeps_directory_structure_and_reports_progress(tmp_path, destination):
    for name in ("a.DNG", "夜/b.c.dng"):
        make_dng(tmp_path / "shoot" / name, scene=0.05)
    statuses, reported = [], []
    jobs = make_jobs(tmp_path / "shoot", destination, Settings(grain=0))
    outcomes = run_batch(jobs, on_status=statuses.append, on_outcome=lambda *arguments: reported.append(arguments))

    assert list_files(destination) == ["a-denoised.dng", "夜/b.c-denoised.dng"]
    assert reported == list(enumerate(outcomes))
    overall = [status.overall for status in statuses]
    assert overall == sorted(overall)
    assert overall[-1] == pytest.approx(1)
    noisy, clean = (read_frame(path) for path in (jobs[0].source.path, outcomes[0].result))
    assert clean.pixels[::2, ::2].std() / clean.white < 0.7 * noisy.pixels[::2, ::2].std() / noisy.white
    assert outcomes[0].weights.startswith("standard")
    assert read_provenance(outcomes[0].result)["weights"] == outcomes[0].weights


@pytest.mark.parametrize("file_format", FORMATS)
def test_run_batch_skips_existing_results(input_root, file_format):
    settings = replace(STRENGTH_ZERO, format=file_format)
    first = run_batch(make_jobs(input_root, None, settings))
    first[1].result.unlink()
    second = run_batch(make_jobs(input_root, None, settings))
    assert format_summary(second) == "1 denoised, 2 already done"
    assert [outcome.result for outcome in second] == [outcome.result for outcome in first]


def test_run_batch_numbers_results_on_name_collision(tmp_path, destination):
    sources = [Source(make_dng(tmp_path / str(seed) / "a.dng", seed=seed)) for seed in range(2)]
    (destination / "a-denoised-2.dng").mkdir(parents=True)
    (destination / "a-denoised.dng").write_text("mine")
    jobs = [Job(source, destination, STRENGTH_ZERO) for source in (*sources, sources[1])]
    outcomes = run_batch(jobs)
    assert [outcome.result.stem for outcome in outcomes] == ["a-denoised-3", "a-denoised-4", "a-denoised-4"]
    assert (destination / "a-denoised.dng").read_text() == "mine"
    assert format_summary(run_batch(jobs)) == "3 already done"


@pytest.mark.parametrize("stem", ["星" * 83, "[x] $(y) 'z'", LATIN_1_NAME], ids=["long", "shell", "latin"])
@pytest.mark.parametrize("file_format", ["dng", "jpeg"])
def test_run_batch_accepts_unusual_names(tmp_path, stem, file_format):
    make_dng(tmp_path / f"{stem}.dng")
    jobs = make_jobs(tmp_path, None, replace(STRENGTH_ZERO, format=file_format))
    assert get_states(run_batch(jobs) + run_batch(jobs)) == [JobState.DONE, JobState.ALREADY_DONE]


def test_concurrent_batches_write_each_result_once(input_root, destination):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run_batch, [make_jobs(input_root, destination)] * 2)
    assert format_summary(first + second) == "3 denoised, 3 already done"
    assert list_files(destination) == ["a-denoised.dng", "b-denoised.dng", "c-denoised.dng"]


def test_run_batch_skips_only_known_iso_below_min_iso(input_root, destination):
    make_dng(input_root / "unknown.dng", iso=None)
    assert get_states(run_batch(make_jobs(input_root, destination), min_iso=1600)) == [
        JobState.BELOW_ISO,
        *[JobState.DONE] * 3,
    ]


def test_run_batch_uses_settings_of_each_job(input_root, destination):
    jobs = make_jobs(input_root, destination)
    jobs[1] = replace(jobs[1], settings=replace(STRENGTH_ZERO, format="jpeg"))
    run_batch(jobs)
    assert list_files(destination) == ["a-denoised.dng", "b-denoised.jpg", "c-denoised.dng"]


def test_run_batch_continues_after_invalid_file(input_root, destination):
    (input_root / "b.dng").write_bytes(b"")
    outcomes = run_batch(make_jobs(input_root, destination))
    assert get_states(outcomes) == [JobState.DONE, JobState.FAILED, JobState.DONE]
    assert "empty" in outcomes[1].error
    assert list_files(destination) == ["a-denoised.dng", "c-denoised.dng"]


@pytest.mark.parametrize(
    "step", ["read_capture_metadata", "read_frame", "estimate_noise", "run_pipeline", "export_frame"]
)
def test_run_batch_logs_unexpected_error_and_continues(input_root, destination, monkeypatch, step):
    original, calls = getattr(task, step), []

    def fail_once(*arguments, **options):
        calls.append(1)
        if len(calls) == 2:
            raise RuntimeError("two\nlines")
        return original(*arguments, **options)

    monkeypatch.setattr(task, step, fail_once)
    start_log()
    outcomes = run_batch(make_jobs(input_root, destination, Settings()))
    assert get_states(outcomes) == [JobState.DONE, JobState.FAILED, JobState.DONE]
    assert "RuntimeError: two lines" in outcomes[1].error
    assert "in fail_once" in get_log_path().read_text()


@pytest.mark.parametrize(
    ("number", "expected"), [(errno.ENOSPC, "disk is full"), (errno.EROFS, "read-only"), (errno.EIO, "removed")]
)
def test_run_batch_reports_write_error_and_removes_partial_file(input_root, destination, monkeypatch, number, expected):
    def write_half(frame, path, **options):
        path.write_bytes(b"half")
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(export, "write_dng", write_half)
    assert all(
        expected in outcome.error and str(destination) in outcome.error
        for outcome in run_batch(make_jobs(input_root, destination))
    )
    assert list_files(destination) == []


def test_run_batch_reports_full_disk_for_any_exception(input_root, destination, monkeypatch):
    def fill(*arguments):
        monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(total=10**9, free=0))
        raise RuntimeError("could not write image")

    monkeypatch.setattr(export, "copy_metadata", fill)
    outcomes = run_batch(make_jobs(input_root, destination, replace(STRENGTH_ZERO, format="png")))
    assert all("disk is full" in outcome.error for outcome in outcomes)


def test_run_batch_reports_destination_that_is_a_file(input_root, destination):
    destination.write_text("mine")
    assert "a file has the directory's name" in run_batch(make_jobs(input_root, destination))[0].error


def test_run_batch_reports_missing_source_directory(input_root, destination):
    jobs = make_jobs(input_root, destination)
    shutil.rmtree(input_root)
    assert all("card or drive removed" in outcome.error for outcome in run_batch(jobs))
    assert not destination.exists()


def test_cancel_keeps_only_finished_results(input_root, destination):
    control = BatchControl()
    outcomes = run_batch(
        make_jobs(input_root, destination), control=control, on_outcome=lambda *arguments: control.cancel()
    )
    assert get_states(outcomes) == [JobState.DONE, JobState.CANCELLED, JobState.CANCELLED]
    assert list_files(destination) == ["a-denoised.dng"]


@pytest.mark.parametrize(("method", "expected"), [("resume", "3 denoised"), ("cancel", "3 cancelled")])
def test_pause_blocks_until_resume_or_cancel(input_root, destination, method, expected):
    control, reported = BatchControl(), threading.Event()
    control.pause()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            run_batch,
            make_jobs(input_root, destination),
            control=control,
            on_status=lambda status: reported.set(),
        )
        reported.wait(10)
        time.sleep(0.2)
        waited = not running.done() and not destination.exists()
        getattr(control, method)()
    assert waited
    assert format_summary(running.result()) == expected


def test_run_batch_holds_at_most_three_frames(tmp_path, destination, monkeypatch):
    for number in range(8):
        make_dng(tmp_path / "shoot" / f"{number}.dng", seed=number)
    frames, counts = weakref.WeakSet(), []

    def read_and_count(path):
        frames.add(frame := read_frame(path))
        counts.append(len(frames))
        return frame

    monkeypatch.setattr(task, "read_frame", read_and_count)
    gc.disable()  # frames must go at once, not whenever the collector next runs
    try:
        run_batch(
            make_jobs(tmp_path / "shoot", destination),
            on_status=lambda status: time.sleep(0.01 * (status.fraction > 0.5)),
        )
    finally:
        gc.enable()
    assert 2 <= max(counts) <= 3
    assert not frames


def test_run_batch_keeps_outcome_order_with_gpu_queue_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "GPU_QUEUE_DEPTH", 3)
    monkeypatch.setattr(task.Task, "on_gpu", property(lambda self: True, lambda self, value: None), raising=False)
    barrier, export = threading.Barrier(3, timeout=60), task.export_frame
    monkeypatch.setattr(task, "export_frame", lambda *arguments: (barrier.wait(), export(*arguments)))
    jobs, reported = [Job(Source(make_dng(tmp_path / f"{number}.dng", seed=number))) for number in range(6)], []
    outcomes = run_batch(jobs, on_outcome=lambda index, outcome: reported.append(index))
    assert reported == list(range(6)) and [outcome.job for outcome in outcomes] == jobs
    assert {outcome.state for outcome in outcomes} == {JobState.DONE}
