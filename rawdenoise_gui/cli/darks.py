"""`--darks`: replacing each job's models by temporary copies that hold the calibration."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rawdenoise_gui.cli.terminal import exit_with_error, print_stderr
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.finetune.darks import add_darks, calibrate_darks
from rawdenoise_gui.library.catalogue import SUFFIX, ModelInfo, choose_models
from rawdenoise_gui.library.model_file import write_model
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.metadata import read_capture_metadata
from rawdenoise_gui.settings import Settings


class DarkModels:
    """Creating it calibrates, and exits if there is no dark frame. Its files last as long as the running command."""

    def __init__(self, paths: Sequence[Path]) -> None:
        try:
            self._darks = calibrate_darks(paths, Progress())
        except UserError as error:
            exit_with_error("--darks", error)
        for finding in self._darks.findings:
            if not (finding.used or finding.is_needless):
                _print_warning(finding.path, f"not used as a dark: {finding.message}")
        self.dark_paths = {each.path.resolve() for each in self._darks.findings if each.used or each.is_needless}
        self._directory = Path(click.get_current_context().with_resource(TemporaryDirectory(prefix="rawdenoise-")))

    def adapt_settings(self, settings: Settings, path: Path) -> Settings:
        """Return `settings` with models that subtract the darks' pattern, if the photo at `path` has the same body."""
        metadata = read_capture_metadata(path)
        if not metadata.model:  # Some formats name their camera only when decoded.
            metadata = replace(self._darks.metadata, iso=metadata.iso or self._darks.metadata.iso)
        if not self._darks.camera.matches_body(metadata):
            _print_warning(path, "the darks are not used, because they are from another camera body")
            return settings
        if not self._darks.has_iso(metadata.iso):
            _print_warning(path, f"no dark has ISO {metadata.iso}, so glow and black error are not removed")
        try:
            first, *others = map(self._write_model, choose_models(settings, metadata))
        except UserError:  # The job reports it.
            return settings
        return replace(settings, model=first, average_with=tuple(others))

    def _write_model(self, base: ModelInfo) -> str:
        if not (path := self._directory / f"{base.digest}{SUFFIX}").exists():
            write_model(path, *add_darks(base, self._darks))
        return str(path)


def _print_warning(path: Path, message: str) -> None:
    print_stderr(f"{path}: warning: {message}")
