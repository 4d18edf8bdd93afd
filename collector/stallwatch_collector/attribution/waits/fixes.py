"""Puts a number on a fix: how much of what, whether the node has it, and the most it can gain."""

import math
from typing import NamedTuple

from stallwatch_collector.attribution import rules as counted
from stallwatch_collector.attribution.stall_rules import PAGE_BYTES
from stallwatch_collector.attribution.waits.reading import Explanation, loads_data
from stallwatch_collector.attribution.waits.stalls import Stalls
from stallwatch_collector.model.causes import Fix, Lever, most_speedup
from stallwatch_collector.model.means import Means, largest, reaches, total
from stallwatch_collector.model.thresholds import Thresholds
from stallwatch_proto.waits import Through, WaitKind

_MOST_GROWTH = 4
"""Of one step, where what is really needed cannot be seen."""
_ROUNDING_NOISE = 0.1
_LINK_RULES = (counted.FULL_LINK.id, counted.FLAT_DOWNLOAD.id)
_DISK_RULES = (counted.SLOW_READS.id, counted.SLOW_WRITES.id, counted.SLOW_NFS.id)


class Starved(NamedTuple):
    """A waiting GPU's holder."""

    busy: float
    own: Means
    host: Means
    seconds: float
    stalls: Stalls | None
    reading: Explanation | None

    @property
    def stalled(self) -> float:
        """The GPU's wait, less the stalls that the same fix would leave."""
        if not (self.stalls and self.reading):
            return 1 - self.busy
        lead = self.reading.lead

        def stays(through: str, kind: str) -> bool:
            return through != lead.through or (not through and kind not in (lead.kind, "running"))

        staying = sum(wait.share for wait in self.stalls.waits if stays(wait.through, wait.kind))
        # The step is taken out by its share, which leaves a little of it behind by chance.
        return 1 - self.busy - max(0.0, staying - 0.05)

    @property
    def overlaps(self) -> bool:
        """Loading goes on while the GPU works."""
        lead = self.reading.lead if self.reading else None
        return lead is None or lead.through == Through.WORKERS or lead.prefetches


def work_out_fix(counters_rule: str, starved: Starved, limits: Thresholds) -> Fix:
    """`counters_rule` is what the workload's counters said, which may have found a limit."""
    fix = None
    if counters_rule == counted.CPU_QUOTA.id:
        fix = _cpu_limit(starved)
    elif counters_rule in (counted.TOO_FEW_CORES.id, counted.CROWDED_HOST.id):
        fix = _cores(starved)
    elif counters_rule == counted.MEMORY_LIMIT.id:
        fix = _memory_limit(starved)
    elif counters_rule in _LINK_RULES:
        rates = (
            starved.own.get("workload_network_rx_bytes_per_second"),
            starved.own.get("workload_network_tx_bytes_per_second"),
        )
        capacity = starved.host.get("host_network_capacity_bytes_per_second")
        fix = _bandwidth(Lever.NETWORK_BANDWIDTH, largest(*rates), capacity, starved, limits)
    elif counters_rule in _DISK_RULES:
        rates = (
            starved.own.get("workload_read_bytes_per_second"),
            starved.own.get("workload_write_bytes_per_second"),
        )
        fix = _bandwidth(Lever.STORAGE_BANDWIDTH, total(*rates), None, starved, limits)
    return (
        fix
        or _side_by_side(starved)
        or Fix(Lever.OVERLAP, None, None, round(most_speedup(starved.busy, starved.stalled), 2))
    )


def _side_by_side(starved: Starved) -> Fix | None:
    """Each worker or request delivers as much as one does now, while the cores last."""
    if not starved.reading or not loads_data(lead := starved.reading.lead, starved.reading.code):
        return None
    in_workers = lead.through in (Through.WORKERS, Through.NOTHING, Through.CHILD)
    if not in_workers and lead.kind == WaitKind.RUNNING:
        return None
    best = most_speedup(starved.busy, starved.stalled)
    now = max(1, round(lead.parallel)) if lead.through not in ("", Through.CHILD) else 0
    loading = now or starved.stalled  # Without workers, the loading takes this much of one.
    needed = max(now + 1, 2, math.ceil(loading * best - _ROUNDING_NOISE))
    if now and not starved.overlaps:
        needed = min(needed, _MOST_GROWTH * now)  # A batch holds only so many requests.
        best = most_speedup(starved.busy, starved.stalled * (1 - now / needed))
    affordable = _speedup_within_cores(starved, has_workers=in_workers and now > 0)
    useful = max(now, math.ceil(loading * min(best, affordable) - _ROUNDING_NOISE))
    available = useful if affordable < best and useful < needed else None
    lever = Lever.LOADER_WORKERS if in_workers else Lever.REQUESTS_IN_FLIGHT
    return Fix(lever, now, needed, round(min(best, affordable), 2), available)


