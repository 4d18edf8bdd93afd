"""Totals GPU and host time over a period, by any dimensions."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from stallwatch_collector.store import bulk, filters, schema, tiers
from stallwatch_collector.store.database import Database
from stallwatch_collector.store.tiers import Piece, Tier
from stallwatch_collector.usage import Dimension, Selection, Usage, UsageRow
from stallwatch_proto.units import DAY_MS, HOUR_MS
from stallwatch_proto.wire import MAX_WINDOW_MS

_Columns = Mapping[str, sa.ColumnElement[Any]]
_KEYS = {
    Dimension.NODE: "node_id",
    Dimension.OWNER: "workload_id",
    Dimension.WORKLOAD: "workload_id",
    Dimension.ADVICE: "advice_id",
    Dimension.GPU_MODEL: "gpu_model",
    Dimension.CATEGORY: "category",
    Dimension.CONFIDENCE: "confidence",
    Dimension.ORIGIN: "origin",
}


def read_usage(
    database: Database, selection: Selection, dimensions: Collection[Dimension]
) -> Usage:
    """GPU time. Time that nobody held has an empty owner and workload."""
    hourly = selection.node is not None or bool({Dimension.NODE, Dimension.HOUR} & set(dimensions))
    with database.read() as connection:
        plan = tiers.plan(connection, selection, use_days=not hourly)
        sources = [_gpu_source(piece) for piece in plan.pieces]
        rows = _totals(connection, sources, selection, dimensions)
    return Usage(plan.since_ms, plan.until_ms, rows)


def read_host_usage(
    database: Database, selection: Selection, dimensions: Collection[Dimension]
) -> Usage:
    """Hosts' own time, in `observed_ms`: by time, cluster, node, category and origin."""
    selection = Selection(selection.since_ms, selection.until_ms, selection.cluster, selection.node)
    with database.read() as connection:
        plan = tiers.plan(connection, selection, use_days=False)
        sources = [_host_source(piece) for piece in plan.pieces]
        rows = _totals(connection, sources, selection, dimensions)
    return Usage(plan.since_ms, plan.until_ms, rows)


def _rollup(table: sa.Table, piece: Piece) -> sa.Subquery:
    period = filters.period(table.c.start_ms, piece.since_ms, piece.until_ms)
    return table.select().where(*period).subquery()


def _clipped(piece: Piece) -> tuple[sa.ColumnElement[float], filters.Conditions]:
    """The share of a window that lies within the piece, and the windows for which there is one."""
    index = schema.host_windows
    start, end = index.c.start_ms, index.c.start_ms + index.c.duration_ms
    inside = sa.case((end > piece.until_ms, piece.until_ms), else_=end) - sa.case(
        (start < piece.since_ms, piece.since_ms), else_=start
    )
    touching = filters.period(start, piece.since_ms - MAX_WINDOW_MS, piece.until_ms)
    return sa.cast(inside, sa.Double) / index.c.duration_ms, [*touching, end > piece.since_ms]


def _host_source(piece: Piece) -> sa.Subquery:
    if piece.tier is Tier.HOURS:
        return _rollup(schema.host_hours, piece)
    index = schema.host_windows
    inside, touching = _clipped(piece)
    columns = (index.c.node_id, index.c.category, index.c.origin)
    observed = (index.c.counted_ms * inside).label("observed_ms")
    return sa.select(_start(piece), *columns, observed).where(*touching).subquery()


def _start(piece: Piece) -> sa.Label[int]:
    """A piece of the windows tier lies within one hour."""
    return sa.literal_column(str(piece.since_ms), sa.BigInteger).label("start_ms")


def _gpu_source(piece: Piece) -> sa.Subquery:
    if piece.tier is not Tier.WINDOWS:
        return _rollup(schema.days if piece.tier is Tier.DAYS else schema.hours, piece)
    index, card, part = schema.host_windows, schema.device_windows, schema.allocation_windows
    inside, touching = _clipped(piece)
    observed = card.c.counted_ms * part.c.share * inside
    held = sa.case((part.c.workload_id != 0, observed), else_=0)
    query = sa.select(
        _start(piece),
        *(index.c.node_id, index.c.origin, schema.devices.c.gpu_model),
        *(part.c.workload_id, part.c.category, part.c.confidence, part.c.advice_id),
        observed.label("observed_ms"),
        held.label("held_ms"),
        sa.case((part.c.busy.is_not(None), held), else_=0).label("measurable_ms"),
        (held * part.c.busy).label("busy_ms"),
        (observed * card.c.gpu_power_watts).label("energy_millijoules"),
        sa.case((card.c.gpu_power_watts.is_not(None), observed), else_=0).label("metered_ms"),
        part.c.memory_bytes.label("peak_gpu_memory_bytes"),
        sa.func.coalesce(part.c.evidence, card.c.evidence).label("evidence"),
    )
    joined = (
        index.join(card, schema.same_window(index, card))
        .join(part, schema.same_window(card, part) & (part.c.position == card.c.position))
        .join(schema.devices, schema.devices.c.id == card.c.device_id)
    )
    return query.select_from(joined).where(*touching).subquery()


