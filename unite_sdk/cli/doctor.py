from dataclasses import asdict

import typer

from unite_sdk.cli import options
from unite_sdk.cli.output import print_json, print_line, print_table


def doctor(json: options.Json = False) -> None:
    """Say what this machine can run, and what to install."""
    from unite_sdk.runtime.doctor import examine

    report = examine()
    if json:
        print_json(asdict(report))
    else:
        print_line(f"unite-sdk {report.version} on {report.system}")
        print_line(f"NVIDIA driver: {report.driver or 'none'}" + (f", for CUDA {report.cuda}" if report.cuda else ""))
        for gpu in report.gpus:
            print_line(f"{gpu.device}: {gpu.name}, compute capability {gpu.capability}, {gpu.memory_gb:.0f} GB")
        print_line("")
        rows = [(trial.backend, trial.library or "none", trial.device, trial.outcome) for trial in report.trials]
        print_table(["Back end", "Library", "Device", "Result"], rows)
        problems = [f"{trial.backend} on {trial.device}: {trial.problem}" for trial in report.trials if trial.problem]
        for line in problems + report.advice:
            print_line(f"\n{line}")
    raise typer.Exit(0 if report.is_healthy else 1)
