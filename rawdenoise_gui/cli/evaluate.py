"""`rawdenoise evaluate`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from rawdenoise_gui.cli.options import device_option
from rawdenoise_gui.cli.terminal import escape_control_chars, exit_with_error, format_table, print_stderr
from rawdenoise_gui.errors import UserError
lazy from rawdenoise_gui.failures import format_error
lazy from rawdenoise_gui.inference.ensemble import load_ensemble
lazy from rawdenoise_gui.learn.evaluate.ranking import rank_models, resolve_models
lazy from rawdenoise_gui.learn.evaluate.report import format_csv, format_json, format_metrics
lazy from rawdenoise_gui.learn.evaluate.samples import find_samples

FORMAT_CHOICE = click.Choice(["table", "json", "csv"], case_sensitive=False)


@click.command()
@click.argument("directory", metavar="FOLDER", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "names", multiple=True, metavar="NAME|FILE|all", help="Repeat for more.  [default: standard]")
@click.option("--self-ensemble", is_flag=True, help="Run each model on all eight flips and turns.")
@click.option("--four-inputs", is_flag=True, help="Run each model on the four inputs of MiVideoNR's ensemble.")
@click.option("--average", is_flag=True, help="Add a row for the mean of the models' results.")
@click.option("--format", "output_format", type=FORMAT_CHOICE, default="table", show_default=True)
@device_option
def evaluate(directory: Path, names: tuple[str, ...], average: bool, output_format: str, **options: Any) -> None:
    """Score models on your own noisy and clean pairs, or on the MIPI 2024 challenge's folders."""
    try:
        models = resolve_models(names)
    except (OSError, UserError) as error:
        exit_with_error("--model", error)
    if average and len(models) < 2:
        raise click.UsageError(f"--average needs at least 2 models, got {len(models)}")
    try:
        samples = find_samples(directory, print_stderr)
        ranking = rank_models(samples, models, partial(load_ensemble, **options), average, print_stderr)
    except (MemoryError, OSError, UserError) as error:
        exit_with_error(directory, format_error(error, directory))
    if output_format == "table":
        rows = [(str(row.rank or ""), row.name, *format_metrics(row.mean)) for row in ranking]
        click.echo(format_table([("Rank", "Model", "Score", "PSNR", "SSIM", "Seconds"), *rows]))
    else:
        click.echo(format_json(ranking) if output_format == "json" else format_csv(ranking, escape_control_chars))
