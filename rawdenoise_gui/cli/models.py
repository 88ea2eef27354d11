"""`rawdenoise models`"""

import json
from typing import Any

import click
import msgspec

from rawdenoise_gui.cli.terminal import format_table, print_stderr
lazy from rawdenoise_gui.library.catalogue import list_damaged_models, list_models


class _ModelJson(msgspec.Struct):
    name: str = msgspec.field(name="name")
    group: str = msgspec.field(name="group")
    description: str = msgspec.field(name="description")
    path: Any = msgspec.field(name="path")
    digest: str = msgspec.field(name="digest")
    card: dict[str, Any] = msgspec.field(name="card")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with each model's card.")
def models(as_json: bool) -> None:
    """List the models that --model takes by name."""
    for message in list_damaged_models():
        print_stderr(f"warning: {message}")
    if as_json:
        entries = msgspec.convert(list_models(), list[_ModelJson], from_attributes=True)
        click.echo(json.dumps(msgspec.to_builtins(entries, enc_hook=str), indent=2))
    else:
        click.echo(format_table([(each.name, each.group, each.description, each.figures) for each in list_models()]))
