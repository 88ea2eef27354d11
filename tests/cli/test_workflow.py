"""Selecting photos, presets, `--dry-run`, `--json` and `watch`."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rawdenoise_gui.batch.jobs import Job, JobState, Outcome
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.cli.outcomes import encode_outcome
from rawdenoise_gui.raw.ratings import REJECTED, write_rating
from tests.builders import make_dng
from tests.cli.test_commands import PROGRAM, list_names, run_command


@pytest.fixture
def shoot(tmp_path):
    for seed, name in enumerate(["IMG_1", "IMG_2", "old/IMG_3"]):
        make_dng(tmp_path / "shoot" / f"{name}.dng", seed=seed, iso=2400 * 2**seed)
    return tmp_path / "shoot"


def plan_results(*arguments):
    outcomes = json.loads(run_command("denoise", "--dry-run", "--json", *arguments).stdout)
    return [Path(outcome["result"]).name for outcome in outcomes if outcome["state"] == "planned"]


def test_denoise_applies_rating_and_template_and_prints_json(shoot):
    write_rating(shoot / "IMG_2.dng", 3)
    arguments = ["--strength", 0, "--min-rating", 3, "--exclude", "old", "--name", "clean/{stem}-{iso}", "--json"]
    result = run_command("denoise", shoot, *arguments)
    skipped, done = json.loads(result.stdout)
    assert (result.exit_code, skipped["state"], skipped["result"]) == (0, "below-rating", None)
    assert done.pop("seconds") > 0
    paths = {"source": str(shoot / "IMG_2.dng"), "result": str(shoot / "clean" / "IMG_2-4800.dng")}
    assert done == paths | {"state": "done", "error": None, "warnings": [], "preset": None, "weights": None}
    assert list_names(shoot / "clean") == ["IMG_2-4800.dng"]


def test_encode_outcome_names_every_state():
    assert len({encode_outcome(Outcome(Job(Source(Path())), state))["state"] for state in JobState}) == len(JobState)


def test_min_rating_zero_skips_only_rejects(shoot):
    write_rating(shoot / "IMG_1.dng", REJECTED)
    assert len(plan_results(shoot)) == 3
    assert plan_results(shoot, "--min-rating", 0) == ["IMG_2-denoised.dng", "IMG_3-denoised.dng"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*_1.DNG", "23"),
        ("old/", "12"),
        ("old/*", "12"),
        ("*/old/*", "12"),
        ("img_[12]*", "3"),
        ("shoot", "123"),
        ("*", ""),
    ],
)
def test_exclude_matches_names_and_searched_directories(shoot, pattern, expected):
    assert plan_results(shoot, "--exclude", pattern) == [f"IMG_{number}-denoised.dng" for number in expected]


def test_dry_run_writes_nothing(shoot):
    before = sorted(shoot.parent.rglob("*"))
    result = run_command("denoise", shoot, "--dry-run", "-o", shoot.parent / "out")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "3 to denoise")
    assert sorted(shoot.parent.rglob("*")) == before


def test_options_override_named_preset_which_overrides_automatic_one(shoot):
    run_command("presets", "save", "Web", "--format", "jpeg", "--name", "{stem}")
    run_command("presets", "save", "High", "--format", "tiff", "--camera", "one", "--min-iso", 9000)
    assert "one, ISO 9000 and above" in run_command("presets").stdout
    assert plan_results(shoot)[1:] == ["IMG_2-denoised.dng", "IMG_3-denoised.tif"]
    assert plan_results(shoot, "--no-auto-preset")[2] == "IMG_3-denoised.dng"
    assert plan_results(shoot, "--format", "dng")[2] == "IMG_3-denoised.dng"
    assert plan_results(shoot, "--preset", "web")[2] == "IMG_3.jpg"
    assert plan_results(shoot, "--preset", "web", "--format", "png")[2] == "IMG_3.png"
    run_command("presets", "delete", "Web")
    result = run_command("denoise", shoot, "--preset", "web")
    assert (result.exit_code, result.stderr) == (1, "--preset: there is no preset named web (presets: High)\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["denoise", "--name", "{nope}"], "unknown field {nope}"), (["watch", "-o", "one.dng"], "names one file")],
)
def test_invalid_names_are_usage_errors(shoot, arguments, cause):
    result = run_command(*arguments, shoot)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_watch_handles_existing_and_stalled_files_until_signal(tmp_path, signal_name):
    make_dng(tmp_path / "a.dng")
    content = make_dng(tmp_path / "b.dng", seed=1).read_bytes()
    (tmp_path / "b.dng").write_bytes(content[:9000])
    program = f"from rawdenoise_gui.batch import watch; watch.SETTLE_SECONDS = 0.1; {PROGRAM}"
    command = [sys.executable, "-c", program, "watch", tmp_path, "--strength", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        (timeout := threading.Timer(60, process.kill)).start()
        try:
            first = json.loads(process.stdout.readline())
            (tmp_path / "b.dng").write_bytes(content)
            second = json.loads(process.stdout.readline())
            process.send_signal(getattr(signal, signal_name))
            assert (process.stdout.read(), process.wait()) == ("", 0)
        finally:
            timeout.cancel()
            process.kill()
    assert (first["state"], second["state"]) == ("done", "done")
    assert list_names(tmp_path) == ["a-denoised.dng", "a.dng", "b-denoised.dng", "b.dng"]
