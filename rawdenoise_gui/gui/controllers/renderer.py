"""Keeps the displayed images up to date with the view, the sliders and the denoiser's progress."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QColorSpace, QImage

from rawdenoise_gui.gui.controllers.images import Patch, to_qimage
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.preview.cache import DenoiseCache
from rawdenoise_gui.gui.preview.layers import Layers, RenderSettings
from rawdenoise_gui.gui.preview.linear import SampledRegion
from rawdenoise_gui.gui.preview.photo import Photo
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.settings import Settings
lazy from rawdenoise_gui.raw.thumbnail import read_thumbnail

OVERVIEW, VIEW = "overview", "view"
_DRAFT_SAMPLES = 1_400_000  # the most that can be developed within a slider's latency target
_REFINE_DELAY_MS = 120

type _Key = tuple[str, Variant]  # the first is OVERVIEW, VIEW or a crop's key


class Variant(Enum):
    ORIGINAL = "Original"
    RESULT = "Denoised"
    COMPARISON = "Second model"
    REMOVED = "Removed noise"


@dataclass(frozen=True)
class RenderScene:
    """Each variant is rendered for each area: in the order of `areas`, and the photo's overview last."""

    photo: Photo | None = None
    areas: dict[str, SampledRegion] = field(default_factory=dict)
    variants: dict[Variant, RenderSettings] = field(default_factory=dict)
    colour_space: QColorSpace = field(default_factory=QColorSpace)
    mode: Settings = field(default_factory=Settings)  # from `get_render_mode`

    @property
    def caches(self) -> list[DenoiseCache]:
        return list(dict.fromkeys(settings.cache for settings in self.variants.values() if settings.cache))


@dataclass(frozen=True)
class _RenderRequest:
    area: SampledRegion
    settings: RenderSettings
    version: int
    colour_space: QColorSpace
    mode: Settings
    stride: int = field(default=1, compare=False)


