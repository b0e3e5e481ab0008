"""Open and close the outlets that were asked for. Each client is imported only when it is needed."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from unite_sdk.runtime.alerts.recorder import Recorder
from unite_sdk.runtime.alerts.settings import OutletSettings
from unite_sdk.runtime.alerts.snapshots import Snapshots
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.status import Status
from unite_sdk.video.streams import Source

if TYPE_CHECKING:
    from unite_sdk.runtime.alerts.courier import Courier
    from unite_sdk.runtime.alerts.receivers import Receiver

_PATIENCE_SECONDS = 3


class Outlets:
    def __init__(
        self, settings: OutletSettings, statuses: Sequence[Status], model: str, classes: Sequence[str], window: float
    ) -> None:
        self._couriers: list[Courier] = []
        self._snapshots: Snapshots | None = None
        self._recorders: WeakSet[Recorder] = WeakSet()
        self._window = window
        self.metrics_url: str | None = None
        receivers = _receivers(settings)
        with ExitStack() as stack:
            if settings.snapshots:
                self._snapshots = Snapshots(Path(settings.snapshots).expanduser(), settings.snapshots_mb)
                stack.callback(self._snapshots.close)
                stack.callback(self._flush_recorders)
            if settings.metrics_port is not None:
                from unite_sdk.runtime.alerts.metrics import Readings
                from unite_sdk.runtime.alerts.monitor import Monitor

                readings = Readings(statuses, self._couriers, self._snapshots, model, classes, window)
                monitor = Monitor(readings, settings.metrics_host, settings.metrics_port, settings.api_key)
                stack.callback(monitor.close)
                self.metrics_url = monitor.url
            if receivers:
                from unite_sdk.runtime.alerts import courier

                stack.callback(self._finish_deliveries)
                self._couriers += map(courier.Courier, receivers)
            self.close = stack.pop_all().close

    def recorder(self, source: Source, delay: float) -> Recorder | None:
        if not self._snapshots:
            return None
        recorder = Recorder(self._snapshots, source, self._window, delay)
        self._recorders.add(recorder)
        return recorder

    def send(self, segment: Segment) -> None:
        for courier in self._couriers:
            courier.add(json.dumps({"kind": segment.kind, "id": segment.id} | segment.to_dict()))

    def _flush_recorders(self) -> None:
        for recorder in list(self._recorders):
            recorder.flush()

    def _finish_deliveries(self) -> None:
        for courier in self._couriers:
            courier.finish()
        for courier in self._couriers:
            courier.join(_PATIENCE_SECONDS)


def _receivers(settings: OutletSettings) -> list["Receiver"]:
    ca_file = Path(settings.ca_file).expanduser() if settings.ca_file else None
    receivers: list[Receiver] = []
    if settings.webhook:
        from unite_sdk.runtime.alerts.webhook import Webhook

        receivers.append(Webhook(settings.webhook, ca_file))
    if settings.mqtt:
        from unite_sdk.runtime.alerts.mqtt import Mqtt

        receivers.append(Mqtt(settings.mqtt, ca_file))
    return receivers
