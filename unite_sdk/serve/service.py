"""The model behind the routes: a bounded queue of work, each piece in a thread, all sharing batches."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, TypeVar

from unite_sdk.runtime.predictor import Predictor
from unite_sdk.serve.gate import busy
from unite_sdk.serve.limits import Limits
from unite_sdk.video.decode import require_within
from unite_sdk.video.identity import Video
from unite_sdk.video.workers import isolated, time_limit

Result = TypeVar("Result")


class Service:
    """Only the event loop touches `pending`."""

    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self.predictor, self.limits = predictor, limits
        self.is_ready, self.pending = False, 0
        self._threads = ThreadPoolExecutor(limits.queue)

    def require_room(self) -> None:
        if not self.is_ready:
            raise busy("The model is warming up.")
        if self.pending >= self.limits.queue:
            raise busy("The queue is full.")

    async def run(self, work: Callable[[], Result]) -> Result:
        self.require_room()
        self.pending += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self.pending -= 1

    async def run_on_upload(self, upload: BinaryIO, work: Callable[[Video], Result]) -> Result:
        """The file gets a name of ours, so nothing that the client wrote is ever a path."""

        def guarded() -> Result:
            with tempfile.TemporaryDirectory(prefix="unite-upload-") as folder, time_limit(self.limits.decode_seconds):
                video = Video(Path(folder) / "upload")
                with video.path.open("wb") as file:
                    shutil.copyfileobj(upload, file)
                isolated(require_within, video, self.limits.megapixels * 1e6, self.limits.video_seconds)
                return work(video)

        return await self.run(guarded)
