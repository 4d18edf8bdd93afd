"""Holds the time that threads were seen running to the CPU time that the kernel counted.

A thread that every packet or block wakes is often caught awake, though it hardly runs. What the
counters cannot bear out belongs to the transfer that woke it.
"""

from collections import defaultdict
from collections.abc import Sequence

from stallwatch_collector.model.inspection import Inspection, SeenLine, SeenWait
from stallwatch_collector.model.means import Means
from stallwatch_proto.waits import WaitKind

_TRANSFERS = (WaitKind.REPLY, WaitKind.FILE)
_MARGIN = 0.1  # Looks are samples, and the counters follow only the busiest threads' queueing.
_MOST_GAINED = 2  # Times what was seen of a transfer: a glimpse of one explains no stall.


def without_wakings(
    seen: Inspection, own: Means, host: Means
) -> tuple[Sequence[SeenWait], Sequence[SeenLine]]:
    used, queued = own.get("workload_cpu_cores"), own.get("workload_cpu_wait_cores")
    stolen = host.get("host_cpu_steal")
    # A thread that its quota or the hypervisor has stopped looks running too, and is not counted.
    if used is None or queued is None or stolen is None or own.get("workload_cpu_throttled"):
        return seen.waits, seen.code
    running: defaultdict[str, float] = defaultdict(float)
    transferring: defaultdict[str, float] = defaultdict(float)
    for wait in seen.waits:
        if wait.kind == WaitKind.RUNNING:
            running[wait.through] += wait.share
        elif wait.kind in _TRANSFERS:
            transferring[wait.through] += wait.share
    excess = sum(running.values()) * (1 - stolen) - used - queued - _MARGIN
    woken = {route: share for route, share in running.items() if share and transferring[route]}
    if excess <= 0 or not woken:
        return seen.waits, seen.code

    unfounded = min(1.0, excess / sum(woken.values()))
    factors: dict[tuple[str, str], float] = {}
    for route, share in woken.items():
        moved = min(unfounded * share, _MOST_GAINED * transferring[route])
        factors[WaitKind.RUNNING, route] = 1 - moved / share
        for kind in _TRANSFERS:
            factors[kind, route] = 1 + moved / transferring[route]
    return (
        [it._replace(share=it.share * factors.get((it.kind, it.through), 1)) for it in seen.waits],
        [it._replace(share=it.share * factors.get((it.kind, it.through), 1)) for it in seen.code],
    )
