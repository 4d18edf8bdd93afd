"""Keeps one watcher for each inference server among the holders' processes."""

import math
import threading
import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stallwatch_agent.kernel.files import read_once
from stallwatch_agent.kernel.process_table import TICKS_PER_SECOND, Process, ProcessTable
from stallwatch_agent.kernel.scopes import Scope
from stallwatch_agent.sources.serving.listeners import ClaimedServer
from stallwatch_agent.sources.serving.programs import port_number, recognise
from stallwatch_agent.sources.serving.watcher import Watcher
from stallwatch_proto import wire
from stallwatch_proto.ingest_pb2 import Server

MOST_SERVERS = 64
_MOST_PROCESSES = 256  # Of one workload, the oldest.
_SEARCH_SECONDS = (1.0, 30.0)  # The gap doubles while its processes stay the same.


class ServerHolder(NamedTuple):
    name: str
    kind: str
    scope: Scope
    said: str = ""
    """By its pod's annotation: `off`, or the ports of its servers."""
    metrics_port: str = ""
    """Where its pod tells Prometheus to look."""


_Key = tuple[Process | None, int | None]


@dataclass(slots=True)
class _WatchedWorkload:
    holder: ServerHolder
    watchers: dict[_Key, Watcher] = field(default_factory=dict)
    members: list[Process] = field(default_factory=list)
    searched: ServerHolder | None = None
    searched_at: float = -math.inf
    gap_seconds: float = 0.0
    unwatched: int = 0


class WatchedServers:
    """`follow` is called from one thread, and `close_window` from another."""

    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._workloads: dict[Hashable, _WatchedWorkload] = {}
        self._ended: list[tuple[Hashable, str, Watcher]] = []
        self._counted: set[Process] = set()
        self._began_ticks = time.clock_gettime(time.CLOCK_BOOTTIME) * TICKS_PER_SECOND
        self._health = ("absent", "no inference server holds a GPU")
        self._lock = threading.Lock()

    def follow(self, holders: Mapping[Hashable, ServerHolder], now: float) -> None:
        """Looks for new servers, and has each one read."""
        for key in self._workloads.keys() - holders.keys():
            self._watch(key, {})
            with self._lock:
                del self._workloads[key]
        for key, holder in holders.items():
            if key not in self._workloads:
                with self._lock:
                    self._workloads[key] = _WatchedWorkload(holder)
            workload = self._workloads[key]
            workload.holder = holder
            if self._is_due(workload, now):
                self._watch(key, dict(self._search(workload)))
            for watcher in workload.watchers.values():
                watcher.read_soon()

    def close_window(self) -> dict[Hashable, list[Server]]:
        with self._lock:
            ended, self._ended = self._ended, []
            workloads = list(self._workloads.items())
        live = [(key, w.holder.name, each) for key, w in workloads for each in w.watchers.values()]
        found: dict[Hashable, list[Server]] = {}
        troubles = []
        for entry in (*live, *ended):
            key, name, watcher = entry
            server = watcher.close_window()
            if watcher.is_server and (server.readings or entry in live):
                found.setdefault(key, []).append(server)
                if server.unread:
                    troubles.append(f"{server.engine or 'the server'} of {name}: {server.unread}")
        if unwatched := sum(workload.unwatched for _, workload in workloads):
            limits = f"{MOST_SERVERS} on a node and {wire.MAX_SERVERS} in a workload"
            troubles.append(f"{unwatched} servers are beyond the limits of {limits}")
        engines = sorted({server.engine for servers in found.values() for server in servers})
        if troubles:
            self._health = ("degraded", "; ".join(troubles))
        elif engines:
            self._health = ("ok", f"reading {', '.join(engines)}")
        else:
            self._health = ("absent", "no inference server holds a GPU")
        return {key: servers[: wire.MAX_SERVERS] for key, servers in found.items()}

    def health(self) -> tuple[str, str]:
        """Over the last window that was closed."""
        return self._health

    def _is_due(self, workload: _WatchedWorkload, now: float) -> bool:
        waited, (shortest, longest) = now - workload.searched_at, _SEARCH_SECONDS
        members = self._table.within(workload.holder.scope)
        is_same = (workload.searched, workload.members) == (workload.holder, members)
        if is_same and waited < workload.gap_seconds:
            return False
        workload.gap_seconds = min(2 * workload.gap_seconds, longest) if is_same else shortest
        workload.members, workload.searched, workload.searched_at = members, workload.holder, now
        return True

    def _search(self, workload: _WatchedWorkload) -> Iterator[tuple[_Key, ClaimedServer]]:
        holder = workload.holder
        words = holder.said.replace(",", " ").split()
        named = [port for word in words if (port := port_number(word))]
        # A value that is misspelt still shows the wish to opt out.
        if len(named) < len(words) or not workload.members:
            return
        members = sorted(workload.members, key=lambda each: (each.start_ticks, each.pid))
        members = members[:_MOST_PROCESSES]
        programs = {
            process: program
            for process in members
            if (
                program := recognise(
                    read_once(f"{self._table.procfs}/{process.pid}/cmdline") or b""
                )
            )
        }
        hinted = port_number(holder.metrics_port)
        for port in named or ([hinted] if hinted and not programs else []):
            fitting = [each for each, program in programs.items() if program.port in (None, port)]
            first = next(iter(fitting or programs), None)
            pids = tuple(each.pid for each in sorted(members, key=lambda each: each is not first))
            program = programs[first] if first else None
            yield (first, port), ClaimedServer(pids, holder.kind, program, port, bool(named))
        together: dict[Hashable, list[Process]] = {}
        for process, program in () if named else programs.items():
            place = process if program.is_anywhere else program.address
            together.setdefault(place, []).append(process)
        for first, *others in together.values():
            pids, program = tuple(each.pid for each in (first, *others)), programs[first]
            yield (first, program.port), ClaimedServer(pids, holder.kind, program, program.port)

    def _watch(self, key: Hashable, targets: Mapping[_Key, ClaimedServer]) -> None:
        workload = self._workloads[key]
        watchers = {name: each for name, each in workload.watchers.items() if name in targets}
        others = sum(
            len(each.watchers) for each in self._workloads.values() if each is not workload
        )
        for name, target in targets.items():
            if name in watchers:
                watchers[name].target = target
            elif len(watchers) < min(wire.MAX_SERVERS, MOST_SERVERS - others):
                watchers[name] = Watcher(self._table.procfs, target, self._born_at(name[0]))
        ended = [each for name, each in workload.watchers.items() if name not in watchers]
        for watcher in ended:
            watcher.close()
        with self._lock:
            workload.watchers, workload.unwatched = watchers, len(targets) - len(watchers)
            self._ended += [(key, workload.holder.name, watcher) for watcher in ended]

    def _born_at(self, process: Process | None) -> float | None:
        """On the monotonic clock, for one that started after the agent and was never read."""
        if process is None or process in self._counted:
            return None
        alive = self._table.processes
        self._counted = {each for each in self._counted if alive.get(each.pid) is each} | {process}
        if process.start_ticks < self._began_ticks - 1:
            return None
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - process.start_ticks / TICKS_PER_SECOND
        return time.monotonic() - age
