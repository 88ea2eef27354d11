import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.pairs.pair_list import read_pair_list

NOISY, CLEAN = "My shots/Bob's 1, short.ARW", "My shots/long  夜 1.ARW"


def write_list(directory, text, names=(NOISY, CLEAN), encoding="utf-8-sig"):
    (directory / "My shots").mkdir()
    for name in names:
        (directory / name).touch()
    (path := directory / "pairs.txt").write_text(text, encoding)
    return path


@pytest.mark.parametrize(
    "template",
    [
        "{} {}",
        " {}   {} ISO200 F8 ",
        '"{}" "{}" ISO200',
        "'{}' {}",
        "{}\t{}\tISO200",
        '"{}"\t"{}"',
        '"{}","{}",200',
        "{};{};;",
    ],
)
@pytest.mark.parametrize("separator", ["/", "\\"])
def test_read_pair_list_accepts_spaces_in_paths(template, separator, tmp_path):
    path = write_list(tmp_path, template.format(NOISY, CLEAN).replace("/", separator) + "\r\n\t\r\n")
    assert read_pair_list(path) == [(tmp_path / NOISY, tmp_path / CLEAN)]


def test_read_pair_list_accepts_either_unicode_composition(tmp_path):
    (pair,) = read_pair_list(write_list(tmp_path, "e\u0301.ARW \u00fc.ARW", ["\u00e9.ARW", "u\u0308.ARW"]))
    assert pair.noisy.samefile(tmp_path / "\u00e9.ARW") and pair.clean.samefile(tmp_path / "u\u0308.ARW")


def test_read_pair_list_rejects_ambiguous_line(tmp_path):
    with pytest.raises(UserError, match=r"line 1: .* in 2 ways: put each name in double quotes"):
        read_pair_list(write_list(tmp_path, "a b c", ["a", "a b", "b c", "c"]))


@pytest.mark.parametrize("line", ['"a b" "c d"', "a b\tc d"])
def test_read_pair_list_resolves_ambiguity_by_quotes_or_tabs(line, tmp_path):
    path = write_list(tmp_path, line, ["a", "a b", "b", "c", "c d"])
    assert read_pair_list(path) == [(tmp_path / "a b", tmp_path / "c d")]


@pytest.mark.parametrize(
    ("line", "encoding", "message"),
    [
        (f"{NOISY} gone 2.ARW", "utf-8", "there is no file .* 'gone 2.ARW'"),
        (f"{NOISY} {CLEAN}", "utf-16", "save the list as UTF-8"),
        ("word " * 100_000, "utf-8", "there is no file"),
    ],
    ids=["missing", "utf-16", "long"],
)
def test_read_pair_list_reports_cause(line, encoding, message, tmp_path):
    with pytest.raises(UserError, match=f"line 1: .*{message}"):
        read_pair_list(write_list(tmp_path, line, encoding=encoding))
