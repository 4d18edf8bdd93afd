"""The node's processes, with their parents and cgroups, kept current without listing /proc.

What every sample needs is read directly (see `files`), and the rest is asked of psutil.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from stallwatch_agent.kernel.cgroup_paths import NOWHERE, Group, Placement, parse_placement
from stallwatch_agent.kernel.files import KernelFiles, numbered_entries, read_once, read_record
from stallwatch_agent.kernel.scopes import Scope

T = TypeVar("T")

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

_KERNEL_THREAD = 0x00200000  # PF_KTHREAD
_LISTING_SECONDS = 60.0
_ROTATION_SECONDS = 5.0  # One older process is read afresh this often.
_BLIND_LISTING_SECONDS = 2.0  # Where the newest process id cannot be known.
_PROBES_AN_ENTRY = 3
_MOST_REREAD = 100
_FOUND_WITHIN_SECONDS = 10.0
_SCHEDULER_DAEMONS = ("kubelet", "slurmd")
_NESTED = re.compile(rb"\nNSpid:\t\d+\t\d")


class Stat(NamedTuple):
    """The fields of /proc/PID/stat that are used."""

    name: bytes
    state: bytes
    parent: int
    process_group: int
    flags: int
    major_faults: int
    """With those of the children it has waited for."""
    own_ticks: int
    children_ticks: int
    threads: int
    start_ticks: int
    resident_pages: int
    is_thread: bool


def parse_stat(text: bytes | None) -> Stat | None:
    head, _, tail = (text or b"").rpartition(b") ")  # The name may hold spaces and brackets.
    fields = tail.split(None, 36)
    if len(fields) < 36:
        return None
    return Stat(
        head.partition(b"(")[2],
        fields[0],
        int(fields[1]),
        int(fields[2]),
        int(fields[6]),
        int(fields[9]) + int(fields[10]),
        int(fields[11]) + int(fields[12]),
        int(fields[13]) + int(fields[14]),
        int(fields[17]),
        int(fields[19]),
        int(fields[21]),
        fields[35] == b"-1",
    )


@dataclass(slots=True, eq=False)
class Process:
    pid: int
    parent: int
    """Its nearest living ancestor: an orphan stays in the tree that it was born in."""
    start_ticks: int
    found_at: float
    name: str = ""
    process_group: int = 0
    placement: Placement = NOWHERE

    def is_younger_than(self, moment: float) -> bool:
        """One that was only found late must not have its whole life put into one sample."""
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / TICKS_PER_SECOND
        return self.found_at > moment and age < self.found_at - moment + _FOUND_WITHIN_SECONDS


def ask(pid: int, question: Callable[[psutil.Process], T]) -> T | None:
    """What psutil says of a process; None where it has ended, or is not ours to read."""
    with contextlib.suppress(psutil.Error, OSError):
        return question(psutil.Process(pid))
    return None


class ProcessTable:
    def __init__(self, procfs: Path, files: KernelFiles) -> None:
        self.procfs = psutil.PROCFS_PATH = str(procfs)
        self.processes: dict[int, Process] = {}
        self.version = 0
        """Changes whenever a process comes, goes or moves."""
        self.is_own_namespace = _is_own_namespace(procfs)
        self._files = files
        self._children: defaultdict[int, set[int]] = defaultdict(set)
        self._grouped: defaultdict[Group, set[int]] = defaultdict(set)
        self._daemons: dict[int, str] = {}
        self._kernel_threads: set[int] = set()
        self._young: list[int] = []
        self._rotation: list[int] = []
        self._newest: int | None = None
        self._listed_at = self._rotated_at = -float("inf")
        self._now = 0.0

    def refresh(self, now: float) -> None:
        self._now = now
        # A new process usually changes its name and its cgroup just after it is forked.
        young, self._young = self._young, []
        for pid in young[:_MOST_REREAD]:
            self.look_up(pid)
        if now - self._rotated_at >= _ROTATION_SECONDS and self.processes:
            self._rotated_at, self._rotation = now, self._rotation or list(self.processes)
            self.look_up(self._rotation.pop())

        before, self._newest = self._newest, self._newest_pid()
        age = now - self._listed_at
        if before is None or self._newest is None:
            if age >= _BLIND_LISTING_SECONDS:
                self._list()
        elif age >= _LISTING_SECONDS or not 0 <= self._newest - before <= self._most_probes():
            self._list()
        elif self._newest > before:
            # The last id of the round before may have been taken, yet not been visible.
            for pid in range(before + (before in self.processes), self._newest + 1):
                if _cpu_clock(pid) is not None:  # Most are of threads, or have ended already.
                    self.look_up(pid, is_newborn=True)

    def _most_probes(self) -> int:
        """Beyond this, listing /proc is cheaper than trying each new id."""
        return _PROBES_AN_ENTRY * (len(self.processes) + len(self._kernel_threads))

    def look_up(self, pid: int, *, is_newborn: bool = False) -> Process | None:
        """Reads a process afresh. A newborn is taken to be where its parent is, for one sample."""
        stat = parse_stat(read_record(f"{self.procfs}/{pid}/stat"))
        process = self.processes.get(pid)
        if process and (stat is None or stat.start_ticks != process.start_ticks):
            self.forget(process)
            process = None
        if stat is None or stat.is_thread:
            return None
        if stat.flags & _KERNEL_THREAD:
            self._kernel_threads.add(pid)
            return None
        parent = self.processes.get(stat.parent) if is_newborn and process is None else None
        if process is None:
            process = self.processes[pid] = Process(pid, stat.parent, stat.start_ticks, self._now)
            self._children[stat.parent].add(pid)
            self._young.append(pid)
            self.version += 1
        process.name = stat.name.decode(errors="replace")
        process.process_group = stat.process_group
        if process.name in _SCHEDULER_DAEMONS and self._is_this_nodes(pid):
            self._daemons[pid] = process.name
        if stat.state == b"Z":  # On v1, a process that has ended shows in the root cgroup.
            return process
        if parent and len(self._young) <= _MOST_REREAD:
            self._place(process, parent.placement)
        elif (text := read_record(f"{self.procfs}/{pid}/cgroup")) is not None:
            self._place(process, parse_placement(text))
        return process

    def forget(self, process: Process) -> None:
        if self.processes.get(process.pid) is not process:
            return
        del self.processes[process.pid]
        self._daemons.pop(process.pid, None)
        self._ungroup(process)
        siblings = self._children[process.parent]
        siblings.discard(process.pid)
        for pid in self._children.pop(process.pid, ()):
            self.processes[pid].parent = process.parent
            siblings.add(pid)
        if not siblings:
            del self._children[process.parent]
        self.version += 1

    def tree(self, root: int) -> list[Process]:
        found = [self.processes[root]] if root in self.processes else []
        for process in found:
            if process.pid in self._children:
                found += [self.processes[p] for p in self._children[process.pid] if p != root]
        return found

    def ancestors(self, process: Process) -> list[Process]:
        """Nearest first."""
        found: list[Process] = []
        while (parent := self.processes.get(process.parent)) and parent not in found:
            found.append(process := parent)
        return found

    def agent(self) -> Process | None:
        return self.processes.get(os.getpid()) if self.is_own_namespace else None

    def members(self, group: Group) -> list[Process]:
        return [self.processes[pid] for pid in self._grouped.get(group, ())]

    def within(self, scope: Scope) -> list[Process]:
        return self.members(scope.group) if scope.group else self.tree(scope.root or 0)

    def groups(self) -> list[Group]:
        return list(self._grouped)

    def runs(self, daemon: str) -> bool:
        return daemon in self._daemons.values()

    def cpu_seconds(self, process: Process) -> float | None:
        """The CPU time of all its threads, past ones included; None once it is gone."""
        if not self.is_own_namespace:
            stat = parse_stat(self._files.read(f"{self.procfs}/{process.pid}/stat"))
            return stat.own_ticks / TICKS_PER_SECOND if stat else None
        return _cpu_clock(process.pid)

    def _list(self) -> None:
        first = not self.processes
        self._listed_at = self._now
        listed = set(numbered_entries(self.procfs))
        self._kernel_threads &= listed
        for pid in self.processes.keys() - listed:
            self.forget(self.processes[pid])
        for pid in listed - self.processes.keys() - self._kernel_threads:
            self.look_up(pid)
        if first:
            self._young.sort(key=lambda pid: self.processes[pid].start_ticks, reverse=True)

    def _newest_pid(self) -> int | None:
        if not self.is_own_namespace:  # The figure is of the reader's namespace.
            return None
        last = (self._files.read(f"{self.procfs}/loadavg") or b"").rpartition(b" ")[2].strip()
        return (int(last) or None) if last.isdigit() else None

    def _place(self, process: Process, placement: Placement) -> None:
        if placement == process.placement:
            return
        self._ungroup(process)
        process.placement = placement
        if placement.group:
            self._grouped[placement.group].add(process.pid)
        self.version += 1

    def _ungroup(self, process: Process) -> None:
        if group := process.placement.group:
            self._grouped[group].discard(process.pid)
            if not self._grouped[group]:
                del self._grouped[group]

    def _is_this_nodes(self, pid: int) -> bool:
        """A daemon in a nested PID namespace belongs to a node in a container, as with kind."""
        return not _NESTED.search(read_once(f"{self.procfs}/{pid}/status") or b"")


def _cpu_clock(pid: int) -> float | None:
    """The clock that clock_getcpuclockid(3) gives: exact, open to any user, and a tenth of the cost
    of reading a file. A thread's id has none.
    """
    try:
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return None


def _is_own_namespace(procfs: Path) -> bool:
    with contextlib.suppress(OSError):
        return os.readlink(procfs / "self") == str(os.getpid())
    return False
