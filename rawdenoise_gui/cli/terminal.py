"""Printing untrusted text, such as file names and EXIF fields, literally."""

import re
from typing import NoReturn

import click
lazy from rich.cells import cell_len, set_cell_size

_CONTROL_CHARS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def escape_control_chars(text: object) -> str:
    """Return `text` as one line, with control characters and surrogates as backslash escapes."""
    return _CONTROL_CHARS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def print_stderr(line: str) -> None:
    click.echo(escape_control_chars(line), err=True)


def exit_with_error(subject: object, cause: object) -> NoReturn:
    print_stderr(f"{subject}: {cause}")
    raise SystemExit(1)


def format_table(rows: list[tuple[str, ...]]) -> str:
    """Align `rows` in columns by terminal cell width. Unlike a rich `Table`, never wrap or truncate a line."""
    cells = [[escape_control_chars(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths, strict=False)).rstrip() for row in cells)
