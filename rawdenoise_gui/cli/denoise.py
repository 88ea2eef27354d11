"""`rawdenoise denoise` and `rawdenoise watch`"""

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from rawdenoise_gui.cli.request import BatchRequest, batch_options, create_output_error
from rawdenoise_gui.cli.terminal import exit_with_error, print_stderr
lazy from rawdenoise_gui.batch.batch_progress import BatchControl
lazy from rawdenoise_gui.batch.jobs import Job, JobState, Outcome, format_summary
lazy from rawdenoise_gui.batch.runner import run_batch
lazy from rawdenoise_gui.batch.sources import find_sources
lazy from rawdenoise_gui.batch.watch import DirectoryWatcher
lazy from rawdenoise_gui.cli.bar import BatchBar
lazy from rawdenoise_gui.cli.outcomes import encode_outcome, print_line, print_outcome, print_problems
lazy from rawdenoise_gui.failures import start_log

_ANY_PATH = click.Path(path_type=Path, readable=False)  # one unreadable file must not stop the others
_EXIT_INTERRUPTED = 130


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_ANY_PATH)
@batch_options
def denoise(paths: tuple[Path, ...], **options: Any) -> None:
    """Denoise RAW files, and all those in directories, into <stem>-denoised.dng.

    Results that are already there are skipped, so an interrupted run can be repeated.
    """
    start_log()
    request = BatchRequest(options)
    sources = find_sources(paths)
    if not sources:
        exit_with_error(", ".join(map(str, paths)), "no RAW files found")
    run_and_exit(request.create_jobs(sources), request)


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path, exists=True, file_okay=False))
@batch_options
def watch(directory: Path, **options: Any) -> None:
    """Denoise the RAW files in a directory, and each one that arrives, until Ctrl+C.

    A file is read once its copy is complete.
    """
    start_log()
    request = BatchRequest(options)
    if request.result_name:
        raise create_output_error("it names one file, but watch writes many")
    watcher = DirectoryWatcher(directory, request.exclude, follow_sidecars=request.min_rating is not None)
    report = (lambda outcome: print_line(json.dumps(encode_outcome(outcome)))) if request.as_json else print_outcome
    with _cancel_on_signal() as control:
        print_stderr(f"Watching {directory}. Ctrl+C stops.")
        for sources in watcher.iterate_arrivals(control.cancelled):
            _run_jobs(request.create_jobs(sources), request, control, report)


def run_and_exit(jobs: list[Job], request: BatchRequest) -> None:
    """Run `jobs`, print their outcomes, and exit with the batch's status."""
    with _cancel_on_signal() as control:
        outcomes = _run_jobs(jobs, request, control, None if request.as_json else print_outcome)
    states = {outcome.state for outcome in outcomes}
    if request.as_json:
        click.echo(json.dumps([encode_outcome(outcome) for outcome in outcomes], indent=2))
    elif len(jobs) != 1 or JobState.CANCELLED in states:
        click.echo(format_summary(outcomes))
    raise SystemExit(_EXIT_INTERRUPTED if JobState.CANCELLED in states else int(JobState.FAILED in states))


def _run_jobs(
    jobs: list[Job], request: BatchRequest, control: BatchControl, report: Callable[[Outcome], None] | None
) -> list[Outcome]:
    def on_outcome(job_index: int, outcome: Outcome) -> None:
        if report:
            report(outcome)
        print_problems(outcome)

    with BatchBar(jobs) as bar:
        return run_batch(
            jobs,
            min_iso=request.min_iso,
            min_rating=request.min_rating,
            dry_run=request.dry_run,
            control=control,
            on_status=bar.show_status,
            on_outcome=on_outcome,
        )


@contextmanager
def _cancel_on_signal() -> Iterator[BatchControl]:
    control = BatchControl()
    signal_numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, lambda *_: control.cancelled.set()) for number in signal_numbers]
    try:
        yield control
    finally:
        for number, handler in zip(signal_numbers, handlers, strict=True):
            signal.signal(number, handler)
