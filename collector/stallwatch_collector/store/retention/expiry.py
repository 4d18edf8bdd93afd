"""Keeps every tier within its age, and the database within its size."""

import logging
from typing import NamedTuple

import sqlalchemy as sa

from stallwatch_collector.model.retention import Retention
from stallwatch_collector.store.engine import bulk, expiry_progress, partitions, schema
from stallwatch_collector.store.engine.database import Database
from stallwatch_collector.store.retention import closing, folding
from stallwatch_collector.store.retention.forms import expire_forms
from stallwatch_collector.store.retention.serving import expire_server_hours, expire_server_windows
from stallwatch_collector.store.write import names
from stallwatch_collector.store.write.jobs import remove_emptied_instances
from stallwatch_proto.units import DAY_MS, HOUR_MS, MINUTE_MS, format_bytes
from stallwatch_proto.wire import MAX_WINDOW_MS

log = logging.getLogger(__name__)

AGENTS_KEPT_MS = 30 * DAY_MS
_WINDOWS_A_TRANSACTION = 1000
_JOBS_A_TRANSACTION = 200
_SLOW_READ_SECONDS = 600
_TIERS = ((schema.samples,), schema.WINDOW_TABLES)


class StoredSize(NamedTuple):
    used_bytes: int
    early_expiries: int


