"""Calls the API: a running collector's, or the same routes in this process over a database."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import click
import httpx
from pydantic import BaseModel, ValidationError

from stallwatch_cli.options.shared import (
    FILE,
    F,
    combine,
    data_dir_option,
    db_option,
    is_typed,
    resolve_token,
    token_options,
)
from stallwatch_collector.model.answers.windows import Page, T
from stallwatch_collector.model.tokens import Tokens
from stallwatch_proto.certificates import trusting
from stallwatch_proto.errors import StallwatchError

Answer = TypeVar("Answer", bound=BaseModel)

_TIMEOUT = httpx.Timeout(600, connect=10)


@dataclass(frozen=True)
class Client:
    send: Callable[..., httpx.Response]
    tokens: Tokens

    def request(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> httpx.Response:
        """Parameters that are None are left out. A refusal is raised, with the API's reason."""
        read, write = self.tokens.read, self.tokens.write
        headers = dict(options.pop("headers", {}))
        if token := (write or read) if path.startswith("/api/v1/imports") else (read or write):
            headers["Authorization"] = f"Bearer {token}"
        given = {name: value for name, value in (params or {}).items() if value is not None}
        response = self.send(method, path, params=given, headers=headers, **options)
        if response.is_success:
            return response
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):
            detail = f"{path} answered {response.status_code}; is --url a stallwatch collector?"
        hint = "; see --read-token and --write-token" if response.status_code == 401 else ""
        raise StallwatchError(detail + hint)


@dataclass(frozen=True)
class Ask:
    """Asks at the user's own prices, where they named a file."""

    client: Client
    prices: str | None

    def __call__(
        self, path: str, params: Mapping[str, Any], *, priced: bool = True
    ) -> httpx.Response:
        prices = self.prices if priced else None
        return self.client.request("POST" if prices else "GET", path, params, content=prices)


def parse_answer(shape: type[Answer], response: httpx.Response) -> Answer:
    try:
        return shape.model_validate_json(response.content)
    except ValidationError:
        raise StallwatchError(
            f"{response.url.path} gave an answer of another shape; is --url a stallwatch collector?"
        ) from None


def all_pages(page_at: Callable[[dict[str, Any]], Page[T]]) -> list[T]:
    """`page_at` is given the parameter that chooses the page."""
    pages = [page_at({})]
    while cursor := pages[-1].next:
        pages.append(page_at({"cursor": cursor}))
    return [item for page in pages for item in page.items]


@dataclass(frozen=True)
class Connect:
    url: str | None
    data_dir: Path
    db: str | None = field(repr=False)
    tokens: Tokens
    tls_ca: Path | None

    def __call__(self, *, create: bool = False) -> contextlib.AbstractContextManager[Client]:
        """`create` applies only without --url."""
        return self._remote() if self.url else self._local(create)

    @property
    def address(self) -> httpx.URL:
        text = self.url or ""
        try:
            return httpx.URL(text if "://" in text else f"http://{text}")
        except httpx.InvalidURL:
            raise StallwatchError("--url must look like http://127.0.0.1:7411") from None

    @contextlib.contextmanager
    def _remote(self) -> Iterator[Client]:
        url = self.address
        shown = url.copy_with(userinfo=b"")

        def send(*arguments: Any, **options: Any) -> httpx.Response:
            try:
                return http.request(*arguments, **options)
            except httpx.HTTPError as error:
                cause = str(error) or type(error).__name__
                raise StallwatchError(f"cannot reach the collector at {shown}: {cause}") from None

        with httpx.Client(base_url=url, verify=trusting(self.tls_ca), timeout=_TIMEOUT) as http:
            yield Client(send, self.tokens)

    @contextlib.contextmanager
    def _local(self, create: bool) -> Iterator[Client]:
        from stallwatch_collector.app.local import local_api, open_database
        from stallwatch_collector.queries.question import Context

        with (
            open_database(self.db, self.data_dir, create=create) as database,
            asyncio.Runner() as runner,
        ):
            http = httpx.AsyncClient(
                transport=httpx.ASGITransport(local_api(Context(database))),
                base_url="http://localhost",
                headers={"Accept-Encoding": "identity"},
            )
            yield Client(
                lambda *args, **options: runner.run(http.request(*args, **options)), Tokens()
            )


def connection_options(
    url: Callable[[Any], Any], read_token: Callable[[Any], Any]
) -> Callable[[F], F]:
    return combine(
        url,
        data_dir_option,
        db_option,
        read_token,
        token_options("write", "importing through --url"),
        click.option("--tls-ca", type=FILE, help="The CA that signed the certificate at --url."),
    )


def connect_from(options: dict[str, Any]) -> Connect:
    """Takes the values of `connection_options` out."""
    url, data_dir, db, tls_ca = (options.pop(n) for n in ("url", "data_dir", "db", "tls_ca"))
    read, write = (
        resolve_token(options.pop(f"{kind}_token"), options.pop(f"{kind}_token_file"))
        for kind in ("read", "write")
    )
    typed = set(filter(is_typed, ("url", "data_dir", "db")))
    if "url" in typed and len(typed) > 1:
        raise click.UsageError("give --url, or --data-dir or --db, not both")
    if typed and "url" not in typed:  # What was typed beats the environment.
        url, db = None, db if "db" in typed else None
    return Connect(url, data_dir, db, Tokens(read, write), tls_ca)


_options = connection_options(
    click.option("--url", metavar="URL", help="Ask a running collector, instead of a database."),
    token_options("read", "reading from --url"),
)


def client_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that say where the data is, and passes them on as `connect`."""

    @functools.wraps(function)
    def with_connect(**options: Any) -> Any:
        connect = connect_from(options)
        return function(connect=connect, **options)

    return _options(with_connect)
