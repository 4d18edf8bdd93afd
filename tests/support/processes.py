"""Runs the real command line, and waits for what it does."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import time

STALLWATCH = [sys.executable, "-m", "stallwatch_cli"]


# Below the range that the kernel hands out, and apart for each pytest worker, so that nobody else
# takes a port between its being chosen and its being listened on.
_FIRST_PORT = 20_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 12)
_PORTS = itertools.cycle(random.sample(range(_FIRST_PORT, _FIRST_PORT + 1000), 1000))


def free_port():
    for port in itertools.islice(_PORTS, 1000):
        with socket.socket() as listener, contextlib.suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def wait_for(condition, what, seconds=60):
    """Returns the first truthy result. The limit only ends a hang; it is no speed target."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError(f"gave up waiting for {what}")


def environment(extra=None):
    own = {name: value for name, value in os.environ.items() if not name.startswith("STALLWATCH_")}
    return own | (extra or {})


def stallwatch(*arguments, env=None, **options):
    command = [*STALLWATCH, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(env), timeout=120, **options
    )


@contextlib.contextmanager
def running(command, log, env=None, **options):
    """A process in its own group, with its output in `log`; the whole group ends on leaving."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment(env),
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
