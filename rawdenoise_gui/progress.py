"""Progress and cancellation, free of any toolkit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event


class Cancelled(Exception):
    """The user stopped the work."""


@dataclass(frozen=True)
class Progress:
    """Passes fractions of a job to `listener`, on whichever thread does the work."""

    listener: Callable[[float], object] = lambda fraction: None
    cancel: Event = field(default_factory=Event)
    start: float = 0.0
    end: float = 1.0

    def report(self, fraction: float) -> None:
        """`fraction` is 0 to 1. Raises `Cancelled` once `cancel` is set, so every report is a cancellation point."""
        if self.cancel.is_set():
            raise Cancelled
        self.listener(self._map_fraction(fraction))

    def subrange(self, start: float, end: float) -> Progress:
        """Return the progress of a step that spans the fractions `start` to `end` of this job."""
        return replace(self, start=self._map_fraction(start), end=self._map_fraction(end))

    def split(self, count: int) -> list[Progress]:
        return [self.subrange(index / count, (index + 1) / count) for index in range(count)]

    def _map_fraction(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)
