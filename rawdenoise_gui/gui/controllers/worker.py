"""A background thread whose callbacks run on the GUI thread."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from rawdenoise_gui.progress import Cancelled, Progress


def _report_unexpected(error: Exception) -> None:
    sys.excepthook(type(error), error, error.__traceback__)


@dataclass(frozen=True, eq=False)
class _Request:
    request_key: Hashable
    work: Callable[[Progress], Iterable[Any]]
    on_result: Callable[[Any], object]
    on_error: Callable[[Exception], object]
    on_progress: Callable[[float], object] | None
    on_end: Callable[[], object] | None
    cancel: threading.Event = field(default_factory=threading.Event)


class Worker(QObject):
    """Runs requests one at a time, oldest first.

    Only the latest request of each `request_key` counts: it cancels the previous one, whose results are dropped even
    if they are already queued. Call the methods on the GUI thread.
    """

    _posted = Signal(object, object)

    def __init__(self, name: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._latest: dict[Hashable, _Request] = {}  # GUI thread only
        self._pending: dict[Hashable, _Request] = {}
        self._condition = threading.Condition()
        self._closed = False
        self._posted.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    def submit[T](
        self, request_key: Hashable, work: Callable[[Progress], T], on_result: Callable[[T], object], **callbacks: Any
    ) -> None:
        """Like `stream`, for one result. `is_busy(request_key)` is already false when `on_result` is called."""
        results: list[T] = []

        def deliver_result() -> None:
            if results:
                on_result(results.pop())

        self.stream(request_key, lambda progress: [work(progress)], results.append, on_end=deliver_result, **callbacks)

    def stream[T](
        self,
        request_key: Hashable,
        work: Callable[[Progress], Iterable[T]],
        on_result: Callable[[T], object],
        *,
        on_error: Callable[[Exception], object] = _report_unexpected,
        on_progress: Callable[[float], object] | None = None,
        on_end: Callable[[], object] | None = None,
    ) -> None:
        """Pass each value that `work` yields to `on_result`. `on_end` follows the last one, or `on_error`."""
        if self._closed:
            return
        self.cancel(request_key)
        request = _Request(request_key, work, on_result, on_error, on_progress, on_end)
        self._latest[request_key] = request
        with self._condition:
            self._pending[request_key] = request
            self._condition.notify()

    def is_busy(self, request_key: Hashable = None) -> bool:
        return request_key in self._latest if request_key else bool(self._latest)

    def cancel(self, request_key: Hashable) -> None:
        """No callback of the request runs after this returns."""
        if request := self._latest.pop(request_key, None):
            request.cancel.set()
            with self._condition:
                self._pending.pop(request_key, None)

    def cancel_all(self) -> None:
        for request_key in list(self._latest):
            self.cancel(request_key)

    def close(self) -> None:
        """Cancel all requests and join the thread."""
        self.cancel_all()
        with self._condition:
            self._closed = True
            self._condition.notify()
        self._thread.join()

    def _run_loop(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        # A separate call, so that an idle thread keeps no reference to the last request and its images.
        with self._condition:
            self._condition.wait_for(lambda: self._pending or self._closed)
            if self._closed:
                return False
            request = self._pending.pop(next(iter(self._pending)))

        def post_callback(callback: Callable[..., object] | None, *arguments: object) -> None:
            if callback:
                self._posted.emit(request, (callback, arguments))

        try:
            for result in request.work(
                Progress(lambda fraction: post_callback(request.on_progress, fraction), request.cancel)
            ):
                if request.cancel.is_set():
                    break
                post_callback(request.on_result, result)
        except Cancelled:
            pass
        except Exception as error:
            post_callback(request.on_error, error)
        post_callback(self._end_request, request)
        return True

    def _run_callback(self, request: _Request, call: tuple[Callable[..., object], tuple[object, ...]]) -> None:
        if self._latest.get(request.request_key) is request:
            callback, arguments = call
            callback(*arguments)

    def _end_request(self, request: _Request) -> None:
        del self._latest[request.request_key]
        if request.on_end:
            request.on_end()
