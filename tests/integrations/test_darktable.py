"""The Lua script, run in the real darktable."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rawdenoise_gui.batch.presets import Preset, save_preset
from rawdenoise_gui.raw.metadata import read_provenance
from tests.builders import make_dng

ROOT = Path(__file__).parents[2]
# Imports and selects the photos, triggers the script's shortcut, and reports each photo with its group's leader.
DRIVER = """
local dt = require "darktable"
require "rawdenoise"
local function write_report(message)
  local report = io.open(os.getenv("REPORT"), "wb")
  report:write(message)
  for _, image in ipairs(dt.database) do report:write("\\0", image.filename, "\\0", image.group_leader.filename) end
  report:close()
  os.exit(0)
end
dt.print = write_report
dt.control.dispatch(function()
  local images = {}
  for path in os.getenv("PHOTOS"):gmatch("[^\\t]+") do table.insert(images, dt.database.import(path)) end
  repeat
    dt.control.sleep(500)
    dt.gui.selection(images)
  until #dt.gui.action_images == #images
  dt.gui.action("lua/RawDenoise", 0, "", "", 1)
end)
"""


@pytest.mark.skipif(not (shutil.which("darktable") and shutil.which("xvfb-run")), reason="needs darktable and Xvfb")
def test_script_imports_and_groups_results_and_reports_failure(tmp_path):
    stems = ["plain", 'it\'s "$(touch x)" `touch y` 100%s; \\u0041 夜🌙', "truncated"]
    photos = [make_dng(tmp_path / "my shoot's" / f"{stem}.dng", seed=seed) for seed, stem in enumerate(stems)]
    photos[2].write_bytes(photos[2].read_bytes()[:-5000])
    save_preset(Preset("Bob's preset", {"strength": 0}))
    program = tmp_path / "the program's name"
    python = shlex.join([sys.executable, "-c", "from rawdenoise_gui.cli.main import main; main()"])
    program.write_text(f'#!/bin/sh\nexec {python} "$@"\n')
    program.chmod(0o755)
    configuration = tmp_path / "configuration"
    shutil.copytree(ROOT / "integrations" / "darktable", configuration / "lua")
    (configuration / "luarc").write_text(DRIVER)
    settings = [f"lua/rawdenoise/program={program}", "lua/rawdenoise/preset=Bob's preset", "write_sidecar_files=never"]
    (configuration / "darktablerc").write_text(
        "\n".join([*settings, "performance_configuration_version_completed=999"])
    )
    environment = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(tmp_path))
    environment |= {"REPORT": str(tmp_path / "report"), "PHOTOS": "\t".join(map(str, photos)), "PYTHONPATH": str(ROOT)}
    environment |= {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "LC_ALL": "C.UTF-8"}  # no contact with a running darktable
    darktable = ["darktable", "--configdir", configuration, "--disable-opencl", "-d", "lua"]

    command = ["xvfb-run", "--auto-servernum", "timeout", "--signal=KILL", "90", *darktable]
    subprocess.run(command, env=os.environ | environment, cwd=tmp_path, check=False)

    message, *names = (tmp_path / "report").read_text("utf-8").split("\0")
    assert message.startswith(f"RawDenoise: 2 imported, 1 failed. {photos[2]}: the file is truncated")
    expected = {f"{stem}{ending}.dng": f"{stem}-denoised.dng" for stem in stems[:2] for ending in ("", "-denoised")}
    assert dict(zip(names[::2], names[1::2], strict=True)) == expected | {"truncated.dng": "truncated.dng"}
    assert sorted(path.name for path in photos[0].parent.iterdir()) == sorted([*expected, "truncated.dng"])
    assert read_provenance(photos[0].with_stem("plain-denoised"))["strength"] == "0"
    assert not {"x", "y"} & {path.name for path in tmp_path.iterdir()}
