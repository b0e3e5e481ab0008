from typing import Annotated

from typer import Option

from unite_sdk.cli.output import print_line


def cache(clear: Annotated[bool, Option("--clear", help="Delete the cached frames.")] = False) -> None:
    """Show or clear the frame cache."""
    from unite_sdk.common.files import cache_folder
    from unite_sdk.data.entries import cache_entries

    entries = cache_entries()
    if clear:
        for path in entries:
            path.unlink(missing_ok=True)
    size = sum(stat.st_size for stat in entries.values())
    print_line(f"{cache_folder()}: {'cleared ' if clear else ''}{len(entries)} videos, {size / 1e9:.2f} GB")
