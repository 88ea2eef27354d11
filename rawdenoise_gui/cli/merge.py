"""`rawdenoise merge`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rawdenoise_gui.cli.denoise import run_and_exit
from rawdenoise_gui.cli.request import BatchRequest, batch_options
from rawdenoise_gui.errors import UserError
lazy from rawdenoise_gui.batch.sources import Source, find_sources
lazy from rawdenoise_gui.burst.selection import validate_frame_count
lazy from rawdenoise_gui.failures import start_log

_ANY_PATH = click.Path(path_type=Path, readable=False)  # an unreadable frame is named and left out
_SIDECAR_SUFFIXES = {".xmp", ".jpg", ".jpeg", ".heic", ".hif", ".pp3", ".dop", ".thm"}


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=_ANY_PATH)
@click.option(
    "--base",
    metavar="FILE",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="The frame whose moment, framing and metadata the result has.  [default: the sharpest]",
)
@batch_options
def merge(paths: tuple[Path, ...], base: Path | None, **options: Any) -> None:
    """Merge a hand-held burst of RAW files, and denoise it, into <base stem>-merged.dng.

    A frame from another camera, of another size or of another scene is named and left out.
    """
    start_log()
    request = BatchRequest(options)
    # A shell's * also matches the sidecars and JPEGs beside the frames.
    sources = find_sources(path for path in paths if path.is_dir() or path.suffix.lower() not in _SIDECAR_SUFFIXES)
    frames = [source.path for source in request.filter_sources(sources)]
    if base:
        frames = [base, *(path for path in frames if path.resolve() != base.resolve())]
    try:
        validate_frame_count(len(frames))
    except UserError as error:
        raise click.UsageError(str(error)) from error
    job = replace(request.create_job(Source(frames[0])), burst=tuple(frames), choose_base=base is None)
    run_and_exit([job], request)
