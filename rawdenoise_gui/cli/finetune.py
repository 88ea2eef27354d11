"""`rawdenoise finetune`"""

import os
from pathlib import Path

import click

from rawdenoise_gui.cli.options import MINUTES, device_option
from rawdenoise_gui.cli.terminal import escape_control_chars, exit_with_error, print_stderr
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.finetune.recipes import DEFAULT_MINUTES, DEFAULT_RECIPE, RECIPES, choose_recipe
from rawdenoise_gui.learn.training.signals import catch_stop_signals
from rawdenoise_gui.progress import Progress
lazy from rawdenoise_gui.failures import format_error, require_writable
lazy from rawdenoise_gui.learn.finetune.evidence import Evidence
lazy from rawdenoise_gui.learn.finetune.job import load_evidence, save_result
lazy from rawdenoise_gui.learn.finetune.run import FinetuneStatus, finetune_model
lazy from rawdenoise_gui.library.catalogue import SUFFIX, choose_model
lazy from rawdenoise_gui.raw.frame import CaptureMetadata


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The model file.")
@click.option(
    "--base",
    default="standard",
    show_default=True,
    metavar="NAME|FILE",
    help="The model to start from, or the camera model to add these shots to.",
)
@click.option("--recipe", type=click.Choice(list(RECIPES)), help=f"[default: the base model's, or {DEFAULT_RECIPE}]")
@click.option("--minutes", type=MINUTES, default=DEFAULT_MINUTES, show_default=True, help="The most time to train for.")
@click.option("--overwrite", is_flag=True, help="Replace the output file if it exists.")
@device_option
def finetune(
    paths: tuple[Path, ...], output: Path, base: str, recipe: str | None, minutes: float, overwrite: bool, device: str
) -> None:
    """Teach a model your camera from ordinary photos, lens-cap frames or tripod shots, in any mix and unsorted.

    It also reads one camera of the MIPI 2024 challenge.
    """
    if output.suffix.lower() != SUFFIX:  # A typing error must not replace a photo.
        raise click.BadParameter(f"must end in {SUFFIX}", param_hint="--output")
    if os.path.lexists(output) and not overwrite:
        exit_with_error(output, "exists: choose another name, or pass --overwrite")
    try:
        model = choose_model(base, CaptureMetadata())
        require_writable(output.parent)
        evidence, recipe = _load_and_print_evidence(paths), recipe or choose_recipe(model.card)
        with catch_stop_signals() as stop:
            result = finetune_model(evidence, model, recipe, minutes, device, Progress(), stop, _print_status)
            saved_path = save_result(result, output, overwrite)
    except UserError as error:
        raise click.ClickException(escape_control_chars(error)) from error
    except OSError as error:
        exit_with_error(output, format_error(error, output, output.parent))
    click.echo(escape_control_chars(_format_summary(result.status, model.name, saved_path or output, bool(saved_path))))
    if saved_path not in (None, output):
        exit_with_error(output, f"appeared during training and was kept; the model is in {saved_path}")


def _load_and_print_evidence(paths: tuple[Path, ...]) -> Evidence:
    evidence, scenes, skipped_count = load_evidence(paths)
    if skipped_count:
        click.echo(f"A sample is enough: {skipped_count:,} files are not read")
    for finding in sorted(evidence.findings, key=lambda finding: finding.path):
        scene = f"scene {scenes[finding.path]}, " if finding.path in scenes else ""
        line = f"{finding.path}: {scene if finding.used else 'not used: '}{finding.message}"
        click.echo(escape_control_chars(line), err=not (finding.used or finding.is_needless))
    return evidence


def _print_status(status: FinetuneStatus) -> None:
    gain = status.history[-1][1] - status.base.score
    print_stderr(f"{status.remaining_seconds:4.0f} s left: {gain:+.2f} dB {_describe_measure(status)}")


def _describe_measure(status: FinetuneStatus) -> str:
    return "in a simulation of the measured noise" if status.is_estimate else "on held-out data"


def _format_summary(status: FinetuneStatus, base_name: str, output: Path, is_written: bool) -> str:
    scores = f"{status.best.score:.2f} against {status.base.score:.2f} dB of noise removed {_describe_measure(status)}"
    if status.is_better:
        prefix = "An estimated " * status.is_estimate
        return f"{prefix}{status.gain:.2f} dB better than {base_name}: {scores}. Wrote {output}"
    outcome = "holds its weights unchanged" if is_written else "was left as it is"
    return f"No better than {base_name}: {scores}. Keep using it; {output} {outcome}"
