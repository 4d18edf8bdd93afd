"""Looks over a fleet at chosen instants, reading only a few columns of each GPU."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from stallwatch_collector.model import ids
from stallwatch_collector.model.gpu_states import SIGNALS, GpuState, NodeWindow
from stallwatch_collector.model.selection import Selection
from stallwatch_collector.model.stored_windows import WindowRecord
from stallwatch_collector.model.verdict import Finding
from stallwatch_collector.model.vocabulary import Category, Confidence
from stallwatch_collector.model.window import Workload
from stallwatch_collector.store.engine import bulk, schema
from stallwatch_collector.store.engine.cards import CARD, CARDS, PART, WINDOW_PARTS
from stallwatch_collector.store.engine.database import Database
from stallwatch_collector.store.read import filters
from stallwatch_collector.store.read.gpu_models import GpuModels
from stallwatch_collector.store.read.loading import load_windows
from stallwatch_proto.units import HOUR_MS
from stallwatch_proto.wire import MAX_WINDOW_MS

_HOSTS, _HOLDERS = schema.host_windows, schema.workload_windows
_WINDOW = [
    *(_HOSTS.c[name] for name in ("start_ms", "window_id", "duration_ms", "node_id")),
    *(schema.nodes.c.cluster, schema.nodes.c.name, _HOSTS.c.origin),
]
_NAMED_HOSTS = _HOSTS.join(schema.nodes, schema.nodes.c.id == _HOSTS.c.node_id)
_CATEGORIES = {each.value: each for each in Category}
_CONFIDENCES = {each.value: each for each in Confidence}

NodeTime = tuple[int, int]
"""A node's id, and an instant."""


def count_nodes(database: Database, selection: Selection) -> int:
    query = sa.select(sa.func.count()).where(*_on_chosen_nodes(selection, schema.nodes.c.id))
    with database.read() as connection:
        return connection.scalar(query.select_from(schema.nodes)) or 0


def windows_before(database: Database, asked: Iterable[NodeTime]) -> dict[NodeTime, NodeWindow]:
    """For each, the node's newest window that starts by then, however long before."""
    with database.read() as connection:
        wanted = bulk.listed(connection, list(asked))
        node_id, time_ms = wanted.c
        own = _HOSTS.alias()
        newest = (
            sa.select(own.c.start_ms)
            .where(own.c.node_id == node_id, own.c.start_ms <= time_ms)
            .where(filters.finished(own.c.import_id))
            .order_by(own.c.start_ms.desc())
            .limit(1)
            .correlate(wanted)
            .scalar_subquery()
        )
        start_ms = _HOSTS.c.start_ms
        # Given an equality, SQLite would go through every node's window of that instant.
        is_it = start_ms == newest if database.is_postgres else start_ms.between(newest, time_ms)
        found = (_HOSTS.c.node_id == node_id) & is_it & filters.finished(_HOSTS.c.import_id)
        query = sa.select(time_ms, *_WINDOW).select_from(wanted.join(_NAMED_HOSTS, found))
        # Live data comes last, and so stands where an import has the same start.
        rows = sorted(
            connection.execute(query.add_columns(_HOSTS.c.import_id)), key=lambda row: -row[-1]
        )
    return {(row.node_id, row[0]): NodeWindow(*row[1:-1]) for row in rows}


def windows_at_steps(
    database: Database, selection: Selection, step_ms: int, limit: int
) -> list[NodeWindow]:
    """Those that overlap the period and cover a multiple of the step, the newest first."""
    start, duration = _HOSTS.c.start_ms, _HOSTS.c.duration_ms
    since_ms = selection.since_ms or 0
    query = (
        sa.select(*_WINDOW)
        .select_from(_NAMED_HOSTS)
        .where(*filters.period(start, since_ms - MAX_WINDOW_MS, selection.until_ms))
        .where((start + duration - 1) % step_ms < duration, start + duration > since_ms)
        .where(*_on_chosen_nodes(selection, _HOSTS.c.node_id + 0))
        .where(filters.finished(_HOSTS.c.import_id))
        .order_by(start.desc())
        .limit(limit)
    )
    with database.read() as connection:
        return [NodeWindow(*row) for row in connection.execute(query)]


