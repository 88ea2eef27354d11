"""The provenance record: what a result stores, in its XMP, about how it was made."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, convert, field, structs

from rawdenoise_gui import __version__
from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.paths import SHIPPED_MODELS
from rawdenoise_gui.raw.metadata import read_provenance

# Records of 0.2.0 have no `identity`, and a user's file can have a shipped model's name.
_SHIPPED_NAMES_BY_DIGEST = {
    "48ddc422861511b3": "standard",
    "b4124c32b26cfead": "best",
    "dac847eb5aa5aa63": "fast",
    "8ae18829bb709e17": "led-unet",
    "2116a6384e1ee629": "ms-denoimer",
    "47b5e113f96fe8dc": "nafnet",
    "fad1c9e23187325c": "nafnet-convnext",
    "376e3de584f7c59a": "nafnet-wide",
    "7a5dd04db568e156": "restormer",
    "b68bb7eae7435c9f": "unetpp-cbam",
}


class Provenance(Struct, omit_defaults=True):
    """Each `name` is a stored key. A field is empty where it does not apply; lists are joined by " + "."""

    version: str = field(name="version", default="")
    source_fingerprint: str = field(name="source", default="")
    strength: str = field(name="strength", default="")
    model_names: str = field(name="model", default="")
    model_digests: str = field(name="digest", default="")  # followed by the augmentations
    model_identities: str = field(name="identity", default="")  # as `model_digests`, but shipped models by name
    grain: str = field(name="grain", default="")
    compression: str = field(name="compression", default="")  # DNG and compressed TIFF only
    exposure: str = field(name="exposure", default="")  # TIFF, JPEG and PNG only
    neutral: str = field(name="neutral", default="")  # TIFF, JPEG and PNG only
    # The next fields are empty at the default settings, as in the records of 0.2.0.
    jpeg_quality: str = field(name="quality", default="")
    jpeg_size: str = field(name="size", default="")
    colour_space: str = field(name="colour_space", default="")
    stripped_metadata: str = field(name="stripped", default="")
    dng_kind: str = field(name="kind", default="")  # "linear"
    luminance: str = field(name="luminance", default="")
    colour: str = field(name="colour", default="")
    shadows: str = field(name="shadows", default="")
    highlights: str = field(name="highlights", default="")
    sharpening: str = field(name="sharpen", default="")
    lens_corrections: str = field(name="lens_corrections", default="")  # "off"
    weights: str = field(name="weights", default="")  # as in `Outcome`, or "none"
    burst_digest: str = field(name="burst", default="")  # of the fingerprints of all frames that a merge was given
    merged_frames: str = field(name="merged", default="")  # "name fingerprint" of each frame used, the base first


# Every other field is a setting, which must be equal for a result to be reused.
_NOT_SETTINGS = {"version", "source_fingerprint", "merged_frames"}
_NOT_SETTINGS |= {"model_names", "model_digests", "model_identities", "weights"}
_SETTING_FIELDS = [info.name for info in structs.fields(Provenance) if info.name not in _NOT_SETTINGS]


def load_provenance(path: Path) -> Provenance | None:
    """Return the record of the result at `path`, or None for any other file."""
    if (stored := read_provenance(path)) is None:
        return None
    record = convert(stored, Provenance)
    if not record.model_identities:
        digests = record.model_digests.split(" + ")
        record.model_identities = " + ".join(_SHIPPED_NAMES_BY_DIGEST.get(digest, digest) for digest in digests)
    return record


def has_same_settings(first: Provenance, second: Provenance) -> bool:
    """Compare what the user chose. The program's version and a shipped model's weights are not choices."""
    same_models = first.model_identities == second.model_identities or first.model_digests == second.model_digests
    return same_models and all(getattr(first, name) == getattr(second, name) for name in _SETTING_FIELDS)


def build_provenance(job: Job, models: Sequence[ModelInfo], source_fingerprint: str) -> Provenance:
    """Return the record for the result of `job`, without `weights`. `models` is empty at strength 0."""
    settings, develop_settings = job.settings, job.develop_settings
    record = Provenance(__version__, source_fingerprint, f"{settings.strength:g}")
    if models:
        augmentations = ["eight turns"] * settings.self_ensemble + ["four inputs"] * settings.four_inputs
        record.model_names = " + ".join(model.name for model in models)
        record.model_digests = " + ".join([*(model.digest for model in models), *augmentations])
        identities = (model.name if model.path.parent == SHIPPED_MODELS else model.digest for model in models)
        record.model_identities = " + ".join([*identities, *augmentations])
        record.grain = f"{settings.grain:g}"
        for name, default in (("luminance", 1), ("colour", 1), ("shadows", 0), ("highlights", 0)):
            setattr(record, name, _format_unless_default(getattr(settings, name), default))
        record.sharpening = _format_unless_default(settings.sharpening, settings.default_sharpening)
    if settings.is_dng:
        record.dng_kind = "linear" if settings.format == "linear-dng" else ""
        record.compression = "lossless" if settings.compress else "none"
    else:
        record.lens_corrections = "" if settings.lens_corrections else "off"
        record.exposure, neutral = f"{develop_settings.exposure:g}", develop_settings.neutral
        record.neutral = "as shot" if neutral is None else " ".join(f"{value:.4f}" for value in neutral)
    if settings.format == "jpeg":
        record.jpeg_quality = "" if settings.jpeg_quality == 95 else str(settings.jpeg_quality)
        record.jpeg_size = str(settings.jpeg_size or "")
    elif settings.format == "tiff":
        record.compression = "deflate" if settings.tiff_compress else ""
        record.colour_space = "" if settings.tiff_colour_space == "srgb" else settings.tiff_colour_space
    record.stripped_metadata = " + ".join(["location"] * settings.strip_location + ["serials"] * settings.strip_serials)
    return record


def _format_unless_default(value: float, default: float) -> str:
    return "" if value == default else f"{value:g}"
