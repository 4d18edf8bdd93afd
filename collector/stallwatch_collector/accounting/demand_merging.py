"""Merges what several imports say of demand, so that no job or minute counts twice."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stallwatch_collector.accounting.demand_minutes import minutes_of, per_minute
from stallwatch_collector.accounting.spans import without
from stallwatch_collector.model.arrays import Floats, Integers
from stallwatch_collector.model.spans import extent
from stallwatch_proto.units import MINUTE_MS

ListingPage = dict[str, Any]
"""A `DemandBatch` as plain JSON, without its nulls. It was checked when it was stored."""

ALL_OWNERS = ""
_HEAPS = 64  # Jobs are sorted a heap at a time, so that the working arrays stay small.


@dataclass(frozen=True, slots=True)
class ImportListing:
    """What one import said."""

    import_id: int
    period_ms: tuple[int, int]
    pages: Callable[[], Iterable[ListingPage]]
    sees_quiet_time: bool = True
    """False for a listing of jobs that covers only the time in which one ran or waited."""


class Minutes(NamedTuple):
    """One series' rows. The amounts are GPU-milliseconds."""

    gpu_model: str
    owner: str
    minutes: Integers
    observed_ms: Integers
    held_ms: Integers
    pending_ms: Integers
    """Negative where the queue is not known."""


def _within(minutes: range, first_ms: int, last_ms: int) -> range:
    its = minutes_of(first_ms, last_ms)
    first = max(minutes.start, its.start)
    return range(first, max(first, min(minutes.stop, its.stop)))


