"""The current photo: opens it, and passes the visible regions and the settings to the denoiser and the renderer."""

from copy import replace
from itertools import count

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColorSpace

from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.images import Patch
from rawdenoise_gui.gui.controllers.preview_denoiser import PreviewDenoiser
from rawdenoise_gui.gui.controllers.renderer import OVERVIEW, VIEW, Renderer, RenderScene, Variant
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.preview.cache import DenoiseCache
from rawdenoise_gui.gui.preview.layers import RenderSettings
from rawdenoise_gui.gui.preview.linear import FILTER_RADIUS, SampledRegion, align_region, choose_step, sample_linear
from rawdenoise_gui.gui.preview.photo import Photo
from rawdenoise_gui.gui.preview.planes import get_render_mode
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.geometry import Box, Point, make_centred_box
from rawdenoise_gui.gui.state.preferences import ViewMode
from rawdenoise_gui.gui.state.session import Crop, WhiteBalance
from rawdenoise_gui.gui.state.viewport import Viewport
from rawdenoise_gui.inference.tiling import expand_region
from rawdenoise_gui.isp.develop import compute_auto_exposure, compute_auto_neutral
from rawdenoise_gui.settings import Settings

MAX_CROPS = 8
_VIEW_MARGIN = 48  # screen pixels rendered around the visible region
_WHITE_PATCH_SIZE = (24, 24)


