"""The steps of a job that merges a burst onto its base frame, and then denoises and saves it like any photo."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rawdenoise_gui.batch.fingerprint import Fingerprint
from rawdenoise_gui.batch.jobs import BatchOptions, Job
from rawdenoise_gui.batch.provenance import Provenance
from rawdenoise_gui.batch.results import ResultIndex
from rawdenoise_gui.batch.sources import is_result
from rawdenoise_gui.batch.task import Task
from rawdenoise_gui.burst.selection import choose_base, validate_frame_count
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error, require_regular_file
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.metadata import read_capture_metadata
from rawdenoise_gui.raw.ratings import read_rating
lazy from rawdenoise_gui.burst.ensemble import MergeEnsemble  # both import torch
lazy from rawdenoise_gui.burst.merge import merge_burst

_READ_END, _MERGE_END = 0.1, 0.8  # the job's progress after these steps


class MergeTask(Task):
    """Each frame that is left out gives a warning. The job fails if only the base frame remains."""

    def __init__(self, job: Job, options: BatchOptions, progress: Progress, result_index: ResultIndex) -> None:
        super().__init__(job, options, progress.subrange(_READ_END, _READ_END), result_index)
        self._job_progress = progress
        self._fingerprints: dict[Path, str] = {}  # of the frames to merge
        self._rejected: dict[Path, str] = {}  # why each other frame is left out

    def plan(self) -> None:
        """Decodes the frames if it has to choose the base."""
        with self._capture_errors():
            job = self._job
            validate_frame_count(len(job.burst))
            for path in job.burst:
                self._job_progress.report(0)
                self._admit_frame(path)
            if job.choose_base and self._fingerprints:
                base = choose_base(list(self._fingerprints), self._job_progress.subrange(0, _READ_END))
                self._job = replace(job, source=job.source._replace(path=base))
            if self._job.source.path in self._fingerprints:  # otherwise `Task.plan` says what is wrong with it
                self._require_second_frame()
        if not self._outcome:
            super().plan()

    def denoise(self) -> None:
        if not self._outcome:
            with self._capture_errors():
                self._merge_frames()
        self._progress = self._job_progress.subrange(_MERGE_END, 1)
        super().denoise()
        self._warnings += tuple(f"{path.name} is left out: {cause}" for path, cause in self._rejected.items())

    def _admit_frame(self, path: Path) -> None:
        try:
            require_regular_file(path)
            if is_result(path):
                raise UserError("it is a RawDenoise result")
            if self._is_below_iso(read_capture_metadata(path)):
                raise UserError("it is below the minimum ISO")
            if self._options.min_rating is not None and read_rating(path).stars < self._options.min_rating:
                raise UserError("it is below the minimum rating")
            self._fingerprints[path] = Fingerprint(path).value
        except (UserError, OSError) as error:
            self._rejected[path] = format_error(error, path)

    def _build_provenance(self) -> Provenance:
        record = super()._build_provenance()
        record.burst_digest = hashlib.sha256(" ".join(sorted({*self._fingerprints.values()})).encode()).hexdigest()
        return record

    def _merge_frames(self) -> None:
        assert self._frame
        base_path, progress = self._job.source.path, self._job_progress.subrange(_READ_END, _MERGE_END)
        if self._needs_network:
            profile, members = self._profile, self._ensemble.members
        else:
            profile, members = estimate_noise(self._frame), ()
        calibrators = [denoiser.calibrator for denoiser, _ in members if denoiser.calibrator]
        paths = [path for path in self._fingerprints if path != base_path]
        merged = merge_burst(self._frame, profile, paths, progress, calibrators)
        self._frame, self._profile = merged.frame, merged.profile
        if members:
            self._ensemble = MergeEnsemble(members, merged.fallback)
        self._rejected |= merged.rejected
        self._require_second_frame()
        used = [base_path, *(path for path in paths if path not in self._rejected)]
        self._provenance.merged_frames = " + ".join(f"{path.name} {self._fingerprints[path]}" for path in used)
        for path in used[1:]:  # the result is no more readable than any of its sources
            with suppress(OSError):
                self._source_stats.append(path.stat())

    def _require_second_frame(self) -> None:
        if len(self._fingerprints.keys() - self._rejected.keys()) < 2:
            causes = "; ".join(f"{path.name}: {cause}" for path, cause in self._rejected.items())
            raise UserError(f"no other frame can be merged with it ({causes})")
