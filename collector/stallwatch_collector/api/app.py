"""Puts the routes together, behind the gate."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBasic, HTTPBearer
from pydantic import BaseModel
from starlette.middleware.gzip import GZipMiddleware

from stallwatch_collector.api import routes
from stallwatch_collector.api.gate import Gate
from stallwatch_collector.api.parameters import refuse_unknown_parameters
from stallwatch_collector.api.printable_json import PrintableJson
from stallwatch_collector.api.statuses import status_of
from stallwatch_collector.api.turns import Turns
from stallwatch_collector.ingest.health_counters import HealthCounters
from stallwatch_collector.model.tokens import Tokens
from stallwatch_collector.queries.question import Context
from stallwatch_proto import __version__
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.text import printable


class Problem(BaseModel):
    detail: str


class _DocumentedBasic(HTTPBasic):
    """Only for the OpenAPI document; the gate does the checking."""

    async def __call__(self, request: Request) -> None:  # type: ignore[override]
        return None


_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The request cannot be answered as asked.",
        401: "The token is missing or wrong.",
        403: "The token, or the Host, is not allowed here.",
        404: "There is no such thing.",
        413: "The body is too large.",
        422: "A parameter is malformed, or not one that the route takes.",
        503: "The database cannot be reached, or too many requests are waiting.",
    }.items()
}


def _product_error(_request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_of(error))


def _malformed(_request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    causes = (
        f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}"
        for each in error.errors()[:5]
    )
    return JSONResponse({"detail": printable("; ".join(causes))}, 422)


def create_app(
    context: Context,
    health_counters: HealthCounters,
    render_metrics: Callable[[], bytes] = bytes,
    tokens: Tokens | None = None,
    *,
    loopback: bool = False,
) -> FastAPI:
    app = FastAPI(
        title="stallwatch",
        version=__version__,
        description="Clients must expect new categories, signals and fields.",
        # The interactive pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        responses=_PROBLEMS,
    )
    app.state.context = context
    app.state.turns = Turns()
    app.state.health_counters = health_counters
    app.state.render_metrics = render_metrics
    guarded = [
        Security(HTTPBearer(auto_error=False)),
        Security(_DocumentedBasic(scheme_name="HTTPBasic")),
        Depends(refuse_unknown_parameters),
    ]
    for found in pkgutil.iter_modules(routes.__path__):
        module = importlib.import_module(f"{routes.__name__}.{found.name}")
        app.include_router(module.router, dependencies=[] if found.name == "health" else guarded)
    app.add_exception_handler(StallwatchError, _product_error)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(PrintableJson)
    app.add_middleware(GZipMiddleware, minimum_size=16_384, compresslevel=1)
    app.add_middleware(
        Gate, tokens=tokens or Tokens(), health_counters=health_counters, loopback=loopback
    )
    return app
