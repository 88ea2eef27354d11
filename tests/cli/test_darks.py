"""`--darks`"""

import numpy as np

from rawdenoise_gui.learn.album import selection
from rawdenoise_gui.library.catalogue import list_models
from rawdenoise_gui.raw.read import read_frame
from tests.builders import save_dng
from tests.learn.capture_sets import SIZE, make_noisy_frame, make_scene, write_capture_set
from tests.learn.commands import run_command


def test_denoise_with_darks_removes_pattern_and_recognises_its_results(tmp_path):
    write_capture_set(darks := tmp_path / "darks", scenes=0, serial="17")
    photo = save_dng(make_noisy_frame(make_scene(5), 1, serial="17"), tmp_path / "photo.dng")
    assert run_command("denoise", tmp_path, "--darks", darks, "--grain", 0).exit_code == 0
    assert [path.name for path in tmp_path.rglob("*-denoised.dng")] == ["photo-denoised.dng"]
    result, clean = read_frame(tmp_path / "photo-denoised.dng"), make_noisy_frame(make_scene(5), 1, 0, gain=0)
    error = (result.pixels - result.black) / result.value_range * clean.value_range - (clean.pixels - clean.black)
    assert abs(error.mean()) < 1 and error.mean(0).std() < 1
    assert "already-done" in run_command("denoise", photo, "--darks", darks, "--grain", 0, "--json").stdout
    assert "photo-denoised-2" in run_command("denoise", photo, "--grain", 0, "--dry-run").stdout
    assert not any(model.camera for model in list_models())


def test_denoise_names_darks_and_photos_that_do_not_match(tmp_path):
    dark = save_dng(make_noisy_frame(np.zeros(SIZE), 0), tmp_path / "dark.dng")
    other_iso = save_dng(make_noisy_frame(make_scene(5), 1, iso=800), tmp_path / "iso.dng")
    other_body = save_dng(make_noisy_frame(make_scene(5), 2, serial="18"), tmp_path / "body.dng")
    result = run_command("denoise", other_iso, other_body, "--darks", dark, "--dry-run")
    assert "iso.dng: warning: no dark has ISO 800" in result.stderr and "another camera body" in result.stderr
    result = run_command("denoise", other_body, "--darks", other_iso)
    assert result.exit_code == 1 and "iso.dng: it shows light" in result.stderr


def test_denoise_keeps_every_photo_in_large_directory_of_darks(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FILES", 3)
    monkeypatch.setattr(selection, "SAMPLE_SIZE", 2)
    write_capture_set(tmp_path, scenes=1, noisy=3, darks=3, clean=False)
    output = run_command("denoise", tmp_path, "--darks", tmp_path, "--dry-run").stdout
    assert output.count("-denoised.dng") == 3 and "dark-" not in output


def test_merge_does_not_count_darks_as_frames(tmp_path):
    write_capture_set(darks := tmp_path / "darks", scenes=0)
    save_dng(make_noisy_frame(make_scene(5), 1), tmp_path / "photo.dng")
    assert "frames, not 1" in run_command("merge", tmp_path, "--darks", darks, "--dry-run").stderr
