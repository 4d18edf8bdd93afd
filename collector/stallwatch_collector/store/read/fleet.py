"""Reads a whole fleet's newest windows by column, and only the columns that are wanted."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from stallwatch_collector.model import ids
from stallwatch_collector.model.answers.fleet import FleetSignals, Holder, Share
from stallwatch_collector.store.engine import bulk, schema
from stallwatch_collector.store.engine.bulk import WindowKey
from stallwatch_collector.store.engine.cards import CARD, CARDS, PART, PARTS
from stallwatch_collector.store.engine.database import Database
from stallwatch_collector.store.read.gpu_models import GpuModels
from stallwatch_collector.store.read.loading import DUPLICATE_UUID, duplicate_uuids

_HOSTS, _CARDS, _HOLDERS = schema.host_windows, schema.stored_cards, schema.workload_windows
_IS_COUNTED = CARD.counted_ms > 0


def read_host_categories(database: Database, keys: Sequence[WindowKey]) -> dict[int, str]:
    query = sa.select(_HOSTS.c.window_id, _HOSTS.c.category)
    with database.read() as connection:
        return dict(bulk.window_rows(connection, _HOSTS, keys, query))


def read_card_categories(
    database: Database, keys: Sequence[WindowKey]
) -> Sequence[tuple[int, int, str, str]]:
    """Each card's window, index, state and category."""
    query = sa.select(*(CARD[name] for name in ("window_id", "gpu_index", "state", "category")))
    with database.read() as connection:
        query = query.select_from(CARDS).where(_IS_COUNTED)
        return bulk.window_rows(connection, _CARDS, keys, query)


def read_shares(database: Database, keys: Sequence[WindowKey]) -> list[Share]:
    of_card = ("window_id", "gpu_index", "device_id", "state", "category", "confidence", "busy")
    query = sa.select(
        *(CARD[name] for name in (*of_card, "findings")),
        *(
            PART.workload_position,
            PART.workload_id,
            PART.share,
            PART.category.label("its_category"),
        ),
    )
    with database.read() as connection:
        rows = bulk.window_rows(
            connection, _CARDS, keys, query.select_from(PARTS).where(_IS_COUNTED)
        )
        holders = _holders(connection, keys)
        unlisted = {row[9] for row in rows if row[9] and (row[0], row[8]) not in holders}
        others = _workloads(connection, unlisted)
        devices = sa.select(*schema.devices.c["id", "uuid", "gpu_model"]).where(
            bulk.among(connection, schema.devices.c.id, {row[2] for row in rows})
        )
        shown = cache(GpuModels(connection).shown)
        cards = {
            id_: (uuid, shown(model)) for id_, uuid, model in connection.execute(devices).all()
        }
        shared = duplicate_uuids(connection)

    @cache
    def kinds(findings: str | None) -> tuple[str, ...]:
        return tuple(kind for kind, _ in json.loads(findings or "[]"))

    shares = []
    for window, index, device, state, category, confidence, busy, found, at, id_, *own in rows:
        (uuid, model), findings = cards[device], kinds(found)
        if shared and ids.claimed_uuid(uuid or "") in shared:
            findings += (DUPLICATE_UUID.kind,)
        holder = holders.get((window, at)) or ((*others[id_], "") if id_ in others else None)
        shares.append(
            Share(
                window,
                index,
                uuid,
                model,
                state,
                category,
                confidence,
                busy,
                findings,
                holder,
                *own,
            )
        )
    return shares


def _workloads(connection: sa.Connection, wanted: set[int]) -> dict[int, tuple[str, str, str]]:
    it = schema.workloads.c
    query = sa.select(it.id, it.kind, it.owner, it.name).where(
        bulk.among(connection, it.id, wanted)
    )
    return {id_: (kind, owner, name) for id_, kind, owner, name in connection.execute(query).all()}


def _holders(connection: sa.Connection, keys: Sequence[WindowKey]) -> dict[tuple[int, int], Holder]:
    query = sa.select(*_HOLDERS.c["window_id", "position", "workload_id", "instance"])
    rows = bulk.window_rows(connection, _HOLDERS, keys, query)
    names = _workloads(connection, {row[2] for row in rows})
    return {(window, at): (*names[id_], instance) for window, at, id_, instance in rows}


def _tables() -> list[tuple[sa.Table, Any, list[str], sa.Select[Any]]]:
    """Each with its columns, its signals' names, and a query with the window's id."""
    cards = sa.select(CARD.window_id).select_from(CARDS).where(_IS_COUNTED)
    return [
        (_HOSTS, _HOSTS.c, schema.HOST_COLUMNS, sa.select(_HOSTS.c.window_id)),
        (_CARDS, CARD, schema.GPU_COLUMNS, cards),
        (_HOLDERS, _HOLDERS.c, schema.WORKLOAD_COLUMNS, sa.select(_HOLDERS.c.window_id)),
    ]


def count_readings(database: Database, keys: Sequence[WindowKey]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    with database.read() as connection:
        for table, columns, names, query in _tables():
            own = query.add_columns(*(columns[name] for name in names))
            rows = bulk.of_windows(connection, table, keys, own).subquery()
            totals = sa.select(*(sa.func.count(rows.c[name]) for name in names))
            counts.update(dict(zip(names, connection.execute(totals).one(), strict=True)))
    return counts


def read_signals(
    database: Database, keys: Sequence[WindowKey], wanted: Collection[str]
) -> FleetSignals:
    found: FleetSignals = {}
    with database.read() as connection:
        for table, columns, every, query in _tables():
            if not (names := [name for name in every if name in wanted]):
                continue
            place = {_CARDS: CARD.gpu_index, _HOLDERS: _HOLDERS.c.position}.get(table, sa.null())
            own = query.add_columns(place.label("place"), *(columns[name] for name in names))
            if not (rows := bulk.window_rows(connection, table, keys, own)):
                continue
            windows, places, *signals = zip(*rows, strict=True)
            if table is _HOLDERS:
                holders = _holders(connection, keys)
                places = tuple(holders[key] for key in zip(windows, places, strict=True))
            for name, values in zip(names, signals, strict=True):
                readings = zip(windows, places, values, strict=True)
                found[name] = [each for each in readings if each[2] is not None]
    return found
