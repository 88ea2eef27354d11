"""Times the command line end to end."""

import shutil
import tempfile
from pathlib import Path

from rawdenoise_gui.settings import FORMATS
from tests.benchmarks.measure import Usage, report, run_in_subprocess, run_rawdenoise


def time_denoise(source, count, *options):
    with tempfile.TemporaryDirectory() as directory:
        for number in range(count):
            shutil.copyfile(source, Path(directory, f"{number}{source.suffix}"))
        return run_rawdenoise("denoise", directory, *options)


def time_further_file(source, file_count, *options):
    """Return the `Usage` of one file from a cold start, and that of each further file, with the batch's peak."""
    one = min(time_denoise(source, 1, *options) for _ in range(2))  # the first fills the caches
    many = time_denoise(source, file_count, *options)
    seconds, cpu_seconds = ((total - first) / (file_count - 1) for first, total in zip(one[:2], many[:2], strict=True))
    return one, Usage(seconds, cpu_seconds, many.gigabytes)


def time_batch(source, megapixels, file_count, model):
    """From file to compressed DNG. The baseline is timed before and after, as a machine's speed drifts."""
    before = run_in_subprocess("measure.time_baseline", is_tuned=False)
    one, further = time_further_file(source, file_count, "--model", model)
    baseline = min(before, run_in_subprocess("measure.time_baseline", is_tuned=False)) * megapixels
    ratio = f"{baseline / further.seconds:.2f} times the baseline's speed ({baseline:.2f} s)"
    report(f"{model}: each further file", further.seconds, ratio)
    report(f"{model}: its CPU time", further.cpu_seconds, f"{further.cpu_seconds / further.seconds:.2f} cores busy")
    report(f"{model}: each megapixel", further.seconds / megapixels)
    peak = f"peak over {file_count} files {further.gigabytes:.2f} GB"
    report(f"{model}: one file, from a cold start", one.seconds, peak)


def time_formats(source, file_count):
    """Each further file of a batch in every format, with the default model."""
    usages = {}
    for name in FORMATS:
        usage = usages[name] = time_further_file(source, file_count, "--format", name)[1]
        note = f"{usage.seconds / usages['dng'].seconds:.2f} times a mosaic DNG's time, peak {usage.gigabytes:.2f} GB"
        report(f"{name}: each further file", usage.seconds, note)


def time_commands(source):
    report("--version", run_rawdenoise("--version").seconds)
    for name, usage in {
        "info": run_rawdenoise("info", source),
        **{f"denoise --format {kind}, cold": time_denoise(source, 1, "--format", kind) for kind in FORMATS},
    }.items():
        report(name, usage.seconds, f"peak {usage.gigabytes:.2f} GB")


def time_finetune(capture_set, minutes):
    model = capture_set.with_suffix(".safetensors")
    usage = run_rawdenoise("finetune", capture_set, "-o", model, "--minutes", str(minutes))
    note = f"peak {usage.gigabytes:.2f} GB, model {model.stat().st_size / 1e6:.1f} MB"
    report(f"finetune --minutes {minutes}", usage.seconds, note)
