"""The model file that pretraining adds networks to. Nothing in it is replaced unless the same run wrote it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, write_model
from rawdenoise_gui.library.weights import describe_network, extract_tensors
from rawdenoise_gui.nets.factory import AnyNetwork


class ModelOutput(NamedTuple):
    path: Path
    overwrite: bool = False

    def get_checkpoint_path(self, layout: str) -> Path:
        return self.path.with_suffix(f".{layout}.checkpoint")

    def read_contents(self, layout: str, run_id: str) -> tuple[Header, dict[str, np.ndarray]]:
        """Return the contents that `layout` is added to. Raises `UserError` if that would lose data."""
        if not os.path.lexists(self.path):
            return Header(), {}
        try:
            header, tensors = read_header(self.path), read_tensors(self.path)
            if header.camera:
                raise UserError(f"it is fine-tuned for {header.camera.title}")
            entry = header.networks.get(layout)
            if entry and not self.overwrite and get_run_id(entry.get("training", {})) != run_id:
                raise UserError(f"it holds {layout} weights from another run")
        except UserError as error:
            if self.overwrite:
                return Header(), {}
            raise UserError(f"{self.path} exists ({error}): choose another name, or pass --overwrite") from error
        return header, tensors

    def add_network(
        self, network: AnyNetwork, training: dict[str, Any], card: dict[str, Any], compact: bool = False
    ) -> None:
        """Check the file again and write it, under one lock: it may have changed during training."""
        layout = network.layout.name
        with atomic_path(self.path) as partial:
            header, tensors = self.read_contents(layout, get_run_id(training))
            others = {name: tensor for name, tensor in tensors.items() if not name.startswith(f"{layout}/")}
            header = Header(header.networks | {layout: describe_network(network, training)}, header.card | card)
            write_model(partial, header, others | extract_tensors(network, compact))


def get_run_id(training: dict[str, Any]) -> str:
    """Identify the run that a network's `training` entry describes. Version 0.2.0 stored no `run_id`."""
    return str(training.get("run_id") or f"{training.get('steps')} steps in {training.get('minutes')} minutes")
