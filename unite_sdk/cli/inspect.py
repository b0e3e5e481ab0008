from dataclasses import asdict

from typer import Exit

from unite_sdk.cli import options, repeats
from unite_sdk.cli.output import print_json, print_line, print_table


def inspect(
    sources: repeats.Sources,
    target: options.Target,
    classes: options.Classes = None,
    preset: options.Preset = "auto",
    assignments: options.Assignments = None,
    json: options.Json = False,
) -> None:
    """Check the videos, and show how the two domains differ."""
    from unite_sdk.common.progress import duration
    from unite_sdk.methods.unite import inspection
    from unite_sdk.runs.overrides import parse_assignments

    found = inspection.inspect(
        sources, target, classes=classes, preset=preset, settings=parse_assignments(assignments or [])
    )
    if json:
        print_json(asdict(found))
    else:
        print_table(["Class", "Source videos"], found.classes.items())
        columns = [
            {"videos": domain.videos, "commonest sizes": ", ".join(list(domain.sizes)[:3])}
            | {name: f"{seconds:.1f} s" for name, seconds in domain.seconds.items()}
            | {f"{name} (0-255)": f"{level:.1f}" for name, level in domain.look.items()}
            | {"actors' size": f"{domain.actor_size:.0%}" if domain.actor_size else ""}
            for domain in (found.source, found.target)
        ]
        print_line("")
        print_table(
            ["", "Source", "Target"],
            [(row, *(cells.get(row, "") for cells in columns)) for row in max(columns, key=len)],
        )
        time = f", and takes about {duration(found.estimated_seconds)} here" if found.estimated_seconds else ""
        lines = ["", *(f"Unreadable: {path}: {reason}" for path, reason in found.unreadable.items())]
        lines += [f"Identical: {', '.join(group)}" for group in found.duplicates]
        lines += found.notes
        lines += [f"Cannot adapt: {problem}" for problem in found.problems]
        lines += [f"The {found.preset} preset caches {found.cache_bytes / 1e9:.2f} GB of frames{time}."]
        print_line("\n".join(lines))
    if found.unreadable:
        raise Exit(1)
