"""`unite label` from end to end."""

import shlex
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_key
from unite_sdk.datasets.labels import CHOSEN_LIST, RANDOM_LIST, is_none, sharing_footage, write_labels
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.methods.finish import verdict
from unite_sdk.methods.unite.labelling import picking
from unite_sdk.methods.unite.labelling.survey import Survey
from unite_sdk.methods.unite.start import Start
from unite_sdk.runtime.access import address_of, listen
from unite_sdk.serve.answers import Answers
from unite_sdk.serve.hosting import Server
from unite_sdk.serve.labelling import create_app
from unite_sdk.training.device import torch_device
from unite_sdk.video.identity import Video


class Labeller:
    """Picks `n` clips of `videos`, by default of the run's target. The arguments are those of `unite label`."""

    def __init__(
        self, model: StrPath, videos: StrPath | None = None, *, n: int = 20, random: bool = False, device: str = "auto"
    ) -> None:
        if n < 1:
            raise UsageError("`-n` must be at least 1.")
        self._start = Start(model)
        self._videos = Path(videos).expanduser() if videos else None
        self._count = n
        self._is_random = random
        self._device = torch_device(device)
        folder = self._start.model.path.resolve()
        self._home = self._start.run or folder.with_name(f"{folder.name}-labels")  # a model/ names no footage
        self.path = self._home / (RANDOM_LIST if random else CHOSEN_LIST)
        """Where the page keeps the answers."""

    def pick(self) -> list[Video]:
        """The most useful first. A clip that either list holds, or that was skipped, is not asked about again."""
        survey = self._survey
        rounds = [Answers(self._home / name) for name in (CHOSEN_LIST, RANDOM_LIST)]
        seen = {clip for answers in rounds for clip in [*answers.labels(), *answers.skipped]}
        taken = set(sharing_footage(survey.clips, seen))
        is_free = np.array([clip not in taken for clip in survey.clips])
        if not is_free.any():
            raise UniteError("Every clip has been labelled or skipped. Name other videos after the model.")
        lots = picking.lots(survey.clips)
        if self._is_random:
            picks = picking.at_random(lots, is_free, self._count)
            trained_on = set(sharing_footage(survey.clips, rounds[0].labels()))
            if missed := sum(clip in trained_on for clip in np.array(survey.clips)[lots < lots[picks].max()]):
                say(f"The draw passes over {missed} clips of {CHOSEN_LIST}, which were hard ones, and so may flatter.")
        else:
            _, cameras = np.unique([str(clip.path.parent) for clip in survey.clips], return_inverse=True)
            picks = picking.most_helpful(survey.probabilities, survey.rows, cameras, lots, is_free, self._count)
        return [survey.clips[index] for index in picks]

    def write_csv(self, path: StrPath) -> None:
        """The picks, with an empty `label` column for another tool to fill."""
        write_labels(Path(path).expanduser(), dict.fromkeys(self.pick(), ""))

    def serve(self, host: str = "127.0.0.1", port: int = 0, api_key: str | None = None) -> None:
        """Show the page until Ctrl-C. An unfinished round resumes."""
        self._home.mkdir(exist_ok=True)
        try:
            lock = FileLock(self._home / ".unite-label-lock", timeout=0).acquire()
        except Timeout:
            raise UniteError(f"Another `unite label` is using {self._home}. Stop that one first.") from None
        with lock, listen(host, port, api_key, "--port") as listener:
            answers = Answers(self.path)
            request = repr((self._videos and str(self._videos.resolve()), self._count))
            if not answers.is_unfinished(request):
                answers.begin(request, self.pick())
            address = address_of(host, listener)
            say(f"Label {len(answers.clips)} clips at {address} and then press Ctrl-C. Answers go to {self.path}.")
            if sys.stderr.isatty():
                _open_in_browser(address)
            with suppress(KeyboardInterrupt):
                Server(create_app(answers, self._start.manifest.classes, api_key)).run_on(listener)

    def summary(self) -> str:
        """What the answers so far come to, and what to run next."""
        labels = Answers(self.path).labels()
        if not labels:
            return "No clip has been labelled."
        model, listed = (shlex.quote(str(path)) for path in (self._start.run or self._start.model.path, self.path))
        held = f"{self.path} holds {len(labels)} labels."
        if not self._is_random:
            target = f" --target {shlex.quote(str(self._videos))}" if self._videos and not self._start.run else ""
            return f"{held} Next:\nunite adapt --from {model} --labels {listed}{target} --quick --out NEW_RUN"
        survey = self._survey
        manifest = self._start.manifest
        hits = []
        for clip, predicted in zip(survey.clips, survey.probabilities.argmax(axis=1), strict=True):
            label = labels.get(clip)
            if label and is_none(label, manifest.classes):
                label = manifest.background
            if label:
                hits.append(class_key(manifest.classes[predicted]) == class_key(label))
        figure = f" {verdict({'adapted': 100 * sum(hits) / len(hits)}, len(hits))}" if hits else ""
        return f"{held}{figure} To compare a later model:\nunite evaluate NEW_RUN {listed} --against {model}"

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(self._start, self._videos, self._device)


def _open_in_browser(address: str) -> None:
    """Not in one that would take over the terminal, and with it this process."""
    with suppress(webbrowser.Error):
        if type(browser := webbrowser.get()) is not webbrowser.GenericBrowser:
            threading.Thread(target=browser.open, args=(address,), daemon=True).start()
