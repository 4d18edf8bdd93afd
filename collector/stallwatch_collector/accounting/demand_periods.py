"""What the imports of one cluster and origin watched, and what they left in doubt."""

from collections.abc import Iterator, Sequence

from stallwatch_collector.accounting import spans
from stallwatch_collector.model.demand import Caveat
from stallwatch_collector.model.demand_gaps import gap_ms, matters
from stallwatch_collector.model.demand_records import Doubt
from stallwatch_collector.model.imports import Import
from stallwatch_collector.model.spans import Span, extent, gaps
from stallwatch_collector.model.vocabulary import Origin
from stallwatch_proto.units import format_duration


def listed_time(listings: Sequence[Import]) -> list[Span]:
    """The time in which sacct would have listed any job, so that no job means no demand."""
    summaries = [each.summary for each in listings if each.summary.gap != "unobserved"]
    if not summaries:
        return []
    periods = [each.period_ms for each in summaries]
    whole = extent(periods)
    zero = [each.period_ms for each in summaries if each.gap == "zero"]
    zero_edges = {edge for period in zero for edge in period}
    stated_ends = {each.period_ms[1] for each in summaries if not each.open_ended}
    unlisted = [
        gap for gap in gaps(periods, *whole) if gap[0] in stated_ends or zero_edges.isdisjoint(gap)
    ]
    return gaps(unlisted, *whole)


def borrowed_time(
    listings: Sequence[Import], gpu_model: str, owner: str | None, period: Span
) -> Iterator[Caveat]:
    """Zero demand that rests on listings which may have been limited to other people's jobs."""
    own = [each.summary.period_ms for each in listings if each.summary.has(gpu_model, owner)]
    whole = [each.summary.period_ms for each in listings if each.summary.gap != "unobserved"]
    listed = gaps(gaps(whole, *period), *period)
    borrowed_ms = sum(gap_ms(own, *span) for span in listed)
    if matters(borrowed_ms, spans.length(listed)):
        whose = "this owner's jobs" if owner else f"the jobs on {gpu_model}"
        yield Caveat(
            f"{format_duration(borrowed_ms / 1000)} of the period come from listings with none of "
            f"{whose}, and count as no demand. If those were limited to other accounts or "
            "partitions, leave that time out with --since or --until."
        )


def open_doubts(it: Import, imports: Sequence[Import]) -> list[Doubt]:
    """Those of an import's doubts that no others of its cluster and origin have settled."""
    if not it.summary.doubts:
        return []
    others = [
        each
        for each in imports
        if (each.cluster, each.origin) == (it.cluster, it.origin)
        and each.id != it.id
        and each.finished_ms
        and (it.origin == Origin.SACCT or all(map(each.summary.has, it.summary.gpu_models or ())))
    ]
    return [doubt for doubt in it.summary.doubts if not _is_settled(doubt, it, others)]


def doubts_in(imports: Sequence[Import], period: Span) -> Iterator[Caveat]:
    for it in imports:
        for since_ms, until_ms in spans.within([it.summary.period_ms], *period):
            for doubt in open_doubts(it, imports):
                if doubt.since_ms <= until_ms and doubt.until_ms > since_ms:
                    yield Caveat(f"{it.title}: {doubt.text}", doubt.decisive, it.id)


def _is_settled(doubt: Doubt, it: Import, others: Sequence[Import]) -> bool:
    """By a later import of all the same time, or by others that are sure of most of the doubt's."""
    sure = []
    for other in others:
        period = other.summary.period_ms
        if other.id > it.id and not gaps([period], *it.summary.period_ms):
            return True
        sure += gaps([(each.since_ms, each.until_ms) for each in other.summary.doubts], *period)
    return gap_ms(sure, doubt.since_ms, doubt.until_ms) < (doubt.until_ms - doubt.since_ms) / 2
