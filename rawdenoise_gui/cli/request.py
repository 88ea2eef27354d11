"""The options of the commands that run batches, and the jobs that they ask for."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rawdenoise_gui.cli.options import combine_options
from rawdenoise_gui.cli.settings_options import get_explicit_settings, settings_options
from rawdenoise_gui.cli.terminal import exit_with_error, print_stderr
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.formats import RAW_SUFFIXES
from rawdenoise_gui.settings import Settings
lazy from rawdenoise_gui.batch.jobs import Job
lazy from rawdenoise_gui.batch.naming import FORMATS_BY_SUFFIX, SUFFIXES
lazy from rawdenoise_gui.batch.presets import Preset, apply_preset, choose_preset, find_preset, load_presets
lazy from rawdenoise_gui.batch.sources import Source, is_excluded
lazy from rawdenoise_gui.cli.darks import DarkModels
lazy from rawdenoise_gui.library.catalogue import choose_model, list_damaged_models
lazy from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.raw.metadata import read_capture_metadata

batch_options = combine_options(
    click.option(
        "-o",
        "--output",
        metavar="DIR|FILE",
        type=click.Path(readable=False),
        help="Where results go, or the file for a single source.  [default: beside each source]",
    ),
    click.option("--preset", metavar="NAME", help="Start from a preset of `rawdenoise presets`. Options override it."),
    click.option("--no-auto-preset", is_flag=True, help="Do not apply the presets that match a camera and ISO."),
    settings_options,
    click.option(
        "--darks",
        metavar="PATH",
        multiple=True,
        type=click.Path(path_type=Path, exists=True),
        help="Lens-cap frames, or their directory: remove the fixed pattern that they show. Repeatable.",
    ),
    click.option("--min-iso", metavar="ISO", type=click.IntRange(0), default=0, help="Skip photos with a lower ISO."),
    click.option(
        "--min-rating", metavar="N", type=click.IntRange(0, 5), help="Skip rejects and photos with fewer stars."
    ),
    click.option("--exclude", metavar="GLOB", multiple=True, help="Skip matching files and directories. Repeatable."),
    click.option("--dry-run", is_flag=True, help="Print what would be done, and write nothing."),
    click.option("--json", "as_json", is_flag=True, help="Print each file's outcome as JSON."),
)


class BatchRequest:
    """The parsed `batch_options` of the running command. Creating it exits if they cannot be used."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.min_iso: int = options["min_iso"]
        self.min_rating: int | None = options["min_rating"]
        self.exclude: tuple[str, ...] = options["exclude"]
        self.dry_run: bool = options["dry_run"]
        self.as_json: bool = options["as_json"]
        self._explicit = get_explicit_settings(options)
        self.destination, self.result_name = self._parse_output(options["output"])
        self._preset: Preset | None = None
        self._automatic_presets: list[Preset] = []
        try:
            if options["preset"] is not None:
                self._preset = find_preset(load_presets(), options["preset"])
            elif not options["no_auto_preset"]:
                self._automatic_presets = [preset for preset in load_presets() if preset.automatic]
        except UserError as error:
            exit_with_error("presets" if options["preset"] is None else "--preset", error)
        for line in list_damaged_models():
            print_stderr(f"warning: ignoring the model {line}")
        check_models(self._create_settings(self._preset))
        self._darks = DarkModels(options["darks"]) if options["darks"] else None

    def filter_sources(self, sources: Iterable[Source]) -> list[Source]:
        """Return the sources that are neither excluded nor one of the darks."""
        included = [source for source in sources if not is_excluded(source, self.exclude)]
        if self._darks:
            included = [source for source in included if source.path.resolve() not in self._darks.dark_paths]
        return included

    def create_jobs(self, sources: Iterable[Source]) -> list[Job]:
        """Return a job for each source that `filter_sources` keeps."""
        included = self.filter_sources(sources)
        if self.result_name:
            if len(included) > 1:
                raise create_output_error(f"it names one file, but there are {len(included)} sources")
            included = [Source(source.path) for source in included]
        return [self.create_job(source) for source in included]

    def create_job(self, source: Source) -> Job:
        preset = self._preset
        if self._automatic_presets:
            preset = choose_preset(self._automatic_presets, read_capture_metadata(source.path))
        settings, preset_name = self._create_settings(preset), preset.name if preset else ""
        if self._darks:
            settings = self._darks.adapt_settings(settings, source.path)
        return Job(source, self.destination, settings, result_name=self.result_name, preset_name=preset_name)

    def _create_settings(self, preset: Preset | None) -> Settings:
        return replace(apply_preset(preset, Settings()) if preset else Settings(), **self._explicit)

    def _parse_output(self, output: str | None) -> tuple[Path | None, str | None]:
        """Return the destination and, if `output` names a file, its name. The file's suffix then sets the format."""
        if output is None:
            return None, None
        path, suffix = Path(output), Path(output).suffix.lower()
        if output.endswith(("/", os.sep)) or path.is_dir() or suffix not in {*FORMATS_BY_SUFFIX, *RAW_SUFFIXES}:
            return path, None
        if suffix not in FORMATS_BY_SUFFIX:
            raise create_output_error(f"{suffix} files cannot be written, only {', '.join(FORMATS_BY_SUFFIX)}")
        file_format = self._explicit.setdefault("format", FORMATS_BY_SUFFIX[suffix])
        if SUFFIXES[file_format] != SUFFIXES[FORMATS_BY_SUFFIX[suffix]]:
            raise create_output_error(f"it names a {suffix} file, but --format is {file_format}")
        if "name_template" in self._explicit:
            raise create_output_error("it names one file, so --name cannot be used")
        return path.parent, path.name


def create_output_error(cause: str) -> click.BadParameter:
    return click.BadParameter(f"{cause}. For a directory of that name, end it with /", param_hint="--output")


def check_models(settings: Settings) -> None:
    """Exit if a model cannot be used, so that the error is reported once and not for each file."""
    for option, name in [("--model", settings.model), *(("--average-with", name) for name in settings.average_with)]:
        if name is not None:
            try:
                choose_model(name, CaptureMetadata())
            except UserError as error:
                exit_with_error(option, error)
