"""Stopping a training run at a step boundary when the process is interrupted or terminated."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event


@contextmanager
def catch_stop_signals() -> Iterator[Event]:
    """Yield an event that SIGINT and SIGTERM set, instead of ending the process. Main thread only."""
    stop = Event()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop
