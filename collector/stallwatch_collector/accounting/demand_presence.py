"""Which GPUs should have reported when, given the time in which each of them did.

A GPU that stops reporting is one of three things. It is gone, and there is no demand on it. It is
silent: still expected, so that its time lowers coverage and not demand. Or it is unaccounted for:
not expected, but its time separates the two bounds of the mean demand.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stallwatch_collector.accounting import spans
from stallwatch_collector.model.demand import Caveat
from stallwatch_collector.model.demand_gaps import GAP_CHOICE, gap_ms, matters
from stallwatch_collector.model.demand_records import Gap
from stallwatch_collector.model.figures import quantity
from stallwatch_collector.model.imports import Import
from stallwatch_collector.model.spans import Span, extent, gaps
from stallwatch_proto.units import DAY_MS, HOUR_MS, LAST_TIME_MS, MINUTE_MS, format_duration

LONGEST_QUIET_MS = 31 * DAY_MS  # With no agent for longer, it is likelier that none was deployed.
_PATIENCE_MS = HOUR_MS
_RESTART_MS = 10 * MINUTE_MS
_REPLACEMENT_MS = 15 * MINUTE_MS  # Before or after the kill, since a cloud gives warning of it.
_LONGEST_UNACCOUNTED_MS = 7 * DAY_MS
_LONGEST_GAP_MS = 366 * DAY_MS  # One node with a clock in 1970 must not make the period decades.
_DECISIVE_SHARE = 0.25


class Stay(NamedTuple):
    """Some GPUs of one node, which reported without a break."""

    start_ms: int
    end_ms: int
    gpus: int
    node: str
    import_id: int
    left: bool
    """Its agent stopped in good order."""
    back_ms: int | None
    """When the same node next reported the same GPUs."""
    same_boot: bool
    """The machine ran all through that break."""


class GpuSpan(NamedTuple):
    start_ms: int
    end_ms: int
    gpus: float


@dataclass(slots=True)
class Presence:
    periods: list[Span] = field(default_factory=list)
    """Within these, a minute in which no GPU is expected was observed, with no demand."""
    expected: list[GpuSpan] = field(default_factory=list)
    unaccounted: list[GpuSpan] = field(default_factory=list)
    vanished_nodes: set[str] = field(default_factory=set)
    caveats: list[Caveat] = field(default_factory=list)


def presence(
    stays: Sequence[Stay], imports: Sequence[Import], watched_until_ms: int, period: Span
) -> Presence:
    """`imports` are those of this GPU model, oldest first, and the caveats are those of `period`.

    `watched_until_ms` is the last word from any of the cluster's agents.
    """
    fleet = _Attendance(stays, imports, period)
    fleet.follow_absences()
    fleet.fill_blanks(watched_until_ms)
    fleet.word_caveats()
    return fleet.found


class _Attendance:
    def __init__(self, stays: Sequence[Stay], imports: Sequence[Import], period: Span) -> None:
        self.found = Presence(expected=[GpuSpan(*stay[:3]) for stay in stays])
        self._stays, self._period = sorted(stays, key=lambda stay: stay.end_ms), period
        self._imports = {each.id: each for each in imports}
        self._choices = [each.summary for each in reversed(imports) if each.summary.gap]
        self._last_ms = self._stays[-1].end_ms
        self._reported = [stay[:2] for stay in stays]
        self._reported_ms = self._last_ms - gap_ms(self._reported, 0, self._last_ms)
        self._usual_gpus = sum((s.end_ms - s.start_ms) * s.gpus for s in stays) / self._reported_ms
        self._unexplained: dict[int, list[GpuSpan]] = defaultdict(list)
        """By import; 0 for agents."""
        self._arrivals: Counter[int] = Counter()
        for stay in stays:
            self._arrivals[stay.start_ms] += stay.gpus
            if stay.back_ms and self._was_there(stay):
                self._arrivals[stay.back_ms] -= stay.gpus
        self._arrival_times = sorted(+self._arrivals)

    def follow_absences(self) -> None:
        # New GPUs first take the places of those that are not known to have run on.
        for stay in sorted(self._stays, key=self._was_there):
            if stay.back_ms != stay.end_ms:
                self._follow_absence(stay)

    def _was_there(self, stay: Stay) -> bool:
        if stay.back_ms is None:
            return False
        away_ms = stay.back_ms - stay.end_ms
        if stay.left:
            return stay.same_boot and away_ms <= _RESTART_MS
        return stay.same_boot or away_ms <= _PATIENCE_MS

    def _follow_absence(self, stay: Stay) -> None:
        found, start_ms, end_ms = self.found, stay.end_ms, stay.back_ms or self._last_ms
        its_import = self._imports.get(stay.import_id)
        choice = its_import and self._choice(its_import, start_ms)
        if choice == "zero":
            return
        if self._was_there(stay):
            is_long = end_ms - start_ms > _PATIENCE_MS
            taken = self._replace(stay, start_ms + _REPLACEMENT_MS) if is_long else []
            replaced = sum(gpus for _, gpus in taken)
            found.expected.append(GpuSpan(start_ms, end_ms, stay.gpus - replaced))
            found.unaccounted.append(GpuSpan(start_ms, end_ms, replaced))
            return
        limit_ms = min(end_ms, start_ms + _LONGEST_UNACCOUNTED_MS)
        taken = self._replace(stay, limit_ms)
        rest = stay.gpus - sum(gpus for _, gpus in taken)
        if stay.left:
            if stay.same_boot:  # Only its agent left.
                found.unaccounted.append(GpuSpan(start_ms, end_ms, stay.gpus))
            return
        may_be_late = not stay.back_ms and end_ms - start_ms <= _PATIENCE_MS
        if may_be_late or (stay.back_ms and choice == "unobserved"):
            found.expected.append(GpuSpan(start_ms, end_ms, rest))
        elif rest:
            taken.append((limit_ms, rest))
        vacant = [GpuSpan(start_ms, at, gpus) for at, gpus in taken if at > start_ms]
        found.unaccounted += vacant
        if not stay.import_id and taken and self._period[0] <= start_ms < self._period[1]:
            found.vanished_nodes.add(stay.node)
        if not its_import or (not choice and start_ms < its_import.summary.period_ms[1]):
            self._unexplained[stay.import_id] += vacant

    def _choice(self, its_import: Import, time_ms: int) -> Gap | None:
        """An import's own, or else that of the latest one of the same time."""
        for summary in (its_import.summary, *self._choices):
            if summary.gap and summary.period_ms[0] <= time_ms < summary.period_ms[1]:
                return summary.gap
        return None

    def _replace(self, stay: Stay, until_ms: int) -> list[tuple[int, int]]:
        """When new GPUs took the places of these, and how many each time."""
        taken, open_places = [], stay.gpus
        times = self._arrival_times
        earliest_ms = max(stay.start_ms + 1, stay.end_ms - _REPLACEMENT_MS)
        at = bisect_left(times, earliest_ms)
        while open_places and at < len(times) and times[at] < until_ms:
            gpus = min(open_places, self._arrivals[times[at]])
            taken.append((times[at], gpus))
            open_places -= gpus
            self._arrivals[times[at]] -= gpus
            if not self._arrivals[times[at]]:
                del times[at]
        return taken

    def fill_blanks(self, watched_until_ms: int) -> None:
        """Time in which no GPU reported or was silent is either quiet or unobserved."""
        found, stays = self.found, self._stays
        quiet = [each.period_ms for each in self._choices if each.gap == "zero"]
        scaled_down = all(stay.left for stay in stays if stay.end_ms == self._last_ms)
        if scaled_down and watched_until_ms > self._last_ms + _PATIENCE_MS:
            quiet.append((self._last_ms, min(watched_until_ms, self._last_ms + LONGEST_QUIET_MS)))
        known = quiet + [span[:2] for span in found.expected if span.gpus]
        first_ms, last_ms = extent(known)
        whole = first_ms - first_ms % MINUTE_MS, last_ms + -last_ms % MINUTE_MS
        agents_ended = {stay.end_ms for stay in stays if not stay.import_id}
        agents_began = {stay.start_ms for stay in stays if not stay.import_id}
        endless = []
        for start_ms, end_ms in gaps(known, *whole):
            between_agents = start_ms in agents_ended and end_ms in agents_began
            if end_ms - start_ms > _LONGEST_GAP_MS:
                endless.append((start_ms + -start_ms % MINUTE_MS, end_ms - end_ms % MINUTE_MS))
            if not (between_agents and end_ms - start_ms <= LONGEST_QUIET_MS):
                found.expected.append(GpuSpan(start_ms, end_ms, self._usual_gpus))
        found.periods = gaps(endless, *whole)

    def word_caveats(self) -> None:
        seen_ms = self._gpu_ms(GpuSpan(*stay[:3]) for stay in self._stays)
        vanished_ms = self._gpu_ms(self._unexplained[0])
        if vanished_ms > _DECISIVE_SHARE * seen_ms:
            text = (
                "Nodes stopped reporting with no word from their agents, and nothing took their "
                f"place for {quantity(vanished_ms / HOUR_MS)} GPU-hours. That time counts as no "
                "demand, which is too low if they ran on."
            )
            self.found.caveats.append(Caveat(text, decisive=True))
        decided = self._reported + [each.period_ms for each in self._choices]
        blanks = spans.within(gaps(decided, 0, LAST_TIME_MS), *self._period)
        for it in self._imports.values():
            its_period = spans.within([it.summary.period_ms], *self._period)
            blank_ms = spans.length(spans.within(blanks, *it.summary.period_ms))
            absent_ms = self._gpu_ms(self._unexplained[it.id]) / self._usual_gpus
            if matters(max(blank_ms, absent_ms), spans.length(its_period)):
                which = (
                    f"There is no data for {format_duration(blank_ms / 1000)} of its period."
                    if matters(blank_ms, spans.length(its_period))
                    else "Some of its GPUs have no data for hours at a time."
                )
                text = f"{it.title}: {which} Import it again with {GAP_CHOICE}."
                self.found.caveats.append(Caveat(text, decisive=True, import_id=it.id))

    def _gpu_ms(self, its: Iterable[GpuSpan]) -> float:
        since_ms, until_ms = self._period
        return sum(max(0, min(b, until_ms) - max(a, since_ms)) * gpus for a, b, gpus in its)
