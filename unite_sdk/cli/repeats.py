"""Options that may be given several times. Typer would keep only the last value, without a word."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from unite_sdk.errors import UsageError

_SOURCE = Option("--source", help="Labelled videos: a folder of class folders, or a list file. Repeatable.")
Sources = Annotated[list[Path], _SOURCE]
OptionalSources = Annotated[list[Path] | None, _SOURCE]

_ONE_PLACE = "Put the videos in one folder tree or one list file."
_ONE_FILE = "Join the files into one."
_ONE_VALUE = "Separate the names with commas."
# The options whose values a user would expect to add up. A later `--device` or `--seed` simply wins.
_REMEDIES = (
    dict.fromkeys(["--source", "--target", "--eval", "--videos", "--negatives"], _ONE_PLACE)
    | dict.fromkeys(["--classes", "--config", "--boxes", "--hands", "--submit", "--labels"], _ONE_FILE)
    | dict.fromkeys(["--stages", "--steps"], _ONE_VALUE)
    | {"--frames": "Link the folders into one.", "--background": "Merge those classes into one."}
    | dict.fromkeys(["--site", "--ca-file"], _ONE_FILE)
    | dict.fromkeys(["--webhook", "--mqtt"], "Have that receiver pass the alerts on.")
)


class Verb(TyperCommand):
    """Refuses to drop a value of an option that takes only one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            flag = option.opts[0]
            if flag in _REMEDIES and not option.multiple and given.count(option) > 1:
                raise UsageError(f"`{flag}` can be given only once. {_REMEDIES[flag]}")
        return super().parse_args(ctx, args)
