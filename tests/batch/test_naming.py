"""Name templates, and what happens when a name is taken."""

import shutil
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rawdenoise_gui.batch.jobs import Job, JobState
from rawdenoise_gui.batch.naming import TEMPLATE_FIELDS, format_example, get_result_path, validate_template
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.settings import IF_EXISTS_CHOICES, Settings
from tests.builders import make_dng

METADATA = CaptureMetadata("NIKON CORPORATION", "NIKON Z 6", "", "50mm f/1.8", 4800, 0.004, 2.8, "2026:01:10 20:30:15")


def run_jobs(sources, dry_run=False, **settings):
    return run_batch([Job(Source(path), None, Settings(strength=0, **settings)) for path in sources], dry_run=dry_run)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("clean/{stem}-{iso}", "clean/IMG_2-4800.dng"),
        ("clean\\", "clean/IMG_2-denoised.dng"),
        ("./{stem}.JPG", "IMG_2.dng"),
        ("{year}/{date} {time} {camera}", "2026/2026-01-10 203015 NIKON Z 6.dng"),
        ("{directory} {lens} {shutter} {aperture}", "shoot 50mm f_1.8 1_250s f2.8.dng"),
    ],
)
def test_format_example_renders_template(template, expected):
    assert Path(format_example(Settings(name_template=template), Path("shoot/IMG_2.NEF"), METADATA)) == Path(expected)


@pytest.mark.parametrize("name", TEMPLATE_FIELDS)
def test_format_example_has_a_value_for_each_field(name):
    assert "unknown" not in format_example(Settings(name_template=f"{{{name}}}"))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (" ", "empty"),
        ("/tmp/{stem}", "relative"),
        ("C:\\{stem}", "relative"),
        ("a/../../{stem}", r'"\.\."'),
        ("{stem", "brace"),
        ("{name}", "unknown field {name}"),
        ("{}", "unknown field"),
        ("{stem.__class__}", "unknown field"),
        ("{iso:>999999999}", "no format"),
        ("a?", "contains"),
    ],
)
def test_validate_template_names_the_cause(template, cause):
    with pytest.raises(UserError, match=cause):
        validate_template(template)


@given(st.text(st.sampled_from("./\\: a夜\0"), max_size=300))
@example("..")
@example("../../etc")
@example("NUL")
def test_get_result_path_keeps_exif_text_in_one_component(text):
    job = Job(Source(Path("shoot/...")), Path("out"), Settings(name_template="{stem}/{make}/{model}{lens}"))
    parts = get_result_path(job, CaptureMetadata(text, text, lens=text)).parts
    assert (len(parts), parts[0]) == (4, "out")
    assert all(len(part.encode()) <= 255 and part != "NUL" and not part.startswith(".") for part in parts)
    assert not set("".join(parts)) & set("\\:\0")


@pytest.mark.parametrize(("template", "expected"), [("{stem}", "out/day/a.dng"), ("clean/{stem}", "out/clean/a.dng")])
def test_get_result_path_keeps_source_tree_unless_template_has_directories(template, expected):
    job = Job(Source(Path("card/day/a.nef"), Path("day")), Path("out"), Settings(name_template=template))
    assert get_result_path(job, METADATA) == Path(expected)


@pytest.mark.parametrize("if_exists", IF_EXISTS_CHOICES)
def test_sources_with_one_name_each_get_a_result(tmp_path, if_exists):
    sources = [make_dng(tmp_path / f"{name}.dng", seed=seed) for name, seed in zip("abc", (1, 2, 2), strict=True)]
    settings = {"name_template": "clean/{iso}", "if_exists": if_exists}
    expected = [tmp_path / "clean" / name for name in ("3200.dng", "3200-2.dng", "3200-3.dng")]
    for state in (JobState.PLANNED, JobState.DONE, JobState.ALREADY_DONE):
        assert (tmp_path / "clean").exists() == (state is JobState.ALREADY_DONE)
        outcomes = run_jobs(sources, state is JobState.PLANNED, **settings)
        assert [(outcome.state, outcome.result) for outcome in outcomes] == [(state, path) for path in expected]


@pytest.mark.parametrize(
    ("if_exists", "state", "name", "compression"),
    [
        ("keep-both", JobState.DONE, "a-denoised-2.dng", "none"),
        ("skip", JobState.EARLIER_KEPT, "a-denoised.dng", "lossless"),
        ("replace", JobState.DONE, "a-denoised.dng", "none"),
    ],
)
def test_if_exists_applies_to_earlier_result(tmp_path, if_exists, state, name, compression):
    source = make_dng(tmp_path / "a.dng")
    run_jobs([source])
    (outcome,) = run_jobs([source], compress=False, if_exists=if_exists)
    assert (outcome.state, outcome.result.name) == (state, name)
    assert read_provenance(outcome.result)["compression"] == compression
    assert {path.name for path in tmp_path.iterdir()} == {"a.dng", "a-denoised.dng", name}


@pytest.mark.parametrize("if_exists", ["skip", "replace"])
def test_if_exists_keeps_source_foreign_file_and_result_of_other_photo(tmp_path, if_exists):
    source = make_dng(tmp_path / "a.dng")
    (tmp_path / "a-2.dng").write_text("someone else's")
    shutil.copy(run_jobs([make_dng(tmp_path / "b.dng", seed=5)])[0].result, tmp_path / "a-3.dng")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (outcome,) = run_jobs([source], name_template="{stem}", if_exists=if_exists, compress=False)
    assert (outcome.state, outcome.result.name) == (JobState.DONE, "a-4.dng")
    assert {path: path.read_bytes() for path in contents} == contents
