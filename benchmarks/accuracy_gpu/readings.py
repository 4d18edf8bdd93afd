"""Sets the agent's readings against those that nvidia-smi logged over the same windows."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

from benchmarks.accuracy.recording import Case
from benchmarks.accuracy.scoring import table
from stallwatch_collector.ingest.decode import summarise


class Field(NamedTuple):
    name: str
    signal: str
    unit: str
    scale: float
    """From nvidia-smi's unit to the signal's."""
    tolerance: float
    """For the mean difference, in nvidia-smi's unit: the two never sample at the same instants."""


FIELDS = (
    Field("utilization.gpu", "gpu_utilization", "%", 0.01, 3),
    Field("utilization.memory", "gpu_memory_utilization", "%", 0.01, 3),
    Field("memory.used", "gpu_memory_used_bytes", "MiB", 2**20, 16),
    Field("memory.total", "gpu_memory_total_bytes", "MiB", 2**20, 1),
    Field("power.draw", "gpu_power_watts", "W", 1, 10),
    Field("enforced.power.limit", "gpu_power_limit_watts", "W", 1, 1),
    Field("temperature.gpu", "gpu_temperature_celsius", "°C", 1, 1),
    Field("clocks.sm", "gpu_sm_clock_hertz", "MHz", 1e6, 40),
    Field("pcie.link.gen.current", "gpu_pcie_generation", "", 1, 0.1),
    Field("pcie.link.width.current", "gpu_pcie_lanes", "lanes", 1, 0.1),
)


def logging_command(index: int, log: str) -> list[str]:
    """It stamps lines with local time, so run it with TZ=UTC."""
    query = ",".join(["timestamp", *(field.name for field in FIELDS)])
    options = ["--format=csv,noheader,nounits", "--loop-ms=250", f"--filename={log}"]
    return ["nvidia-smi", f"--id={index}", f"--query-gpu={query}", *options]


def differences(cases: Sequence[Case], log: str) -> dict[Field, list[float]]:
    """For each field, how far apart the two means were in each window."""
    logged = list(_lines(log))
    apart: dict[Field, list[float]] = {field: [] for field in FIELDS}
    for case in cases:
        summary = summarise(case.window)
        ours = next(d.readings.means for d in summary.devices if d.index in case.truth)
        during = [row for ms, row in logged if 0 < ms - summary.start_ms <= summary.duration_ms]
        for field in FIELDS:
            theirs = [row[field] for row in during if field in row]
            if theirs and field.signal in ours:
                apart[field].append(abs(ours[field.signal] / field.scale - fmean(theirs)))
            elif theirs:
                apart[field].append(float("inf"))
    return {field: values for field, values in apart.items() if values}


def agree(apart: dict[Field, list[float]]) -> bool:
    return bool(apart) and all(fmean(values) <= field.tolerance for field, values in apart.items())


def differences_table(apart: dict[Field, list[float]]) -> str:
    rows = [
        [
            f"`{field.name}`",
            *(f"{value:.1f} {field.unit}".strip() for value in (fmean(values), max(values))),
        ]
        for field, values in apart.items()
    ]
    return table(["nvidia-smi field", "Mean difference", "Largest"], rows)


def _lines(log: str) -> Iterator[tuple[float, dict[Field, float]]]:
    for line in log.splitlines():
        stamp, *cells = (cell.strip() for cell in line.split(","))
        if len(cells) == len(FIELDS):  # The last line may be cut short.
            moment = datetime.strptime(stamp, "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=UTC)
            pairs = zip(FIELDS, cells, strict=True)
            yield moment.timestamp() * 1000, {f: float(c) for f, c in pairs if c[:1].isdecimal()}
