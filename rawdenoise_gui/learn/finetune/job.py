"""The files of a fine-tuning job: its input captures and its output model."""

import os
from collections.abc import Sequence
from pathlib import Path

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.album.selection import select_files
from rawdenoise_gui.learn.finetune.evidence import Evidence, check_evidence, sort_evidence
from rawdenoise_gui.learn.finetune.run import FinetuneResult
from rawdenoise_gui.learn.pairs.challenge import find_cameras
from rawdenoise_gui.learn.pairs.challenge_captures import load_challenge_captures
from rawdenoise_gui.library.model_file import write_model
from rawdenoise_gui.progress import Progress


def load_evidence(paths: Sequence[Path]) -> tuple[Evidence, dict[Path, int], int]:
    """Load unsorted RAW files, or one camera of the challenge.

    Also return the scene number of each file of a pair, and the count of files that sampling skipped.
    """
    if cameras := [camera for path in paths for camera in find_cameras(path)]:
        if len(cameras) > 1 or len(paths) > 1:
            names = " or ".join(dict.fromkeys(camera.name for camera in cameras))
            raise UserError(f"a model is fine-tuned for one camera: give only the directory of {names}")
        return Evidence(**vars(load_challenge_captures(cameras[0]))), {}, 0
    selection = select_files(paths, Progress())
    captures = sort_evidence(selection.paths, selection.sampled, Progress())
    scenes = {capture.path: capture.scene for capture in captures if capture.scene}
    return check_evidence(captures, Progress()), scenes, selection.skipped_count


def save_result(result: FinetuneResult, output: Path, overwrite: bool) -> Path | None:
    """Write the model and return its path, or None if a file exists and the result is no better than its base.

    Without `overwrite`, a file that has appeared at `output` is kept, and the model gets a numbered name beside it.
    """
    if os.path.lexists(output) and not result.status.is_better:
        return None
    output.parent.mkdir(parents=True, exist_ok=True)
    path, number = output, 1
    while True:
        try:
            with atomic_path(path, overwrite) as partial:
                write_model(partial, result.header, result.tensors)
            return path
        except FileExistsError:
            path = output.with_stem(f"{output.stem}-{(number := number + 1)}")
