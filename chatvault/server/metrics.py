"""Prometheus metrics. Every label value comes from the code, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response

from chatvault.server.visits import Visit

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("chatvault_requests", "HTTP requests", ["route", "status"], registry=registry)
        self._refusals = Counter("chatvault_refusals", "Requests turned away", ["reason"], registry=registry)
        self._calls = Counter("chatvault_tool_calls", "Tool calls", ["tool", "outcome"], registry=registry)
        self._seconds = Histogram(
            "chatvault_tool_seconds", "Time of a call, waiting included", ["tool"], buckets=_BUCKETS, registry=registry
        )
        self.open_requests = Gauge("chatvault_open_requests", "Requests being answered", registry=registry)
        self.deputies = Gauge("chatvault_deputies", "Further processes that answer searches", registry=registry)
        self.open_streams = Gauge("chatvault_open_streams", "SSE sessions", registry=registry)
        self.dropped_lines = Gauge("chatvault_dropped_log_lines", "Log lines that found no room", registry=registry)

    def count(self, visit: Visit, seconds: float) -> None:
        self._requests.labels(visit.route, visit.status).inc()
        if visit.refusal:
            self._refusals.labels(visit.refusal).inc()
        if visit.tool:
            self._calls.labels(visit.tool, visit.outcome).inc()
            self._seconds.labels(visit.tool).observe(seconds)

    async def page(self, _request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
