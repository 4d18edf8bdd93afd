"""A real Prometheus on loopback, holding history that promtool wrote."""

import contextlib
import subprocess
from collections import defaultdict

import httpx

from tests.support import needs
from tests.support.processes import free_port, running, wait_for


class History:
    def __init__(self):
        self._lines = defaultdict(list)

    def add(self, metric, labels, seconds, value):
        """A scrape at each of `seconds`. `value` is a number, or a function of the time."""
        listed = ",".join(f'{name}="{text}"' for name, text in labels.items())
        for at in seconds:
            reading = value(at) if callable(value) else value
            self._lines[metric].append(f"{metric}{{{listed}}} {reading} {at}\n")

    def openmetrics(self):
        return "".join(line for lines in self._lines.values() for line in lines) + "# EOF\n"


@contextlib.contextmanager
def prometheus_with(history, folder, *flags):
    """Gives the server's URL."""
    prometheus, promtool = needs.program("prometheus"), needs.program("promtool")
    (folder / "history.txt").write_text(history.openmetrics())
    (folder / "prometheus.yml").write_text("{}\n")
    backfill = [promtool, "tsdb", "create-blocks-from", "--max-block-duration=1000h", "openmetrics"]
    subprocess.run([*backfill, "history.txt", "data"], cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    options = [f"--web.listen-address={address}", "--storage.tsdb.retention.time=50y", *flags]
    paths = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def ready():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready").status_code != 503

    with running([prometheus, *paths, *options], folder / "log", cwd=folder):
        wait_for(ready, "Prometheus")
        wait_for(lambda: "ready to receive" in (folder / "log").read_text(), "its blocks")
        yield f"http://{address}"