def windows_with_faults(database: Database, selection: Selection, limit: int) -> list[NodeWindow]:
    """Those in which a GPU raised an Xid or counted a memory error, the newest first."""
    during = filters.period(CARD.start_ms, selection.since_ms, selection.until_ms)
    faulty = sa.select(CARD.start_ms, CARD.window_id).select_from(CARDS)
    faulty = faulty.where(*during, schema.HAS_FAULT)
    faulty = faulty.where(  # Some cards correct errors all day.
        sa.or_(CARD.gpu_ecc_uncorrected_errors > 0, CARD.findings.contains('"xid"'))
    )
    keys = faulty.distinct().order_by(CARD.start_ms.desc()).limit(limit).subquery()
    query = (
        sa.select(*_WINDOW)
        .select_from(keys.join(_NAMED_HOSTS, schema.same_window(keys, _HOSTS)))
        .where(*_on_chosen_nodes(selection, _HOSTS.c.node_id + 0))
        .where(filters.finished(_HOSTS.c.import_id))
    )
    with database.read() as connection:
        return sorted((NodeWindow(*row) for row in connection.execute(query)), reverse=True)


def read_gpu_states(
    database: Database,
    selection: Selection,
    windows: Iterable[NodeWindow],
    device_ids: Iterable[int] | None = None,
) -> list[GpuState]:
    """Of the holders that the selection chooses, on all cards or on these."""
    by_id = {window.id: window for window in windows}
    with database.read() as connection:
        rows = _rows(connection, selection, by_id.values(), device_ids)
        devices = bulk.by_id(connection, schema.devices, {row[1] for row in rows})
        names = bulk.by_id(connection, schema.workloads, {row[4] for row in rows})
        shown = cache(GpuModels(connection).shown)
    cards = {id_: (row.uuid, shown(row.gpu_model)) for id_, row in devices.items()}

    @cache
    def holder(workload_id: int, *of_instance: str | None) -> Workload | None:
        instance, controller, job = (text or "" for text in of_instance)
        row = names.get(workload_id)
        return row and Workload(row.kind, row.owner, row.name, instance, controller, job=job)

    @cache
    def findings(text: str | None) -> tuple[Finding, ...]:
        return tuple(Finding(*pair) for pair in json.loads(text)) if text else ()

    states = []
    for row in rows:
        window_id, device_id, index, found, workload_id, instance, controller, job = row[:8]
        share, category, confidence, busy, filled = row[8:13]
        window, (uuid, model) = by_id[window_id], cards[device_id]
        readings = row[13:]
        if selection.grants is not None and share < 1:  # The card's figures are others' too.
            found, readings = None, (None,) * len(SIGNALS)
        states.append(
            GpuState(
                window,
                device_id,
                ids.gpu_name(uuid, window.cluster, window.node, index),
                index,
                model,
                findings(found),
                holder(workload_id, instance, controller, job),
                share,
                _CATEGORIES[category],
                _CONFIDENCES[confidence],
                busy,
                filled,
                readings,
            )
        )
    return states


def read_whole(database: Database, keys: Iterable[bulk.WindowKey]) -> dict[int, WindowRecord]:
    with database.read() as connection:
        return {record.id: record for record in load_windows(connection, sorted(set(keys)))}


def _on_chosen_nodes(selection: Selection, node_id: sa.ColumnElement[int]) -> filters.Conditions:
    """Where holders are chosen, only the nodes that they were on in the period."""
    conditions, hours = filters.chosen(selection, node_id=node_id), schema.hours.c
    if held := filters.chosen(selection, workload_id=hours.workload_id):
        since_ms = selection.since_ms and selection.since_ms - HOUR_MS
        during = filters.period(hours.start_ms, since_ms, selection.until_ms)
        conditions.append(node_id.in_(sa.select(hours.node_id).where(*during, *held)))
    return conditions


def _rows(
    connection: sa.Connection,
    selection: Selection,
    windows: Iterable[NodeWindow],
    device_ids: Iterable[int] | None,
) -> Sequence[Any]:
    wanted = bulk.listed(connection, [(window.start_ms, window.id) for window in windows])
    its_holder = schema.same_window(_HOSTS, _HOLDERS) & (
        _HOLDERS.c.position == PART.workload_position
    )
    query = (
        sa.select(
            *(CARD[name] for name in ("window_id", "device_id", "gpu_index", "findings")),
            *(
                PART.workload_id,
                _HOLDERS.c.instance,
                _HOLDERS.c.controller_kind,
                _HOLDERS.c.job,
            ),
            *(PART[name] for name in ("share", "category", "confidence", "busy", "filled")),
            *((_HOSTS.c if name.startswith("host_") else CARD)[name] for name in SIGNALS),
        )
        .select_from(WINDOW_PARTS.outerjoin(_HOLDERS, its_holder))
        .where(schema.same_window(wanted, _HOSTS), CARD.counted_ms > 0)
        .where(
            *filters.chosen(selection, workload_id=PART.workload_id, instance_id=PART.instance_id)
        )
    )
    if device_ids is not None:
        query = query.where(bulk.among(connection, CARD.device_id, device_ids))
    return connection.execute(bulk.for_each(connection, wanted, query)).all()
