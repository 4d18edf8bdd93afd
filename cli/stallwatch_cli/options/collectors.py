"""The options of the commands that can ask several collectors, each with a token of its own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stallwatch_cli.options.connection import connect_from, connection_options
from stallwatch_cli.options.shared import FILE, combine, is_typed, resolve_token
from stallwatch_collector.model.tokens import Tokens


class _Repeatable(click.Option):
    """With one collector, a token or a path in the environment may hold spaces."""

    def value_from_envvar(self, ctx: click.Context) -> Any:
        text = self.resolve_envvar_value(ctx)
        return [text] if text else None


_repeatable = functools.partial(click.option, cls=_Repeatable, multiple=True)
_options = connection_options(
    _repeatable(
        "--url",
        metavar="URL",
        help="Ask a running collector, instead of a database. Repeat it to add several up.",
    ),
    combine(
        _repeatable(
            "--read-token",
            metavar="TOKEN",
            help="Token for reading from --url. With several, one for each, in their order.",
        ),
        _repeatable(
            "--read-token-file", type=click.Path(), help="File that holds the read token; likewise."
        ),
    ),
)


def collectors_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that say where the data is, and passes them on as `connects`."""

    @functools.wraps(function)
    def with_connects(**options: Any) -> Any:
        urls = [url for text in options["url"] for url in text.split()]
        tokens, files = options["read_token"], options["read_token_file"]
        is_one = len(urls) < 2 or is_typed("db") or is_typed("data_dir")
        options["url"] = urls[-1] if urls else None
        options["read_token"] = tokens[-1] if tokens and is_one else None
        options["read_token_file"] = _file(files[-1]) if files and is_one else None
        connect = connect_from(options)
        if is_one:
            return function(connects=[connect], **options)
        connects = [
            replace(connect, url=url, tokens=Tokens(token))
            for url, token in zip(urls, _token_of_each(len(urls), tokens, files), strict=True)
        ]
        return function(connects=connects, **options)

    return _options(with_connects)


def _file(text: str) -> Path:
    context = click.get_current_context()
    option = next(each for each in context.command.params if each.name == "read_token_file")
    return Path(FILE.convert(text, option, context))


def _token_of_each(count: int, tokens: Sequence[str], files: Sequence[str]) -> list[str | None]:
    """Those in the environment go only to the addresses there: they were meant for no other."""
    if is_typed("write_token") or is_typed("write_token_file"):
        raise click.UsageError("with several --url, give each a read token, not a write token")
    if is_typed("url") or is_typed("read_token") or is_typed("read_token_file"):
        tokens = tokens if is_typed("read_token") else ()
        files = files if is_typed("read_token_file") else ()
    else:
        tokens, files = " ".join(tokens).split(), " ".join(files).split()
    if tokens and files:
        raise click.UsageError("with several --url, give tokens or token files, not both")
    given = tokens or files or "-" * count
    if len(given) != count:
        raise click.UsageError(
            f"{count} collectors need {count} read tokens, in the same order, not {len(given)}; "
            "write - for one that takes none"
        )
    if files:
        return [None if text == "-" else resolve_token(None, _file(text)) for text in given]
    return [None if text == "-" else resolve_token(text, None) for text in given]
