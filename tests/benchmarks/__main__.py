"""Times every feature, through the command line and the window. Needs Linux; the window needs a display.

xvfb-run -s "-screen 0 1366x768x24" python -m tests.benchmarks [FILE...] [--megapixels 2 24 100] [--only PART...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import command, merge
from tests.benchmarks.measure import describe_machine, run_in_subprocess

PARTS = (
    "batch",
    "formats",
    "commands",
    "steps",
    "stages",
    "models",
    "layouts",
    "merge",
    "finetune",
    "window",
    "wizard",
    "session",
)
LAYOUTS = ("xtrans", "mono", "cmyg", "linear")
MAX_CAPTURE_SET_MEGAPIXELS = 24  # generating twenty larger files takes longer than all the rest


def run_benchmarks(source, is_generated, options, directory):
    megapixels, parts = run_in_subprocess("files.read_megapixels", source), options.only
    print(f"\n{source.name}, {megapixels:.1f} MP", flush=True)
    if "batch" in parts:
        for model in options.models:
            command.time_batch(source, megapixels, options.files, model)
    if "formats" in parts:
        command.time_formats(source, options.files)
    if "commands" in parts:
        command.time_commands(source)
    if "steps" in parts:
        run_in_subprocess("steps.time_steps", source)
    if "stages" in parts:
        run_in_subprocess("stages.time_stages", source, options.models)
    if "models" in parts:
        run_in_subprocess("steps.time_models", source)
    if "layouts" in parts and is_generated:
        for layout in LAYOUTS:
            other = run_in_subprocess("files.write_photo", directory / f"{layout}.dng", megapixels, layout)
            run_in_subprocess("steps.time_models", other, options.models)
        command.time_batch(directory / "xtrans.dng", megapixels, options.files, options.models[0])
    if "merge" in parts and is_generated and round(megapixels) <= MAX_CAPTURE_SET_MEGAPIXELS:
        merge.time_merge(run_in_subprocess("merge.write_burst", directory / "burst", megapixels, options.files))
    capture_set = []
    if {"finetune", "wizard"} & {*parts} and is_generated and round(megapixels) <= MAX_CAPTURE_SET_MEGAPIXELS:
        capture_set = ["--shoot", run_in_subprocess("files.write_capture_set", directory / "captures", megapixels)]
    if "finetune" in parts and capture_set:
        command.time_finetune(capture_set[1], options.minutes)
    if {"window", "wizard"} & {*parts}:  # the wizard is timed within the window's run
        window = [sys.executable, "-m", "tests.benchmarks.window", source, f"--files={options.files}", *capture_set]
        subprocess.run(window, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", metavar="FILE", nargs="*", type=Path, help="real RAW files")
    parser.add_argument("--megapixels", nargs="*", type=float, default=[2, 24, 100], help="of the generated files")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", default=["standard", "fast"], help="for batches, stages, layouts")
    parser.add_argument("--files", type=int, choices=range(2, 2001), metavar="N", default=8, help="in a batch")
    parser.add_argument("--minutes", type=float, default=0.5, help="of fine-tuning")
    options = parser.parse_args()
    print(describe_machine())
    for source in (*options.megapixels, *options.sources):
        with tempfile.TemporaryDirectory() as name:
            directory, is_generated = Path(name), isinstance(source, int | float)
            os.environ["RAWDENOISE_HOME"] = str(directory / "home")
            path = (
                run_in_subprocess("files.write_photo", directory / "generated.dng", source) if is_generated else source
            )
            run_benchmarks(path, is_generated, options, directory)
    if "session" in options.only:  # it does not depend on the photo
        print("\nA large session", flush=True)
        subprocess.run([sys.executable, "-m", "tests.benchmarks.session"], check=True)


if __name__ == "__main__":
    main()
