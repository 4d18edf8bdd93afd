"""One machine of the lab: its own network, mounts, processes, host name and cgroups."""

import contextlib
import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster.lab import tools
from tests.support.processes import wait_for

_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def cgroup_hierarchies():
    """Each hierarchy's folder under /sys/fs/cgroup, its controllers, and our place in it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        yield controllers.removeprefix("name=") or "unified", controllers, path.lstrip("/")


class Machine(contextlib.ExitStack):
    """Everything on it ends with its first process, which ends when this process does."""

    def __init__(self, lab_folder, name):
        super().__init__()
        self.name = name
        self.folder = lab_folder / name
        self._environment = tools.environment(lab_folder)
        self._cgroups = [
            _CGROUP_ROOT / hierarchy / path / f"{lab_folder.name}-{name}"
            for hierarchy, _, path in cgroup_hierarchies()
        ]
        self._daemons = {}

    def boot(self):
        self.folder.mkdir()
        for cgroup in self._cgroups:
            cgroup.mkdir()
            self.callback(wait_for, lambda c=cgroup: _removed(c), f"{cgroup} to empty")
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (cgroup / setting).exists():  # A new cpuset admits no process until it has both.
                    (cgroup / setting).write_text((cgroup.parent / setting).read_text())

        # The shell adopts orphans, and leaves when the pipe from this process closes.
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        first = subprocess.Popen(
            self._in_cgroups(*unshare, "bash", "-c", "echo booted; cat; exit"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
        )
        self.callback(self._halt, first)
        assert first.stdout.readline(), f"{self.name} could not make its namespaces"
        self.pid = int(Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text())
        self.shell(f"hostname {self.name}; mount -t tmpfs run /run; ip link set lo up")

    def run(self, *command, **options):
        return tools.run(*self._inside(*command), env=self._environment, **options)

    def shell(self, script):
        return self.run("bash", "-euc", script)

    def start(self, name, *command):
        with open(self.folder / f"{name}.log", "ab") as log:
            self._daemons[name] = subprocess.Popen(
                self._inside(*command),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                start_new_session=True,
            )

    def check_daemons(self):
        for name, process in self._daemons.items():
            if process.poll() is not None:
                log = (self.folder / f"{name}.log").read_text(errors="replace")
                raise AssertionError(f"{name} on {self.name} ended:\n{log[-4000:]}")

    def on_network(self, function, *arguments, **options):
        """Calls the function in a thread whose sockets are this machine's."""

        def call():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise RuntimeError(os.strerror(ctypes.get_errno()))
            return function(*arguments, **options)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()

    def _inside(self, *command):
        enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES]
        return self._in_cgroups(*enter, "env", f"--chdir={self.folder}", *command)

    def _in_cgroups(self, *command):
        join = "".join(f"echo $$ > '{cgroup}/cgroup.procs'; " for cgroup in self._cgroups)
        return ["sh", "-ec", f'{join}exec "$@"', "sh", *map(str, command)]

    def _halt(self, first):
        first.communicate()
        for process in self._daemons.values():
            process.wait()


def _removed(cgroup):
    try:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
    except OSError:
        return False
    return True
