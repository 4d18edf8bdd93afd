"""Times `stallwatch import` on synthetic files of a million rows, each into an empty SQLite file.

The figures are the whole command's: start-up, parsing, verdicts and commits.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

TARGET_SECONDS, TARGET_MIB = 60, 300
_START = 1_640_995_200  # 2022-01-01, so that the longest file still ends in the past.


def _time(seconds: int, pattern: str = "%Y-%m-%dT%H:%M:%S") -> str:
    return time.strftime(pattern, time.gmtime(_START + seconds))


def _log(rows: int, gpus: int, interval_seconds: int) -> Iterator[str]:
    chance = random.Random(1)
    yield (
        "timestamp, index, uuid, name, utilization.gpu [%], utilization.memory [%], "
        "memory.used [MiB], memory.total [MiB], power.draw [W], temperature.gpu\n"
    )
    for row in range(rows):
        turn, gpu = divmod(row, gpus)
        yield (
            f"{_time(turn * interval_seconds, '%Y/%m/%d %H:%M:%S')}.{gpu * 9 + 100}, {gpu}, "
            f"GPU-5eed-{gpu}, NVIDIA H100 80GB HBM3, {chance.randrange(101)} %, "
            f"{chance.randrange(60)} %, {chance.randrange(9000, 80_000)} MiB, 81559 MiB, "
            f"{chance.uniform(90, 700):.2f} W, {chance.randrange(35, 80)}\n"
        )


def _demand(rows: int) -> Iterator[str]:
    chance = random.Random(1)
    yield "time,gpus,queue\n"
    for row in range(rows):
        yield f"{_time(60 * row)},{chance.randrange(512)},{chance.randrange(64)}\n"


def _jobs(rows: int) -> Iterator[str]:
    """A job every 8 s, so a million are a quarter of a year, over 20 accounts."""
    chance = random.Random(1)
    yield "JobID|Account|Submit|Start|End|AllocTRES\n"
    for row in range(rows):
        start = 8 * row + chance.randrange(600)
        times = "|".join(map(_time, (8 * row, start, start + chance.randrange(1, 7200))))
        gpus = chance.choice((1, 2, 8))
        yield f"{row + 1}|team{row % 20}|{times}|cpu=8,gres/gpu:h100={gpus},gres/gpu={gpus}\n"


class Case(NamedTuple):
    lines: Callable[[int], Iterator[str]]
    command: str


CASES = {
    "nvidia-smi-8-gpus-1s": Case(lambda rows: _log(rows, 8, 1), "nvidia-smi"),
    "nvidia-smi-1-gpu-1m": Case(lambda rows: _log(rows, 1, 60), "nvidia-smi"),
    "demand": Case(
        _demand,
        "demand --time-column time --gpus-column gpus --pending-column queue --gpu-model H100",
    ),
    "sacct": Case(_jobs, "sacct"),
}


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(case: Case, rows: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "history.csv")
        with file.open("w") as text:
            text.writelines(case.lines(rows))
        command = [sys.executable, "-m", "stallwatch_cli", "import", *case.command.split()]
        began = time.perf_counter()
        with subprocess.Popen(
            [*command, file, "--data-dir", folder, "--json"], stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status or json.loads(output)["read"] != rows:
        raise SystemExit(f"`import {case.command}` did not read all {rows:,} rows")
    return Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    options = parser.parse_args(argv)
    print(f"{options.rows:,} rows; a million may take {TARGET_SECONDS} s and {TARGET_MIB} MiB")
    print(f"{'File':<22}{'Wall s':>8}{'CPU s':>8}{'Peak MiB':>10}")
    missed = False
    for name in options.case or CASES:
        seconds, cpu_seconds, peak_mib = measure(CASES[name], options.rows)
        miss = seconds > TARGET_SECONDS or peak_mib > TARGET_MIB
        missed |= miss
        figures = f"{seconds:>8.1f}{cpu_seconds:>8.1f}{peak_mib:>10.0f}"
        print(f"{name:<22}{figures}{'  missed' if miss else ''}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
