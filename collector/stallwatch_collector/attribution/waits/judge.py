"""Sets what the counters said of a holder against what its threads were seen to do."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from stallwatch_collector.attribution import evidence as counted_evidence
from stallwatch_collector.attribution import rules as counted
from stallwatch_collector.attribution.evidence import Fact
from stallwatch_collector.attribution.rules import Rule
from stallwatch_collector.attribution.stall_rules import it_thrashes
from stallwatch_collector.attribution.suspects import at_most
from stallwatch_collector.attribution.waits import evidence, rules
from stallwatch_collector.attribution.waits.fixes import Starved, work_out_fix
from stallwatch_collector.attribution.waits.precedence import on_core, outranks
from stallwatch_collector.attribution.waits.reading import Explanation, family, read_stalls
from stallwatch_collector.attribution.waits.stalls import SHARE, Stalls, stalls
from stallwatch_collector.attribution.waits.wakings import without_wakings
from stallwatch_collector.model.causes import Cause, CodeLine, Frame, Wait
from stallwatch_collector.model.inspection import Inspection, SeenLine
from stallwatch_collector.model.means import Means
from stallwatch_collector.model.thresholds import Thresholds
from stallwatch_collector.model.verdict import Verdict
from stallwatch_collector.model.vocabulary import Category, Confidence
from stallwatch_collector.model.window import WindowSummary, WorkloadSummary
from stallwatch_proto.waits import Through, WaitKind

_MOST_LISTED = 5
_LEAST_LISTED = 0.04
_HOST_SIDE = (Category.CPU, Category.HOST_MEMORY, Category.STORAGE, Category.NETWORK)
_NOTHING_FOUND = (counted.LITTLE_WORK.id, counted.IDLE_GPU.id, counted.SPARE_GPU.id)


def with_waits(
    verdict: Verdict,
    seen: Inspection | None,
    workload: WorkloadSummary,
    window: WindowSummary,
    busy: float | None,
    limits: Thresholds,
) -> Verdict:
    """`busy` is the GPU's utilization, and None for a command that has no GPU."""
    stack = tuple(map(_frame, seen.stack)) if seen else ()
    if busy is not None and busy >= limits.fed_utilization:
        return verdict._replace(cause=Cause(stack=stack)) if stack else verdict
    step = 0.0 if busy is None else busy
    own, host = workload.readings.means, window.host.means
    found = stalls(*without_wakings(seen, own, host), step) if seen and seen.waits else None
    reading = read_stalls(found, 1 - step, on_core(verdict, own), limits) if found else None
    if reading and family(reading.lead) is WaitKind.RUNNING:
        verdict = _if_it_ran_to_reclaim(verdict, own, host, busy, limits)
    by_counters, is_idle = verdict, busy is not None and busy < limits.idle_utilization
    if reading and is_idle and reading.lead.through == Through.THREADS:
        found = reading = None  # A parked notebook's threads chat, and it is still idle.
    if seen and reading and outranks(reading, seen, verdict, own, busy, limits):
        verdict = _from_reading(verdict, reading, seen, busy, limits)
    elif reading and reading.rule.category is verdict.category:
        is_unsure = verdict.confidence is Confidence.LOW
        sure = at_most(reading.confidence, Confidence.MEDIUM) if is_unsure else verdict.confidence
        verdict = _with_facts(verdict, reading.facts[:1], sure)
    elif busy is not None:
        verdict = _unexplained(verdict, seen, reading)
    if reading and _only_spun(reading, verdict):
        found = reading = None
    fix = None
    if verdict.category in _HOST_SIDE and busy is not None and not is_idle:
        seconds = window.duration_ms / 1000
        is_disk = by_counters.category is verdict.category is Category.STORAGE
        limit = by_counters.rule if is_disk else verdict.rule
        fix = work_out_fix(limit, Starved(busy, own, host, seconds, found, reading), limits)
    if not (found or fix or stack):
        return verdict
    code = _code(found, reading) if found else ()
    return Verdict(*verdict[:-1], Cause(_waits(found) if found else (), code, fix, stack))


def _frame(line: SeenLine) -> Frame:
    return Frame(*line[:3])


def _only_spun(reading: Explanation, verdict: Verdict) -> bool:
    """Its running is then neither the line to open nor a stall that a fix would leave."""
    is_io = verdict.category in (Category.STORAGE, Category.NETWORK)
    return is_io and reading.rule is rules.FEEDER_RUNS


