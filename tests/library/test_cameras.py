import hashlib
from dataclasses import replace

import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.cameras import export_camera, import_camera, rename_camera, save_camera
from rawdenoise_gui.library.catalogue import choose_model, describe_model, list_models
from rawdenoise_gui.library.model_file import Camera, read_header, read_tensors, write_model
from rawdenoise_gui.raw.frame import CaptureMetadata

METADATA = CaptureMetadata("Testcam", "One", "SN-0451", iso=3200)


def export_model(model, directory):
    export_camera(model, path := directory / "exported.safetensors")
    return describe_model(path)


COPIERS = {
    "export": export_model,
    "import": lambda model, directory: import_camera(model.path),
    "rename": lambda model, directory: rename_camera(model, "Renamed"),
}


@pytest.mark.parametrize("operation", COPIERS)
def test_copy_of_format_1_model_hides_serial_and_matches_same_body(operation, install_model, tmp_path):
    original = install_model(1)
    assert b"SN-0451" in original.path.read_bytes()
    model = COPIERS[operation](original, tmp_path)
    assert not any(text.encode() in model.path.read_bytes() for text in ("SN-0451", original.digest))
    assert model.camera.has_serial and model.camera.covers(METADATA)
    assert not any(model.camera.matches_body(replace(METADATA, serial=serial)) for serial in ("SN-0452", ""))


@pytest.mark.parametrize("operation", COPIERS)
def test_copy_of_format_2_model_keeps_digest_and_camera(operation, install_model, tmp_path):
    original = install_model(2)
    model = COPIERS[operation](original, tmp_path)
    assert (model.digest, model.camera) == (original.digest, original.camera)


@pytest.mark.parametrize("serial", ["17", "серия:1", "\udcff"])
def test_redact_serial_uses_new_salt_each_time(serial):
    camera = Camera("Testcam", "One", serial, 100, 6400, "")
    first, second = camera.redact_serial(), camera.redact_serial()
    assert first.serial == "" and first.serial_digest.split(":")[1] != second.serial_digest.split(":")[1]
    assert first.matches_body(replace(METADATA, serial=serial)) and not first.matches_body(METADATA)


def test_choose_model_runs_scrypt_once_per_model_of_same_camera(install_model, monkeypatch):
    path = install_model(1).path
    for name in "ABC":
        save_camera(name, read_header(path), read_tensors(path))
    path.unlink()
    calls, scrypt = [], hashlib.scrypt
    monkeypatch.setattr(hashlib, "scrypt", lambda *args, **kwargs: calls.append(args) or scrypt(*args, **kwargs))
    other_body = replace(METADATA, serial="another")
    assert {choose_model(None, replace(other_body, model="Two")).name for _ in range(5)} == {"standard"} and not calls
    assert {choose_model(None, other_body).name for _ in range(5)} == {"standard"} and len(calls) == 3
    assert choose_model(None, METADATA).name == "C"


def test_import_camera_installs_nothing_if_tensors_do_not_fit(install_model, tmp_path):
    source = install_model(2).path
    tensors = {name: tensor for name, tensor in read_tensors(source).items() if "head" not in name}
    write_model(path := tmp_path / "odd.safetensors", read_header(source), tensors)
    with pytest.raises(UserError, match=r"^odd\.safetensors: not a RawDenoise model"):
        import_camera(path)
    assert [model.path for model in list_models() if model.camera] == [source]
