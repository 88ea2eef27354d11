"""Printing a job's outcome, as text or as JSON."""

import sys
from typing import Any, TextIO

from msgspec import Struct, field, to_builtins

from rawdenoise_gui.batch.jobs import JobState, Outcome
from rawdenoise_gui.cli.terminal import escape_control_chars

_JSON_STATES = {
    JobState.DONE: "done",
    JobState.PLANNED: "planned",
    JobState.ALREADY_DONE: "already-done",
    JobState.EARLIER_KEPT: "earlier-kept",
    JobState.BELOW_ISO: "below-iso",
    JobState.BELOW_RATING: "below-rating",
    JobState.SOURCE_IS_RESULT: "source-is-result",
    JobState.FAILED: "failed",
    JobState.CANCELLED: "cancelled",
}


class _OutcomeJson(Struct):
    source: str = field(name="source")
    state: str = field(name="state")
    result: str | None = field(name="result")
    error: str | None = field(name="error")
    warnings: tuple[str, ...] = field(name="warnings")
    preset: str | None = field(name="preset")
    weights: str | None = field(name="weights")
    seconds: float = field(name="seconds")


def encode_outcome(outcome: Outcome) -> dict[str, Any]:
    """Return the JSON object of `--json`."""
    return to_builtins(
        _OutcomeJson(
            source=str(outcome.job.source.path),
            state=_JSON_STATES[outcome.state],
            result=str(outcome.result) if outcome.result else None,
            error=outcome.error or None,
            warnings=outcome.warnings,
            preset=outcome.job.preset_name or None,
            weights=outcome.weights or None,
            seconds=round(outcome.seconds, 3),
        )
    )


def print_outcome(outcome: Outcome) -> None:
    """Print a line on stdout, unless the job failed or was cancelled."""
    source, state = outcome.job.source.path, outcome.state
    if outcome.result:
        detail = (outcome.weights or "strength 0, no model") if state is JobState.DONE else state.value
        preset = outcome.job.preset_name and f", preset {outcome.job.preset_name}"
        print_line(f"{source} -> {outcome.result} ({detail}{preset})")
    elif state is JobState.SOURCE_IS_RESULT:
        print_line(f"{source} skipped (it is a RawDenoise result)")
    elif state not in (JobState.FAILED, JobState.CANCELLED):
        print_line(f"{source} skipped ({state.value})")


def print_problems(outcome: Outcome) -> None:
    """Print the error and the warnings on stderr."""
    if outcome.state is JobState.FAILED:
        print_line(f"{outcome.job.source.path}: {outcome.error}", sys.stderr)
    for warning in outcome.warnings:
        print_line(f"{outcome.job.source.path}: warning: {warning}", sys.stderr)


def print_line(line: str, stream: TextIO | None = None) -> None:
    """Use `print`, not `click.echo`: the progress bar redirects `sys.stdout` and `sys.stderr` to draw below them."""
    print(escape_control_chars(line), file=stream, flush=True)
