"""Prometheus metrics."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unite_sdk.serve.service import Service

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_ROUTES = ("predict", "timeline", "describe", "infer")


def new_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_ModelCollector(service))
    return registry


class CountRequests:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter("unite_requests", "Answers sent", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "unite_request_seconds", "Time to answer", ["route"], registry=registry, buckets=_BUCKETS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, name = time.perf_counter(), scope.get("path", "").rpartition("/")[2]
        route = name if name in _ROUTES else "other"  # a label that clients chose would grow without bound

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, counting)


class _ModelCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        batcher = self._service.predictor.classifier.run
        yield GaugeMetricFamily("unite_pending_requests", "Waiting for the model or using it", self._service.pending)
        yield CounterMetricFamily("unite_batches", "Calls of the back end", batcher.batches)
        yield CounterMetricFamily("unite_views", "Views computed", batcher.views)
        yield CounterMetricFamily("unite_model_seconds", "Time inside the back end", batcher.seconds)
