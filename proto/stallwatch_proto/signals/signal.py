"""What the catalogue says of one signal."""

from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    """How a signal travels, and how its samples become one figure for the window."""

    GAUGE = "gauge"  # float32; the time-weighted mean
    COUNT = "count"  # integer, events since the sample before; the sum
    MASK = "mask"  # integer; every bit that was set in any sample


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    low: float
    high: float


# The upper ends lie beyond any real machine and below the sentinels that drivers return.
RATIO = Unit("ratio", 0, 1)
BYTES = Unit("bytes", 0, 1e15)
BYTES_PER_SECOND = Unit("bytes/s", 0, 1e14)
PER_SECOND = Unit("1/s", 0, 1e10)
SECONDS = Unit("seconds", 0, 1e5)
CORES = Unit("cores", 0, 1e5)
NUMBER = Unit("number", 0, 1e7)
WATTS = Unit("watts", 0, 1e4)
CELSIUS = Unit("celsius", -50, 200)
HERTZ = Unit("hertz", 0, 1e11)
BITS = Unit("bit mask", 0, 2**31 - 1)


@dataclass(frozen=True, slots=True)
class Signal:
    id: int
    name: str
    unit: Unit
    help: str
    kind: Kind = Kind.GAUGE

    @property
    def low(self) -> float:
        return self.unit.low

    @property
    def high(self) -> float:
        return self.unit.high
