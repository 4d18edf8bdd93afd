"""GPU time as the store totals it: the input of reports and of rent versus buy."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Selection:
    """A period and filters. None leaves a filter, or that end of the period, open."""

    since_ms: int | None = None
    until_ms: int | None = None
    cluster: str | None = None
    node: str | None = None
    gpu: str | None = None
    """A device's UUID or index. Only windows and samples can be chosen by it."""
    gpu_model: str | None = None
    owner: str | None = None
    workload: str | None = None


class Dimension(StrEnum):
    HOUR = "hour"
    DAY = "day"
    CLUSTER = "cluster"
    NODE = "node"
    GPU_MODEL = "gpu_model"
    OWNER = "owner"
    WORKLOAD = "workload"  # Fills cluster, kind, owner, name and labels.
    CATEGORY = "category"
    CONFIDENCE = "confidence"
    ADVICE = "advice"  # Fills advice, and evidence with one example.
    ORIGIN = "origin"


@dataclass(slots=True)
class UsageRow:
    """Totals for one combination of the dimensions asked for; the other keys stay empty."""

    time_ms: int = 0
    cluster: str = ""
    node: str = ""
    gpu_model: str = ""
    kind: str = ""
    owner: str = ""
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    category: str = ""
    confidence: str = ""
    advice: str = ""
    evidence: tuple[str, ...] = ()
    origin: str = ""
    observed_ms: int = 0
    held_ms: int = 0
    measurable_ms: int = 0
    """Held time whose busy share is known. Lost time is this less `busy_ms`."""
    busy_ms: int = 0
    energy_millijoules: int = 0
    metered_ms: int = 0
    """Observed time with a power reading. At zero, the energy is missing."""
    peak_gpu_memory_bytes: int | None = None
    peak_host_memory_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    since_ms: int
    until_ms: int
    """The period really totalled: the one asked for, widened to what the kept tiers can resolve."""
    rows: list[UsageRow]


@dataclass(frozen=True, slots=True)
class DemandSeries:
    """One origin's demand for one GPU model in one cluster, in mean GPUs per minute.

    Series of different origins are never summed where they overlap.
    """

    cluster: str
    gpu_model: str
    origin: str
    minutes: NDArray[np.int64]
    """Minutes since 1970, rising. One in which nothing was observed or expected is absent."""
    observed: NDArray[np.float64]
    """GPUs that reported. For sacct and demand, which see no devices: the minute's share seen."""
    expected: NDArray[np.float64]
    """What `observed` would be had nothing been silent."""
    held: NDArray[np.float64]
    active: NDArray[np.float64]
    """NaN where the origin cannot tell, as are `busy` and `pending`."""
    busy: NDArray[np.float64]
    """Held time whose busy share is unknown counts in full here, since none of it is known lost."""
    pending: NDArray[np.float64]
    silent_nodes: tuple[str, ...] = ()
    """Nodes no longer expected because they were silent for over an hour."""
