"""Takes the GPU's step out of what a feeding thread did, which leaves the stalls.

A thread waits for its GPU by spinning, on a lock or asleep. That time adds up to about the GPU's
busy share, and looks like any other running, lock or sleep.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from stallwatch_collector.model.inspection import SeenLine, SeenWait
from stallwatch_proto.waits import Through, WaitKind

_STEP_NAMES = re.compile(r"step|sync|backward|forward|cuda|gpu|call_impl", re.IGNORECASE)
_NOISE = 0.2
"""Between a share of a few dozen samples and the truth."""
# How a thread may wait for its GPU, and how much less likely each is than spinning.
_WAYS_TO_WAIT = {
    "lock": 0.0,
    "running": 0.0,
    "sleep": 0.05,
    "threads": 0.1,
    "a thread running": 0.1,
    "a thread asleep": 0.1,
}
_IN_ANOTHER_THREAD = {"running": "a thread running", "sleep": "a thread asleep"}
"""The training loop may itself be in that thread."""
_NO_TIME = dict.fromkeys((*_WAYS_TO_WAIT, "gpu", ""), 0.0)
SHARE = attrgetter("share")


class Stalls(NamedTuple):
    waits: list[SeenWait]
    """Largest first. Their shares add up to at most the GPU's wait."""
    code: list[SeenLine]


def stalls(seen_waits: Sequence[SeenWait], seen_code: Sequence[SeenLine], busy: float) -> Stalls:
    ways = [_way(wait.kind, wait.through) for wait in seen_waits]
    shares = _NO_TIME.copy()
    for way, wait in zip(ways, seen_waits, strict=True):
        shares[way] += wait.share
    lines: defaultdict[str, list[SeenLine]] = defaultdict(list)
    for line in seen_code:
        lines[_way(line.kind, line.through)].append(line)

    step, in_step = _step(shares, lines, busy)
    kept = {way: 1 - step[way] / share for way, share in shares.items() if share}
    # Kernels are launched ahead, so a thread may stall for longer than its GPU does.
    stalled = sum([shares[way] * part for way, part in kept.items()])
    scale = min(1.0, (1 - busy) / stalled) if stalled else 0.0
    waits = [
        SeenWait(wait.kind, wait.target, share, *wait[3:])
        for way, wait in zip(ways, seen_waits, strict=True)
        if (share := wait.share * kept.get(way, 0.0) * scale) > 0
    ]
    dropped = {line[:3] for line in in_step}
    code: list[SeenLine] = []
    for way, part in kept.items():
        if way in lines and (left := [each for each in lines[way] if each[:3] not in dropped]):
            code += _within(left, shares[way] * part, scale)
    return Stalls(sorted(waits, key=SHARE, reverse=True), code)


def _step(
    shares: dict[str, float], lines: dict[str, list[SeenLine]], busy: float
) -> tuple[dict[str, float], list[SeenLine]]:
    """How much of each way of waiting was the GPU's step, and that step's lines."""
    in_step = _named_as_step([line for way in _WAYS_TO_WAIT for line in lines.get(way, ())], busy)
    step, named_ways = _NO_TIME.copy(), set()
    for line in in_step:
        named_ways.add(way := _way(line.kind, line.through))
        step[way] += line.share
    step["gpu"] = shares["gpu"]
    # Beyond the busy share, running in the step is launching kernels, which is a stall.
    step["running"] = max(0.0, min(step["running"], busy - sum(step.values()) + step["running"]))

    def unlikeliness(way: str) -> tuple[bool, bool, float]:
        distance = abs(shares[way] - busy) + _WAYS_TO_WAIT[way]
        return way not in named_ways, shares[way] < busy - _NOISE, distance

    for way in sorted([w for w in _WAYS_TO_WAIT if shares[w] or step[w]], key=unlikeliness):
        step[way] = min(shares[way], step[way] + max(0.0, busy - sum(step.values())))
        if not named_ways and step[way] >= _NOISE / 4:
            in_step += _nearest_in_share(lines.get(way, []), step[way])
    return step, in_step


@lru_cache(maxsize=256)
def _way(kind: str, through: str) -> str:
    if kind == WaitKind.GPU:
        return "gpu"
    if through == Through.THREADS:
        return _IN_ANOTHER_THREAD.get(kind, "threads")
    return kind if not through and kind in _WAYS_TO_WAIT else ""


def _named_as_step(lines: Sequence[SeenLine], step: float) -> list[SeenLine]:
    """By the library function called or else the user's own, if that comes to about the step."""
    outside = [line for line in lines if not line.in_loader and line.kind != WaitKind.PEER]
    for or_by_function in (False, True) if outside else ():
        named = [
            line
            for line in outside
            if _is_step(line.call) or (or_by_function and _is_step(line.function))
        ]
        if step / 3 < sum(map(SHARE, named)) <= step + 1.5 * _NOISE:
            return named
    return []


@lru_cache(maxsize=4096)
def _is_step(name: str) -> bool:
    return bool(_STEP_NAMES.search(name))


def _nearest_in_share(lines: list[SeenLine], step: float) -> list[SeenLine]:
    """A whole function where one fits, since a stall's hottest line might fit by chance."""
    outside = [line for line in lines if not line.in_loader]
    functions: defaultdict[tuple[str, str], float] = defaultdict(float)
    for line in outside:
        functions[line.function, line.file] += line.share
    nearest = min(functions, key=lambda key: abs(functions[key] - step), default=None)
    if nearest and len(functions) > 1 and abs(functions[nearest] - step) <= _NOISE:
        return [line for line in outside if (line.function, line.file) == nearest]
    fitting = [line for line in outside if abs(line.share - step) <= _NOISE]
    return sorted(fitting, key=lambda line: abs(line.share - step))[:1]


def _within(lines: list[SeenLine], share: float, scale: float) -> list[SeenLine]:
    """Cut down to at most that share between them, and then scaled."""
    whole = sum(map(SHARE, lines))
    cut = min(1.0, share / whole) if whole else 0.0
    return [SeenLine(*line[:4], line.share * cut * scale, *line[5:]) for line in lines if cut]
