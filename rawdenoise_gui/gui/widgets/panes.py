"""The main window's central widget, which lays out every pane."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTabWidget, QWidget

from rawdenoise_gui.gui.controllers.application import Controllers
from rawdenoise_gui.gui.widgets.actions import VIEW_ACTIONS, Action, ActionMap
from rawdenoise_gui.gui.widgets.adjust import AdjustPanel
from rawdenoise_gui.gui.widgets.bars import BatchBar, MessageBar, StatusBar, WatchBar
from rawdenoise_gui.gui.widgets.common import ScrollArea, Separator
from rawdenoise_gui.gui.widgets.compare import ComparePanel
from rawdenoise_gui.gui.widgets.export import ExportPanel
from rawdenoise_gui.gui.widgets.filmstrip import Filmstrip
from rawdenoise_gui.gui.widgets.filter_bar import FilterBar
from rawdenoise_gui.gui.widgets.layouts import Column, Container, Row
from rawdenoise_gui.gui.widgets.measure import MeasurePanel
from rawdenoise_gui.gui.widgets.merge import MergeOffer
from rawdenoise_gui.gui.widgets.welcome import WelcomePage

_PANEL_CHARACTERS = 42


class Panes(QWidget):
    def __init__(self, controllers: Controllers, actions: ActionMap) -> None:
        super().__init__()
        session, preview = controllers.session, controllers.preview
        self._session, self._actions = session, actions
        self.welcome = WelcomePage(actions)
        self.message_bar = MessageBar(actions[Action.SHOW_LOG])
        self.filmstrip = Filmstrip(preview, controllers.thumbnails, controllers.merge)
        self.merge_offer = MergeOffer(controllers.merge, session, actions[Action.MERGE])
        self.filter_bar = FilterBar(session)
        self._browser = Container(Column(self.filter_bar, self.filmstrip, self.merge_offer, spacing=0))
        self._browser.setFixedWidth(self.filmstrip.width())
        self.filmstrip.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        menu = (
            Action.SAVE,
            Action.MERGE,
            Action.EDIT_RESULT,
            Action.COPY_SETTINGS,
            Action.PASTE_SETTINGS,
            Action.REMOVE,
            Action.REMOVE_ALL,
        )
        self.filmstrip.addActions([actions[key] for key in menu])
        self.compare = ComparePanel(preview, actions)
        self.adjust = AdjustPanel(preview, controllers.presets, actions)
        self.export = ExportPanel(session, actions)
        self.measure = MeasurePanel(preview, controllers.metrics, actions)
        self.batch_bar = BatchBar(controllers.batch, actions)
        self.watch_bar = WatchBar(session, actions)
        self.status_bar = StatusBar(preview, actions)  # the window lays it out
        self.tabs = QTabWidget()
        self.tabs.setFixedWidth(max(290, _PANEL_CHARACTERS * self.fontMetrics().averageCharWidth()))
        self.tabs.addTab(Container(Column(ScrollArea(self.adjust), Separator(), self.export, spacing=0)), "Denoise")
        self.tabs.addTab(ScrollArea(self.measure), "Measure")
        self.tabs.setCurrentIndex(session.state.preferences.tab_index)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(Container(Row(self._browser, self.compare, self.tabs, spacing=0)))
        self.setLayout(
            Column(self.message_bar, self._pages, self.batch_bar, self.watch_bar, spacing=0, grow=self._pages)
        )

        controllers.batch.changed.connect(self.filmstrip.redraw)
        preview.photo_changed.connect(self.filmstrip.redraw)
        session.message_posted.connect(self.message_bar.show_message)
        controllers.index.changed.connect(self.filmstrip.redraw)
        session.items_changed.connect(self.refresh)
        session.current_changed.connect(self.refresh)
        session.layout_changed.connect(self.refresh)

    def refresh(self) -> None:
        state, actions, was_empty = self._session.state, self._actions, self._pages.currentIndex() == 0
        preferences = state.preferences
        actions[VIEW_ACTIONS[preferences.view_mode]].setChecked(True)
        actions[Action.SHOW_FILMSTRIP].setChecked(preferences.show_filmstrip)
        actions[Action.SHOW_CROPS].setChecked(preferences.show_crops)
        actions[Action.SHOW_PANEL].setChecked(preferences.show_panel)
        self._pages.setCurrentIndex(1 if state.items else 0)
        self.status_bar.setVisible(bool(state.current))
        self._browser.setVisible(preferences.show_filmstrip or not state.visible)  # it holds the filter
        self.tabs.setVisible(preferences.show_panel)
        self.adjust.setEnabled(bool(state.current))
        self.compare.refresh()
        if state.current and was_empty:
            self.compare.viewer.setFocus()

    def select_next_tab(self) -> None:
        self.tabs.setCurrentIndex((self.tabs.currentIndex() + 1) % self.tabs.count())
        self.compare.viewer.setFocus()  # or the tab's first button would get the focus
