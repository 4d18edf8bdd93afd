"""Each tier goes when it should, and the totals stay."""

import random

import pytest

from stallwatch_collector.accounting.usage import Dimension
from stallwatch_collector.model.retention import Retention
from stallwatch_collector.model.selection import Selection
from stallwatch_collector.store.engine.database import Database
from stallwatch_collector.store.read.usage import read_usage
from stallwatch_collector.store.retention.expiry import expire, read_size
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.units import DAY_MS, HOUR_MS
from tests.support.databases import import_windows, ingest
from tests.support.stored import one, sql
from tests.support.windows import START_MS, gpu, window, workload

TIERS = ("samples", "gpu_verdicts", "workload_windows", "gpu_hours", "gpu_days", "gpu_demand")


def held(start_ms=START_MS, name="resnet", seconds=10, **fields):
    card = gpu(workload(name), gpu_utilization=1.0)
    return window(card, start_ms=start_ms, seconds=seconds, **fields)


def kept(database):
    return [tier for tier in TIERS if one(database, f"SELECT count(*) FROM {tier}")]


def test_tiers_expire_in_turn_and_expired_time_is_never_counted_again(database):
    ingest(database, held())
    for day, first_kept in ((1, 0), (4, 1), (9, 3), (92, 4), (4000, 4)):
        expire(database, Retention(), START_MS + day * DAY_MS)
        assert kept(database) == list(TIERS[first_kept:])
    assert ingest(database, held(), now_ms=START_MS + 4000 * DAY_MS) == ["duplicate"]
    usage = read_usage(database, Selection(since_ms=START_MS + 1), [Dimension.WORKLOAD])
    assert [(row.name, row.held_ms) for row in usage.rows] == [("resnet", 10_000)]
    assert usage.since_ms == START_MS


def test_postgresql_expires_by_dropping_a_days_partitions(postgres):
    database = Database.open(postgres.new_database())
    for day in range(4):
        ingest(database, held(START_MS + day * DAY_MS))
    expire(database, Retention(), START_MS + 4 * DAY_MS)
    names = sql(
        database, "SELECT tablename FROM pg_tables WHERE tablename ~ '^samples_' ORDER BY 1"
    )
    assert names == [("samples_20260103",), ("samples_20260104",)]
    database.close()


def test_old_history_stays_in_every_tier_for_its_time_after_the_import(database):
    now_ms = START_MS + 400 * DAY_MS
    import_windows(database, held(origin="nvidia-smi"), now_ms=now_ms)
    expire(database, Retention(), now_ms + HOUR_MS)
    assert kept(database) == list(TIERS)
    expire(database, Retention(), now_ms + 92 * DAY_MS)
    assert kept(database) == ["gpu_days", "gpu_demand"]


def test_the_size_cap_takes_the_oldest_samples_first_and_counts_it(database):
    chance = random.Random(1)
    for day in range(3):
        windows = [
            window(
                gpu(workload(), gpu_utilization=[chance.random() for _ in range(300)]),
                start_ms=START_MS + day * DAY_MS + n * 10_000,
                samples=300,
            )
            for n in range(400)
        ]
        ingest(database, *windows)
    cap = read_size(database).used_bytes - 300_000
    expire(database, Retention(7 * DAY_MS, max_bytes=cap), START_MS + 2 * DAY_MS + 2 * HOUR_MS)
    size = read_size(database)
    assert (size.used_bytes <= cap, size.early_expiries) == (True, 1)
    assert one(database, "SELECT min(start_ms) FROM samples") > START_MS
    assert one(database, "SELECT max(start_ms) FROM samples") == windows[-1].start_unix_ms
    assert one(database, "SELECT count(*) FROM gpu_verdicts") == 1200


def test_a_cap_below_the_rollups_keeps_them_and_says_what_to_change(database, caplog):
    ingest(database, held(START_MS, "train"))
    expire(database, Retention(max_bytes=1000), START_MS + HOUR_MS)
    assert one(database, "SELECT count(*) FROM gpu_verdicts") == 0
    assert {"gpu_hours", "gpu_days"} <= set(kept(database))
    [message] = [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]
    assert "even without its samples and windows" in message
    assert "raise --max-size or lower --keep-hours" in message


def test_a_lock_file_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "s.db.expiry.lock").symlink_to(tmp_path / "gone" / "lock")
    database = Database.open(f"sqlite:///{tmp_path}/s.db")
    with pytest.raises(StallwatchError, match=r"s\.db\.expiry\.lock: No such file"):
        expire(database, Retention(), START_MS)
    database.close()


def test_an_owners_smallest_workloads_fold_into_other_and_their_names_go(database):
    ingest(database, held(START_MS - 5 * DAY_MS, "job24"))
    ingest(database, *(held(START_MS + n * 30_000, f"job{n}", seconds=n + 1) for n in range(25)))
    for day in (100, 101):
        expire(database, Retention(), START_MS + day * DAY_MS)
    rows = read_usage(database, Selection(since_ms=START_MS), [Dimension.WORKLOAD]).rows
    by_name = {row.name: row.held_ms // 1000 for row in rows}
    assert by_name == {"other": 1 + 2 + 3 + 4 + 5} | {f"job{n}": n + 1 for n in range(5, 25)}
    assert {row.owner for row in rows} == {"vision"}
    assert one(database, "SELECT count(*) FROM workloads WHERE name = 'job0'") == 0
