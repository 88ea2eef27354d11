import threading

import pytest

from rawdenoise_gui.gui.controllers.worker import Worker


@pytest.fixture
def worker(qapp):
    worker = Worker("tested")
    yield worker
    worker.close()
    assert "tested" not in [thread.name for thread in threading.enumerate()]


def test_submit_runs_work_on_worker_thread_and_callback_on_gui_thread(worker, qtbot):
    seen, get_thread = [], threading.current_thread
    worker.submit("thread", lambda _: get_thread(), lambda thread: seen.extend([thread, get_thread()]))
    qtbot.waitUntil(lambda: not worker.is_busy())
    assert [thread.name for thread in seen] == ["tested", "MainThread"]


def test_submit_drops_queued_result_of_previous_request(worker, qtbot):
    results, event = [], threading.Event()
    worker.submit("photo", lambda _: "old", results.append)
    worker.submit("other", lambda _: event.set(), lambda _: None)
    assert event.wait(30)
    worker.submit("photo", lambda _: "new", results.append)
    qtbot.waitUntil(lambda: not worker.is_busy())
    assert results == ["new"]


def test_stream_delivers_progress_and_results_in_order(worker, qtbot):
    def work(progress):
        yield "first"
        progress.report(0.5)
        yield "second"

    seen = []
    worker.stream("steps", work, seen.append, on_progress=seen.append, on_end=lambda: seen.append("end"))
    qtbot.waitUntil(lambda: not worker.is_busy())
    assert seen == ["first", 0.5, "second", "end"]


def test_submit_passes_error_to_callback_and_continues(worker, qtbot):
    def fail(progress):
        raise RuntimeError("as torch does")

    seen = []
    worker.submit("bad", fail, seen.append, on_error=lambda error: seen.append(str(error)))
    worker.submit("good", lambda _: "fine", seen.append)
    qtbot.waitUntil(lambda: not worker.is_busy())
    assert seen == ["as torch does", "fine"]


def test_close_cancels_running_request(worker):
    started = threading.Event()

    def endless(progress):
        started.set()
        while not progress.cancel.wait(0.01):
            pass

    worker.submit("endless", endless, lambda _: None)
    assert started.wait(30)
    worker.close()
    assert not worker.is_busy()
