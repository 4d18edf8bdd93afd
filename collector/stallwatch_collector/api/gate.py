"""Checks a request's host, token and size before any route sees it."""

import base64
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stallwatch_collector.api.teams import signed_on_grants, token_grants, with_grants
from stallwatch_collector.ingest.health_counters import HealthCounter, HealthCounters
from stallwatch_collector.model.teams import TOKEN_PREFIX, Grants
from stallwatch_collector.model.tokens import Tokens, matches
from stallwatch_proto.units import Address

MAX_BODY_BYTES = 16 * 2**20
_OPEN_PATHS = ("/healthz", "/readyz")
_IMPORTS = "/api/v1/imports"
_TOO_LARGE = f"the request's body is larger than {MAX_BODY_BYTES // 2**20} MiB"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="stallwatch: any user name, and the read token"'}


def _offered_token(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).decode().partition(":")[2]
        except ValueError:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""


def _is_local(host_header: str) -> bool:
    try:
        return Address(urlsplit(f"//{host_header}").hostname or "", 0).is_loopback
    except ValueError:
        return False


@dataclass
class Gate:
    app: ASGIApp
    tokens: Tokens
    health_counters: HealthCounters
    loopback: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            grants = await self._admit(scope, Headers(scope=scope))
        except HTTPException as refusal:
            self.health_counters[HealthCounter.HTTP_DENIED] += 1
            challenge = _CHALLENGE if refusal.status_code == 401 else {}
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, challenge)
            return await response(scope, receive, send)
        received = 0

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_privately(message: Message) -> None:
            """One address gives each team another answer, so no shared cache may keep it."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "private, no-store")
            await send(message)

        is_plain = grants is None and not self.tokens.sign_on
        sender = send if is_plain else send_privately
        return await self.app(with_grants(scope, grants), receive_bounded, sender)

    async def _admit(self, scope: Scope, headers: Headers) -> Grants | None:
        """Whose data the request may see; None for everybody's."""
        if scope["path"] in _OPEN_PATHS:
            return None
        host = headers.get("host", "")
        # A page on any site can reach loopback through the user's browser, under its own name.
        if self.loopback and not _is_local(host):
            only = "this collector listens on loopback, and answers only to a loopback Host"
            raise HTTPException(403, only)
        is_import = scope["path"].startswith(_IMPORTS)
        writes = is_import and scope["method"] not in ("GET", "HEAD")
        if writes and headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise HTTPException(403, "a page from another site may not write")
        offered, sign_on = _offered_token(headers.get("authorization", "")), self.tokens.sign_on
        is_own = any(matches(offered, each) for each in (self.tokens.read, self.tokens.write))
        grants = None
        if sign_on and matches(offered, sign_on.token):
            if is_own:  # The files have changed since the start, which checks this.
                raise HTTPException(403, "the proxy's token must differ from the other tokens")
            if writes:
                raise HTTPException(403, "the proxy's token may not write; use the write token")
            grants = signed_on_grants(sign_on, headers)
        elif offered.startswith(TOKEN_PREFIX) and not is_own:
            grants = await token_grants(scope["app"].state.context, offered)
            if writes:
                raise HTTPException(403, "a team's token may not write")
        elif writes and self.tokens.read and not self.tokens.write:
            raise HTTPException(403, "this collector has no write token, so it takes no imports")
        elif not (is_import and matches(offered, self.tokens.write)) and (
            refusal := self.tokens.refusal(offered, "write" if writes else "read")
        ):
            raise HTTPException(403 if refusal.is_known else 401, refusal.reason)
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return grants
