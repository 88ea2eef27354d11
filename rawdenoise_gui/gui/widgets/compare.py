"""The centre of the window: the viewer with its tools above and the crops below."""

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QMenu, QWidget

from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.renderer import Variant
from rawdenoise_gui.gui.state.geometry import Point
from rawdenoise_gui.gui.state.preferences import ViewMode
from rawdenoise_gui.gui.state.viewport import Viewport
from rawdenoise_gui.gui.widgets.actions import VIEW_ACTIONS, Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Label, ToolButton
from rawdenoise_gui.gui.widgets.crops import CropStrip
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, LayoutItem, Row
from rawdenoise_gui.gui.widgets.navigator import Navigator
from rawdenoise_gui.gui.widgets.viewer import Side, Viewer, ViewerContent

_MIN_WIDTH = 540  # below the toolbar's size hint, so that the window fits a small screen


class ComparePanel(QWidget):
    def __init__(self, preview: PhotoController, actions: ActionMap) -> None:
        super().__init__()
        self._preview, self._actions = preview, actions
        self.viewer = Viewer()
        self.navigator = Navigator(self.viewer)
        self.crops = CropStrip(preview, [actions[Action.REMOVE_CROP]])
        self._zoom_label = Label(role="muted")
        self._zoom_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._zoom_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("800%") + 8)
        modes = [ToolButton(actions[key]) for key in VIEW_ACTIONS.values()]
        zoom = [ToolButton(actions[key]) for key in (Action.ZOOM_FIT, Action.ZOOM_ACTUAL, Action.ZOOM_OUT)]
        right: list[LayoutItem] = [*zoom, self._zoom_label, ToolButton(actions[Action.ZOOM_IN]), 12]
        original, show_crops = ToolButton(actions[Action.VIEW_ORIGINAL]), ToolButton(actions[Action.SHOW_CROPS])
        tools = Row(*modes, 12, original, STRETCH, *right, show_crops, margin=4, spacing=1)
        self.setLayout(Column(tools, self.viewer, self.crops, spacing=0, grow=self.viewer))
        self.setMinimumWidth(_MIN_WIDTH)

        self.viewer.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.viewer.customContextMenuRequested.connect(self._show_menu)
        self.viewer.viewport_changed.connect(self._on_viewport_changed)
        self.viewer.marker_moved.connect(preview.move_crop)
        self.viewer.picked.connect(self._on_picked)
        self.crops.opened.connect(self._zoom_to_point)
        actions[Action.PICK_WHITE].toggled.connect(self.viewer.set_picking)
        actions[Action.VIEW_ORIGINAL].toggled.connect(self.refresh)
        preview.denoiser.progressed.connect(self.refresh)
        for signal in (preview.photo_changed, preview.session.crops_changed, preview.renderer.changed):
            signal.connect(self.refresh)

    def refresh(self) -> None:
        preview, state = self._preview, self._preview.session.state
        item, preferences, mode = state.current, state.preferences, state.preferences.view_mode
        mode = ViewMode.RESULT if preview.shows_result else mode
        self.crops.setVisible(preferences.show_crops and not preview.shows_result)
        self._zoom_label.setText(f"{self.viewer.viewport.zoom:.0%}" if preview.photo else "")
        if not preview.photo and item and item.error:
            message = f"{item.path.name}\n\n{item.error[:1].upper()}{item.error[1:]}"
            self.viewer.set_content(ViewerContent(message=message))
            self.navigator.refresh()
            return
        single = {ViewMode.RESULT: [Variant.RESULT], ViewMode.REMOVED: [Variant.REMOVED]}
        variants = single.get(mode, list(preview.compared_variants))
        if self._actions[Action.VIEW_ORIGINAL].isChecked() or preview.shows_result:
            variants = [Variant.ORIGINAL] * (2 if mode is ViewMode.SIDE_BY_SIDE else 1)
        elif mode is ViewMode.REMOVED and not preview.get_patches(Variant.REMOVED):
            variants = [Variant.RESULT]
        content = ViewerContent(
            sides=[Side(preview.get_caption(variant), preview.get_patches(variant)) for variant in variants],
            side_by_side=mode is ViewMode.SIDE_BY_SIDE,
            markers=[crop.box for crop in state.crops] if preferences.show_crops else [],
            selected_index=state.crop_index,
            placeholder=preview.renderer.embedded,
            message="Opening…" if item else "No photo matches the filter.",
        )
        self.viewer.set_content(content, preview.photo.geometry.size if preview.photo else None)
        self.navigator.refresh()

    def add_crop(self, centre: Point | None = None) -> None:
        self._preview.add_crop(centre or self.viewer.viewport.visible.centre)
        if not self._actions[Action.SHOW_CROPS].isChecked():
            self._actions[Action.SHOW_CROPS].trigger()

    def _on_viewport_changed(self, viewport: Viewport) -> None:
        self._preview.set_viewport(viewport)
        self.refresh()  # the captions describe the visible part

    def _on_picked(self, point: Point) -> None:
        self._actions[Action.PICK_WHITE].setChecked(False)
        self._preview.pick_white_balance(point)

    def _zoom_to_point(self, centre: Point) -> None:
        self.viewer.set_viewport(Viewport(self.viewer.viewport.image_size, fixed_zoom=1.0, centre=centre))

    def _show_menu(self, position: QPoint) -> None:
        if not self._preview.photo:
            return
        point = self.viewer.map_to_image(QPointF(position))
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        add_crop = menu.addAction("Add a Loupe Here", lambda: self.add_crop(point))
        add_crop.setEnabled(self._actions[Action.ADD_CROP].isEnabled())
        menu.addAction("White Balance from Here", lambda: self._preview.pick_white_balance(point))
        menu.addAction("See This Spot at 100%", lambda: self._zoom_to_point(point))
        menu.popup(self.viewer.mapToGlobal(position))
