"""What a workload was stalled on, by its own signals. None of it depends on the GPU."""

import math
from typing import NamedTuple

from stallwatch_collector.attribution import evidence, rules
from stallwatch_collector.attribution.host_rules import (
    disk_bytes_per_second,
    heavy_loss,
    nfs_bytes_per_second,
    saturated_disk,
)
from stallwatch_collector.attribution.suspects import Suspect
from stallwatch_collector.model.means import Means, below, largest, reaches, total
from stallwatch_collector.model.thresholds import Thresholds
from stallwatch_collector.model.vocabulary import Category, Confidence
from stallwatch_collector.model.window import WorkloadSummary

_RECEIVED = "workload_network_rx_bytes_per_second"
FEWEST_SAMPLES = 4
PAGE_BYTES = 4096
_SLOWEST_FAULT_SECONDS = 0.1  # Behind a deep queue, or on a throttled volume.
# With one of these, a workload speaks for itself on that resource and the host is not asked.
_OWN_SIGNALS = {
    Category.CPU: {"workload_cpu_cores", "workload_busiest_thread_utilization"},
    Category.STORAGE: {"workload_io_pressure", "workload_blocked_threads"},
    Category.HOST_MEMORY: {"workload_memory_pressure", "workload_major_faults_per_second"},
    Category.NETWORK: {_RECEIVED},
}
_FOR_CERTAINTY = {
    "workload_cpu_cores": "CPU time",
    "workload_io_pressure": "I/O pressure",
    "workload_memory_pressure": "memory pressure",
}


class OwnStalls(NamedTuple):
    suspects: list[Suspect]
    missing: list[str]
    """What could not be read of the workload, in words."""


def diagnose(
    workload: WorkloadSummary | None, host: Means, on_host: list[Suspect], limits: Thresholds
) -> OwnStalls:
    own = workload.readings.means if workload else {}
    suspects = []
    if workload and own:
        files = it_waits_for_files(own, host, limits)
        found = (
            quota_stops_it(own, limits) or it_queues_for_cores(own, host, limits),
            it_thrashes(own, host, limits),
            files,
            files and a_loader_waits_beside_running_threads(files, own, limits),
            its_link_is_the_limit(own, host, limits),
            data_arrives_at_a_flat_rate(workload, limits),
        )
        suspects = list(filter(None, found))
    for suspect in on_host:
        if _OWN_SIGNALS[suspect.rule.category].isdisjoint(own):
            facts = (*suspect.facts, evidence.HOST_FIGURES)
            suspects.append(suspect._replace(confidence=Confidence.LOW, facts=facts))
    missing = [what for name, what in _FOR_CERTAINTY.items() if name not in own]
    return OwnStalls(suspects, missing)


def quota_stops_it(own: Means, limits: Thresholds) -> Suspect | None:
    """Goes before queueing for cores, which counts time under a quota too."""
    throttled = own.get("workload_cpu_throttled")
    if not reaches(throttled, limits.throttled_periods):
        return None
    quota, used = own.get("workload_cpu_limit_cores"), own.get("workload_cpu_cores")
    # Periods in which nothing ran are not counted, so rare bursts can be throttled in all.
    stalled = min(throttled, used / quota) if quota and used is not None else throttled
    facts = (evidence.quota_throttled(throttled, quota),)
    return Suspect(rules.CPU_QUOTA, stalled, Confidence.HIGH, facts)


def it_queues_for_cores(own: Means, host: Means, limits: Thresholds) -> Suspect | None:
    pressure, queued = own.get("workload_cpu_pressure"), own.get("workload_cpu_wait_cores")
    if queued is None and (queued := pressure) is None:
        return None
    waited = min(1.0, queued) if pressure is None else pressure
    if waited < limits.least_queueing:
        return None
    how = evidence.queued_for_cores(waited)
    used, allowed = own.get("workload_cpu_cores"), own.get("workload_cpu_allowed_cores")
    if used is None:
        return Suspect(rules.CROWDED_HOST, waited, Confidence.MEDIUM, (how,), measured=False)
    if queued < limits.crowded_wait * (used + queued):
        return None
    if allowed and used >= limits.saturated * allowed:
        rule, detail = rules.TOO_FEW_CORES, evidence.used_of_its_cores(used, allowed)
    else:
        rule = rules.CROWDED_HOST
        detail = evidence.got_cores(used, host.get("host_cpu_utilization"))
    if below(own.get("workload_hot_threads"), 0.5):  # Every thread still has time to sleep.
        return Suspect(rule, waited, Confidence.MEDIUM, (how, detail), measured=False)
    return Suspect(rule, waited, Confidence.HIGH, (how, detail))


