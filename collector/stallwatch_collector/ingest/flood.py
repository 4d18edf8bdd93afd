"""Bounds how many names one node may add to the store."""

from stallwatch_collector.ingest.readings import RefusedWindowError
from stallwatch_collector.summary import WindowSummary
from stallwatch_proto.units import HOUR_MS

NAMES_AN_HOUR = 2000


class FloodGuard:
    """Refuses a node's windows that bring more new workloads and devices than any node can have."""

    def __init__(self) -> None:
        self._hour = 0
        self._seen: dict[tuple[str, str], set[int]] = {}

    def check(self, summary: WindowSummary, now_ms: int) -> None:
        if now_ms // HOUR_MS != self._hour:
            self._hour, self._seen = now_ms // HOUR_MS, {}
        seen = self._seen.setdefault((summary.cluster, summary.node), set())
        names = {hash((each.identity[:3], each.identity.labels)) for each in summary.workloads}
        names.update(hash((each.uuid, each.index, each.model)) for each in summary.devices)
        names.add(hash(summary.boot_id))
        if len(seen) + len(names - seen) > NAMES_AN_HOUR:
            raise RefusedWindowError(
                f"node {summary.node} has named over {NAMES_AN_HOUR} different workloads, label"
                " sets and devices within an hour; leave out labels that differ for every pod"
            )
        seen |= names
