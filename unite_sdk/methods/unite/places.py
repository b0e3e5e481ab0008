"""Where a run's videos are: what the user named, and what it takes over from the run that it starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from unite_sdk.common.files import StrPath
from unite_sdk.datasets.labels import CHOSEN_LIST, RANDOM_LIST, canonical, read_labels, write_labels
from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.start import Start
from unite_sdk.runs import inputs


@dataclass(frozen=True)
class Places:
    source: list[Path]
    target: Path | None
    labels: Path | None
    negatives: Path | None
    eval: Path | None

    @classmethod
    def named(cls, source: StrPath | Sequence[StrPath] | None, *others: StrPath | None) -> "Places":
        sources = [source] if isinstance(source, str | PathLike) else list(source or ())
        if source is not None and not sources:
            raise UsageError("The source is an empty list. Name at least one folder or list file.")
        paths = (Path(place).expanduser() if place else None for place in others)
        return cls([Path(place).expanduser() for place in sources], *paths)

    def completed(self, start: Start | None) -> "Places":
        """An earlier run's negatives and random draw are of its own camera, and so come only with its target."""
        if not start:
            if not (self.source and self.target):
                raise UsageError("Give `--source` and `--target`, or an earlier model with `--from`.")
            return self
        earlier = start.place("target")
        target = self.target or earlier
        if not target and (self.source or not self.labels):
            raise UsageError(f"The videos of {start.model.path} are not here. Name some with `--target`.")
        if not start.run or (target and target.resolve() != earlier):
            return self
        drawn = start.run / RANDOM_LIST
        negatives = self.negatives or start.place("negatives")
        return replace(self, target=target, negatives=negatives, eval=self.eval or (drawn if drawn.exists() else None))

    @property
    def record(self) -> inputs.Places:
        """In a run that has only labelled clips, those are the target."""
        source = self.source[0] if len(self.source) == 1 else self.source
        target = self.target or self.labels
        return {"source": source, "target": target, "labels": self.labels, "negatives": self.negatives}

    def pass_on_lists(self, out: Path) -> None:
        """So that `unite label` on the new run adds to them, and never asks about a clip twice."""
        drawn = self.eval if self.eval and self.eval.name == RANDOM_LIST else None
        for name, place in ((CHOSEN_LIST, self.labels), (RANDOM_LIST, drawn)):
            if place and not (out / name).exists():
                write_labels(out / name, {canonical(video): label for video, label in read_labels(place).items()})


def fitted_to_inputs(config: Config, places: Places, start: Start | None, out: Path, asked_stages: object) -> Config:
    """Without the stages that the inputs cannot serve. Inputs that the settings would leave unused are refused."""
    if start:
        start.require_fit(config)
        if out.resolve() in (start.run, start.model.path.resolve()):
            raise UsageError(f"{out} holds the model to start from, which stays as it is. Name a new `--out`.")
    if not places.source:
        possible = ("selftrain",) if places.target else ()
        if asked_stages and config.stages != possible:
            raise UsageError("With no `--source` the only stage is selftrain, and that needs a `--target`.")
        config = config.model_copy(update={"stages": tuple(stage for stage in config.stages if stage in possible)})
    if not config.student.trend and "selftrain" not in config.stages and not start:
        if not config.stages:
            raise UsageError("`--quick` fits a head on the frames' trend, which these settings turn off.")
        if places.labels:
            raise UsageError("With these settings only the selftrain stage uses `--labels`. Add it to `--stages`.")
    if places.negatives and not config.takes_negatives:
        raise UsageError(
            "`--negatives` needs the settings student.trend, none_of_these and footage.cut. "
            "Turn those on, or give the negatives to `unite calibrate` afterwards."
        )
    return config