def _speedup_within_cores(starved: Starved, *, has_workers: bool) -> float:
    """CPU time grows with speed, except that a feeding thread cannot use more than its core."""
    own = starved.own
    used, cores = own.get("workload_cpu_cores"), _cores_within_reach(starved)
    if limit := own.get("workload_cpu_limit_cores"):
        cores = min(limit, cores or limit)
    if not used or not cores:
        return math.inf
    workers = own.get("workload_worker_cpu_cores")
    if not has_workers or not workers:
        return max(1.0, cores / used)
    feeding = max(used - workers, 0.0)
    return max(1.0, cores / used, (cores - math.ceil(feeding)) / workers)


def _cores_within_reach(starved: Starved) -> float | None:
    """Those that its neighbours leave it. The scheduler finds one for threads that mostly wait."""
    used, allowed = (
        starved.own.get("workload_cpu_cores"),
        starved.own.get("workload_cpu_allowed_cores"),
    )
    cores, in_use = starved.host.get("host_cpu_cores"), starved.host.get("host_cpu_utilization")
    if used is None or cores is None or in_use is None:
        return allowed
    return min(allowed or cores, max(1.0, used + cores * (1 - in_use)))


def _cpu_limit(starved: Starved) -> Fix | None:
    """Without the limit, the same CPU time passes at full speed, on as many threads as now."""
    limit, used = starved.own.get("workload_cpu_limit_cores"), starved.own.get("workload_cpu_cores")
    if not limit or not used:
        return None
    best = most_speedup(starved.busy)
    if starved.reading and starved.stalls:
        lead = starved.reading.lead
        # A thread that spins in the step uses CPU time which is not work.
        work = used * (1 - starved.busy if _spins(starved.stalls) else 1)
        if starved.overlaps:
            best = most_speedup(max(starved.busy, work / lead.parallel))
        else:
            best = most_speedup(min(1.0, starved.busy + work))
    needed = max(math.ceil(used * best - _ROUNDING_NOISE), math.floor(limit) + 1)
    cores = _cores_within_reach(starved)
    if cores is None or cores >= used * best:
        return Fix(Lever.CPU_LIMIT, limit, needed, round(best, 2))
    return Fix(Lever.CPU_LIMIT, limit, needed, round(max(1.0, cores / used), 2), round(cores, 1))


def _cores(starved: Starved) -> Fix | None:
    """The threads would also run for the time that they now spend in the queue."""
    used, queued = starved.own.get("workload_cpu_cores"), starved.own.get("workload_cpu_wait_cores")
    if not used or not queued:
        return None
    best = min(most_speedup(starved.busy), 1 + queued / used)
    needed, cores = math.ceil(used * best), starved.host.get("host_cpu_cores")
    if cores and cores < needed:
        return Fix(Lever.CORES, round(used, 2), needed, round(max(1.0, cores / used), 2), cores)
    return Fix(Lever.CORES, round(used, 2), needed, round(best, 2))


def _spins(stalls: Stalls) -> bool:
    return all(wait.kind == WaitKind.RUNNING for wait in stalls.waits)


def _memory_limit(starved: Starved) -> Fix | None:
    """What it had to read back within the window is what did not fit."""
    limit = starved.own.get("workload_memory_limit_bytes")
    refaults = starved.own.get("workload_refaults_per_second")
    if not limit or not refaults:
        return None
    needed = min(limit + refaults * PAGE_BYTES * starved.seconds, _MOST_GROWTH * limit)
    spare = starved.host.get("host_memory_available_bytes")
    available = limit + spare if spare is not None and limit + spare < needed else None
    speedup = round(most_speedup(starved.busy, starved.stalled), 2)
    return Fix(Lever.MEMORY_LIMIT, limit, round(needed), speedup, available)


def _bandwidth(
    lever: Lever, rate: float | None, capacity: float | None, starved: Starved, limits: Thresholds
) -> Fix | None:
    if not reaches(rate, limits.least_io_bytes_per_second):
        return None
    best = most_speedup(starved.busy, starved.stalled)
    needed = rate * best
    if not starved.overlaps:  # The GPU still waits for each transfer, only less long.
        rate, needed = rate / starved.stalled, needed / starved.stalled
        best = most_speedup(starved.busy, starved.stalled * (1 - 1 / best))
    if capacity and capacity < needed:
        return Fix(lever, round(rate), round(needed), round(best, 2), capacity)
    return Fix(lever, round(rate), round(needed), round(best, 2))
