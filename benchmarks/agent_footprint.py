"""CPU time and memory of a program, over all of its processes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MAPPING = re.compile(
    r"^\S+-\S+ \S+ (\S+ \S+ \d+).*\n(?:.*\n)*?Rss: +(\d+).*\n(?:.*\n)*?Anonymous: +(\d+)", re.M
)
_TICKS_PER_SECOND = 100


def family(pid: int) -> Iterator[int]:
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                yield from family(int(child))


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, with threads and children that have ended."""
    total = 0.0
    for member in family(pid):
        total += time.clock_gettime((~member << 3) | 2)  # What clock_getcpuclockid(3) computes.
        ended_children = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[13:15]
        total += sum(map(int, ended_children)) / _TICKS_PER_SECOND
    return total


def memory_mebibytes(pid: int) -> float:
    """The proportional set size that the program would have if it ran alone.

    The kernel's own figure shrinks when others, such as this benchmark, load the same libraries.
    """
    anonymous_kib = 0
    of_files_kib: dict[str, int] = {}
    for member in family(pid):
        for part, resident, anonymous in _MAPPING.findall(
            Path(f"/proc/{member}/smaps").read_text()
        ):
            anonymous_kib += int(anonymous)
            of_files_kib[part] = max(of_files_kib.get(part, 0), int(resident) - int(anonymous))
    return (anonymous_kib + sum(of_files_kib.values())) / 1024
