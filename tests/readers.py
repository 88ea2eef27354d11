"""Rendering a RAW file as other programs do, and comparing two renderings."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import rawpy
from PIL import Image

_RAWTHERAPEE_PROFILE = "[RAW Bayer]\nMethod=fast\n[RAW X-Trans]\nMethod=fast\n"


def render_libraw(path):
    try:
        with rawpy.imread(str(path)) as raw:
            image = raw.postprocess(
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,  # LibRaw otherwise lowers white to each frame's brightest pixel
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
            )
            return np.broadcast_to(image, (*image.shape[:2], 3)).copy()
    except rawpy.LibRawError:
        return None


def _render(build_command):
    """Runs `build_command(output, directory)` with isolated settings. None if it writes no image."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "out.tif")
        homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), directory)
        subprocess.run(build_command(output, Path(directory)), env=os.environ | homes, capture_output=True, timeout=600)
        if not output.exists():
            return None
        with Image.open(output) as image:
            return np.array(image.convert("RGB"))


def render_darktable(path):
    settings = ["write_sidecar_files=never", "plugins/darkroom/workflow=none"]
    settings += ["plugins/imageio/format/tiff/bpp=8", "plugins/imageio/format/tiff/compress=0"]
    options = [argument for setting in settings for argument in ("--conf", setting)]
    return _render(lambda output, home: ["darktable-cli", path, output, "--core", "--configdir", home, *options])


def render_rawtherapee(path):
    def build_command(output, directory):
        (profile := directory / "fast.pp3").write_text(_RAWTHERAPEE_PROFILE)
        return ["rawtherapee-cli", "-q", "-o", output, "-p", profile, "-t", "-b8", "-c", path]

    return _render(build_command)


def run_exiftool(path, *options):
    """Tags by name, as exiftool prints them."""
    result = subprocess.run(["exiftool", "-json", *options, path], capture_output=True, check=True)
    return json.loads(result.stdout)[0]


def compute_patch_means(image, count=12):
    """The mean colours of a grid of patches, which differ if colour, brightness or orientation does."""
    return np.array(Image.fromarray(image).resize((count, count), Image.Resampling.BOX), float)