def read_size(database: Database) -> StoredSize:
    if database.is_postgres:
        query = "SELECT pg_database_size(current_database())"
    else:  # Free pages stay in the file, and are used again.
        query = (
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
    with database.read() as connection:
        used = connection.exec_driver_sql(query).scalar_one()
        return StoredSize(
            int(used), expiry_progress.read(connection, expiry_progress.EARLY_EXPIRIES)
        )


def expire(database: Database, retention: Retention, now_ms: int) -> None:
    """Does nothing while another process is at it."""
    with database.try_lock("expiry") as ours:
        if not ours:
            return
        for tables, kept_ms in zip(
            _TIERS, (retention.samples_ms, retention.windows_ms), strict=True
        ):
            while _remove_oldest(database, tables, now_ms - kept_ms, now_ms):
                pass
        expire_server_windows(database)
        if retention.max_bytes:
            _shrink(database, retention.max_bytes, now_ms)
        # PostgreSQL keeps a day's partition until all of it is old.
        expire_forms(database, now_ms - retention.windows_ms - DAY_MS, now_ms)
        before_ms = (now_ms - retention.hours_ms) // DAY_MS * DAY_MS
        _expire_hours(database, before_ms)
        _expire_jobs(database, before_ms)
        expire_server_hours(database, before_ms, _imports_since(before_ms))
        folding.fold_days(database, before_ms)
        closing.close_workloads(database, now_ms)
        _forget_names(database, now_ms)
        _log_dropped_causes(database)


def _log_dropped_causes(database: Database) -> None:
    """Here, since a workload with ever new text would fill the log from every commit."""
    with database.read() as connection:
        dropped = expiry_progress.read(connection, expiry_progress.DROPPED_CAUSES)
    if new := dropped - database.known.get("dropped_causes", dropped):
        log.info("dropped %d minor waits and lines of code of workloads that have too many", new)
    database.known["dropped_causes"] = dropped


def _shrink(database: Database, max_bytes: int, now_ms: int) -> None:
    before = used = read_size(database).used_bytes
    for tables in _TIERS:
        while used > max_bytes and _remove_oldest(database, tables, now_ms + DAY_MS, now_ms):
            expire_server_windows(database)
            used = read_size(database).used_bytes
    if before <= max_bytes:
        return
    with database.write() as connection:
        expiry_progress.increment(connection, expiry_progress.EARLY_EXPIRIES)
    if used > max_bytes:
        log.error(
            "the database is over --max-size even without its samples and windows (%s of %s), so"
            " none are kept and the live views are blind; raise --max-size or lower --keep-hours",
            *map(format_bytes, (used, max_bytes)),
        )
    else:
        log.warning(
            "the database was over --max-size, so the oldest samples and windows went early"
            " (%s, now %s); the rollups are whole",
            *map(format_bytes, (before, used)),
        )


def _remove_oldest(
    database: Database, tables: tuple[sa.Table, ...], before_ms: int, now_ms: int
) -> bool:
    """Removes some of a tier's rows that arrived before a time, and says whether there were any."""
    index = tables[0]
    if database.is_postgres:
        with database.read() as connection:
            days = [d for d in partitions.days(connection, index) if (d + 1) * DAY_MS <= before_ms]
            newest_ms = partitions.newest_start_ms(connection, index, days[0]) if days else None
        if not days:
            return False
        if newest_ms is not None:
            _note_expiry(database, index, newest_ms)
        return partitions.discard(database, tables, days[0], now_ms) or newest_ms is not None
    # A window arrives after its start, give or take a clock, so the key's order bounds the search.
    query = sa.select(index.c.start_ms, index.c.window_id).where(
        index.c.start_ms < before_ms + HOUR_MS, index.c.stored_minute < before_ms // MINUTE_MS
    )
    with database.read(_SLOW_READ_SECONDS) as connection:
        rows = connection.execute(
            query.order_by(*query.selected_columns).limit(_WINDOWS_A_TRANSACTION)
        )
        keys = [(start_ms, window_id) for start_ms, window_id in rows]
    if not keys:
        return False
    _note_expiry(database, index, keys[-1][0])
    with database.write() as connection:
        bulk.delete_windows(connection, tables, keys)
    database.give_way()
    return True


def _note_expiry(database: Database, index: sa.Table, newest_start_ms: int) -> None:
    if index is schema.host_windows:
        with database.write() as connection:
            expiry_progress.advance(
                connection, expiry_progress.WINDOWS_WHOLE_SINCE_MS, newest_start_ms + MAX_WINDOW_MS
            )


def _imports_since(start_ms: int) -> sa.Select[int]:
    """An import's hours are kept for as long after the import as live ones are after their time."""
    return sa.select(schema.imports.c.id).where(schema.imports.c.started_ms >= start_ms)


def _expire_hours(database: Database, before_ms: int) -> None:
    totals = schema.node_hours, schema.owner_hours
    for table in (schema.hours, *totals, schema.host_hours, schema.cause_hours):
        old = (table.c.start_ms < before_ms, table.c.import_id.not_in(_imports_since(before_ms)))
        with database.read(_SLOW_READ_SECONDS) as connection:
            starts = connection.scalars(sa.select(table.c.start_ms).where(*old).distinct()).all()
        for start_ms in sorted(starts):
            with database.write() as connection:
                expiry_progress.advance(
                    connection, expiry_progress.HOURS_WHOLE_SINCE_MS, start_ms + HOUR_MS
                )
                connection.execute(table.delete().where(table.c.start_ms == start_ms, *old))
            database.give_way()


def _expire_jobs(database: Database, before_ms: int) -> None:
    """With their hours. No index leads to them by time, so this is done once a day."""
    if database.known.get("jobs_expired_before_ms") == before_ms:
        return
    instances, hours = schema.job_instances.c, schema.job_hours.c
    began = sa.select(instances.instance_id).where(instances.first_ms < before_ms)
    with database.read(_SLOW_READ_SECONDS) as connection:
        ids = sorted(set(connection.scalars(began)))
    old = hours.start_ms < before_ms, hours.import_id.not_in(_imports_since(before_ms))
    for first in range(0, len(ids), _JOBS_A_TRANSACTION):
        some = set(ids[first : first + _JOBS_A_TRANSACTION])
        with database.write() as connection:
            theirs = bulk.among(connection, hours.instance_id, some)
            connection.execute(schema.job_hours.delete().where(theirs, *old))
            remove_emptied_instances(connection, some)
        database.give_way()
    database.known["jobs_expired_before_ms"] = before_ms


def _forget_names(database: Database, now_ms: int) -> None:
    day = now_ms // DAY_MS
    if database.known.get("names_forgotten_day") == day:
        return
    workloads, agents = schema.workloads, schema.agents
    stale = workloads.c.seen_ms < now_ms - 4 * names.MEMORY_MS
    uses = (
        sa.exists().where(t.c.workload_id == workloads.c.id) for t in (schema.days, schema.hours)
    )
    unused = sa.select(workloads.c.id).where(stale, *(~use for use in uses))
    with database.read(_SLOW_READ_SECONDS) as connection:
        # A workload with no GPU is in no rollup, but the windows tier may still name it.
        oldest = connection.scalar(sa.select(sa.func.min(schema.host_windows.c.start_ms)))
        doomed = list(connection.scalars(unused))
    safe = workloads.c.seen_ms < (oldest or now_ms) - DAY_MS
    with database.write(lock="names") as connection:
        chosen = bulk.among(connection, workloads.c.id, doomed)
        connection.execute(workloads.delete().where(chosen, stale, safe))
        connection.execute(agents.delete().where(agents.c.last_seen_ms < now_ms - AGENTS_KEPT_MS))
    database.known["names_forgotten_day"] = day
