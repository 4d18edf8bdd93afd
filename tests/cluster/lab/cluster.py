"""Starts the two nodes, and talks to the cluster as its administrator."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.lab import control_plane, node, tools
from tests.cluster.lab.machine import Machine


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.control = Machine(folder, "control")
        self.gpu_node = Machine(folder, "gpu-node")
        self.cpu_node = Machine(folder, "cpu-node")
        self._machines = (self.control, self.gpu_node, self.cpu_node)

    def start(self, images, nvidia_mounts):
        (self.folder / "bin").mkdir()
        for family in ("iptables", "ip6tables"):
            for name in (family, f"{family}-save", f"{family}-restore"):
                (self.folder / "bin" / name).symlink_to(tools.DEBIAN / "usr/sbin/xtables-nft-multi")
        for machine in self._machines:
            self.enter_context(machine).boot()

        control_plane.start(self.control)
        with ThreadPoolExecutor() as threads:  # Importing the image is most of a node's start.
            starting = [
                threads.submit(node.start, self.gpu_node, 1, self.control, images, nvidia_mounts),
                threads.submit(node.start, self.cpu_node, 2, self.control, images),
            ]
        for start in starting:
            start.result()
        self.wait_for(lambda: sum(map(is_ready, self.list("nodes"))) == 2, "two ready nodes")

    def kubectl(self, *arguments, **options):
        return self.control.run("kubectl", *arguments, **options)

    def helm(self, *arguments, **options):
        with self._explaining_failure():
            return self.control.run("helm", *arguments, **options)

    def apply(self, *objects):
        self.kubectl("apply", "--filename=-", input="\n".join(map(json.dumps, objects)))

    def list(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))["items"]

    def wait_for(self, condition, what, seconds=120):
        """Returns the first truthy result. The limit only ends a hang."""
        deadline = time.monotonic() + seconds
        with self._explaining_failure():
            while not (result := condition()):
                for machine in self._machines:
                    machine.check_daemons()
                assert time.monotonic() < deadline, f"gave up waiting for {what}"
                time.sleep(0.5)
        return result

    @contextlib.contextmanager
    def _explaining_failure(self):
        """The lab is gone by the time that anyone reads of a failure."""
        try:
            yield
        except AssertionError:
            print(self.kubectl("get", "nodes,pods", "-A", "--output=wide", check=False))
            print(self.kubectl("events", "-A", "--types=Warning", check=False))
            for log in sorted(self.folder.glob("*/log/pods/*/*/*.log")):
                print(log, log.read_text(errors="replace")[-2000:], sep="\n")
            raise


def is_ready(node_or_pod):
    conditions = node_or_pod["status"].get("conditions", [])
    return "deletionTimestamp" not in node_or_pod["metadata"] and any(
        (condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions
    )
