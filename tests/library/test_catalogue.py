import json
import os

import pytest
from click.testing import CliRunner

from rawdenoise_gui.cli.models import models
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.catalogue import choose_model, list_damaged_models, list_models
from rawdenoise_gui.raw.frame import CaptureMetadata


def test_damaged_camera_model_is_reported_by_name(install_model):
    path = install_model(2).path
    assert list_damaged_models() == []
    contents = path.read_bytes()
    path.unlink()
    path.with_name("mine.SafeTensors").write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))
    (message,) = list_damaged_models()
    assert message.startswith("mine.SafeTensors: ") and "checksum" in message
    assert not any(model.camera for model in list_models())
    with pytest.raises(UserError, match=r"no model or file named Every key .*mine\.SafeTensors"):
        choose_model("Every key", CaptureMetadata())
    result = CliRunner().invoke(models, ["--json"])
    assert (result.exit_code, result.stderr) == (0, f"warning: {message}\n") and json.loads(result.stdout)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_list_damaged_models_names_special_files_and_skips_hidden_ones(home):
    (directory := home / "cameras").mkdir()
    os.mkfifo(directory / "fifo.safetensors")
    (directory / "link.safetensors").symlink_to("missing")
    (directory / "._mine.safetensors").write_bytes(b"AppleDouble")
    assert [message.partition(":")[0] for message in list_damaged_models()] == ["fifo.safetensors", "link.safetensors"]


def test_shipped_model_keeps_digest_that_released_results_record():
    assert choose_model("nafnet", CaptureMetadata()).digest == "47b5e113f96fe8dc"
