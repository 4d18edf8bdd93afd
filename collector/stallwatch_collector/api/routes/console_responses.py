"""What all the console's routes share: the policy, the scripts and styles, and errors as pages."""

import gzip
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from stallwatch_collector.api.statuses import status_of
from stallwatch_collector.model.links import CONSOLE
from stallwatch_collector.render.console import assets
from stallwatch_proto.errors import StallwatchError

# Plotly makes an empty style element and fills it through the CSSOM; the hash allows only that.
# It draws its lanes as an image in a data URL.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def drawn(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    from stallwatch_collector.render.console.pages import PageUrl, render

    path = request.scope["raw_path"].decode("latin-1").partition("?")[0]
    here = PageUrl(path, {name: text for name, text in request.query_params.items() if text})
    return HTMLResponse(render(template, here, **values), status)


def _problem(request: Request, error: Exception) -> HTMLResponse:
    cause = str(error)
    if isinstance(error, RequestValidationError):
        cause = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:5])
    template = "problem_part" if request.url.path.startswith(f"{CONSOLE}/part/") else "problem"
    return drawn(request, template, status_of(error), title="This cannot be shown", cause=cause)


class _ConsoleRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                response = await handler(request)
            except (StallwatchError, RequestValidationError) as error:
                response = _problem(request, error)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return handle


def console_router(prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=CONSOLE + prefix,
        route_class=_ConsoleRoute,
        default_response_class=HTMLResponse,
        tags=["console: for browsers, and free to change"],
    )


router = console_router("/static")


@router.get("/{name}", include_in_schema=False)
def static(request: Request, name: assets.AssetName) -> Response:
    body, headers = (
        assets.compressed(name),
        {"cache-control": "private, max-age=31536000, immutable"},
    )
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["content-encoding"] = "gzip"
    else:
        body = gzip.decompress(body)
    return Response(body, media_type=assets.MEDIA_TYPES[name.rpartition(".")[2]], headers=headers)
