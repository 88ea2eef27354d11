"""Everything that the user has chosen in the main window, as one immutable value. `commands.py` derives the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from platformdirs import user_pictures_path

from rawdenoise_gui import __version__
from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.batch.presets import Preset, apply_preset, choose_preset
from rawdenoise_gui.batch.sources import FileStamp
from rawdenoise_gui.gui.state.filtering import Filter, Order
from rawdenoise_gui.gui.state.geometry import Box
from rawdenoise_gui.gui.state.item import Item, ModelKey
from rawdenoise_gui.gui.state.preferences import Preferences
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.paths import get_user_directory
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import OUTPUT_FIELDS, Settings, copy_fields

# The output fields that affect only one format, and those that affect no result's content.
_FORMAT_FIELDS = {
    "dng": ("compress",),
    "jpeg": ("jpeg_quality", "jpeg_size"),
    "tiff": ("tiff_compress", "tiff_colour_space"),
}
_NEUTRAL_FIELDS = ("device", "name_template", "if_exists")


class WhiteBalance(Enum):
    AS_SHOT = "As shot"
    AUTO = "Auto"
    PICKED = "Picked"


@dataclass(frozen=True)
class Edits:
    """The user's choices for one photo."""

    own_settings: Settings | None = None  # None follows an automatic preset, or else the defaults
    develop_settings: DevelopSettings = field(default_factory=DevelopSettings)
    white_balance: WhiteBalance = WhiteBalance.AS_SHOT  # the origin of `develop_settings.neutral`
    reference: Path | None = None  # a clean shot of the same scene


@dataclass(frozen=True)
class Crop:
    key: str  # unique, and constant while the crop is moved
    box: Box
    name: str = "Your spot"


@dataclass(frozen=True)
class Batch:
    """The running batch, or the last one. Its items hold their jobs and outcomes."""

    items: tuple[Item, ...] = ()
    min_iso: int = 0
    min_rating: int | None = None


@dataclass(frozen=True)
class Watch:
    directory: Path
    # By path, so that a restart does not bring removed photos back, but a new photo may reuse a name.
    seen_stamps: frozendict[str, FileStamp | None] = field(default_factory=frozendict)


@dataclass(frozen=True)
class Session:
    preferences: Preferences = field(default_factory=Preferences)
    items: tuple[Item, ...] = ()  # in the order of opening
    filter: Filter = field(default_factory=Filter)
    order: Order = field(default_factory=Order)
    visible: tuple[Item, ...] = ()  # `items` after `filter` and `order`; see `refresh_visible`
    selection: frozenset[Item] = frozenset()  # of `visible`; includes `current`
    current: Item | None = None  # None only if nothing is visible
    edits: frozendict[Item | None, Edits] = field(default_factory=frozendict)
    crops: tuple[Crop, ...] = ()  # of the current photo
    crop_index: int = 0  # the selected crop
    models: tuple[ModelInfo, ...] = ()  # the installed ones
    damaged_models: tuple[str, ...] = ()  # "<file name>: <cause>" for each installed file that cannot be loaded
    comparison_model: str | None = None  # displayed instead of the original
    proposed_destination: Path | None = None  # for photos on a memory card
    presets: tuple[Preset, ...] = ()
    copied_edits: Edits | None = None  # its `own_settings` is set
    batch: Batch = field(default_factory=Batch)
    watch: Watch | None = None

    @property
    def selected_items(self) -> list[Item]:
        """In the filmstrip's order."""
        return [item for item in self.visible if item in self.selection]

    @property
    def accepted_items(self) -> list[Item]:
        """The visible photos that are not rejected."""
        return [item for item in self.visible if item.stars >= 0]

    @cached_property
    def model_keys(self) -> tuple[ModelKey, ...]:
        return tuple(
            ModelKey(it.name, it.digest, (it.camera.make, it.camera.model) if it.camera else None) for it in self.models
        )

    @property
    def settings(self) -> Settings:
        """The current photo's."""
        return self.get_settings(self.current)

    @property
    def current_edits(self) -> Edits:
        return self.get_edits(self.current)

    @property
    def destination(self) -> Path | None:
        stored = self.preferences.destination
        return self.proposed_destination or (Path(stored) if stored else None)

    def get_edits(self, item: Item | None) -> Edits:
        return self.edits.get(item) or Edits()

    def get_automatic_preset(self, item: Item | None) -> Preset | None:
        return choose_preset(self.presets, item.metadata) if item and item.metadata else None

    def get_inherited_settings(self, item: Item | None) -> Settings:
        """Return the settings that `item` has without its own. Of a preset's output fields, only privacy applies."""
        defaults, preset = self.preferences.settings, self.get_automatic_preset(item)
        if not preset:
            return defaults
        settings = apply_preset(preset, defaults)
        return replace(
            copy_fields(defaults, settings, OUTPUT_FIELDS),
            strip_location=defaults.strip_location or settings.strip_location,
            strip_serials=defaults.strip_serials or settings.strip_serials,
        )

    def get_settings(self, item: Item | None) -> Settings:
        own, inherited = self.get_edits(item).own_settings, self.get_inherited_settings(item)
        return copy_fields(inherited, own, OUTPUT_FIELDS) if own else inherited

    def is_result_outdated(self, item: Item) -> bool:
        """Whether `item` was saved with other settings or models than it has now. The destination does not count."""
        if not (item.outcome and item.outcome.result):
            return False
        saved = _get_result_key(item.outcome.job, item.outcome_models, item.metadata)
        return saved != _get_result_key(self.make_job(item), self.model_keys, item.metadata)

    def make_job(self, item: Item) -> Job:
        # The sample is in the application's data directory, where users would not find its result.
        default = user_pictures_path() / "RawDenoise" if item.path == get_sample_path() else None
        develop_settings = self.get_edits(item).develop_settings
        return Job(item.source, self.destination or default, self.get_settings(item), develop_settings)


def _get_result_key(job: Job, models: Sequence[ModelKey], metadata: CaptureMetadata | None) -> tuple[object, ...]:
    """Return what determines the content of the result of `job`. Models count by digest, so a rename does not."""
    settings, names = job.settings, (job.settings.model, *job.settings.average_with)
    digests = {model.digest for model in models if model.name in names}
    if not settings.model and metadata:  # `Camera.covers` hashes the serial number, which is too slow for painting
        camera = metadata.make, metadata.model
        digests |= {each.digest for each in models if each.camera == camera}
    ignored = [name for key, names in _FORMAT_FIELDS.items() if key not in settings.format for name in names]
    ignored += ["lens_corrections"] if settings.is_dng else []
    settings = replace(settings, sharpen=settings.sharpening)
    parameters = copy_fields(Settings(), settings, ("model", "average_with", *_NEUTRAL_FIELDS, *ignored))
    return parameters, digests, None if settings.is_dng else job.develop_settings


def get_sample_path(name: str = "Sample.dng") -> Path:
    return get_user_directory() / "sample" / __version__ / name