def it_thrashes(own: Means, host: Means, limits: Thresholds) -> Suspect | None:
    """Memory pressure counts reclaim, but mostly not the reading back of what was evicted."""
    stalled = pressure = own.get("workload_memory_pressure")
    facts = [evidence.waited_for_memory(pressure)] if reaches(pressure, limits.least_stall) else []
    if faults := _faults_on_evicted_pages(own, limits):
        undiluted = _undiluted_io_wait(own, "workload_busiest_thread_utilization", limits)
        waited = largest(pressure, largest(_io_wait(own, limits), undiluted))
        stalled = total(waited, faults * limits.fault_seconds)
        facts.append(evidence.refaulted(faults))
    if stalled is None or not facts:
        return None
    rule, stalled = rules.MEMORY_SHORTAGE, min(1.0, stalled)
    if limit := own.get("workload_memory_limit_bytes"):
        facts.append(evidence.memory_limit(limit))
        available, size = (
            host.get("host_memory_available_bytes"),
            host.get("host_memory_total_bytes"),
        )
        if not (size and below(available, (1 - limits.memory_nearly_full) * size)):
            rule = rules.MEMORY_LIMIT
    confidence = Confidence.HIGH if reaches(pressure, stalled / 2) else Confidence.MEDIUM
    return Suspect(rule, stalled, confidence, tuple(facts))


def it_waits_for_files(own: Means, host: Means, limits: Thresholds) -> Suspect | None:
    read = own.get("workload_read_bytes_per_second")
    written = own.get("workload_write_bytes_per_second")
    blocked, pressure = own.get("workload_blocked_threads"), own.get("workload_io_pressure")
    moved = total(read, written)
    if blocked == 0 and read is not None and below(moved, limits.least_io_bytes_per_second):
        return None  # An idle io_uring ring counts as pressure, but it sleeps interruptibly.
    waited, confidence, measured = _io_wait(own, limits), Confidence.MEDIUM, True
    how = None
    if waited is not None:
        if reaches(pressure, waited / 2):
            how, confidence = evidence.waited_for_io(pressure), Confidence.HIGH
        elif blocked is not None:
            how = evidence.threads_blocked(blocked)
        if reclaiming := own.get("workload_memory_pressure"):
            waited -= reclaiming  # Swapping in is counted under both.
    disks = disk_bytes_per_second(host)
    if how is None or not reaches(waited, limits.least_stall):  # Asynchronous reads block nobody.
        disk = saturated_disk(host, limits)
        if not disk or not moved or reaches(disks, moved / limits.explained_wait):
            return None
        (waited, how), confidence, measured = disk, Confidence.MEDIUM, False
    if _faults_on_evicted_pages(own, limits):
        return None
    nfs = nfs_bytes_per_second(host)
    if written and not reaches(read, written):
        rule = rules.SLOW_WRITES
    elif reaches(nfs, limits.least_io_bytes_per_second) and not reaches(disks, nfs):
        rule = rules.SLOW_NFS
    else:
        rule = rules.SLOW_READS
    facts = (how,) if moved is None else (how, evidence.read_and_wrote(read, written))
    return Suspect(rule, waited, confidence, facts, measured)


def a_loader_waits_beside_running_threads(
    files: Suspect, own: Means, limits: Thresholds
) -> Suspect | None:
    stalled = _undiluted_io_wait(own, "workload_worker_thread_utilization", limits)
    if not files.measured or stalled is None:
        return None
    return files._replace(stalled=stalled, confidence=Confidence.MEDIUM, measured=False)


