"""The menus above the filmstrip that filter and sort it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import format_count, format_menu_text
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.filtering import Filter, SortKey
from rawdenoise_gui.gui.widgets.common import ElidedLabel, add_menu_item, set_style_property
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row

ISO_STEPS = (400, 800, 1600, 3200, 6400, 12800, 25600)
_STAR_RANGES = {
    "Any": (-1, 5),
    "Not Rejected": (0, 5),
    **{"★" * stars + " or More" * (stars < 5): (stars, 5) for stars in range(1, 6)},
    "Unrated": (0, 0),
    "Rejected": (-1, -1),
}
_SORT_TEXTS = {
    SortKey.OPENED: "As Opened",
    SortKey.NAME: "File Name",
    SortKey.TIME: "Time Taken",
    SortKey.RATING: "Rating",
    SortKey.ISO: "ISO",
    SortKey.CAMERA: "Camera",
}


class FilterBar(QWidget):
    def __init__(self, session: SessionController) -> None:
        super().__init__()
        self._session = session
        self.filter = _make_menu_button("Filter", self._populate_filter_menu)
        self.sort = _make_menu_button("Sort", self._populate_sort_menu)
        self.count = ElidedLabel()
        self.count.setContentsMargins(7, 0, 0, 0)
        self.setLayout(Column(Row(self.filter, STRETCH, self.sort, spacing=0), self.count, margin=4, spacing=2))
        session.changed.connect(self.refresh)

    def refresh(self) -> None:
        state = self._session.state
        is_filtered, text = state.filter != Filter(), format_count(len(state.items), "photo")
        text = f"{len(state.visible):,} of {text}" if is_filtered else text
        selected_count = len(state.selection)
        self.count.setText(f"{selected_count:,} of {len(state.visible):,} selected" if selected_count > 1 else text)
        if bool(self.filter.property("active")) != is_filtered:
            set_style_property(self.filter, "active", is_filtered)

    def _populate_filter_menu(self, menu: QMenu) -> None:
        state = self._session.state

        def add_submenu(title: str, choices: dict[str, dict[str, object]]) -> None:
            submenu = menu.addMenu(title)
            for index, (text, changes) in enumerate(choices.items()):
                is_chosen = all(getattr(state.filter, name) == value for name, value in changes.items())
                _add_choice(submenu, text, is_chosen, partial(self._session.execute, commands.set_filter, **changes))
                if is_chosen and index:
                    submenu.setTitle(format_menu_text(f"{title}: {text}"))

        add_submenu(
            "Rating", {text: {"min_stars": low, "max_stars": high} for text, (low, high) in _STAR_RANGES.items()}
        )
        add_submenu("ISO", {f"{iso} and Above" if iso else "Any": {"min_iso": iso} for iso in (0, *ISO_STEPS)})
        for title, name in (("Camera", "camera"), ("Day", "day")):
            values = sorted({"", getattr(state.filter, name), *(getattr(item, name) for item in state.items)})
            add_submenu(title, {value or "Any": {name: value} for value in values})
        menu.addSeparator()
        clear = menu.addAction("Show All Photos", lambda: self._session.execute(commands.clear_filter))
        clear.setEnabled(state.filter != Filter())

    def _populate_sort_menu(self, menu: QMenu) -> None:
        order, set_order = self._session.state.order, partial(self._session.execute, commands.set_order)
        for key, text in _SORT_TEXTS.items():
            _add_choice(menu, text, key is order.key, partial(set_order, key=key))
        menu.addSeparator()
        _add_choice(menu, "Reversed", order.is_reversed, partial(set_order, is_reversed=not order.is_reversed))


def _make_menu_button(text: str, populate: Callable[[QMenu], None]) -> QToolButton:
    button = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    button.setText(text)
    button.setProperty("role", "menu")
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.setMenu(menu := QMenu(button))

    def rebuild_menu() -> None:
        menu.clear()
        for submenu in menu.findChildren(QMenu):
            submenu.deleteLater()
        populate(menu)

    menu.aboutToShow.connect(rebuild_menu)
    return button


def _add_choice(menu: QMenu, text: str, is_checked: bool, choose: Callable[[], object]) -> None:
    action = add_menu_item(menu, text, choose)
    action.setCheckable(True)
    action.setChecked(is_checked)
