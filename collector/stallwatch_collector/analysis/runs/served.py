"""Adds up what the inference servers of one command served."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from stallwatch_collector.analysis.serving.latencies import usual_percentiles
from stallwatch_collector.model.answers.run import Served, ServedLatency
from stallwatch_collector.model.serving import Bucket, Server
from stallwatch_proto.serving.engines import LATENCIES


class ServedAccount:
    def __init__(self) -> None:
        self._engines: set[str] = set()
        self._models: set[str] = set()
        self._counts: dict[str, float] = {}
        self._events: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._buckets: defaultdict[str, defaultdict[tuple[float, float], float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._loaded: list[tuple[float, float]] = []
        """When its load began and ended, each with the joules drawn by then."""
        self._before = (0.0, 0.0)
        self._unread = ""
        self._ended_busy = False

    def add(self, servers: Sequence[Server], end_seconds: float, joules: float) -> None:
        now, read = (end_seconds, joules), [server for server in servers if server.is_read]
        if servers:
            self._unread = next((f"{s.engine}: {s.unread}" for s in servers if s.unread), "")
        if read:
            self._ended_busy = any(each.signals.get("requests_running") for each in read)
        if any(each.made_progress or each.signals.get("requests_running") for each in read):
            self._loaded = [*(self._loaded[:1] or [self._before]), now]
        self._before = now
        for server in read:
            self._count(server)

    def served(self, *, metered: bool) -> Served | None:
        if not self._loaded:
            return None
        (start, joules_before), (end, joules) = self._loaded
        figures = {
            "engine": ", ".join(sorted(self._engines)),
            "model": ", ".join(sorted(self._models - {""})) or None,
            "seconds": end - start,
            "energy_joules": joules - joules_before if metered else None,
        }
        latencies = {name: self._latency(name) for name in LATENCIES}
        return Served.model_validate(figures | self._counts | latencies)

    def notes(self) -> list[str]:
        if not self._engines and self._unread:
            return [f"Its server could not be read, so no tokens are counted. {self._unread}."]
        if self._ended_busy:
            return [
                "Its server still had requests when it was last read, so its last tokens may be "
                "missing. Let it rest for two seconds before it is stopped."
            ]
        return []

    def _count(self, server: Server) -> None:
        self._engines.add(server.engine)
        self._models.add(server.model)
        for name in server.signals.keys() & {"requests", "prompt_tokens", "generated_tokens"}:
            self._counts[name] = self._counts.get(name, 0) + server.signals[name]
        for name, histogram in server.latencies.items():
            self._events[name] += round(histogram.events)
            self._seconds[name] += histogram.seconds or 0
            for lower, upper, events in histogram.buckets:
                self._buckets[name][lower, upper] += events

    def _latency(self, name: str) -> ServedLatency | None:
        if not (events := self._events[name]):
            return None
        buckets = [Bucket(*edges, count) for edges, count in self._buckets[name].items()]
        p50, p95, p99 = usual_percentiles(buckets)
        return ServedLatency(
            events=events,
            mean_seconds=self._seconds[name] / events,
            p50_seconds=p50,
            p95_seconds=p95,
            p99_seconds=p99,
        )