def _if_it_ran_to_reclaim(
    verdict: Verdict, own: Means, host: Means, busy: float | None, limits: Thresholds
) -> Verdict:
    """Reclaiming memory is CPU time of the thread that needs it."""
    used, thrashing = own.get("workload_cpu_cores"), it_thrashes(own, host, limits)
    if verdict.category is Category.HOST_MEMORY or not (used and thrashing):
        return verdict
    if thrashing.stalled < limits.explained_wait * used:
        return verdict
    facts = [*([] if busy is None else [counted_evidence.gpu_busy(busy)]), *thrashing.facts]
    return _replaced(verdict, thrashing.rule, Confidence.MEDIUM, facts, busy)


def _replaced(
    verdict: Verdict, rule: Rule, confidence: Confidence, facts: list[Fact], busy: float | None
) -> Verdict:
    return rule.verdict(confidence, facts, busy, False, verdict.filled, verdict.filled_estimated)


def _from_reading(
    verdict: Verdict, reading: Explanation, seen: Inspection, busy: float | None, limits: Thresholds
) -> Verdict:
    confidence, facts = reading.confidence, list(reading.facts)
    if seen.looks < limits.least_looks:
        confidence = at_most(confidence, Confidence.MEDIUM)
        facts.append(evidence.few_looks(seen.looks))
    if busy is not None:
        facts.insert(0, counted_evidence.gpu_busy(busy))
        if busy < limits.idle_utilization:
            confidence = at_most(confidence, Confidence.MEDIUM)
    if seen.no_code:
        facts.append(evidence.no_code(seen.no_code))
    return _replaced(verdict, reading.rule, confidence, facts, busy)


def _unexplained(verdict: Verdict, seen: Inspection | None, reading: Explanation | None) -> Verdict:
    """Blind is not calm: nothing saturated is no proof that nothing stalled."""
    if not reading and verdict.rule not in _NOTHING_FOUND:
        return verdict
    is_blind = not (seen and seen.waits)
    unread = [evidence.not_read(seen.blind if seen else "")] if is_blind else []
    if verdict.rule == counted.LITTLE_WORK.id:
        rule = rules.WAITS_NOT_READ if is_blind else rules.WAIT_NOT_FOLLOWED
        return _with_facts(verdict, unread, Confidence.LOW)._replace(
            rule=rule.id, advice=rule.advice
        )
    rests = reading and family(reading.lead) in (WaitKind.SLEEP, WaitKind.REQUEST)
    ceiling = Confidence.HIGH if rests and verdict.rule in _NOTHING_FOUND else Confidence.MEDIUM
    facts = reading.facts[:1] if reading else unread
    return _with_facts(verdict, facts, at_most(verdict.confidence, ceiling))


def _with_facts(verdict: Verdict, facts: Iterable[Fact], confidence: Confidence) -> Verdict:
    words = (*verdict.evidence, *[fact() for fact in facts])
    return Verdict(verdict.category, confidence, words, *verdict[3:])


def _waits(found: Stalls) -> tuple[Wait, ...]:
    shares: defaultdict[tuple[str, str], float] = defaultdict(float)
    for wait in found.waits:
        shares[wait.kind, wait.target] += wait.share
    waits = [Wait(*key, round(share, 3)) for key, share in shares.items() if share >= _LEAST_LISTED]
    return tuple(sorted(waits, key=SHARE, reverse=True)[:_MOST_LISTED])


def _code(found: Stalls, reading: Explanation | None) -> tuple[CodeLine, ...]:
    """One entry for each function, at its hottest line. None comes before the cause's own."""
    functions: dict[tuple[str, str], list[SeenLine]] = {}
    for line in sorted(found.code, key=SHARE, reverse=True):
        functions.setdefault((line.function, line.file), []).append(line)
    entries = [(round(sum(map(SHARE, lines)), 3), lines) for lines in functions.values()]
    entries.sort(key=itemgetter(0), reverse=True)
    while entries and reading and set(entries[0][1]).isdisjoint(reading.code):
        entries.pop(0)
    listed = entries[:_MOST_LISTED]
    return tuple([CodeLine(*its[0][:4], share) for share, its in listed if share >= _LEAST_LISTED])
