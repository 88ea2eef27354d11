"""`rawdenoise pretrain`."""

from collections import deque
from pathlib import Path
from statistics import fmean

import click

from rawdenoise_gui.cli.options import MINUTES, device_option
from rawdenoise_gui.cli.terminal import escape_control_chars, print_stderr
from rawdenoise_gui.errors import UserError
lazy from rawdenoise_gui.inference.device import choose_device, is_out_of_memory
lazy from rawdenoise_gui.learn.pretrain.job import pretrain_model, select_tables
lazy from rawdenoise_gui.learn.pretrain.output import ModelOutput
lazy from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig
lazy from rawdenoise_gui.learn.training.loop import TrainingStep

REPORT_SECONDS = 30
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
PAIRS_HELP = "A list of real short and long exposures, as the SID data set's; repeat it for more."


@click.command()
@click.argument("photos", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--recipe", "recipe_file", required=True, type=click.Path(path_type=Path), help="A TOML recipe.")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The model file.")
@click.option("--pairs", "pair_lists", multiple=True, metavar="LIST", type=EXISTING_FILE, help=PAIRS_HELP)
@click.option("--layout", "layouts", multiple=True, help="Train only this table of the recipe, such as bayer.")
@click.option("--minutes", type=MINUTES, help="The time budget, in all.")
@click.option("--overwrite", is_flag=True, help="Replace weights or a file that this run did not write.")
@device_option
def pretrain(
    photos: Path | None,
    recipe_file: Path,
    output: Path,
    pair_lists: tuple[Path, ...],
    layouts: tuple[str, ...],
    minutes: float | None,
    overwrite: bool,
    device: str,
) -> None:
    """Train a model from a folder of clean photos or RAWs, from real pairs, or from both. Run it again to resume."""
    try:
        recipe, target = select_tables(recipe_file, layouts, minutes), ModelOutput(output, overwrite)
        pretrain_model(recipe, photos, pair_lists, target, choose_device(device), _ProgressLogger, print_stderr)
    except (UserError, OSError) as error:
        raise click.ClickException(escape_control_chars(error)) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise click.ClickException("out of memory: use fewer photos, or a smaller batch in more passes") from error
    click.echo(escape_control_chars(f"Wrote {output}"))


class _ProgressLogger:
    """Prints lines instead of a progress bar, because long runs are read from a server's log."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config, self.next_report_at = config, 0.0
        self.losses: deque[float] = deque(maxlen=1000)

    def __call__(self, step: TrainingStep) -> None:
        self.losses.append(step.loss)
        if step.seconds >= self.next_report_at:
            self.next_report_at = step.seconds + REPORT_SECONDS
            loss = ("noise left {:.2f} dB" if self.config.balanced else "loss {:.4f}").format(fmean(self.losses))
            print_stderr(f"{self.config.layout}: {step.fraction:.0%} after {step.seconds / 60:.1f} minutes, {loss}")