def _query(
    columns: _Columns, selection: Selection, dimensions: Collection[Dimension]
) -> sa.Select[Any]:
    keys = {name: columns[name] for each in dimensions if (name := _KEYS.get(each, "")) in columns}
    if Dimension.HOUR in dimensions or Dimension.DAY in dimensions:
        keys["start_ms"] = columns["start_ms"]
    by_node = "node_id" in columns
    if Dimension.CLUSTER in dimensions or Dimension.WORKLOAD in dimensions:
        place = "node_id" if by_node else "cluster"
        keys[place] = columns[place]
    totals: list[sa.ColumnElement[Any]] = [
        (sa.func.sum if name in schema.USAGE_SUMS else sa.func.max)(columns[name]).label(name)
        for name in (*schema.USAGE_SUMS, *schema.USAGE_PEAKS)
        if name in columns
    ]
    if Dimension.ADVICE in dimensions and "evidence" in columns:
        totals.append(sa.func.max(columns["evidence"]).label("evidence"))
    if by_node:
        conditions = filters.by_node(columns["node_id"], selection)
    else:
        conditions = filters.by_name(columns["cluster"], selection.cluster)
    if "workload_id" in columns:
        conditions += filters.by_workload(columns["workload_id"], selection)
        conditions += filters.by_name(columns["gpu_model"], selection.gpu_model)
    return sa.select(*keys.values(), *totals).where(*conditions).group_by(*keys.values())


def _look_up(
    connection: sa.Connection, table: sa.Table, key: str, groups: list[dict[str, Any]]
) -> dict[int, Any]:
    wanted = list({group[key] for group in groups if key in group})
    query = table.select().where(bulk.among(connection, table.c.id, wanted))
    return {row.id: row for row in connection.execute(query)} if wanted else {}


def _totals(
    connection: sa.Connection,
    sources: list[sa.Subquery],
    selection: Selection,
    dimensions: Collection[Dimension],
) -> list[UsageRow]:
    """SQL groups by ids; names are put in, and the tiers merged, here."""
    groups: list[dict[str, Any]] = []
    for source in sources:
        result = connection.execute(_query(dict(source.c.items()), selection, dimensions))
        names = list(result.keys())
        groups += [dict(zip(names, row, strict=True)) for row in result]
    nodes = _look_up(connection, schema.nodes, "node_id", groups)
    workloads = _look_up(connection, schema.workloads, "workload_id", groups)
    advice = _look_up(connection, schema.advice, "advice_id", groups)
    step = HOUR_MS if Dimension.HOUR in dimensions else DAY_MS
    by_node, by_workload = Dimension.NODE in dimensions, Dimension.WORKLOAD in dimensions

    rows: dict[tuple[Any, ...], UsageRow] = {}
    for group in groups:
        if not group["observed_ms"]:
            continue
        get = group.get
        node, holder = nodes.get(get("node_id", 0)), workloads.get(get("workload_id", 0))
        named = holder if by_workload else None
        start_ms = get("start_ms", 0)
        key = (
            start_ms - start_ms % step,
            node.cluster if node else get("cluster", ""),
            node.name if node and by_node else "",
            get("gpu_model", ""),
            named.kind if named else "",
            holder.owner if holder else "",
            named.name if named else "",
            named.labels if named else "{}",
            get("category", ""),
            get("confidence", ""),
            advice[group["advice_id"]].text if "advice_id" in group else "",
            get("origin", ""),
        )
        row = rows.get(key)
        if row is None:
            evidence = tuple(group["evidence"].split("\n")) if get("evidence") else ()
            labels = json.loads(key[7]) if key[7] != "{}" else {}
            row = rows[key] = UsageRow(*key[:7], labels, *key[8:11], evidence, key[11])
        for name in schema.USAGE_SUMS:
            if amount := get(name):
                setattr(row, name, getattr(row, name) + round(amount))
        for name in schema.USAGE_PEAKS:
            if (peak := get(name)) is not None:
                setattr(row, name, max(peak, getattr(row, name) or 0))
    return [rows[key] for key in sorted(rows) if rows[key].observed_ms > 0]
