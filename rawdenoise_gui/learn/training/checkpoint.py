"""Checkpoints: safetensors files with the weights and optimiser state from which a training run resumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError


class CheckpointHeader(msgspec.Struct, frozen=True):
    """The file's metadata, in which every value is stored as text."""

    config: str = msgspec.field(name="run")  # the serialised training configuration
    elapsed_seconds: float = msgspec.field(name="seconds")
    run_id: str = msgspec.field(default="", name="run_id")  # absent in version 0.2.0


def save_checkpoint(path: Path, header: CheckpointHeader, tensors: dict[str, Tensor]) -> None:
    metadata = {key: str(value) for key, value in msgspec.to_builtins(header).items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


@contextmanager
def open_checkpoint(path: Path) -> Iterator[tuple[CheckpointHeader, Any]]:
    """Yield the header and the open safetensors file. Parsing errors, also within the block, become `UserError`."""
    try:
        with safe_open(path, "pt") as file:
            yield msgspec.convert(file.metadata(), CheckpointHeader, strict=False), file
    except (SafetensorError, SyntaxError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}); delete it to start again") from error
