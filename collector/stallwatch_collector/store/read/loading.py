"""Assembles window records from their rows in the windows tier."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from stallwatch_collector.model import ids
from stallwatch_collector.model.stored_causes import decode_cause
from stallwatch_collector.model.stored_windows import DeviceRecord, WindowRecord, WorkloadRecord
from stallwatch_collector.model.verdict import AllocationVerdict, Finding, Verdict
from stallwatch_collector.model.vocabulary import Category, Confidence
from stallwatch_collector.model.window import Workload
from stallwatch_collector.store.engine import bulk, schema
from stallwatch_collector.store.engine.cards import card_rows, part_rows
from stallwatch_collector.store.read.gpu_models import GpuModels

_HOST, _GPU, _WORKLOAD = schema.HOST_COLUMNS, schema.GPU_COLUMNS, schema.WORKLOAD_COLUMNS
DUPLICATE_UUID = Finding(
    "duplicate_uuid",
    "several machines have reported this UUID for the same time, so each counts as its own card",
)


def duplicate_uuids(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(schema.shared_uuids.c.uuid).distinct()))


def _signals(row: Any, names: list[str]) -> dict[str, float]:
    """Signals are a table's last columns."""
    values = row[-len(names) :]
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _activity(row: Any) -> tuple[Any, ...]:
    """A verdict's fields from `busy` on, short of its cause."""
    return row.busy, row.busy_estimated, row.rule or "", row.filled, bool(row.filled_estimated)


def load_windows(connection: sa.Connection, keys: Sequence[bulk.WindowKey]) -> list[WindowRecord]:
    """In the order of `keys`. Cards whose time was all counted from elsewhere are left out."""
    hosts = bulk.window_rows(connection, schema.host_windows, keys)
    holders = bulk.window_rows(connection, schema.workload_windows, keys)
    cards, parts = card_rows(connection, keys), part_rows(connection, keys)
    nodes = bulk.by_id(connection, schema.nodes, {row.node_id for row in hosts})
    devices = bulk.by_id(connection, schema.devices, {row.device_id for row in cards})
    names = bulk.by_id(
        connection, schema.workloads, {row.workload_id for row in (*parts, *holders)}
    )
    workloads = {
        id_: Workload(row.kind, row.owner, row.name, labels=tuple(json.loads(row.labels).items()))
        for id_, row in names.items()
    }
    advice: dict[int, str] = {id_: text for id_, text in connection.execute(schema.advice.select())}  # noqa: C416

    models = GpuModels(connection)
    shared = duplicate_uuids(connection)

    def verdict(row: Any, *more: Any, card: Verdict | None = None) -> Verdict:
        evidence = tuple(row.evidence.split("\n")) if row.evidence else ()
        if card and row.evidence is None:
            evidence = card.evidence
        category, confidence = Category(row.category), Confidence(row.confidence)
        return Verdict(category, confidence, evidence, advice[row.advice_id], *more)

    windows = {
        row.window_id: WindowRecord(
            *(row.window_id, nodes[row.node_id].cluster, nodes[row.node_id].name, row.origin),
            *(row.start_ms, row.duration_ms, row.rules_version),
            *(row.counted_ms, verdict(row)._replace(rule=row.rule or ""), _signals(row, _HOST)),
        )
        for row in hosts
    }
    instances = {}
    for row in holders:
        if window := windows.get(row.window_id):
            identity = workloads[row.workload_id]._replace(
                instance=row.instance, controller_kind=row.controller_kind, job=row.job or ""
            )
            instances[row.window_id, row.position] = identity
            window.workloads.append(WorkloadRecord(identity, _signals(row, _WORKLOAD)))
    records = {}
    for row in cards:
        if row.counted_ms > 0 and (window := windows.get(row.window_id)):
            device = devices[row.device_id]
            records[row.window_id, row.position] = record = DeviceRecord(
                ids.gpu_name(device.uuid, window.cluster, window.node, row.gpu_index),
                *(row.gpu_index, models.shown(device.gpu_model), row.state, row.counted_ms),
                verdict(row, *_activity(row)),
                [Finding(*pair) for pair in json.loads(row.findings)] if row.findings else [],
                _signals(row, _GPU),
                row.peak_memory_bytes,
                cluster=window.cluster,
            )
            if shared and ids.claimed_uuid(record.name) in shared:
                record.findings.append(DUPLICATE_UUID)
            window.devices.append(record)
    for row in parts:
        if card := records.get((row.window_id, row.position)):
            holder = instances.get((row.window_id, row.workload_position))
            card.allocations.append(
                AllocationVerdict(
                    holder or workloads.get(row.workload_id),
                    row.share,
                    verdict(row, *_activity(row), decode_cause(row.cause), card=card.verdict),
                    *(row.slice_uuid, row.share_estimated, row.memory_bytes),
                )
            )
    return [windows[id_] for _, id_ in keys if id_ in windows]
