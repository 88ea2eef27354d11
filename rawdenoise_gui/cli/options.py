"""Options that several commands take."""

import math
from collections.abc import Callable
from typing import Any

import click

from rawdenoise_gui.settings import DEVICES, Settings


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # nan passes every range check
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def combine_options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one decorator that adds the options of `decorators`, in that order in the help."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


MINUTES = FiniteRange(min=0, min_open=True)
device_option = click.option("--device", type=click.Choice(DEVICES), default=Settings.device, show_default=True)
