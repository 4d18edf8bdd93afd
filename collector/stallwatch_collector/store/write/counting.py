"""Loads what has been counted of some devices, and writes the changes to it."""

from collections.abc import Iterable
from functools import cache

import sqlalchemy as sa

from stallwatch_collector.accounting import counting
from stallwatch_collector.accounting.coverage import CountedSpan, Coverage
from stallwatch_collector.accounting.entries import Provenance
from stallwatch_collector.accounting.ledger import Ledger, LedgerPage, decode_page, encode_page
from stallwatch_collector.store.engine import bulk, schema
from stallwatch_collector.store.write.rollups import write_rollups


class StoredCounting(counting.Counting):
    """Locks the devices for the transaction. Only their time in the period may be changed."""

    def __init__(
        self, connection: sa.Connection, device_ids: Iterable[int], start_ms: int, end_ms: int
    ) -> None:
        self._connection = connection
        self._pages: dict[int, LedgerPage] = {}
        self._stored = _lock_coverage(connection, device_ids, start_ms, end_ms)
        coverage = Coverage()
        source = cache(Provenance)
        for device_id, start, end, node_id, origin, import_id in sorted(self._stored):
            span = CountedSpan(start, end, node_id, source(origin, import_id))
            coverage.by_device[device_id].append(span)
        super().__init__(coverage, Ledger(self._stored_pages))

    def write(self) -> None:
        self._write_coverage()
        pages = [
            {
                "import_id": import_id,
                "device_id": device_id,
                "start_ms": min(line.entry.start_ms for line in page),
                "end_ms": max(line.entry.end_ms for line in page),
                "page": encode_page(page),
            }
            for (import_id, device_id), page in self.ledger.new_pages.items()
        ]
        if pages:
            self._connection.execute(schema.ledger.insert(), pages)
        for table in (schema.host_windows, schema.stored_cards):
            self._correct_rows(table)
        write_rollups(self._connection, self.rollups)

    def _stored_pages(
        self, import_id: int, device_id: int, start: int, end: int
    ) -> list[LedgerPage]:
        ledger = schema.ledger.c
        query = sa.select(ledger.id).where(
            ledger.import_id == import_id,
            ledger.device_id == device_id,
            (ledger.end_ms > start) & (ledger.start_ms < end),
        )
        ids = sorted(self._connection.scalars(query))
        if unread := set(ids) - self._pages.keys():
            for id_, row in bulk.by_id(self._connection, schema.ledger, unread).items():
                self._pages[id_] = decode_page(row.page)
        return [self._pages[id_] for id_ in ids]

    def _write_coverage(self) -> None:
        table = schema.coverage
        rows = {
            (device_id, start_ms): (device_id, start_ms, end_ms, node_id, *source)
            for device_id, own in self.coverage.by_device.items()
            for start_ms, end_ms, node_id, source in own
        }
        if gone := [row[:2] for row in self._stored if row[:2] not in rows]:
            bulk.delete(self._connection, table, gone)
        changed = [row for row in rows.values() if row not in self._stored]
        bulk.upsert(self._connection, table, changed, bulk.REPLACE)

    def _correct_rows(self, table: sa.Table) -> None:
        changes = [
            {"start": each.start_ms, "window": each.window_id, "device": each.device_id, "ms": ms}
            for each, ms in sorted(self.corrections_ms.items())
            if ms and each.is_host == (table is schema.host_windows)
        ]
        if changes:
            update = table.update().where(
                table.c.start_ms == sa.bindparam("start"),
                table.c.window_id == sa.bindparam("window"),
                table.c.device_id == sa.bindparam("device"),
            )
            counted = table.c.counted_ms + sa.bindparam("ms")
            self._connection.execute(update.values(counted_ms=counted), changes)


def _lock_coverage(
    connection: sa.Connection, device_ids: Iterable[int], start_ms: int, end_ms: int
) -> set[bulk.Row]:
    devices, table = schema.devices, schema.coverage
    chosen = bulk.among(connection, devices.c.id, device_ids)
    # Spans never overlap, so at most one that starts before the period reaches into it.
    earlier = table.alias("earlier")
    first = sa.select(sa.func.max(earlier.c.start_ms)).where(
        earlier.c.device_id == devices.c.id, earlier.c.start_ms < start_ms
    )
    touching = table.c.start_ms.between(
        sa.func.coalesce(first.correlate(devices).scalar_subquery(), start_ms), end_ms
    )
    if bulk.is_postgres(connection):
        lock = sa.select(devices.c.id).where(chosen).order_by(devices.c.id).with_for_update()
        connection.execute(sa.select(sa.func.count()).select_from(lock.subquery()))
        own = table.select().where(table.c.device_id == devices.c.id, touching)
        query = bulk.for_each(connection, devices, own)
    else:
        # `+ 0` makes SQLite go from devices to spans, and not the other way.
        joined = devices.join(table, (table.c.device_id == devices.c.id + 0) & touching)
        query = sa.select(table).select_from(joined)
    return set(map(tuple, connection.execute(query.where(chosen)).all()))
