"""The back ends, and which one to use."""

from collections.abc import Iterator
from typing import NamedTuple

from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime.backends.base import Backend, Probabilities, Provider, device_kind
from unite_sdk.runtime.backends.providers import PROVIDERS
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.devices import choose_device
from unite_sdk.runtime.manifest import PRECISIONS, WEIGHTS, ModelFolder, graph_name

__all__ = ["Backend", "Plan", "Probabilities", "open_backend", "plans"]

_FASTEST_ON_A_CPU = ("int8", "bf16", "fp32")


class Plan(NamedTuple):
    """One way to run a model."""

    provider: Provider
    device: str
    precision: str

    @property
    def file(self) -> str:
        return graph_name(self.precision) if self.provider.runs_graphs else WEIGHTS

    def open(self, model: ModelFolder) -> Backend:
        return self.provider.open(model, self.device, self.precision)


def open_backend(model: ModelFolder, name: str = "auto", device: str = "auto", precision: str = "auto") -> Backend:
    """`auto` takes the fastest that works. Only an `auto` device falls back to the CPU, and it says so."""
    *preferred, last = plans(model, name, device, precision)
    for plan in preferred:
        if plan.device == "cpu":  # a failure there is the model's, which no other back end would cure
            return plan.open(model)
        try:
            return plan.open(model)
        except UniteError as error:
            say(f"Not using {plan.provider.name} on {plan.device}: {error}")
    return last.open(model)


def plans(model: ModelFolder, name: str = "auto", device: str = "auto", precision: str = "auto") -> list[Plan]:
    """The ways to run the model as asked, fastest first. If there is none, the error says what is missing."""
    if name not in {"auto", *PROVIDERS}:
        raise UsageError(f"Unknown back end {name!r}. Use auto, {', '.join(PROVIDERS)}.")
    if precision not in {"auto", *PRECISIONS}:
        raise UsageError(f"Unknown precision {precision!r}. Use auto, {', '.join(PRECISIONS)}.")
    if precision not in {"auto", *model.manifest.precisions}:
        raise UsageError(f"This model runs in {', '.join(model.manifest.precisions)} only.")
    providers = list(PROVIDERS.values()) if name == "auto" else [PROVIDERS[name]]
    devices = _devices(device)
    supported = [plan for each in devices for plan in _supported(model, providers, each, precision)]
    if not supported:
        raise UniteError(_unsupported(providers, devices[0], model.manifest.only_precision or precision))
    present = [plan for plan in supported if model.has(plan.file)]
    if not present:
        raise UniteError(model.lacks(supported[0].file))
    installed = [plan for plan in present if plan.provider.is_installed]
    if not installed:
        raise UniteError(present[0].provider.not_installed)
    return installed


def _devices(asked: str) -> list[str]:
    others = {kind for provider in PROVIDERS.values() for kind in provider.devices} - {"cuda"}
    chosen = asked if asked in others else choose_device(asked)
    return [chosen, "cpu"] if asked == "auto" and chosen != "cpu" else [chosen]


def _supported(model: ModelFolder, providers: list[Provider], device: str, asked: str) -> Iterator[Plan]:
    kind = device_kind(device)
    for precision in _trusted_precisions(model, device) if asked == "auto" else [asked]:
        able = [provider for provider in providers if precision in provider.precisions(device)]
        if asked == "auto" and kind == "cpu" and precision != "fp32":  # it is the graphs that were checked
            able = [provider for provider in able if provider.runs_graphs]
        for provider in sorted(able, key=lambda provider: precision in provider.devices[kind].slow):
            yield Plan(provider, device, precision)


def _trusted_precisions(model: ModelFolder, device: str) -> list[str]:
    """Fastest first: those in which this model passed its check, and that the device has units for."""
    manifest = model.manifest
    if manifest.only_precision:
        return [manifest.only_precision]
    if device != "cpu":
        return ["fp16" if model.has(graph_name("fp16")) else "fp32"]
    trusted = native_precisions() & {"fp32", *manifest.matches_fp32}
    return [precision for precision in _FASTEST_ON_A_CPU if precision in trusted]


def _unsupported(providers: list[Provider], device: str, precision: str) -> str:
    offers = [f"{each.name} runs {', '.join(each.precisions(device))}" for each in providers if each.precisions(device)]
    if not offers:
        (provider,) = providers
        return f"The {provider.name} back end does not run on {device}. It needs {' or '.join(provider.devices)}."
    return f"{precision} does not run on this {device} with that back end. Here, {'; '.join(offers)}."