def its_link_is_the_limit(own: Means, host: Means, limits: Thresholds) -> Suspect | None:
    moved = largest(own.get(_RECEIVED), own.get("workload_network_tx_bytes_per_second"))
    if not reaches(moved, limits.least_io_bytes_per_second):
        return None
    if reaches(used := host.get("host_network_utilization"), limits.saturated):
        everyone = largest(
            host.get("host_network_rx_bytes_per_second"),
            host.get("host_network_tx_bytes_per_second"),
        )
        if not reaches(everyone, moved / limits.least_stall):
            confidence = Confidence.HIGH if below(everyone, 2 * moved) else Confidence.MEDIUM
            facts = (evidence.link_full(used), evidence.network_traffic(moved))
            return Suspect(rules.FULL_LINK, used, confidence, facts, measured=False)
    segments = own.get("workload_tcp_segments_per_second")
    if lost := heavy_loss(segments, own.get("workload_tcp_losses_per_second"), limits):
        facts = (evidence.segments_lost(lost, own=True), evidence.network_traffic(moved))
        return Suspect(rules.LOSSY_LINK, 1.0, Confidence.MEDIUM, facts, measured=False)
    return None


def data_arrives_at_a_flat_rate(workload: WorkloadSummary, limits: Thresholds) -> Suspect | None:
    """A rate limit with a deep queue drops nothing. A server's steady clients look alike."""
    mean = workload.readings.means.get(_RECEIVED)
    serves = workload.identity.controller_kind == "Deployment"
    if serves or not reaches(mean, limits.bulk_bytes_per_second):
        return None
    rates = workload.readings.samples_read(_RECEIVED)
    if len(rates) < FEWEST_SAMPLES:
        return None
    if sum(abs(rate - mean) for rate in rates) / len(rates) > limits.flat_rate * mean:
        return None
    facts = (evidence.flat_download(mean),)
    return Suspect(rules.FLAT_DOWNLOAD, 1.0, Confidence.LOW, facts, measured=False)


def _faults_on_evicted_pages(own: Means, limits: Thresholds) -> float | None:
    """Reading a large data set again refaults too, but through read calls, with no faults."""
    least, read = limits.thrashing_faults_per_second, own.get("workload_read_bytes_per_second")
    faults = own.get("workload_major_faults_per_second")
    refaults = own.get("workload_refaults_per_second")
    if not faults or not refaults or reaches(read, 2 * refaults * PAGE_BYTES):
        return None
    # A slow disk allows few faults. They are still the wait if it moves little else.
    pressure = own.get("workload_io_pressure")
    moved = read and total(read, own.get("workload_write_bytes_per_second"))
    if reaches(pressure, limits.least_stall) and below(moved, 2 * refaults * PAGE_BYTES):
        least = min(least, pressure / _SLOWEST_FAULT_SECONDS)
    return min(faults, refaults) if min(faults, refaults) >= least else None


def _undiluted_io_wait(own: Means, thread_signal: str, limits: Thresholds) -> float | None:
    """The kernel averages pressure over the cores in use, so running threads dilute it.

    One thread that waits for a share s, beside c running cores, shows as s * s / (s + c). It
    cannot have waited while it ran.
    """
    pressure, cores = own.get("workload_io_pressure"), own.get("workload_cpu_cores")
    if not reaches(pressure, limits.least_stall) or cores is None:
        return None
    stalled = min(1.0, (pressure + math.sqrt(pressure * (pressure + 4 * cores))) / 2)
    ran = own.get(thread_signal)
    return min(stalled, 1 - ran) if ran else stalled


def _io_wait(own: Means, limits: Thresholds) -> float | None:
    """Pressure is diluted by threads that run meanwhile, and misses some network file systems."""
    blocked, pressure = own.get("workload_blocked_threads"), own.get("workload_io_pressure")
    if not reaches(blocked, limits.blocked_threads):
        return pressure
    blocked = min(1.0, blocked)
    if reaches(pressure, limits.least_stall):
        return max(pressure, (pressure + blocked) / 2)
    return blocked
