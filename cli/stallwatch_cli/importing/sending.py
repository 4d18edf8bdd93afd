"""Sends what an importer yields to the collector, and takes it back if the import fails."""

import base64
import gc
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from stallwatch_cli.importing.ahead import made_ahead
from stallwatch_cli.importing.stopping import StopSignals
from stallwatch_cli.options.connection import Client, Connect
from stallwatch_cli.views import imports
from stallwatch_collector.importers.tally import Tally
from stallwatch_collector.importers.textfiles.opening import TextFile, open_text
from stallwatch_collector.model.demand_gaps import gap_ms, undecided_gaps
from stallwatch_collector.model.demand_records import (
    FIRST_TIME_MS,
    MAX_BATCH_WINDOWS,
    MAX_TEXT_LENGTH,
    DemandBatch,
)
from stallwatch_collector.model.spans import Span, extent
from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto import wire
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.text import printable

LARGE_FILE_BYTES = 2**20
_BATCH_BYTES = 512 * 2**10  # Before compression. It keeps each commit short beside live ingest.
_REQUESTS_A_COLLECTION = 10
_IMPORTS = "/api/v1/imports"

_Options = TypeVar("_Options")


class _Request(NamedTuple):
    route: str
    """Below the import's own."""
    body: str
    """JSON."""


def _requests(items: Iterable[pb.Window | DemandBatch], tally: Tally) -> Iterator[_Request]:
    """The last one finishes the import."""
    covered: set[Span] = set()
    windows: list[str] = []
    size = 0
    for item in items:
        if isinstance(item, DemandBatch):
            yield _Request("demand", item.model_dump_json(exclude_none=True))
            continue
        covered.add((item.start_unix_ms, item.start_unix_ms + item.duration_ms))
        windows.append(base64.b64encode(wire.encode_window(item)).decode())
        size += item.ByteSize()
        if size >= _BATCH_BYTES or len(windows) == MAX_BATCH_WINDOWS:
            yield _Request("windows", json.dumps({"windows": windows}))
            windows, size = [], 0
    if windows:
        yield _Request("windows", json.dumps({"windows": windows}))
    yield _Request("finish", json.dumps(_reading(tally, covered)))


def import_file(
    connect: Connect,
    origin: str,
    cluster: str,
    file: str,
    read: Callable[[TextFile, _Options, Tally], Iterable[pb.Window | DemandBatch]],
    options: _Options,
    tally: Tally,
) -> dict[str, Any]:
    position = 0

    def with_positions(text: TextFile) -> Iterator[tuple[_Request, int]]:
        for request in _requests(read(text, options, tally), tally):
            yield request, text.position

    def followed(placed: Iterator[tuple[_Request, int]]) -> Iterator[_Request]:
        nonlocal position
        for request, position in placed:  # noqa: B007 (the progress bar reads it)
            yield request

    with (
        open_text(file) as text,
        (made_ahead if (text.size or 0) >= LARGE_FILE_BYTES else nullcontext)(
            with_positions(text)
        ) as placed,
        connect(create=True) as client,
        imports.progress_bar(lambda: (position, text.size)),
    ):
        return _send(client, origin, cluster, os.path.basename(text.name), followed(placed))


def send_import(
    client: Client,
    origin: str,
    cluster: str,
    source: str,
    items: Iterable[pb.Window | DemandBatch],
    tally: Tally,
) -> dict[str, Any]:
    """Returns the finished import as the API shows it."""
    return _send(client, origin, cluster, source, _requests(items, tally))


def _send(
    client: Client, origin: str, cluster: str, source: str, requests: Iterator[_Request]
) -> dict[str, Any]:
    first = next(requests)  # Most faults in a file show here, before anything is stored.
    if first.route == "finish":
        raise StallwatchError(f"{source} holds nothing to import")
    new = {"origin": origin, "cluster": cluster, "source": _text(source)}
    import_id = client.request("POST", _IMPORTS, json=new).json()["id"]

    def post(route: str, body: str) -> dict[str, Any]:
        path, headers = f"{_IMPORTS}/{import_id}/{route}", {"Content-Type": "application/json"}
        with signals.held_back():
            return dict(client.request("POST", path, content=body, headers=headers).json())

    try:
        with StopSignals() as signals:
            totals: Counter[str] = Counter()
            for count, (route, body) in enumerate(chain([first], requests), 1):
                if count % _REQUESTS_A_COLLECTION == 0:
                    gc.collect()  # A request and its response form a cycle, which holds the body.
                if route == "finish":
                    body = json.dumps(json.loads(body) | totals)
                answer = post(route, body)
                if route == "windows":
                    totals.update(
                        windows_added=answer["added"], windows_duplicate=answer["duplicates"]
                    )
            return answer
    except BaseException as error:
        outcome = _take_back(client, import_id)
        if isinstance(error, StallwatchError | OSError | KeyboardInterrupt):
            raise StallwatchError(f"{str(error) or 'interrupted'}\n{outcome}") from None
        raise


def _text(text: str) -> str:
    return printable(text, MAX_TEXT_LENGTH)


def _period_of_windows(tally: Tally, covered: set[Span]) -> Span:
    """With a word on the gaps in it, where the user has not said what they mean."""
    first_ms, last_ms = extent(covered)
    asked = (
        min(max(tally.since_ms or first_ms, FIRST_TIME_MS), first_ms),
        max(tally.until_ms or 0, last_ms),
    )
    if tally.gap is None and (doubt := undecided_gaps(gap_ms(covered, *asked), *asked)):
        tally.doubts.append(doubt)
    return asked if tally.gap == "zero" else (first_ms, last_ms)


def _reading(tally: Tally, covered: set[Span]) -> dict[str, Any]:
    period = _period_of_windows(tally, covered) if covered else (tally.since_ms, tally.until_ms)
    # A collector of the first release refuses these two, so they are sent only where they are set.
    newer = {"gap": tally.gap, "doubts": [doubt.model_dump() for doubt in tally.doubts]}
    return {name: value for name, value in newer.items() if value} | {
        "unit": tally.unit,
        "read": tally.read,
        "skipped": [
            {"reason": _text(reason), "count": each.count, "first": _text(each.first)}
            for reason, each in tally.skipped.items()
        ],
        "notes": [_text(note) for note in tally.notes],
        "since_ms": period[0],
        "until_ms": period[1],
    }


def _take_back(client: Client, import_id: int) -> str:
    try:
        client.request("DELETE", f"{_IMPORTS}/{import_id}")
    except (StallwatchError, KeyboardInterrupt):
        return (
            f"What was sent is not counted while `stallwatch import list` shows import {import_id} "
            f"as unfinished; `stallwatch import undo {import_id}` removes it."
        )
    return "Nothing was imported."
