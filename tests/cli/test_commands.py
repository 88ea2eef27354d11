import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from rawdenoise_gui.cli.main import main
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_dng

PROGRAM = "from rawdenoise_gui.cli.main import main; main()"
# Blocks just before the second result is renamed.
STALLING_PROGRAM = f"""
import os, sys
calls = []
def stall(descriptor):
    calls.append(1)
    if len(calls) == 2:
        print("stalled", file=sys.stderr, flush=True)
        input()
os.fsync = stall
{PROGRAM}
"""


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def source_directory(tmp_path):
    for seed, name in enumerate("abcd"):
        make_dng(tmp_path / "shoot" / f"{name}.dng", seed=seed, iso=800 * 2**seed)
    return tmp_path / "shoot"


def test_denoise_writes_beside_source_and_prints_weights(tmp_path):
    result = run_command("denoise", make_dng(tmp_path / "a.dng", layout="xtrans"))
    assert (result.exit_code, result.stderr) == (0, "")
    assert "a-denoised.dng (standard/xtrans)" in result.stdout
    assert list_names(tmp_path) == ["a-denoised.dng", "a.dng"]


def test_denoise_at_strength_zero_copies_pixels_without_torch(tmp_path):
    source = make_dng(tmp_path / "a.dng")
    program = f"import sys; sys.modules['torch'] = None; {PROGRAM}"
    subprocess.run([sys.executable, "-c", program, "denoise", source, "--strength", "0", "--uncompressed"], check=True)
    before, after = read_frame(source), read_frame(tmp_path / "a-denoised.dng")
    assert np.allclose(after.pixels / after.white, before.pixels / before.white, atol=1e-5, rtol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids such names")
def test_denoise_prints_one_line_for_each_failure(source_directory, tmp_path):
    (source_directory / "[red]bad\n\x1b[2J.nef").write_bytes(b"")
    result = run_command("denoise", source_directory, tmp_path / "missing.arw", "-o", tmp_path / "out", "--strength", 0)
    assert result.exit_code == 1
    bad, missing = result.stderr.splitlines()
    assert bad.startswith(rf"{source_directory}/[red]bad\n\x1b[2J.nef: ")
    assert missing == f"{tmp_path / 'missing.arw'}: no such file"
    assert result.stdout.splitlines()[-1] == "4 denoised, 2 failed"


def test_denoise_escapes_unencodable_name(tmp_path):
    command = [sys.executable, "-c", PROGRAM, "denoise", make_dng(tmp_path / "星.dng"), "--strength", "0"]
    assert rb"\u661f-denoised.dng" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_denoise_applies_format_and_min_iso(source_directory, tmp_path):
    result = run_command(
        "denoise", source_directory, "-o", tmp_path / "out", "--strength", 0, "--format", "JPEG", "--min-iso", 3200
    )
    assert result.exit_code == 0
    assert list_names(tmp_path / "out") == ["c-denoised.jpg", "d-denoised.jpg"]


def test_denoise_warns_of_damaged_sidecar(tmp_path):
    (tmp_path / "a.xmp").write_text("<broken")
    result = run_command("denoise", make_dng(tmp_path / "a.dng"), "--strength", 0)
    assert result.exit_code == 0
    assert "warning: the sidecar a.xmp is damaged" in result.stderr


@pytest.mark.parametrize("model", ["nonesuch", "foreign.safetensors"])
def test_denoise_reports_invalid_model_once(source_directory, monkeypatch, model):
    monkeypatch.chdir(source_directory)
    (source_directory / "foreign.safetensors").write_bytes(b"not weights")
    result = run_command("denoise", source_directory, "--model", model)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, line.count(model)) == (1, 1)


def test_denoise_fails_without_raw_files(tmp_path):
    result = run_command("denoise", tmp_path)
    assert (result.exit_code, result.stderr) == (1, f"{tmp_path}: no RAW files found\n")


