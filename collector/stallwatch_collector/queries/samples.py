"""Which samples were the windows judged from?"""

from stallwatch_collector.model import ids
from stallwatch_collector.model.answers.windows import (
    GpuSamples,
    Page,
    SampleItem,
    SignalSeries,
    SliceSamples,
    WorkloadSamples,
)
from stallwatch_collector.queries.question import Question
from stallwatch_collector.queries.window_items import tidy
from stallwatch_collector.queries.windows import cursor_at, parse_cursor
from stallwatch_collector.store.read.windows import read_samples
from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.columns import unpack_series
from stallwatch_proto.units import HOUR_MS, format_time
from stallwatch_proto.wire import MAX_WINDOW_BYTES

_MOST_BYTES = 4 * 2**20  # Of messages in one page, which then ends early.


def samples(question: Question, limit: int, cursor: str | None) -> Page[SampleItem]:
    selection = question.by_default_the_last(HOUR_MS).selection
    start_ms, window_id, _ = parse_cursor(cursor, 3)
    after = (start_ms, window_id) if cursor else None
    enough = _MOST_BYTES + MAX_WINDOW_BYTES + 1  # One is then left to show that more follow.
    found = read_samples(
        question.database, selection, limit=limit + 1, after=after, enough_bytes=enough
    )
    items, size = [], 0
    for _, window in found[:limit]:
        items.append(_item(window, selection.gpu))
        size += window.ByteSize()
        if size > _MOST_BYTES:
            break
    more = len(found) > len(items)
    return Page(items=items, next=cursor_at(*found[len(items) - 1][0], 0) if more else None)


def _series(columns: pb.Columns) -> SignalSeries:
    return {
        name: [None if value is None else tidy(value) for value in values]
        for name, values in unpack_series(columns).items()
    }


def _item(window: pb.Window, gpu: str | None) -> SampleItem:
    gpus = [
        GpuSamples(
            gpu=name,
            gpu_index=device.index,
            gpu_model=device.model,
            signals=_series(device.columns),
            slices=[
                SliceSamples(uuid=each.uuid, profile=each.profile, signals=_series(each.columns))
                for each in device.slices
            ],
        )
        for device in window.devices
        for name in [ids.gpu_name(device.uuid, window.cluster, window.node, device.index)]
        if gpu in (None, name, str(device.index))
    ]
    workloads = [
        WorkloadSamples(
            kind=w.kind, owner=w.owner, name=w.name, instance=w.instance, signals=_series(w.columns)
        )
        for w in window.workloads
    ]
    return SampleItem(
        start=format_time(window.start_unix_ms),
        seconds=window.duration_ms / 1000,
        cluster=window.cluster,
        node=window.node,
        origin=window.origin or "agent",
        offsets_seconds=[offset / 1000 for offset in window.sample_offsets_ms],
        host=_series(window.host),
        gpus=gpus,
        workloads=workloads,
    )
