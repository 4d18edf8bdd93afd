"""A place in a list of windows, as text that the client hands back."""

from typing import Annotated, NamedTuple

from fastapi import Query

from stallwatch_proto.errors import StallwatchError

CursorText = Annotated[
    str | None, Query(max_length=64, description="The `next` of the page before.")
]


class Cursor(NamedTuple):
    start_ms: int
    window_id: int
    items_given: int = 0

    def __str__(self) -> str:
        return "-".join(f"{number:x}" for number in self)


def parse_cursor(text: str | None) -> Cursor | None:
    if not text:
        return None
    try:
        start_ms, window_id, items_given = (int(part, 16) for part in text.split("-"))
        if max(start_ms, window_id) < 2**63:
            return Cursor(start_ms, window_id, items_given)
    except ValueError:
        pass
    raise StallwatchError("cursor: pass the `next` of an earlier answer, unchanged")
