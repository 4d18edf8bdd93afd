"""Half-open spans of milliseconds."""

from collections.abc import Collection, Iterable

Span = tuple[int, int]


def extent(spans: Collection[Span]) -> Span:
    """From the first start to the last end."""
    return min(spans)[0], max(end for _, end in spans)


def gaps(spans: Iterable[Span], since_ms: int, until_ms: int) -> list[Span]:
    """The parts of a period outside all of `spans`, which may overlap and come in any order."""
    found, reached_ms = [], since_ms
    for start_ms, end_ms in sorted(spans):
        if reached_ms < min(start_ms, until_ms):
            found.append((reached_ms, min(start_ms, until_ms)))
        reached_ms = max(reached_ms, end_ms)
    return [*found, (reached_ms, until_ms)] if reached_ms < until_ms else found
