"""Opens a photo and denoises it in the background, the prioritised regions first."""

import gc
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.preview.cache import DenoiseCache, find_missing_region
from rawdenoise_gui.gui.preview.photo import Photo, find_initial_crops, open_photo
from rawdenoise_gui.gui.state.session import Crop
from rawdenoise_gui.library.catalogue import choose_models
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.settings import MODEL_FIELDS, Settings, copy_fields
lazy from rawdenoise_gui.inference.ensemble import load_ensemble
lazy from rawdenoise_gui.inference.noise_estimate import estimate_noise


def _import_libraries(progress: Progress) -> None:
    import_module("rawdenoise_gui.inference.ensemble")
    progress.report(0.8)
    import_module("pyqtgraph")  # the plots would otherwise import it on the GUI thread
    # These libraries create so many permanent objects that each full collection would stall the GUI thread.
    gc.freeze()


class PreviewDenoiser(QObject):
    opened = Signal(object)  # with the photo's initial crops
    progressed = Signal()
    open_failed = Signal(object)
    denoise_failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.photo: Photo | None = None
        self.profile: NoiseProfile | None = None
        self.caches: tuple[DenoiseCache, ...] = ()  # one for each entry passed to `set_models`
        self.libraries_loaded = False
        self.stopped = False
        self._previous_caches: tuple[DenoiseCache, ...] = ()  # reused if their model is still requested
        self._models: tuple[Settings, ...] = (Settings(),)
        self._priority_regions: Sequence[Region] = ()
        self._read_worker = Worker("preview-read", self)
        self._denoise_worker = Worker("preview-denoise", self)

    @property
    def is_busy(self) -> bool:
        return self._read_worker.is_busy() or self._denoise_worker.is_busy()

    @property
    def fraction(self) -> float:
        return sum(cache.fraction for cache in self.caches) / max(len(self.caches), 1)

    @property
    def is_unfinished(self) -> bool:
        return bool(self.photo and not self.photo.is_result and self.fraction < 1)

    def load_libraries(self) -> None:
        def on_loaded(_: None) -> None:
            self.libraries_loaded = True
            self.progressed.emit()

        if not self.libraries_loaded and not self._denoise_worker.is_busy("libraries"):
            self._denoise_worker.submit("libraries", _import_libraries, on_loaded)

    def open(self, path: Path | None) -> None:
        self._read_worker.cancel("photo")
        self._denoise_worker.cancel("denoise")
        self.photo, self.profile, self.stopped = None, None, False
        self.caches = self._previous_caches = self._priority_regions = ()

        def read_photo(progress: Progress) -> Iterator[tuple[Photo, tuple[Crop, ...]] | NoiseProfile]:
            assert path
            photo = open_photo(path, progress)
            yield photo, () if photo.is_result else find_initial_crops(photo)
            yield estimate_noise(photo.frame)

        if path:
            self._read_worker.stream("photo", read_photo, self._on_read, on_error=self._on_error)

    def set_models(self, model_settings: Sequence[Settings]) -> None:
        """Fill one cache for each entry. Fields that do not affect the network's output are ignored."""
        models = tuple(copy_fields(each, Settings(), MODEL_FIELDS) for each in model_settings)
        if models != self._models:
            self._models = models
            self.reload_models()

    def reload_models(self) -> None:
        """Resolve the models' names again, as they may refer to other files after the library has changed."""
        self._previous_caches, self.caches = self.caches or self._previous_caches, ()
        self._denoise_worker.cancel("denoise")
        self.resume()

    def prioritise_regions(self, regions: Sequence[Region]) -> None:
        """Denoise `regions` first, in this order."""
        self._priority_regions = tuple(regions)

    def stop(self) -> None:
        self.stopped = True
        self._denoise_worker.cancel("denoise")
        self.progressed.emit()

    def resume(self) -> None:
        self.stopped = False
        self._submit_next()

    def close(self) -> None:
        self._read_worker.close()
        self._denoise_worker.close()

    def _on_read(self, result: tuple[Photo, tuple[Crop, ...]] | NoiseProfile) -> None:
        if isinstance(result, NoiseProfile):
            self.profile = result
            self._submit_next()
        else:
            self.photo, crops = result
            self.opened.emit(crops)
            self.load_libraries()  # not earlier: it would compete with the first image for the CPU

    def _on_error(self, error: Exception) -> None:
        self.stop()
        (self.denoise_failed if self.photo else self.open_failed).emit(error)

    def _submit_next(self) -> None:
        is_idle = not (self.stopped or self._denoise_worker.is_busy("denoise"))
        if self.photo and self.profile and is_idle and not self.photo.is_result:
            if not self.caches:
                self._prepare_caches(self.photo, self.profile)
            elif missing := find_missing_region(self.caches, [*self._priority_regions, self.photo.frame.bounds]):
                cache, region = missing

                def denoise_block(progress: Progress) -> None:
                    if not cache.covers(region):  # a cancelled request may just have finished it
                        cache.denoise_block(region, progress)

                self._denoise_worker.submit(
                    "denoise", denoise_block, lambda _: self._submit_next(), on_error=self._on_error
                )
        self.progressed.emit()

    def _prepare_caches(self, photo: Photo, profile: NoiseProfile) -> None:
        model_settings, reusable = self._models, self._previous_caches

        def make_caches(progress: Progress) -> tuple[DenoiseCache, ...]:
            caches: list[DenoiseCache] = []
            for settings in model_settings:
                models = choose_models(settings, photo.frame.metadata)
                ensemble = load_ensemble(models, settings.device, settings.self_ensemble, settings.four_inputs)
                progress.report(0)
                key = ensemble, models[0].name
                matches = (cache for cache in (*reusable, *caches) if (cache.ensemble, cache.model.name) == key)
                caches.append(next(matches, None) or DenoiseCache(photo.frame, profile, models[0], ensemble))
            return tuple(caches)

        def on_prepared(caches: tuple[DenoiseCache, ...]) -> None:
            self.caches, self._previous_caches = caches, ()
            self._submit_next()

        self._denoise_worker.submit("denoise", make_caches, on_prepared, on_error=self._on_error)
