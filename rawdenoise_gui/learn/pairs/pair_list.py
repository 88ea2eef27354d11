"""Text files that name a noisy and a clean file on each line, as the SID data set's and the challenge's do."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from rawdenoise_gui.errors import UserError

MAX_WORDS = 100  # in an unquoted path
_WORD = re.compile(r"[^\s,;]+")
_QUOTED = re.compile(r"""(["'])(.+?)\1(?=[\s,;]|$)""")


class PairPaths(NamedTuple):
    noisy: Path
    clean: Path


def read_pair_list(path: Path) -> list[PairPaths]:
    """Paths are relative to the list's directory. Further columns, such as SID's ISO and aperture, are ignored."""
    pairs = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if _WORD.search(line):
            try:
                pairs.append(_parse_line(line.replace("\\", "/").strip(), path.parent))
            except UserError as error:
                hint = "; save the list as UTF-8" if "\N{REPLACEMENT CHARACTER}" in line else ""
                raise UserError(f"{path}, line {number}: {error}{hint}") from error
    if not pairs:
        raise UserError(f"{path} lists no pairs")
    return list(dict.fromkeys(pairs))


def _parse_line(line: str, directory: Path) -> PairPaths:
    """Names may contain separators, so the line is split where both names are existing files."""
    pairs, unmatched = [], line
    if "\t" in line:
        line += "\t"  # ends the last field
    for noisy, rest in _match_leading_file(line, directory):
        unmatched = rest
        pairs += [PairPaths(noisy, clean) for clean, _ in _match_leading_file(rest, directory)]
    if len(pairs) > 1:
        raise UserError(f"it can be split into existing files in {len(pairs)} ways: put each name in double quotes")
    if not pairs and not unmatched:
        raise UserError("expected a noisy file and then its clean one")
    if not pairs:
        raise UserError(f"there is no file in {directory} whose path starts the text {unmatched.strip()[:300]!r}")
    return pairs[0]


def _match_leading_file(text: str, directory: Path) -> Iterator[tuple[Path, str]]:
    """Yield each existing file whose name starts `text`, with the text after the separators that follow it."""
    field = text.partition("\t")[0]
    names = [(quoted[2], quoted.end())] if (quoted := _QUOTED.match(text)) else []
    if "\t" in text and _find_file(directory, field):
        names.append((field, len(field)))
    else:
        names += [(text[: word.end()], word.end()) for word in islice(_WORD.finditer(field), MAX_WORDS)]
    for name, end in names:
        if path := _find_file(directory, name):
            yield path, re.sub(r"^[\s,;]+", "", text[end:])


def _find_file(directory: Path, name: str) -> Path | None:
    """The list and the file system may compose accented letters differently, as after a copy from macOS."""
    spellings = dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name)))
    return next(filter(Path.is_file, map(directory.joinpath, spellings)), None)


def find_entry(directory: Path, name: str) -> Path | None:
    """Return the entry whose case-folded name is `name`, or None."""
    return next((path for path in sorted(directory.glob("*")) if path.name.casefold() == name), None)
