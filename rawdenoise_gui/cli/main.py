"""The `rawdenoise` command. Subcommands import heavy libraries lazily, so that it starts quickly."""

from typing import Any

import click

from rawdenoise_gui import __version__
from rawdenoise_gui.cli.denoise import denoise, watch
from rawdenoise_gui.cli.evaluate import evaluate
from rawdenoise_gui.cli.finetune import finetune
from rawdenoise_gui.cli.info import info
from rawdenoise_gui.cli.merge import merge
from rawdenoise_gui.cli.models import models
from rawdenoise_gui.cli.presets import presets
from rawdenoise_gui.cli.pretrain import pretrain
from rawdenoise_gui.cli.streams import defer_output_errors
from rawdenoise_gui.memory import defer_collection
from rawdenoise_gui.startup import prepare_process

_COMMANDS = [denoise, merge, watch, presets, info, models, evaluate, finetune, pretrain]


class _MainGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        with defer_output_errors():  # here, because `--help` and `--version` print before any command runs
            return super().main(*arguments, **options)


@click.group(cls=_MainGroup, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="RawDenoise")
def main() -> None:
    """Remove noise from camera RAW files."""
    prepare_process()
    defer_collection()