class PhotoController(QObject):
    photo_changed = Signal()

    def __init__(self, session: SessionController, parent: QObject) -> None:
        super().__init__(parent)
        self.session = session
        self.denoiser = PreviewDenoiser(self)
        self.renderer = Renderer(self)
        self.colour_space = QColorSpace()  # the screen's
        self._viewport = Viewport()
        self._view: SampledRegion | None = None
        self._crop_numbers = count()
        session.current_changed.connect(self._open_current)
        session.changed.connect(self.update)
        session.models_changed.connect(self.denoiser.reload_models)
        self.denoiser.opened.connect(self._on_opened)
        self.denoiser.progressed.connect(self._render)
        self.denoiser.open_failed.connect(self._on_open_failed)
        self.denoiser.denoise_failed.connect(self._on_denoise_failed)

    @property
    def photo(self) -> Photo | None:
        return self.denoiser.photo

    @property
    def shows_result(self) -> bool:
        """Whether the open file is one of this app's results, which has no original to compare with."""
        return bool(self.photo and self.photo.is_result)

    @property
    def is_busy(self) -> bool:
        return self.denoiser.is_busy or self.renderer.is_busy

    @property
    def variants(self) -> dict[Variant, RenderSettings]:
        state, caches = self.session.state, self.denoiser.caches or (None,)
        original = RenderSettings(state.current_edits.develop_settings, settings=get_render_mode(state.settings))
        result = replace(original, cache=caches[0], settings=state.settings)
        variants = {Variant.ORIGINAL: original, Variant.RESULT: result}
        if state.comparison_model:
            variants[Variant.COMPARISON] = replace(result, cache=caches[-1])
        if state.preferences.view_mode is ViewMode.REMOVED:
            variants[Variant.REMOVED] = replace(result, removed=True)
        return variants

    @property
    def compared_variants(self) -> tuple[Variant, Variant]:
        """The left and the right side of a comparison."""
        return Variant.COMPARISON if self.session.state.comparison_model else Variant.ORIGINAL, Variant.RESULT

    def get_caption(self, variant: Variant, box: Box | None = None) -> str:
        """Describe what `variant` shows in `box`, by default the visible part. It may not be denoised yet."""
        state, cache = self.session.state, self.variants[variant].cache
        if variant is Variant.ORIGINAL:
            return "Already denoised" if self.shows_result else variant.value
        name, status = variant.value, self._describe_missing(cache, box)
        if state.comparison_model and variant is Variant.COMPARISON:
            name = state.comparison_model
        elif state.comparison_model and variant is Variant.RESULT and cache:
            name = cache.model.name + ", extra quality" * state.settings.self_ensemble
        elif variant is Variant.RESULT:
            return status.capitalize() or name
        return f"{name} ({status})" if status else name

    def get_patches(self, variant: Variant) -> list[Patch]:
        """Return the rendered parts of the whole image, the coarsest first."""
        return [patch for name in (OVERVIEW, VIEW) if (patch := self.renderer.get_patch(name, variant))]

    def is_denoised(self, box: Box) -> bool:
        photo, caches = self.photo, self.denoiser.caches
        return bool(photo and caches and all(cache.covers(photo.geometry.to_sensor(box)) for cache in caches))

    def set_viewport(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self.update()

    def apply_auto_exposure(self) -> None:
        if photo := self.photo:
            stops = round(compute_auto_exposure(photo.overview.noisy, photo.frame), 1)
            self.session.execute(commands.set_exposure, stops, [self.session.state.current])

    def apply_auto_white_balance(self) -> None:
        if photo := self.photo:
            neutral = compute_auto_neutral(photo.overview.noisy)
            self.session.execute(commands.set_white_balance, WhiteBalance.AUTO, neutral)

    def pick_white_balance(self, point: Point) -> None:
        if photo := self.photo:
            region = photo.geometry.to_sensor(make_centred_box(point, _WHITE_PATCH_SIZE, photo.geometry.size))
            patch = sample_linear(photo.frame, align_region(photo.frame, region, choose_step(photo.frame, 1 / 6)))
            self.session.execute(commands.set_white_balance, WhiteBalance.PICKED, compute_auto_neutral(patch))

    def add_crop(self, centre: Point) -> None:
        if self.photo and len(crops := self.session.state.crops) < MAX_CROPS:
            crop = Crop(f"crop {next(self._crop_numbers)}", self.photo.make_crop_box(centre))
            self.session.execute(commands.set_crops, (*crops, crop), -1)

    def move_crop(self, index: int, centre: Point) -> None:
        if self.photo:
            self.session.execute(commands.move_crop, index, self.photo.make_crop_box(centre))

    def update(self) -> None:
        """Pass the current state to the denoiser and the renderer."""
        state = self.session.state
        if photo := self.photo:
            self._view = self._choose_view_area(photo)
            regions = (photo.geometry.to_sensor(crop.box) for crop in state.crops)
            crops = [expand_region(region, FILTER_RADIUS, photo.frame.bounds) for region in regions]
            view = self._view.region if self._view else photo.geometry.crop
            # A reduced view is most of the work and shows little noise, so the crops go first.
            self.denoiser.prioritise_regions([view, *crops] if self._view and self._view.step == 1 else [*crops, view])
        comparison = [Settings(state.comparison_model, device=state.settings.device)] if state.comparison_model else []
        self.denoiser.set_models([state.settings, *comparison])
        self._render()

    def close(self) -> None:
        self.denoiser.close()
        self.renderer.close()

    def _describe_missing(self, cache: DenoiseCache | None, box: Box | None) -> str:
        """Return why `box` shows noisy pixels instead of those of `cache`, or "" if it shows none."""
        if not (photo := self.photo) or self.session.state.settings.strength == 0:
            return "not denoised"
        if not box and self._viewport.image_size == photo.geometry.size:
            box = self._viewport.visible
        region = photo.geometry.to_sensor(box) if box else photo.geometry.crop
        if cache and cache.covers(region):
            return ""
        if not self.denoiser.stopped:
            return "denoising…"
        return "partly denoised" if cache and any(map(region.intersect, cache.blocks)) else "not denoised"

    def _render(self) -> None:
        areas, crops = {}, self.session.state.crops
        if photo := self.photo:
            areas = {VIEW: self._view} if self._view else {}
            areas |= {crop.key: SampledRegion(photo.geometry.to_sensor(crop.box), 1) for crop in crops}
        mode = get_render_mode(self.session.state.settings)
        self.renderer.set_scene(RenderScene(photo, areas, self.variants, self.colour_space, mode))

    def _choose_view_area(self, photo: Photo) -> SampledRegion | None:
        """Return the region to render for the viewport, or None if the overview has enough resolution."""
        viewport, frame, old = self._viewport, photo.frame, self._view
        step = choose_step(frame, viewport.zoom)
        if viewport.image_size != photo.geometry.size or step >= photo.overview.area.step:
            return None
        visible, margin = photo.geometry.to_sensor(viewport.visible), round(_VIEW_MARGIN / viewport.zoom)
        required = align_region(frame, visible, step).region
        new = align_region(frame, expand_region(visible, margin, photo.geometry.crop), step)
        if old and old.step == step and old.region.intersect(required) == required:
            return old if old.region.height * old.region.width <= 2 * new.region.height * new.region.width else new
        return new

    def _open_current(self) -> None:
        if item := self.session.state.current:
            item.error = ""
        self.renderer.show_embedded(item.path if item else None)
        self.denoiser.open(item.path if item else None)
        self._on_opened(())

    def _on_opened(self, crops: tuple[Crop, ...]) -> None:
        self._view = None
        if self.photo and (item := self.session.state.current):
            item.metadata = self.photo.frame.metadata
        self.session.execute(commands.set_crops, crops, -1)
        self.photo_changed.emit()

    def _on_open_failed(self, error: Exception) -> None:
        if item := self.session.state.current:
            item.error = format_error(error, item.path)
            self.photo_changed.emit()

    def _on_denoise_failed(self, error: Exception) -> None:
        if item := self.session.state.current:
            self.session.report_error(error, item.path)