@pytest.mark.parametrize("value", ["1.5", "-1", "nan"])
def test_denoise_rejects_strength_out_of_range(source_directory, value):
    assert run_command("denoise", source_directory, "--strength", value).exit_code == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(("signal_name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_denoise_resumes_after_signal(source_directory, tmp_path, signal_name, status):
    arguments = ["denoise", str(source_directory), "-o", str(tmp_path / "out"), "--strength", "0"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", STALLING_PROGRAM, *arguments], text=True, **pipes) as process:
        assert process.stderr.readline() == "stalled\n"
        process.send_signal(signal.Signals[signal_name])
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
        _, errors = process.communicate("\n")
    assert (process.returncode, errors) == (status, "")
    assert "already done" in run_command(*arguments).stdout
    assert list_names(tmp_path / "out") == [f"{name}-denoised.dng" for name in "abcd"]


def test_denoise_draws_bar_on_terminal_and_plain_lines_on_pipe(tmp_path):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", PROGRAM, "denoise", make_dng(tmp_path / "[bold]a.dng"), "--strength", "0"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    lines = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, env=environment).stdout
    drawn = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert "1/1 [bold]a.dng" in drawn
    assert lines.endswith("[bold]a-denoised.dng (strength 0, no model)\n")


def test_info_prints_json_and_escaped_table(tmp_path):
    source = make_dng(tmp_path / "a.dng", height=384, width=512, layout="GBRG", model="One\x1b[2J", seconds=1 / 250)
    report = json.loads(run_command("info", source, "--json").stdout)
    assert (report["camera"]["iso"], report["pattern"], report["levels"]["white"]) == (3200, ["GB", "RG"], 16383)
    assert report["noise"]["gain"] == pytest.approx([4] * 3, rel=0.25)
    text = run_command("info", source).stdout
    assert "1/250 s" in text
    assert "\x1b" not in text


def test_info_reports_missing_file(tmp_path):
    result = run_command("info", tmp_path / "gone.nef", "--json")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


def test_models_lists_same_names_in_table_and_json():
    listed = [model["name"] for model in json.loads(run_command("models", "--json").stdout)]
    assert "standard" in listed
    assert [line.split()[0] for line in run_command("models").stdout.splitlines()] == listed


def test_help_imports_no_heavy_library():
    program = f"import sys; sys.modules.update(torch=None, numpy=None, rawpy=None); {PROGRAM}"
    assert "denoise" in subprocess.check_output([sys.executable, "-c", program, "--help"], text=True)


def test_denoise_finishes_batch_after_pipe_is_closed(source_directory, tmp_path):
    (source_directory / "a.xmp").write_text("<broken")  # a warning, for stderr
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-c", PROGRAM, "denoise", source_directory, "-o", tmp_path / "out", "--strength", "0"]
    with os.fdopen(write_end) as pipe:
        subprocess.run(command, stdout=pipe, stderr=pipe, check=True)
    assert len(list_names(tmp_path / "out")) == 4


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", ["denoise {} --strength 0", "info {}/a.dng", "models --json", "pretrain --help"])
def test_full_stdout_is_one_error_line(source_directory, arguments):
    command = [sys.executable, "-c", PROGRAM, *(word.format(source_directory) for word in arguments.split())]
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr) == (1, "cannot write to standard output: no space left on device\n")
    assert len(list_names(source_directory)) == (8 if arguments.startswith("denoise") else 4)


def test_denoise_skips_results_that_are_named_directly(source_directory):
    for _ in range(2):
        result = run_command("denoise", *source_directory.glob("*.dng"), "--strength", 0)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "4 already done, 4 skipped as results")
    assert len(list_names(source_directory)) == 8


@pytest.mark.parametrize(("name", "key"), [("mine.dng", "compression"), ("Mine.JPEG", "exposure")])
def test_denoise_writes_named_output_file_and_never_replaces_it(source_directory, tmp_path, name, key):
    output = tmp_path / "out" / name
    options = ["-o", output, "--strength", 0]
    assert run_command("denoise", source_directory / "a.dng", *options).exit_code == 0
    assert key in read_provenance(output)
    content = output.read_bytes()
    assert "already done" in run_command("denoise", source_directory / "a.dng", *options).stdout
    refused = run_command("denoise", source_directory / "b.dng", *options)
    assert refused.exit_code == 1 and "is not replaced" in refused.stderr
    assert (list_names(output.parent), output.read_bytes()) == ([name], content)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(". -o out/x.dng", "4 sources"), ("a.dng -o out/x.dng --format png", "--format"), ("a.dng -o out/x.NEF", ".nef")],
)
def test_denoise_refuses_impossible_output_file(source_directory, monkeypatch, arguments, expected):
    monkeypatch.chdir(source_directory)
    result = run_command("denoise", *arguments.split())
    assert result.exit_code == 2 and expected in result.stderr
    assert not Path("out").exists()


def test_denoise_takes_output_with_trailing_slash_as_directory(source_directory, tmp_path):
    run_command("denoise", source_directory, "-o", f"{tmp_path}/shoot.dng/", "--strength", 0)
    assert len(list_names(tmp_path / "shoot.dng")) == 4


def test_denoise_names_damaged_camera_model_once(source_directory, home):
    (home / "cameras").mkdir()
    (home / "cameras" / "mine.safetensors").write_bytes(b"damaged")
    result = run_command("denoise", source_directory, "--strength", 0)
    assert (result.exit_code, result.stderr.count("mine.safetensors")) == (0, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs")
def test_info_refuses_fifo(tmp_path):
    os.mkfifo(tmp_path / "z.nef")
    result = run_command("info", tmp_path / "z.nef")
    assert result.exit_code == 1 and "not a regular file" in result.stderr
