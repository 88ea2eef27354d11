import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file
from torch.nn.modules.module import register_module_parameter_registration_hook

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.catalogue import choose_model, describe_model
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, unpack_calibrations, write_model
from rawdenoise_gui.library.weights import build_networks, describe_network, extract_tensors, load_weights
from rawdenoise_gui.nets.layouts import BAYER
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.raw.frame import CaptureMetadata


def make_writer(edit_tensors):
    def write(path, valid):
        tensors = read_tensors(valid)
        edit_tensors(tensors)
        write_model(path, read_header(valid), tensors)

    return write


@pytest.mark.parametrize(
    "write",
    [
        lambda path, valid: path.write_bytes(b""),
        lambda path, valid: path.write_bytes(valid.read_bytes()[:-1000]),
        lambda path, valid: path.write_bytes(pickle.dumps({"weights": [1.0]})),
        lambda path, valid: save_file({"weight": np.zeros(3)}, path),
        lambda path, valid: save_file({"weight": np.zeros(3)}, path, {"rawdenoise": "[]"}),
        lambda path, valid: write_model(path, Header(), {}),
        make_writer(lambda tensors: tensors.pop("bayer/backbone.head.bias")),
        make_writer(lambda tensors: tensors.update({"bayer/backbone.head.bias": np.zeros(3)})),
        make_writer(lambda tensors: tensors.update({"bayer/backbone.head.bias": np.full(32, np.nan)})),
    ],
)
def test_load_weights_rejects_damaged_or_foreign_file(write, tmp_path):
    write(path := tmp_path / "odd.safetensors", choose_model("standard", CaptureMetadata()).path)
    with pytest.raises(UserError, match=r"^odd\.safetensors: not a RawDenoise model"):
        load_weights(path)


def test_describe_model_reports_later_format(tmp_path):
    save_file({}, path := tmp_path / "new.safetensors", {"rawdenoise": json.dumps({"format": 99})})
    with pytest.raises(UserError, match="newer version"):
        describe_model(path)


def test_read_tensors_rejects_any_changed_byte(install_model, tmp_path):
    contents, path = install_model(2).path.read_bytes(), tmp_path / "changed.safetensors"
    for index in range(len(contents)):
        path.write_bytes(contents[:index] + bytes([contents[index] ^ 1 << index % 7]) + contents[index + 1 :])
        with pytest.raises(UserError):
            read_tensors(path)


def test_format_2_requires_checksum(install_model, tmp_path):
    contents = install_model(2).path.read_bytes()
    (path := tmp_path / "changed.safetensors").write_bytes(contents.replace(b"checksum", b"checksun"))
    with pytest.raises(UserError, match="checksum"):
        read_tensors(path)


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [
        ("residual-unet", {"widths": [6000] * 4}),
        ("residual-unet", {"widths": [2, 2], "encoder": [60000, 0], "decoder": [0]}),
        ("residual-unet", {"widths": [2, 2], "encoder": [10**12, 0], "decoder": [0]}),
        ("residual-unet", {"widths": [0, 0, 0, 0]}),
        ("nafnet", {"width": 60000}),
        ("restormer", {"width": 2, "expansion": "9" * 1000}),
        ("ms-denoimer", {"width": 2, "cascade": 60000}),
        ("ms-denoimer", {"width": 2, "window": 256, "reach": 1024}),
        ("ms-denoimer", {"window": 0}),
        ("unetpp-cbam", {"widths": [1] * 3000}),
    ],
)
def test_build_networks_rejects_oversized_header_before_allocating(architecture, sizes, install_model):
    tensors = read_tensors(install_model(2).path)
    element_counts = []

    def check_parameter(module, name, parameter):
        element_counts.append(parameter.numel())
        assert sum(element_counts) < 100_000 and len(element_counts) < 200

    with register_module_parameter_registration_hook(check_parameter), pytest.raises(UserError, match="damaged"):
        build_networks(Header({"bayer": {"architecture": architecture, "sizes": sizes}}), tensors)


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [
        ("led-unet", {"widths": [1] * 16}),
        ("ms-denoimer", {"width": 2, "cascade": 1, "pairs": [1], "decoder": [], "reach": 2**16}),
        ("ms-denoimer", {"width": 2, "cascade": 1, "pairs": [1], "decoder": [], "reach": 0}),
    ],
)
def test_build_networks_rejects_excessive_padding_despite_matching_tensors(architecture, sizes):
    network = Network(BAYER, architecture, sizes)
    with pytest.raises(UserError, match="damaged"):
        build_networks(Header({"bayer": describe_network(network, {})}), extract_tensors(network))


@pytest.mark.parametrize(
    ("key", "array"),
    [
        ("hot_places", np.int32([[3, 4], [24, 20]])),
        ("hot_places", np.float32([[3, 4], [10, 20]])),
        ("hot_values", np.zeros(3)),
        ("shading", np.zeros((3, 3))),
        ("columns", np.zeros(35)),
        ("black_error", np.zeros(2)),
    ],
)
def test_unpack_calibrations_rejects_inconsistent_array(key, array, install_model):
    path = install_model(2).path
    with pytest.raises(UserError, match="damaged"):
        unpack_calibrations(read_header(path), read_tensors(path) | {f"calibration-0/{key}": array})


def test_write_model_gives_new_digest_to_changed_tensors(install_model, tmp_path):
    source, digests = install_model(2).path, set()
    for value in (0.0, 1.0):
        tensors = read_tensors(source) | {"calibration-0/columns": np.full(36, value)}
        write_model(path := tmp_path / f"{value}.safetensors", read_header(source), tensors)
        digests.add(describe_model(path).digest)
    assert len(digests | {describe_model(source).digest}) == 3
