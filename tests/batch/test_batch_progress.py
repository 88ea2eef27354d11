import pytest

from rawdenoise_gui.batch import batch_progress
from rawdenoise_gui.batch.batch_progress import BatchControl, ProgressTracker


def test_seconds_left_excludes_skipped_jobs_and_pauses(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(batch_progress.time, "monotonic", lambda: now[0])
    control, statuses = BatchControl(), []
    tracker = ProgressTracker(100, control, statuses.append)
    for index in range(50):
        tracker.mark_finished(index)
    assert statuses[-1].seconds_left is None

    for index in range(50, 60):
        for fraction in (0.5, 1.0):
            now[0] += 1
            tracker.create_progress(index).report(fraction)
        control.pause()
        now[0] += 1000
        control.resume()
    assert statuses[-1].overall == pytest.approx(0.6)
    assert statuses[-1].seconds_left == pytest.approx(40 * 2)
