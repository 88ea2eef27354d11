import time

import pytest
import torch

from rawdenoise_gui.learn.pairs.pair_list import read_pair_list
from rawdenoise_gui.learn.pretrain import real_pairs
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig
from rawdenoise_gui.library.model_file import read_header
from rawdenoise_gui.noise.stabilise import stabilise
from tests.learn.commands import TINY_TABLE, run_command
from tests.learn.layouts import write_sid

TABLE = f"{TINY_TABLE}batch = 2\nsteps = 3\n"


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("sid")
    return write_sid(root), write_sid(root, "Fuji", "xtrans", 1)


def run_pretrain(directory, recipe, *lists):
    (directory / "recipe.toml").write_text(recipe)
    arguments = ["pretrain", "--recipe", directory / "recipe.toml", "-o", directory / "model.safetensors"]
    return run_command(*arguments, *(f"--pairs={path}" for path in lists))


def test_pretrain_trains_each_layout_on_its_pair_list(lists, tmp_path):
    result = run_pretrain(tmp_path, f"[bayer]\n{TABLE}real_share = 1\n[xtrans]\n{TABLE}real_share = 1", *lists)
    assert result.exit_code == 0, result.stderr
    assert "bayer: 2 real pairs" in result.stderr and "xtrans: 1 real pairs" in result.stderr
    networks = read_header(tmp_path / "model.safetensors").networks
    assert [entry["training"]["steps"] for entry in networks.values()] == [3, 3]


@pytest.mark.parametrize(
    ("fraction", "given", "message"),
    [(1, [], "give --pairs"), (0.5, [0], "give a directory of PHOTOS"), (1, [1], "the pairs are xtrans")],
)
def test_pretrain_reports_missing_training_data(fraction, given, message, lists, tmp_path):
    result = run_pretrain(tmp_path, f"[bayer]\n{TABLE}real_share = {fraction}", *(lists[index] for index in given))
    assert result.exit_code == 1 and message in result.stderr


def test_pretrain_reports_list_with_swapped_columns(lists, tmp_path):
    pair = read_pair_list(lists[0])[0]
    (swapped := tmp_path / "swapped.txt").write_text(f"{pair.clean}\t{pair.noisy}")
    result = run_pretrain(tmp_path, f"[bayer]\n{TABLE}real_share = 1", swapped)
    assert result.exit_code == 1 and "are the two swapped?" in result.stderr


def test_pair_pool_is_bounded_and_cycles_through_usable_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(real_pairs, "POOL_SIZE", 1)
    pairs, warnings = read_pair_list(write_sid(tmp_path, count=3)), []
    pairs[0].noisy.write_text("damaged")
    config = TrainingConfig("bayer", "residual-unet", 1, crop_size=48, batch_size=real_pairs.MIN_CROPS_PER_LOAD)
    pool = real_pairs.PairPool(pairs, config, torch.device("cpu"), warnings.append)
    seen, deadline = set(), time.time() + 60
    while (len(seen) < 2 or not warnings) and time.time() < deadline:
        batch = pool()
        ((paths, _),) = pool._loaded
        seen.add(paths)
    pool._executor.shutdown()
    assert seen == set(pairs[1:]) and len(warnings) == 1 and pairs[0].noisy.name in warnings[0]
    error = stabilise(batch.noisy, batch.read_noise) - stabilise(batch.clean, batch.read_noise)
    assert error[batch.valid].std() == pytest.approx(1, abs=0.15) and abs(error[batch.valid].mean()) < 0.15


def test_pair_pool_loads_on_cpu_and_moves_only_batches(lists):
    config, device = TrainingConfig("bayer", "residual-unet", 1, crop_size=48, batch_size=2), torch.device("meta")
    pool = real_pairs.PairPool(read_pair_list(lists[0]), config, device, pytest.fail)
    assert {part.device for part in vars(pool()).values()} == {device}
    assert {sampler.device.type for _, sampler in pool._loaded} == {"cpu"}
