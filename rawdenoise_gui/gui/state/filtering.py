"""Which photos the filmstrip shows, and in what order. The keys are stored in session.json."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import Any

from msgspec import Struct, field

from rawdenoise_gui.gui.state.item import Item


class SortKey(StrEnum):
    OPENED = "opened"
    NAME = "name"
    TIME = "time"
    RATING = "rating"
    ISO = "iso"
    CAMERA = "camera"


class Filter(Struct, frozen=True):
    """The default passes every photo."""

    min_stars: int = field(default=-1, name="min_stars")  # 0 hides the rejects
    max_stars: int = field(default=5, name="max_stars")
    min_iso: int = field(default=0, name="min_iso")
    camera: str = field(default="", name="camera")
    day: str = field(default="", name="day")

    def matches(self, item: Item) -> bool:
        return (
            self.min_stars <= item.stars <= self.max_stars
            and item.iso >= self.min_iso
            and (not self.camera or item.camera == self.camera)
            and (not self.day or item.day == self.day)
        )


class Order(Struct, frozen=True):
    key: SortKey = field(default=SortKey.OPENED, name="key")
    is_reversed: bool = field(default=False, name="reversed")


_SORT_FUNCTIONS: dict[SortKey, Callable[[Item], Any]] = {
    SortKey.NAME: lambda item: item.path.name.casefold(),
    SortKey.TIME: attrgetter("taken"),
    SortKey.RATING: lambda item: -item.stars,
    SortKey.ISO: attrgetter("iso"),
    SortKey.CAMERA: attrgetter("camera"),
}


def sort_items(items: Sequence[Item], order: Order) -> Sequence[Item]:
    """Stable. Ratings sort from the best; everything else ascends."""
    ordered = items if order.key is SortKey.OPENED else sorted(items, key=_SORT_FUNCTIONS[order.key])
    return ordered[::-1] if order.is_reversed else ordered