def merge_levels(listings: Sequence[ImportListing], minutes: range) -> Iterator[Minutes]:
    """Where two files cover the same time, the one imported later counts."""
    by_model: dict[str, list[Floats]] = defaultdict(list)
    for listing in sorted(listings, key=lambda each: each.import_id):
        for levels in filter(None, (page.get("levels") for page in listing.pages())):
            by_model[levels["gpu_model"]].append(np.array(levels["spans"], np.float64))
    for model, pages in by_model.items():
        # A stretch at a time, so that the working arrays stay small.
        cuts = {int(page[0, 0]) // MINUTE_MS for page in pages}
        inner = sorted(cut for cut in cuts if minutes.start < cut < minutes.stop)
        for first, last in pairwise([minutes.start, *inner, minutes.stop]):
            first_ms, last_ms = first * MINUTE_MS, last * MINUTE_MS
            if during := [
                page for page in pages if page[0, 0] < last_ms and page[-1, 1] > first_ms
            ]:
                yield _top_layer(model, during, range(first, last))


def _top_layer(model: str, layers: Sequence[Floats], minutes: range) -> Minutes:
    """Each layer has rows of start, end, held and pending, and hides the layers before it."""
    edges = np.unique(np.concatenate([spans[:, :2].ravel() for spans in layers]))
    held, pending = np.full((2, len(edges) - 1), np.nan)
    for spans in layers:
        at = np.searchsorted(spans[:, 0], edges[:-1], side="right") - 1
        covered = (at >= 0) & (edges[:-1] < spans[at, 1])
        held[covered] = spans[at[covered], 2]
        covered &= ~np.isnan(spans[at, 3])
        pending[covered] = spans[at[covered], 3]
    starts, ends = edges[:-1].astype(np.int64), edges[1:].astype(np.int64)
    span = _within(minutes, int(starts[0]), int(ends[-1]))
    seen, queued = ~np.isnan(held), ~np.isnan(pending)
    observed_ms = per_minute(starts[seen], ends[seen], 1, span)
    held_ms = per_minute(starts[seen], ends[seen], held[seen], span)
    pending_ms = per_minute(starts[queued], ends[queued], pending[queued], span)
    pending_ms[per_minute(starts[queued], ends[queued], 1, span) == 0] = -1
    kept = np.flatnonzero(observed_ms)
    amounts = observed_ms[kept], held_ms[kept], pending_ms[kept]
    return Minutes(model, ALL_OWNERS, kept + span.start, *amounts)


class _Claim(NamedTuple):
    """All but the time of a job's run or wait. Jobs repeat a few of these."""

    listing: int
    waiting: bool
    owner: str
    gpus: tuple[tuple[str, float], ...]


def merge_jobs(listings: Sequence[ImportListing], minutes: range) -> Iterator[Minutes]:
    """A job counts once at any instant, as the latest listing that saw it then describes it."""
    listings = sorted(listings, key=lambda each: (each.period_ms[1], each.import_id), reverse=True)
    claims, heaps, with_queue = _claimed_spans(listings)
    covered = [_covered(each, number, claims, heaps) for number, each in enumerate(listings)]
    spans = [array("q") for _ in claims]
    while heaps:
        _keep_once_each(np.frombuffer(heaps.pop(), np.int64).reshape(-1, 4), claims, spans)
    by_model: dict[str, dict[str, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))
    for number, claim in enumerate(claims):
        if spans[number]:
            for model, gpus in claim.gpus:
                by_model[model][claim.owner].append((number, gpus))

    def total(its: list[tuple[int, float]], waiting: bool, span: range) -> Integers:
        chosen = [(number, gpus) for number, gpus in its if claims[number].waiting == waiting]
        parts = [np.frombuffer(spans[number], np.int64) for number, _ in chosen]
        gpus = np.repeat([gpus for _, gpus in chosen], [len(part) // 2 for part in parts] or 0)
        joined = np.concatenate([np.empty(0, np.int64), *parts])
        return per_minute(joined[::2], joined[1::2], gpus, span)

    def covered_ms(numbers: Iterable[int], span: range) -> Integers:
        periods = np.concatenate([np.empty((0, 2), np.int64), *(covered[n] for n in numbers)])
        starts, ends = np.sort(periods[:, 0]), np.sort(periods[:, 1])
        return per_minute(np.maximum(starts, np.append(0, ends)[:-1]), ends, 1, span)

    for model, owners in by_model.items():
        # A listing still covers its period where later ones describe all of its jobs.
        sources = {claim.listing for claim in claims if model in dict(claim.gpus)}
        periods = [listings[each].period_ms for each in sources]
        span = _within(minutes, *extent(periods))
        observed_ms = covered_ms(sources, span)
        no_queue = covered_ms(sources & with_queue, span) == 0
        all_held, all_pending = np.zeros((2, len(span)), np.int64)
        for owner, its in owners.items():
            held_ms, pending_ms = total(its, False, span), total(its, True, span)
            all_held += held_ms
            all_pending += pending_ms
            kept = np.flatnonzero((observed_ms > 0) & (held_ms + pending_ms > 0))
            pending_ms[no_queue] = -1
            amounts = np.zeros_like(kept), held_ms[kept], pending_ms[kept]
            yield Minutes(model, owner, kept + span.start, *amounts)
        all_pending[no_queue] = -1
        kept = np.flatnonzero(observed_ms)
        amounts = observed_ms[kept], all_held[kept], all_pending[kept]
        yield Minutes(model, ALL_OWNERS, kept + span.start, *amounts)


def _claimed_spans(
    listings: Sequence[ImportListing],
) -> tuple[list[_Claim], list["array[int]"], set[int]]:
    """The claims; heaps of job, claim, start and end; and the listings that know the queue."""
    claims: dict[_Claim, int] = {}
    heaps = [array("q") for _ in range(_HEAPS)]
    with_queue = set()
    arrays_seen_later: set[str] = set()
    for number, listing in enumerate(listings):
        arrays: set[str] = set()
        for page in listing.pages():
            if jobs := _without_stale_tasks(page.get("jobs", []), arrays, arrays_seen_later):
                if any("submit_ms" in job for job in jobs):
                    with_queue.add(number)
                rows = _spans_of(jobs, number, listing.period_ms[1], claims)
                _distribute(rows, rows[:, 0] % _HEAPS, heaps)
        arrays_seen_later |= arrays
    return list(claims), heaps, with_queue


def _without_stale_tasks(
    jobs: list[ListingPage], arrays: set[str], seen_later: set[str]
) -> list[ListingPage]:
    """Tasks that shared a row while they waited have rows of their own in a later listing."""
    tasks = {job["id"]: job["id"].partition("_") for job in jobs if "_" in job["id"]}
    arrays.update(array_id for array_id, _, task in tasks.values() if task)
    stale = {
        name
        for name, (array_id, _, task) in tasks.items()
        if task.startswith("[") and array_id in seen_later
    }
    return [job for job in jobs if job["id"] not in stale] if stale else jobs


def _spans_of(
    jobs: list[ListingPage], listing: int, listed_ms: int, claims: dict[_Claim, int]
) -> Integers:
    """Rows of job, claim, start and end: each job's run, then its wait. New claims are added."""
    kinds: dict[tuple[Any, ...], int] = {}
    kind = [kinds.setdefault((job["owner"], *job["gpus"].items()), len(kinds)) for job in jobs]
    submits, starts, ends = (
        np.array([job.get(name, absent) for job in jobs], np.int64)
        for name, absent in (("submit_ms", 0), ("start_ms", 0), ("end_ms", listed_ms))
    )
    ids, codes = np.array([hash(job["id"]) for job in jobs]), 2 * np.array(kind)
    run, wait = (
        (ids, codes, starts, ends),
        (ids, codes + 1, submits, np.where(starts, starts, ends)),
    )
    rows = np.column_stack([*run, *wait]).reshape(-1, 4)
    rows = rows[(rows[:, 2] > 0) & (rows[:, 2] < rows[:, 3])]
    listed, numbers = list(kinds), np.zeros(2 * len(kinds), np.int64)
    for code in dict.fromkeys(rows[:, 1].tolist()):
        owner, *gpus = listed[code // 2]
        claim = _Claim(listing, code % 2 == 1, owner, tuple(gpus))
        numbers[code] = claims.setdefault(claim, len(claims))
    rows[:, 1] = numbers[rows[:, 1]]
    return rows


def _distribute(rows: Integers, places: Integers, among: list["array[int]"]) -> None:
    order = np.argsort(places, kind="stable")
    rows, (found, firsts) = rows[order], np.unique(places[order], return_index=True)
    for place, (first, last) in zip(
        found.tolist(), pairwise([*firsts.tolist(), len(rows)]), strict=True
    ):
        among[place].frombytes(rows[first:last].tobytes())


def _covered(
    listing: ImportListing, number: int, claims: list[_Claim], heaps: list["array[int]"]
) -> Integers:
    """Rows of start and end, which may overlap."""
    if listing.sees_quiet_time:
        return np.array([listing.period_ms], np.int64)
    its_claims = np.array([claim.listing == number for claim in claims], bool)
    rows = (np.frombuffer(heap, np.int64).reshape(-1, 4) for heap in heaps)
    return np.concatenate([each[its_claims[each[:, 1]], 2:] for each in rows]).clip(
        *listing.period_ms
    )


def _keep_once_each(rows: Integers, claims: list[_Claim], spans: list["array[int]"]) -> None:
    """Adds starts and ends to each claim's spans. A job's runs go first, then earlier claims."""
    rows = rows[np.lexsort((rows[:, 2], rows[:, 0]))]
    overlaps = (rows[1:, 0] == rows[:-1, 0]) & (rows[1:, 2] < rows[:-1, 3])
    is_told_twice = np.isin(rows[:, 0], rows[1:, 0][overlaps])
    _distribute(rows[~is_told_twice, 2:], rows[~is_told_twice, 1], spans)
    rows = rows[is_told_twice]
    waiting = np.array([claim.waiting for claim in claims])[rows[:, 1]]
    current = None
    taken: list[tuple[int, int]] = []
    for job, claim, start_ms, end_ms in rows[
        np.lexsort((rows[:, 1], waiting, rows[:, 0]))
    ].tolist():
        if job != current:
            current, taken = job, []
        pieces = [(start_ms, end_ms)]
        for first_ms, last_ms in taken:
            pieces = without(pieces, first_ms, last_ms)
        for piece in pieces:
            spans[claim].extend(piece)
        taken += pieces
