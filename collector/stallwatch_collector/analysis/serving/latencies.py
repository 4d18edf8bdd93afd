"""Percentiles from buckets, as Prometheus's `histogram_quantile` gives them.

Events are taken to lie evenly in their bucket. That also adds up buckets of different layouts.
"""

from collections.abc import Sequence

import numpy as np

from stallwatch_collector.model.answers.serving import ServiceLatency
from stallwatch_collector.model.services import Load
from stallwatch_collector.model.serving import Bucket
from stallwatch_proto.serving.engines import LATENCIES

_ROUNDING = 1e-12


def quantiles(buckets: Sequence[Bucket], shares: Sequence[float]) -> list[float]:
    """One that lies above a histogram's last bound is that bound."""
    lower, upper, events = np.array(buckets).T
    edges, places = np.unique(np.concatenate([lower, upper]), return_inverse=True)
    first, last = places.reshape(2, -1)
    # Each edge has two points: the events below it, and those too that are only known to be above.
    gained = np.zeros(2 * len(edges))
    for a, b, count in zip(first, last, events, strict=True):
        if a == b:
            gained[2 * a + 1] += count
        else:
            gained[2 * a + 2 : 2 * b + 1 : 2] += (
                count * np.diff(edges[a : b + 1]) / (edges[b] - edges[a])
            )
    so_far, seconds = np.cumsum(gained), np.repeat(edges, 2)
    ranks = np.array(shares) * so_far[-1]
    at = np.searchsorted(so_far, ranks * (1 - _ROUNDING))
    way = (ranks - so_far[at - 1]) / gained[at]
    found: list[float] = (seconds[at - 1] + (seconds[at] - seconds[at - 1]) * way).tolist()
    return found


def usual_percentiles(buckets: Sequence[Bucket] | None) -> Sequence[float | None]:
    """p50, p95 and p99."""
    return quantiles(buckets, (0.5, 0.95, 0.99)) if buckets else (None, None, None)


def share_within(buckets: Sequence[Bucket], seconds: float) -> float:
    """What lies above a histogram's last bound may be any length, so it is never within."""
    within = sum(
        events * min(1.0, (seconds - lower) / (upper - lower))
        for lower, upper, events in buckets
        if lower < min(upper, seconds)
    )
    return within / sum(bucket.events for bucket in buckets)


def mean_seconds(load: Load, latency: str) -> float | None:
    events, seconds = load.sums.get(f"{latency}_events"), load.sums.get(f"{latency}_seconds")
    return seconds / events if events and seconds is not None else None


def latency_fields(load: Load) -> dict[str, ServiceLatency | None]:
    return {f"{name}_seconds": _latency(load, name) for name in LATENCIES}


def _latency(load: Load, name: str) -> ServiceLatency | None:
    if (events := load.sums.get(f"{name}_events")) is None:
        return None
    p50, p95, p99 = usual_percentiles(load.buckets.get(name))
    return ServiceLatency(
        p50=p50, p95=p95, p99=p99, mean=mean_seconds(load, name), events=round(events)
    )
