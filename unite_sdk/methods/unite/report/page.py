"""Fill the report's template."""

import re
from typing import Any

import jinja2

from unite_sdk.common.progress import printable

_COMMAND = re.compile(r"`((?:unite |--)[^`]*)`")


def render(**content: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelt_out,
    )
    templates.filters["around_commands"] = _COMMAND.split
    return templates.get_template("report.html").render(content)


def _spelt_out(value: object) -> object:
    """A control character in a name could otherwise turn the rest of its line around."""
    return printable(value) if type(value) is str else value
