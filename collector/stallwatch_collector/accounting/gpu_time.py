"""Held, busy and lost GPU time: the one place where they are worked out."""

from collections.abc import Iterable
from dataclasses import dataclass

from stallwatch_proto.units import HOUR_MS, JOULES_PER_KWH

_MILLIJOULES_PER_KWH = 1000 * JOULES_PER_KWH


@dataclass(frozen=True, slots=True, kw_only=True)
class Cost:
    """What each kind of time comes to at one price."""

    observed: float
    held: float
    busy: float
    lost: float


@dataclass(slots=True, kw_only=True)
class GpuTime:
    """In whole milliseconds of one GPU, so that taking time out exactly undoes adding it."""

    observed_ms: int = 0
    held_ms: int = 0
    measurable_ms: int = 0
    """Held time whose busy share is known. The rest is neither busy nor lost."""
    busy_ms: int = 0
    energy_millijoules: int = 0
    metered_ms: int = 0
    """Observed time with a power reading."""

    @staticmethod
    def of(
        ms: float, busy: float | None, *, held: bool = True, watts: float | None = None
    ) -> "GpuTime":
        """Time under one verdict, in which the GPU computed for the share `busy`."""
        observed_ms = round(ms)
        held_ms = observed_ms if held else 0
        return GpuTime(
            observed_ms=observed_ms,
            held_ms=held_ms,
            measurable_ms=0 if busy is None else held_ms,
            busy_ms=0 if busy is None else round(held_ms * busy),
            energy_millijoules=0 if watts is None else round(observed_ms * watts),
            metered_ms=0 if watts is None else observed_ms,
        )

    @staticmethod
    def total(times: Iterable["GpuTime"]) -> "GpuTime":
        total = GpuTime()
        for time in times:
            total.add(time)
        return total

    def add(self, other: "GpuTime", sign: int = 1) -> None:
        """A sign of -1 takes the other's time out."""
        self.observed_ms += sign * other.observed_ms
        self.held_ms += sign * other.held_ms
        self.measurable_ms += sign * other.measurable_ms
        self.busy_ms += sign * other.busy_ms
        self.energy_millijoules += sign * other.energy_millijoules
        self.metered_ms += sign * other.metered_ms

    @property
    def lost_ms(self) -> int:
        return max(self.measurable_ms - self.busy_ms, 0)

    @property
    def unmeasured_ms(self) -> int:
        return max(self.held_ms - self.measurable_ms, 0)

    @property
    def busy_share(self) -> float | None:
        return self.busy_ms / self.measurable_ms if self.measurable_ms else None

    @property
    def kwh(self) -> float | None:
        return self.energy_millijoules / _MILLIJOULES_PER_KWH if self.metered_ms else None

    def priced(self, per_gpu_hour: float) -> Cost:
        return Cost(
            observed=self.observed_ms / HOUR_MS * per_gpu_hour,
            held=self.held_ms / HOUR_MS * per_gpu_hour,
            busy=self.busy_ms / HOUR_MS * per_gpu_hour,
            lost=self.lost_ms / HOUR_MS * per_gpu_hour,
        )


def split_ms(ms: int, shares: Iterable[float]) -> list[int]:
    """Whole parts that add up to exactly `ms`. The last share takes what is left."""
    parts, given_ms, so_far = [], 0, 0.0
    for share in shares:
        so_far = min(1.0, so_far + share)
        parts.append(round(so_far * ms) - given_ms)
        given_ms += parts[-1]
    parts[-1] += ms - given_ms
    return parts
