"""`rawdenoise presets`"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from rawdenoise_gui.cli.request import check_models
from rawdenoise_gui.cli.settings_options import get_explicit_settings, settings_options
from rawdenoise_gui.cli.terminal import exit_with_error, format_table, print_stderr
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.settings import Settings
lazy from rawdenoise_gui.batch.presets import (
    create_preset,
    delete_preset,
    describe_conditions,
    get_presets_path,
    load_presets,
    save_preset,
)
lazy from rawdenoise_gui.failures import format_error


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def presets(as_json: bool) -> None:
    """List, save or delete the presets that --preset takes."""
    if click.get_current_context().invoked_subcommand:
        return
    with _exit_on_error():
        stored = load_presets()
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(stored), indent=2))
    elif stored:
        click.echo(
            format_table([(each.name, describe_conditions(each), _format_values(each.values)) for each in stored])
        )
    else:
        print_stderr("There are no presets. Save one in the window, or with `rawdenoise presets save`.")


@presets.command("save")
@click.argument("name")
@settings_options
@click.option("--camera", default="", metavar="MODEL", help="Apply it automatically to this camera's photos.")
@click.option(
    "--min-iso", type=click.IntRange(0), default=0, metavar="ISO", help="Apply it automatically from this ISO."
)
@click.option(
    "--max-iso", type=click.IntRange(0), default=0, metavar="ISO", help="Apply it automatically up to this ISO."
)
def save_named_preset(name: str, camera: str, min_iso: int, max_iso: int, **options: Any) -> None:
    """Save the given options as the preset NAME, or replace it."""
    explicit = get_explicit_settings(options)
    if not explicit:
        raise click.UsageError("give at least one option to save, such as --strength 0.8")
    if "model" in explicit:
        explicit["model"] = _make_absolute(explicit["model"])
    if "average_with" in explicit:
        explicit["average_with"] = tuple(map(_make_absolute, explicit["average_with"]))
    check_models(settings := Settings(**explicit))
    conditions = {"camera": camera.strip(), "min_iso": min_iso, "max_iso": max_iso}
    with _exit_on_error():
        save_preset(create_preset(name, settings, explicit, automatic=any(conditions.values()), **conditions))


@presets.command("delete")
@click.argument("name")
def delete_named_preset(name: str) -> None:
    """Delete the preset NAME."""
    with _exit_on_error():
        delete_preset(name)


def _make_absolute(model: str) -> str:
    """A preset is used from any working directory, so a model's file needs its whole path."""
    return str(Path(model).absolute()) if Path(model).is_file() else model


def _format_values(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())


@contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        exit_with_error("presets", format_error(error, get_presets_path(), get_presets_path().parent))
