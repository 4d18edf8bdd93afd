"""Reads the workloads in turn, so that a sample costs about the same however many there are."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stallwatch_agent.kernel.cgroup_folders import CgroupFolders
from stallwatch_agent.kernel.cgroup_paths import Group
from stallwatch_agent.kernel.files import KernelFiles, read_once
from stallwatch_agent.kernel.process_table import Process, ProcessTable
from stallwatch_agent.kernel.scopes import Scope
from stallwatch_agent.sources.workloads.cgroup_layout import CgroupFinder
from stallwatch_agent.sources.workloads.cgroups import CgroupSignals
from stallwatch_agent.sources.workloads.network import NetworkSignals
from stallwatch_agent.sources.workloads.processes import ProcessSignals

LONGEST_GAP_SAMPLES = 5
_WORKLOADS_PER_SAMPLE = 1.7
_LAYOUT_EVERY_READS = 10
_CLOSE_EVERY_SAMPLES = 30


@dataclass(slots=True)
class _Followed:
    processes: ProcessSignals
    cgroups: CgroupSignals
    network: NetworkSignals
    members: list[Process] = field(default_factory=list)
    members_of: tuple[int, Group | None, int | None] | None = None
    leader: Process | None = None
    reads: int = 0
    last_sample: int = -1


class WorkloadReader:
    def __init__(self, table: ProcessTable, sysfs: Path, files: KernelFiles) -> None:
        folders = CgroupFolders(sysfs)
        self.has_cgroups = bool(folders.mounts)
        self._table = table
        self._sysfs = sysfs
        self._files = files
        self._cgroups = CgroupFinder(table, folders)
        self._online_cpus = _online_cpus(read_once(f"{sysfs}/devices/system/cpu/online"))
        self._workloads: dict[Hashable, _Followed] = {}
        self._samples = 0

    def read(
        self, now: float, scopes: Mapping[Hashable, Scope], longest_gap: int
    ) -> dict[Hashable, dict[str, float]]:
        """Reads some of the workloads; each has its turn within `longest_gap` samples."""
        self._samples += 1
        if self._samples % _CLOSE_EVERY_SAMPLES == 0:
            self._files.close_unused()
        self._workloads = {key: self._workloads.get(key) or self._new() for key in scopes}
        gap = min(max(round(len(scopes) / _WORKLOADS_PER_SAMPLE), 1), longest_gap)
        # Any `gap` samples in a row have one turn for each workload between them.
        turns = (len(scopes) + self._samples % gap) // gap
        waiting = sorted(self._workloads.items(), key=lambda item: item[1].last_sample)
        signals: dict[Hashable, dict[str, float]] = {}
        for key, workload in waiting[:turns]:
            signals[key] = self._read(now, workload, scopes[key])
            workload.last_sample = self._samples
        return signals

    def _new(self) -> _Followed:
        return _Followed(
            ProcessSignals(self._table, self._files, self._online_cpus),
            CgroupSignals(self._sysfs, self._files),
            NetworkSignals(self._table.procfs, self._files),
        )

    def _read(self, now: float, workload: _Followed, scope: Scope) -> dict[str, float]:
        table = self._table
        if workload.members_of != (wanted := (table.version, scope.group, scope.root)):
            workload.members_of = wanted
            members = table.within(scope)
            if members != workload.members:
                workload.members = members
        if not workload.members:
            return {}
        self._follow_cgroups(workload, scope)
        signals = workload.processes.read(now, workload.members, scope.gpu_pids)
        # The processes' own I/O counters come first: they include network file systems.
        counted = workload.cgroups.read(
            now, with_io="workload_read_bytes_per_second" not in signals
        )
        if "workload_cpu_cores" in counted and "workload_worker_cpu_cores" in signals:
            feeder_cores = signals["workload_cpu_cores"] - signals["workload_worker_cpu_cores"]
            counted["workload_worker_cpu_cores"] = max(
                counted["workload_cpu_cores"] - feeder_cores, 0.0
            )
        return signals | counted | workload.network.read(now)

    def _follow_cgroups(self, workload: _Followed, scope: Scope) -> None:
        leader = workload.leader
        is_current = (
            leader is not None
            and self._table.processes.get(leader.pid) is leader
            and (not scope.gpu_pids or leader.pid in scope.gpu_pids)
        )
        # A job is often moved into its cgroup, or given its limits, just after it starts.
        is_due = workload.reads in (1, 3) or workload.reads % _LAYOUT_EVERY_READS == 0
        workload.reads += 1
        if is_current and not is_due:
            return
        leader = workload.leader = self._leader(workload.members, scope)
        self._table.look_up(leader.pid)
        cgroups = workload.cgroups
        cgroups.use(self._cgroups.layout(scope.group, workload.members, leader, cgroups.layout))
        workload.network.follow(leader.pid)

    def _leader(self, members: list[Process], scope: Scope) -> Process:
        """A GPU process; else the tree's root; else the group's hardest worker, not a sidecar."""
        if feeders := [process for process in members if process.pid in (scope.gpu_pids or ())]:
            return min(feeders, key=lambda process: process.pid)
        if scope.group is None:
            return members[0]
        return max(members, key=lambda process: self._table.cpu_seconds(process) or 0.0)


def _online_cpus(listed: bytes | None) -> int:
    """As a bit mask. A process's own mask can include cores that could only be plugged in."""
    mask = 0
    for first, last in re.findall(rb"(\d+)(?:-(\d+))?", listed or b""):
        mask |= (2 << int(last or first)) - (1 << int(first))
    return mask or -1
