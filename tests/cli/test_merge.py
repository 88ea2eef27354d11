"""`rawdenoise merge`"""

import json

import numpy as np
import pytest

from rawdenoise_gui.batch.fingerprint import Fingerprint
from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.batch.naming import get_result_path
from rawdenoise_gui.batch.provenance import load_provenance
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.burst.selection import MAX_FRAME_COUNT
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import Settings
from tests.builders import make_dng, make_frame
from tests.bursts import make_texture, shake_scene, write_burst, write_shaken_burst
from tests.cli.test_commands import run_command


@pytest.fixture
def frames(tmp_path):
    return write_shaken_burst(tmp_path / "private", 4)


def run_merge(*arguments):
    return json.loads(run_command("merge", "--json", *arguments).stdout)[0]


def test_merge_is_cleaner_than_denoise_and_records_its_sources(frames):
    outcome, result = run_merge(*frames, "--base", frames[0], "--grain", "0"), frames[0].with_stem("IMG_0-merged")
    assert (outcome["result"], outcome["warnings"]) == (str(result), [])
    run_command("denoise", frames[0], "--grain", "0")
    truth = make_frame(scene=make_texture(), gain=0).pixels / 16383
    results = [read_frame(path) for path in (result, frames[0].with_stem("IMG_0-denoised"))]
    merged_error, single_error = (np.mean((each.pixels / each.white - truth) ** 2) for each in results)
    assert merged_error < 0.6 * single_error
    assert results[0].metadata == read_frame(frames[0]).metadata
    expected = " + ".join(f"{path.name} {Fingerprint(path).value}" for path in frames)
    assert load_provenance(result).merged_frames == expected
    assert b"private" not in result.read_bytes()


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
def test_merge_is_as_clean_as_denoise_where_something_moved(tmp_path, layout):
    scenes, square = [make_texture() for _ in range(4)], np.s_[48:144, 84:180]
    for index, scene in enumerate(scenes):
        scene[square] = make_texture(10 + index)[square] / 8
    paths = write_burst(
        tmp_path, [scenes[0], *map(shake_scene, scenes[1:], range(3), strict=True)], layout=layout, read=160.0
    )
    run_merge(*paths, "--base", paths[0], "--grain", "0")
    run_command("denoise", paths[0], "--grain", "0")
    truth = make_frame(scene=scenes[0], gain=0, layout=layout).pixels / 16383
    results = (read_frame(tmp_path / f"IMG_0-{name}.dng") for name in ("merged", "denoised"))
    merged_error, single_error = ((each.pixels / each.white - truth) ** 2 for each in results)
    assert merged_error[square].mean() < 1.07 * single_error[square].mean()
    assert merged_error[18:-18, 18:54].mean() < 0.7 * single_error[18:-18, 18:54].mean()


def test_merge_reuses_a_result_only_for_the_same_frames(frames):
    options = "--base", frames[1], "--strength", "0"
    first = run_merge(*frames[:3], *options)
    frames[0].with_suffix(".JPG").touch()
    again = run_merge(*(path for path in frames[0].parent.iterdir() if path != frames[3]), *options)
    assert (again["state"], again["result"]) == ("already-done", first["result"])
    assert run_merge(frames[0].parent, *options)["result"].endswith("IMG_1-merged-2.dng")


def test_merge_writes_other_formats_under_the_chosen_base(frames, tmp_path):
    outcome = run_merge(*frames[:2], "--format", "jpeg", "-o", tmp_path / "out")
    (result,) = (tmp_path / "out").iterdir()
    assert outcome["source"] == str(frames[0].with_stem(result.stem.removesuffix("-merged")))
    assert result.suffix == ".jpg"


def test_merge_warns_of_a_foreign_frame_and_fails_if_no_other_remains(frames, tmp_path):
    foreign = make_dng(tmp_path / "foreign.dng", model="Two")
    warnings = run_merge(foreign, *frames[:2], "--strength", "0")["warnings"]
    assert warnings == ["foreign.dng is left out: it is from another camera (Testcam Two)"]
    result = run_command("merge", foreign, "--base", frames[3], "--strength", "0")
    assert result.exit_code == 1
    assert "no other frame can be merged with it (foreign.dng: it is from another camera" in result.stderr
    assert not frames[3].with_stem("IMG_3-merged").exists()


@pytest.mark.parametrize("count", [1, MAX_FRAME_COUNT + 1])
def test_merge_refuses_a_frame_count_outside_the_limits(tmp_path, count):
    result = run_command("merge", *(tmp_path / f"{index}.dng" for index in range(count)))
    assert result.exit_code == 2
    assert f"a merge takes 2 to {MAX_FRAME_COUNT} frames, not {count}" in result.stderr


@pytest.mark.parametrize(("template", "expected"), [("{stem}-denoised", "a-merged.dng"), ("{stem}", "a-merged.dng")])
def test_merge_never_gets_the_name_of_a_single_frame_result(template, expected, tmp_path):
    job = Job(Source(tmp_path / "a.dng"), settings=Settings(name_template=template), burst=(tmp_path / "b.dng",))
    assert get_result_path(job, CaptureMetadata()).name == expected