class Renderer(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.scene = RenderScene()
        self.embedded: QImage | None = None  # the file's embedded preview, displayed until the first render
        self._layers: dict[str, Layers] = {}
        self._rendered: dict[_Key, tuple[_RenderRequest, Patch]] = {}
        self._demosaicer = Worker("preview-demosaic", self)
        self._developer = Worker("preview-develop", self)
        self._refine_timer = QTimer(self, singleShot=True, interval=_REFINE_DELAY_MS)
        self._refine_timer.timeout.connect(self._refine_drafts)

    @property
    def is_busy(self) -> bool:
        return self._demosaicer.is_busy() or self._developer.is_busy() or self._refine_timer.isActive()

    def get_patch(self, name: str, variant: Variant) -> Patch | None:
        rendered = self._rendered.get((name, variant))
        return rendered[1] if rendered else None

    def is_current(self, name: str, variant: Variant) -> bool:
        """Whether the image, which may be a draft, matches the scene and includes every denoised block."""
        layers, rendered = self._layers.get(name), self._rendered.get((name, variant))
        if not layers or not rendered or layers.area != self.scene.areas.get(name, layers.area):
            return False
        request = self._make_request(layers, self.scene.variants[variant])
        return rendered[0] == request and not layers.is_outdated(self.scene.caches, self.scene.mode)

    def show_embedded(self, path: Path | None, max_size: int = 1200) -> None:
        colour_space = self.scene.colour_space

        def read_embedded(progress: Progress) -> QImage | None:
            pixels = read_thumbnail(path, max_size) if path else None
            return None if pixels is None else to_qimage(pixels, colour_space)

        def set_embedded(image: QImage | None) -> None:
            self.embedded = image
            self.changed.emit()

        set_embedded(None)
        # Errors are ignored here, because opening the photo reports them.
        self._developer.submit("embedded", read_embedded, set_embedded, on_error=lambda error: None)

    def set_scene(self, scene: RenderScene) -> None:
        if scene.photo is not self.scene.photo:
            self._demosaicer.cancel("layers")
            self._developer.cancel("draft")
            self._developer.cancel("refine")
            self._layers = {OVERVIEW: scene.photo.overview} if scene.photo else {}
            self._rendered = {}
        self.scene = scene
        self._submit_next()

    def close(self) -> None:
        self._refine_timer.stop()
        self._demosaicer.close()
        self._developer.close()

    def _discard_unused(self) -> None:
        areas, variants = {OVERVIEW, *self.scene.areas}, self.scene.variants
        self._layers = {name: layers for name, layers in self._layers.items() if name in areas}
        self._rendered = {key: entry for key, entry in self._rendered.items() if key[0] in areas and key[1] in variants}

    def _submit_next(self) -> None:
        self._discard_unused()
        # Running requests are not cancelled, or no image would finish during a drag.
        if not self._demosaicer.is_busy():
            self._update_layers()
        if self._developer.is_busy("draft"):
            return
        stale = self._find_stale()
        hidden = {key for key in stale if key[0] == OVERVIEW and key in self._rendered and VIEW in self._layers}
        if urgent := {key: request for key, request in stale.items() if key not in hidden}:
            self._developer.cancel("refine")
            self._refine_timer.stop()
            self._submit_requests("draft", self._reduce_to_drafts(urgent))
        elif (
            (hidden or self._find_drafts())
            and not self._developer.is_busy("refine")
            and not self._refine_timer.isActive()
        ):
            self._refine_timer.start()

    def _update_layers(self) -> None:
        photo, caches, mode = self.scene.photo, self.scene.caches, self.scene.mode
        if not photo:
            return
        for name, area in {**self.scene.areas, OVERVIEW: photo.overview.area}.items():
            old = self._layers.get(name)
            if not old or old.area != area or old.is_outdated(caches, mode):
                break
        else:
            return

        def update(progress: Progress) -> Layers:
            layers = old if old and old.area == area else Layers(photo.frame, area, progress, old, mode)
            return layers.update(caches, progress, mode)

        def on_updated(layers: Layers) -> None:
            self._layers[name] = layers
            self._submit_next()

        self._demosaicer.submit("layers", update, on_updated)

    def _make_request(self, layers: Layers, settings: RenderSettings) -> _RenderRequest:
        version = layers.get_version(settings.cache)
        if not version:  # with no denoised block in this area, the sliders have no effect
            settings = RenderSettings(settings.develop_settings, removed=settings.removed)
        return _RenderRequest(layers.area, settings, version, self.scene.colour_space, layers.mode)

    def _find_stale(self) -> dict[_Key, _RenderRequest]:
        requests = {
            (name, variant): self._make_request(layers, settings)
            for name, layers in self._layers.items()
            for variant, settings in self.scene.variants.items()
        }
        return {key: new for key, new in requests.items() if key not in self._rendered or self._rendered[key][0] != new}

    def _find_drafts(self) -> dict[_Key, _RenderRequest]:
        return {key: replace(request, stride=1) for key, (request, _) in self._rendered.items() if request.stride > 1}

    def _reduce_to_drafts(self, requests: dict[_Key, _RenderRequest]) -> dict[_Key, _RenderRequest]:
        """Increase the stride of the large images that a slider has changed."""
        large = [key for key in requests if key[0] in (VIEW, OVERVIEW) and key in self._rendered]
        changed = [key for key in large if _has_slider_changed(self._rendered[key][0], requests[key])]
        sample_count = sum(math.prod(self._layers[name].noisy.shape[:2]) for name, _ in changed)
        stride = math.ceil(math.sqrt(sample_count / _DRAFT_SAMPLES))
        return requests | {key: replace(requests[key], stride=stride) for key in changed}

    def _refine_drafts(self) -> None:
        self._submit_requests("refine", self._find_drafts() | self._find_stale())

    def _submit_requests(self, request_key: str, requests: dict[_Key, _RenderRequest]) -> None:
        photo, layers = self.scene.photo, dict(self._layers)
        if not photo:
            return

        def render_requests(progress: Progress) -> dict[_Key, tuple[_RenderRequest, Patch]]:
            rendered = {}
            for key, request in requests.items():
                pixels = layers[key[0]].render(request.settings, progress, request.stride)
                box = photo.geometry.to_image(request.area.region)
                rendered[key] = request, Patch(to_qimage(pixels, request.colour_space), box)
            return rendered

        def on_developed(rendered: dict[_Key, tuple[_RenderRequest, Patch]]) -> None:
            self._rendered |= rendered
            self._submit_next()
            self.changed.emit()

        self._developer.submit(request_key, render_requests, on_developed)


def _has_slider_changed(rendered: _RenderRequest, requested: _RenderRequest) -> bool:
    return rendered.settings.cache is requested.settings.cache and rendered.settings != requested.settings
