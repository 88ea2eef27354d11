"""Pausing and cancelling a batch, and tracking its progress."""

import time
from collections import deque
from collections.abc import Callable
from threading import Event, Lock
from typing import NamedTuple

from rawdenoise_gui.progress import Progress


class BatchControl:
    """Pause and cancel flags of one batch. Thread-safe; a change takes effect at the next progress report."""

    def __init__(self) -> None:
        self.cancelled = Event()
        self._running = Event()
        self._running.set()
        self._paused_at: float | None = None
        self._paused_seconds = 0.0

    @property
    def paused(self) -> bool:
        return self._paused_at is not None

    def pause(self) -> None:
        if not self.paused and not self.cancelled.is_set():
            self._paused_at = time.monotonic()
            self._running.clear()

    def resume(self) -> None:
        if self._paused_at is not None:
            self._paused_seconds += time.monotonic() - self._paused_at
            self._paused_at = None
        self._running.set()

    def cancel(self) -> None:
        self.cancelled.set()
        self.resume()

    def wait_while_paused(self) -> None:
        self._running.wait()

    def get_active_time(self) -> float:
        """Return monotonic time in seconds, excluding pauses."""
        return (self._paused_at or time.monotonic()) - self._paused_seconds


class BatchStatus(NamedTuple):
    job_index: int  # of the job that advanced
    fraction: float  # of that job, 0 to 1
    overall: float  # of the batch, 0 to 1
    seconds_left: float | None  # None until a rate has been measured


class ProgressTracker:
    """Sums the progress of concurrent jobs. The remaining time uses the recent rate, excluding skipped jobs."""

    def __init__(self, job_count: int, control: BatchControl, listener: Callable[[BatchStatus], object]) -> None:
        self._control = control
        self._listener = listener
        self._fractions = [0.0] * job_count
        self._completed = 0.0  # in jobs
        self._processed = 0.0  # in jobs, excluding skipped and failed work
        self._history: deque[tuple[float, float]] = deque(maxlen=120)  # (time, processed), at least 1 s apart
        self._lock = Lock()

    def create_progress(self, index: int) -> Progress:
        """Return the `Progress` of job `index`. Its reports block while the batch is paused."""

        def advance(fraction: float) -> None:
            self._advance(index, fraction, is_work=True)
            self._control.wait_while_paused()

        return Progress(advance, self._control.cancelled)

    def mark_finished(self, index: int) -> None:
        self._advance(index, 1.0, is_work=False)

    def _advance(self, index: int, fraction: float, is_work: bool) -> None:
        with self._lock:
            step = max(fraction - self._fractions[index], 0.0)
            self._fractions[index] += step
            self._completed += step
            now = self._control.get_active_time()
            if is_work and step:
                self._processed += step
                if not self._history or now - self._history[-1][0] >= 1:
                    self._history.append((now, self._processed))
            job_count, seconds_left = len(self._fractions), None
            if len(self._history) > 1:
                start_time, start_processed = self._history[0]
                rate = (self._processed - start_processed) / (now - start_time)
                seconds_left = max(job_count - self._completed, 0.0) / rate
            overall = min(self._completed / job_count, 1.0)
            self._listener(BatchStatus(index, self._fractions[index], overall, seconds_left))
