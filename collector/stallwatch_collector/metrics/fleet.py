"""Turns the fleet's present state into Prometheus's text.

The client library builds an object for each series and escapes each label of each. That was most
of a large scrape, so here each node's, GPU's and holder's labels are written once and reused.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

from stallwatch_collector.metrics import families as f
from stallwatch_collector.model import ids
from stallwatch_collector.model.answers.fleet import Fleet, FleetSignals, Holder, Share
from stallwatch_collector.model.stored_windows import NodeRecord
from stallwatch_collector.model.vocabulary import CATEGORY_CODES, CONFIDENCE_CODES, Category
from stallwatch_proto.text import printable
from stallwatch_proto.wire import MAX_NAME_LENGTH

_CATEGORY_CODES = {each.value: CATEGORY_CODES[each] for each in Category}
_SIGNALS = {
    family: name for name, family in (f.HOST_SIGNAL | f.GPU_SIGNAL | f.WORKLOAD_SIGNAL).items()
}


def _quoted(text: str) -> str:
    return printable(text).replace("\\", r"\\").replace('"', r"\"")


def _labels(names: Iterable[str], values: Iterable[object]) -> str:
    """With a leading comma, so that they can be joined."""
    return "".join([f',{n}="{_quoted(str(v))}"' for n, v in zip(names, values, strict=True)])


class FleetSnapshot:
    def __init__(
        self, fleet: Fleet, gpu_seconds: dict[tuple[str, ...], float], now_ms: int
    ) -> None:
        self._series: dict[f.Family, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._labels = cache(_labels)
        self._readings = fleet.readings
        self._places: dict[int, tuple[NodeRecord, str]] = {}
        for cluster in [labels[0] for labels in gpu_seconds] + [it.cluster for it in fleet.nodes]:
            self._series[f.SNAPSHOT_TIME][self._labels(("cluster",), (cluster,))] = now_ms / 1000
        for labels, seconds in gpu_seconds.items():
            self._series[f.GPU_TIME][_labels(f.GPU_TIME.labels, labels)] = seconds
        for node in fleet.nodes:
            self._add_node(node, fleet.host_categories)
        self._add_shares(fleet.shares)
        for straggler in fleet.stragglers:
            self._series[f.STRAGGLER][_labels(f.STRAGGLER.labels, straggler)] = 1

    def _add_node(self, node: NodeRecord, categories: dict[int, str]) -> None:
        series, health, labels = self._series, node.health, self._labels
        place = _labels(f.NODE, (node.cluster, node.node))
        series[f.NODES][labels(f.NODES.labels, (node.cluster, node.origin, node.state))] += 1
        series[f.NODE_LAST_SEEN][place] = node.last_seen_ms / 1000
        info = node.origin, node.state, health.agent_version[:64]
        series[f.NODE_INFO][place + labels(f.NODE_INFO.labels[2:], info)] = 1
        if node.newest is None or (window_id := node.newest.id) not in categories:
            return
        self._places[window_id] = node, place
        series[f.HOST_VERDICT][place] = _CATEGORY_CODES[categories[window_id]]
        series[f.NODE_CONFLICT][place] = int(node.name_conflict)
        series[f.SPOOL_BYTES][place] = health.spool_bytes
        series[f.DROPPED_WINDOWS][place] = health.dropped_windows
        series[f.REFUSED_WINDOWS][place] = health.refused_windows
        series[f.REJECTED_READINGS][place] = health.rejected_readings
        sources, names = series[f.SOURCE_HEALTH], f.SOURCE_HEALTH.labels[2:]
        for source in health.sources:
            its = source.name[:MAX_NAME_LENGTH], source.state[:MAX_NAME_LENGTH]
            sources[place + labels(names, its)] = int(its[1] in ("ok", "absent"))

    def _add_shares(self, shares: list[Share]) -> None:
        labels, series = self._labels, self._series
        verdicts, confidences, infos, busy, findings, gpus, held = (
            series[family]
            for family in (
                *(f.GPU_VERDICT, f.GPU_CONFIDENCE, f.GPU_INFO, f.GPU_BUSY, f.GPU_FINDING),
                *(f.GPUS, f.ALLOCATION_SHARE),
            )
        )
        for it in shares:
            node, place = self._places[it.window_id]
            gpu = f'{place},gpu="{it.gpu_index}"'
            verdicts[gpu] = _CATEGORY_CODES[it.card_category]
            confidences[gpu] = CONFIDENCE_CODES[it.card_confidence]
            uuid = _quoted(ids.gpu_name(it.uuid, node.cluster, node.node, it.gpu_index))
            infos[f'{gpu},uuid="{uuid}"{labels(("gpu_model", "state"), (it.model, it.state))}'] = 1
            if it.card_busy is not None:
                busy[gpu] = it.card_busy
            for finding in it.findings:
                findings[gpu + labels(("finding",), (finding,))] = 1
            owner = it.holder[1] if it.holder else ""
            gpus[labels(f.GPUS.labels, (node.cluster, it.model, owner, it.category))] += it.share
            if it.holder:
                held[f'{gpu}{labels(f.HOLDER, it.holder)},category="{it.category}"'] += it.share

    def text(
        self, max_series: int, read_signals: Callable[[Collection[str]], FleetSignals]
    ) -> tuple[bytes, int]:
        """The families that fit under the cap, and how many series did not.

        A family goes whole or not at all, since a sum over half of one would be silently wrong.
        """
        kept, room, dropped = [], max_series, 0
        for family in f.BY_IMPORTANCE:
            count = (
                self._readings[_SIGNALS[family]]
                if family in _SIGNALS
                else len(self._series[family])
            )
            if count > room:
                dropped += count
            elif count:
                room -= count
                kept.append(family)
        readings = read_signals({_SIGNALS[family] for family in kept if family in _SIGNALS})
        lines = []
        for family in kept:
            series = self._series[family]
            for window_id, of, value in readings.get(_SIGNALS.get(family, ""), ()):
                series[self._places[window_id][1] + self._within_node(of)] = value
            name, text = family.name, family.help.replace("\\", r"\\").replace("\n", r"\n")
            lines.append(f"# HELP {name} {text}\n# TYPE {name} gauge\n")
            lines += [f"{name}{{{labels[1:]}}} {round(v, 6)}\n" for labels, v in series.items()]
        return "".join(lines).encode(), dropped

    def _within_node(self, of: int | Holder | None) -> str:
        if isinstance(of, int):
            return f',gpu="{of}"'
        return self._labels(f.HOLDER, of) if of else ""
