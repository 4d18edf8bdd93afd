"""Packs samples into the protocol's columns and back, without NumPy."""

import math
import struct
from collections.abc import Mapping, Sequence

from stallwatch_proto.ingest_pb2 import Columns
from stallwatch_proto.signals import BY_ID, BY_NAME, Kind

Sample = Mapping[str, float]
"""The signals read at one instant, by name. A missing reading is left out."""


def pack_samples(samples: Sequence[Sample], into: Columns) -> int:
    """Fills `into`, and returns how many readings were out of range and so became missing."""
    names = {name: None for sample in samples for name in sample}
    series = {name: [sample.get(name, math.nan) for sample in samples] for name in names}
    return pack_series(series, into)


def pack_series(series: Mapping[str, Sequence[float]], into: Columns) -> int:
    """As `pack_samples`, from one sequence per signal in which NaN is missing."""
    floats: list[float] = []
    integers: list[int] = []
    rejected = 0
    for name, values in series.items():
        signal = BY_NAME[name]
        low, high = signal.low, signal.high
        valid = [value for value in values if low <= value <= high]
        if len(valid) < len(values):
            rejected += sum(value == value for value in values) - len(valid)
            if not valid:
                continue
            valid = [value if low <= value <= high else math.nan for value in values]
        if signal.kind is Kind.GAUGE:
            into.float_ids.append(signal.id)
            floats += valid
        else:
            into.integer_ids.append(signal.id)
            integers += [int(value) if value == value else -1 for value in valid]
    into.floats = struct.pack(f"<{len(floats)}f", *floats)
    into.integers = struct.pack(f"<{len(integers)}q", *integers)
    return rejected


def unpack_series(columns: Columns) -> dict[str, list[float | None]]:
    """Each signal's samples by name. A signal from a newer catalogue is named `signal_ID`."""
    series: dict[str, list[float | None]] = {}
    for ids, code, packed in (
        (columns.float_ids, "<f", columns.floats),
        (columns.integer_ids, "<q", columns.integers),
    ):
        values = [value for (value,) in struct.iter_unpack(code, packed)]
        count = len(values) // len(ids) if ids else 0
        for position, signal_id in enumerate(ids):
            signal = BY_ID.get(signal_id)
            low, high = (signal.low, signal.high) if signal else (0, 1e38)
            series[signal.name if signal else f"signal_{signal_id}"] = [
                value if low <= value <= high else None
                for value in values[position * count : (position + 1) * count]
            ]
    return series
