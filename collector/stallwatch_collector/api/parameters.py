"""Refuses a parameter that a route does not take. Ignored, it would widen the answer unseen."""

from collections.abc import Iterator

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant


async def refuse_unknown_parameters(request: Request) -> None:
    if not request.url.path.startswith("/api/"):  # Links and scrapers add their own.
        return
    known = set(_query_names(request.scope["route"].dependant))
    if unknown := [name for name in request.query_params if name not in known]:
        takes = ", ".join(sorted(known)) or "none"
        raise HTTPException(422, f"{unknown[0][:40]!r} is not a parameter here; it takes {takes}")


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)
