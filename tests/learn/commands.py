"""Running the command line in this process."""

from click.testing import CliRunner

from rawdenoise_gui.cli.main import main

TINY_SIZES = {"widths": [8, 8], "encoder": [1, 1], "decoder": [1]}
TINY_TABLE = 'architecture = "residual-unet"\nsizes = {widths = [8, 8], encoder = [1, 1], decoder = [1]}\ncrop = 48\n'


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
