"""Picks the one socket that may be asked, and shows that it is the workload's.

A server also listens for NCCL, Gloo and ZeroMQ, which a stray request can bring down. So no port
is ever tried just to see what answers.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stallwatch_agent.kernel.sockets import LISTEN, Endpoint, endpoint, network_namespace, tcp_rows
from stallwatch_agent.sources.serving.programs import ServerProgram
from stallwatch_agent.sources.waits.relatives import link
from stallwatch_agent.sources.waits.rights import why_forbidden
from stallwatch_proto.serving.scrapes import UnreadableError


class StartingError(UnreadableError):
    """It has served nothing yet."""


@dataclass(frozen=True, slots=True)
class ClaimedServer:
    """What is said to be a server: by its program, or else by its pod's annotation."""

    pids: tuple[int, ...]
    """The processes that may hold its socket."""
    kind: str
    """The workload's."""
    program: ServerProgram | None = None
    port: int | None = None
    is_certain: bool = True
    """False for a port that is only said to have metrics of some kind."""


class Listener(NamedTuple):
    local: Endpoint
    process: str
    """The folder in /proc of a process in its network namespace."""
    namespace: int | None
    descriptor: tuple[str, str] | None
    """The path of its descriptor and where that led, if that is what showed whose it is."""

    def is_still_there(self) -> bool:
        if self.descriptor:
            return link(self.descriptor[0]) == self.descriptor[1]
        return network_namespace(self.process) == self.namespace


def find_listener(procfs: str, target: ClaimedServer) -> Listener:
    folders = [f"{procfs}/{pid}" for pid in target.pids]
    process = next((each for each in folders if network_namespace(each)), None)
    if process is None:
        raise UnreadableError("its process has ended")
    namespace, hosts = network_namespace(process), network_namespace(f"{procfs}/1")
    listening = {int(row[9]): endpoint(row[1]) for row in tcp_rows(process) if row[3] == LISTEN}
    usual = target.port or (target.program.engine.port if target.program else 0)
    if target.port and all(each.port != usual for each in listening.values()):
        raise StartingError(f"it does not listen on port {usual} yet")

    held, is_hidden = _sockets_of(folders)
    own = {inode: local for inode, local in listening.items() if inode in held}
    # Whatever listens in a pod's own network is the pod's. Which process it is stays unknown.
    has_own_network = target.kind in ("pod", "container") and hosts not in (None, namespace)
    if is_hidden and has_own_network:
        own = {inode: local for inode, local in listening.items() if local.port == usual}
    ports = {local.port for local in own.values()}
    if target.program and target.program.is_anywhere and not target.port and len(ports) == 1:
        usual = ports.pop()
    fitting = [inode for inode, local in own.items() if local.port == usual]
    if not fitting:
        raise _why_none(procfs, target, usual, is_hidden and not has_own_network)
    inode = min(fitting, key=lambda inode: own[inode].address.is_loopback)
    descriptor = (held[inode], f"socket:[{inode}]") if inode in held else None
    return Listener(own[inode], process, namespace, descriptor)


def _why_none(procfs: str, target: ClaimedServer, port: int, is_hidden: bool) -> UnreadableError:
    if is_hidden:
        return UnreadableError(f"cannot show that port {port} is its own: {why_forbidden(procfs)}")
    if target.port or target.program is None:
        return UnreadableError(f"port {port} belongs to another process")
    flag = target.program.engine.port_flag
    return UnreadableError(f"it does not listen on port {port} yet, and {flag} names no other")


def _sockets_of(processes: Sequence[str]) -> tuple[dict[int, str], bool]:
    """The paths of their sockets by inode, and whether some could not be seen."""
    found, is_hidden = {}, False
    for process in processes:
        try:
            for number in os.listdir(f"{process}/fd"):
                path = f"{process}/fd/{number}"
                try:
                    if (name := os.readlink(path)).startswith("socket:["):
                        found[int(name[8:-1])] = path
                except FileNotFoundError:
                    continue
        except OSError as error:
            is_hidden |= isinstance(error, PermissionError)
    return found, is_hidden
