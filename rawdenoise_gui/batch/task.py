"""The steps of one job, each of which may run on a different thread."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rawdenoise_gui.batch.export import export_frame
from rawdenoise_gui.batch.fingerprint import Fingerprint
from rawdenoise_gui.batch.jobs import BatchOptions, Job, JobState, Outcome
from rawdenoise_gui.batch.naming import get_result_path
from rawdenoise_gui.batch.provenance import Provenance, build_provenance
from rawdenoise_gui.batch.results import ResultIndex, is_matching_result, is_own_result
from rawdenoise_gui.batch.sources import is_result
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error, require_regular_file, require_writable
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.library.catalogue import ModelInfo, choose_models
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Cancelled, Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame
from rawdenoise_gui.raw.image_files import is_complete
from rawdenoise_gui.raw.metadata import read_capture_metadata
from rawdenoise_gui.raw.ratings import read_rating
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.sidecars import find_sidecars
lazy from rawdenoise_gui.inference.ensemble import Ensemble, load_ensemble  # torch takes seconds to import

_READ_END, _DENOISE_END = 0.08, 0.85  # a job's progress after these steps
_NAME_TAKEN = "{} exists and is not replaced; choose another name"


class Task:
    """Call the steps in order. None raises: once one has set the outcome, the later ones do nothing."""

    _fingerprint: Fingerprint
    _provenance: Provenance
    _result_paths: Iterator[Path]  # to try in order
    _source_stats: list[os.stat_result]  # of the source and its sidecars
    _ensemble: Ensemble
    _profile: NoiseProfile

    def __init__(self, job: Job, options: BatchOptions, progress: Progress, result_index: ResultIndex) -> None:
        self._job, self._options, self._progress, self._result_index = job, options, progress, result_index
        self._needs_network = job.settings.strength > 0
        self._outcome: Outcome | None = None
        self._frame: Frame | None = None  # the source, replaced by the result, released by `finish`
        self._models: list[ModelInfo] = []
        self._directory = job.output_directory  # of the result
        self._replaced_path: Path | None = None
        self._weights = ""
        self._warnings: tuple[str, ...] = ()
        self.on_gpu = False
        self._start_time = 0.0

    def plan(self) -> None:
        """Decide whether the job can be skipped, without decoding the image."""
        job = self._job
        with self._capture_errors():
            self._progress.report(0)
            self._start_time = time.monotonic()
            require_regular_file(job.source.path)
            if is_result(job.source.path):
                self._outcome = Outcome(job, JobState.SOURCE_IS_RESULT)
                return
            metadata = read_capture_metadata(job.source.path)
            if self._is_below_iso(metadata):
                self._outcome = Outcome(job, JobState.BELOW_ISO)
                return
            if (min_rating := self._options.min_rating) is not None and read_rating(job.source.path).stars < min_rating:
                self._outcome = Outcome(job, JobState.BELOW_RATING)
                return
            if self._needs_network:
                self._models = choose_models(job.settings, metadata)
            self._fingerprint = Fingerprint(job.source.path)
            self._provenance = self._build_provenance()
            path = self._choose_path(get_result_path(job, metadata))
        if not self._outcome:
            with self._capture_errors(writing=True):
                require_writable(self._directory)
                if self._options.dry_run:
                    self._outcome = Outcome(job, JobState.PLANNED, path)

    def read(self) -> None:
        if self._outcome:
            return
        with self._capture_errors():
            self._frame = read_frame(self._job.source.path)
            self._source_stats = [self._job.source.path.stat()]
            with suppress(OSError):  # `read_frame` has warned of it, and has copied nothing from them
                self._source_stats += [path.stat() for path in find_sidecars(self._job.source.path)]
            if self._is_below_iso(self._frame.metadata):  # some formats give their ISO only when decoded
                self._outcome = Outcome(self._job, JobState.BELOW_ISO)
            elif self._needs_network:
                self._profile = estimate_noise(self._frame)
            self._progress.report(_READ_END)

    def load_model(self) -> None:
        """May run concurrently with `read`."""
        if self._outcome or not self._needs_network:
            return
        with self._capture_errors():
            settings = self._job.settings
            self._ensemble = load_ensemble(self._models, settings.device, settings.self_ensemble, settings.four_inputs)
            self.on_gpu = self._ensemble.first.device.type != "cpu"

    def denoise(self) -> None:
        if self._outcome:
            return
        with self._capture_errors():
            assert self._frame
            noisy, settings, ensemble, profile = self._frame, self._job.settings, None, None
            if self._needs_network:
                ensemble, profile = self._ensemble, self._profile
                self._weights, self._warnings = ensemble.describe_weights(noisy), ensemble.get_warnings(noisy)
            progress = self._progress.subrange(_READ_END, _DENOISE_END)
            self._frame = run_pipeline(noisy, ensemble, progress, profile=profile, settings=settings)

    def finish(self) -> Outcome:
        if not self._outcome:
            with self._capture_errors(writing=True):
                self._outcome = self._write_result()
        self._frame = None
        assert self._outcome
        return self._outcome

    def _build_provenance(self) -> Provenance:
        return build_provenance(self._job, self._models, self._fingerprint.value)

    def _choose_path(self, first_path: Path) -> Path:
        """Return the path of the result, and set the outcome if an existing file is that result."""
        job, fingerprint, self._directory = self._job, self._fingerprint, first_path.parent

        def find_existing(predicate: Callable[[Path], bool]) -> Path | None:
            return self._result_index.reserve_existing(
                first_path, fingerprint, lambda path: (path == first_path or not job.result_name) and predicate(path)
            )

        if path := find_existing(lambda path: is_matching_result(path, self._provenance, fingerprint)):
            self._outcome = Outcome(job, JobState.ALREADY_DONE, path)
            return path
        if job.settings.if_exists == "skip" and (
            path := find_existing(lambda path: is_own_result(path, fingerprint) and is_complete(path))
        ):
            self._outcome = Outcome(job, JobState.EARLIER_KEPT, path)
            return path
        if job.settings.if_exists == "replace":
            self._replaced_path = find_existing(self._is_replaceable)
        if job.result_name and not self._replaced_path and os.path.lexists(first_path):
            raise UserError(_NAME_TAKEN.format(first_path))
        paths = iter([first_path]) if job.result_name else self._result_index.iterate_new_paths(first_path, fingerprint)
        path = self._replaced_path or next(paths)
        self._result_paths = itertools.chain([path], paths)
        return path

    def _is_replaceable(self, path: Path) -> bool:
        return not path.is_symlink() and is_own_result(path, self._fingerprint)

    def _write_result(self) -> Outcome:
        assert self._frame
        job, frame, progress = self._job, self._frame, self._progress.subrange(_DENOISE_END, 1)
        progress.report(0)
        record = msgspec.to_builtins(msgspec.structs.replace(self._provenance, weights=self._weights or "none"))
        if job.destination is None:
            job.output_directory.stat()  # the directory of a removed card must not be recreated
        self._directory.mkdir(parents=True, exist_ok=True)
        for path in self._result_paths:
            overwrite = path == self._replaced_path and self._is_replaceable(path)  # it may have changed since `plan`
            try:
                warnings = export_frame(
                    frame, path, job.settings, record, job.develop_settings, progress, self._source_stats, overwrite
                )
            except FileExistsError:  # written since `plan`, by this batch or another
                if is_matching_result(path, self._provenance, self._fingerprint):
                    return Outcome(job, JobState.ALREADY_DONE, path)
            else:
                seconds, warnings = time.monotonic() - self._start_time, self._warnings + frame.warnings + warnings
                return Outcome(job, JobState.DONE, path, "", self._weights, warnings, seconds)
        raise UserError(_NAME_TAKEN.format(path))

    def _is_below_iso(self, metadata: CaptureMetadata) -> bool:
        return 0 < (metadata.iso or 0) < self._options.min_iso

    @contextmanager
    def _capture_errors(self, writing: bool = False) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            self._outcome = Outcome(self._job, JobState.CANCELLED)
        except Exception as error:
            cause = format_error(error, self._job.source.path, self._directory if writing else None)
            self._outcome = self._outcome or Outcome(self._job, JobState.FAILED, error=cause)
