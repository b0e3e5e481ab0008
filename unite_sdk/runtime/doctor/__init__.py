"""What this machine can run, and what to install."""

import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from unite_sdk import __version__
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.providers import PROVIDERS
from unite_sdk.runtime.doctor.trials import Trial, try_backend
from unite_sdk.runtime.driver import Gpu, count_gpus, cuda_version, start_up_fault

# What the wheels on PyPI are built for.
_CUDA = 13, 0
_CAPABILITY = 7, 5
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_INTEL, _NVIDIA = "0x8086", "0x10de"
_DISPLAY_CLASS = "0x03"


@dataclass(frozen=True)
class GpuFacts:
    device: str
    name: str
    capability: str
    memory_gb: float


@dataclass(frozen=True)
class Report:
    version: str
    system: str
    driver: str | None
    cuda: str | None
    gpus: list[GpuFacts]
    trials: list[Trial]
    advice: list[str]
    is_healthy: bool
    """Whether some back end runs: on the NVIDIA GPU, if there is one."""


def examine() -> Report:
    fault = start_up_fault()
    gpus = {}
    facts = []
    for device in (f"cuda:{index}" for index in range(count_gpus())):
        try:
            gpus[device] = gpu = Gpu(device)
            facts.append(GpuFacts(device, gpu.name, _dotted(gpu.capability), round(gpu.memory()[1] / 1e9, 1)))
        except UniteError as error:
            fault = f"{device}: {error}"
    best = next(iter(gpus), "cpu")
    trials = _trials([best, "cpu", "igpu"] if _INTEL in _gpu_vendors() else [best, "cpu"])
    advice = [fault] if fault else []
    if gpus and any(trial.problem and trial.library for trial in trials if trial.device == best):
        advice += _too_old(gpus[best])
    cuda = cuda_version()
    if not cuda and _NVIDIA in _gpu_vendors():
        advice.append("There is an NVIDIA GPU, but no driver. Install 580 or later, or give a container `--gpus all`.")
    return Report(
        version=__version__,
        system=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        driver=_driver_version() if cuda else None,
        cuda=_dotted(cuda) if cuda else None,
        gpus=facts,
        trials=trials,
        advice=advice,
        is_healthy=not fault and any(trial.precision for trial in trials if trial.device == best),
    )


def _trials(devices: list[str]) -> list[Trial]:
    """A back end that has no device here is still listed, for its version."""
    packages = metadata.packages_distributions()
    with ThreadPoolExecutor(len(PROVIDERS) * len(devices)) as pool:
        futures = []
        for provider in PROVIDERS.values():
            names = sorted({name for library in provider.libraries for name in packages.get(library, [])})
            library = ", ".join(f"{name} {metadata.version(name)}" for name in names) or None
            usable = [device for device in dict.fromkeys(devices) if provider.precisions(device)]
            futures += [pool.submit(try_backend, provider, library, device) for device in usable]
            if not usable:
                futures.append(pool.submit(Trial, provider.name, library, next(iter(provider.devices))))
        return [future.result() for future in futures]


def _too_old(gpu: Gpu) -> list[str]:
    if gpu.is_integrated:  # JetPack brings its own libraries
        return []
    advice = []
    if (cuda_version() or _CUDA) < _CUDA:
        advice.append("The libraries on PyPI need CUDA 13. Install driver 580 or later, or their builds for CUDA 12.")
    if gpu.capability < _CAPABILITY:
        advice.append(f"CUDA 13 and TensorRT need compute capability {_dotted(_CAPABILITY)}, which {gpu.name} lacks.")
    return advice


def _driver_version() -> str:
    if shutil.which("nvidia-smi"):
        with suppress(subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
            return subprocess.check_output(query, text=True, timeout=5).partition("\n")[0]
    return "of unknown version"


def _gpu_vendors() -> set[str]:
    """Only Linux is asked."""
    displays = [path for path in _PCI_DEVICES.glob("*/class") if path.read_text().startswith(_DISPLAY_CLASS)]
    return {path.with_name("vendor").read_text().strip() for path in displays}


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
