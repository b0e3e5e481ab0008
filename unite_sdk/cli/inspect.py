from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from typer import Exit

from unite_sdk.cli import options, repeats
from unite_sdk.cli.output import print_json, print_line, print_table

if TYPE_CHECKING:
    from unite_sdk.methods.unite.inspection import DomainSummary, Inspection

_TITLES = {
    "videos": "videos",
    "size": "commonest size",
    "length": "median length",
    "lengths": "all lengths",
    "actor_size": "actors' size",
}


def inspect(
    sources: repeats.Sources,
    target: options.Target,
    classes: options.Classes = None,
    preset: options.Preset = "auto",
    assignments: options.Assignments = None,
    json: options.Json = False,
) -> None:
    """Check the videos, and show how the two cameras differ."""
    from unite_sdk.methods.unite import inspection
    from unite_sdk.runs.overrides import parse_assignments

    found = inspection.inspect(
        sources, target, classes=classes, preset=preset, settings=parse_assignments(assignments or [])
    )
    if json:
        print_json(asdict(found))
    else:
        print_table(["Class", "Source videos"], found.classes.items())
        print_line("")
        print_table(["", "Source", "Target", "Does it matter?"], _comparison(found))
        print_line("\n".join(["", *_findings(found)]))
    if found.unreadable:
        raise Exit(1)


def _comparison(found: "Inspection") -> Iterator[tuple[str, ...]]:
    source, target = _cells(found.source), _cells(found.target)
    for name in source | target:
        difference = found.differences.get(name)
        matters = f"{'yes' if difference.matters else 'no'}: {difference.reason}" if difference else ""
        title = _TITLES.get(name, f"{name} (0-255)")
        yield title, source.get(name, ""), target.get(name, ""), matters


def _cells(domain: "DomainSummary") -> dict[str, str]:
    cells = {"videos": str(domain.videos), "size": next(iter(domain.sizes), "")}
    if seconds := domain.seconds:
        cells["length"] = f"{seconds['median']:.1f} s"
        cells["lengths"] = f"{seconds['shortest']:.1f}-{seconds['longest']:.1f} s"
    cells |= {name: f"{level:.1f}" for name, level in domain.look.items()}
    return cells | {"actor_size": f"{domain.actor_size:.0%}" if domain.actor_size else ""}


def _findings(found: "Inspection") -> Iterator[str]:
    from unite_sdk.common.progress import duration

    yield found.verdict
    yield from found.notes
    yield from (f"Unreadable: {path}: {reason}" for path, reason in found.unreadable.items())
    yield from (f"Identical: {', '.join(group)}" for group in found.duplicates)
    for place, count in Counter(found.repeated.values()).items():
        first = next(path for path in found.repeated if found.repeated[path] == place)
        yield f"Named {place}: {first}" + (f" and {count - 1} more (`--json` lists them)" if count > 1 else "")
    yield from (f"Cannot adapt: {problem}" for problem in found.problems)
    size = f"{found.cache_bytes / 1e9:.1f} GB" if found.cache_bytes > 1e9 else f"{found.cache_bytes / 1e6:.0f} MB"
    time = f", and takes about {duration(found.estimated_seconds)} here" if found.estimated_seconds else ""
    yield f"The {found.preset} preset caches {size} of frames{time}."
    if found.uncached:
        yield f"{found.uncached} videos do not fit, so training will be slower. Free disk, or raise `cache.budget_gb`."
