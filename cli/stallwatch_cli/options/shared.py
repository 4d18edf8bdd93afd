"""Option types and options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from stallwatch_proto import units
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.token_files import TokenFile, is_token

F = TypeVar("F", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg]  # Not generic in older click.
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except StallwatchError as error:
            self.fail(str(error), param, ctx)


def _checked_time(text: str) -> str:
    units.parse_time_ms(text, 0)
    return text


DURATION = Parsed("duration", units.parse_duration_seconds)  # To seconds.
SIZE = Parsed("size", units.parse_size_bytes)
ADDRESS = Parsed("host:port", units.parse_address)
TIME = Parsed("time", _checked_time)  # Stays text, for the collector's clock to resolve.
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def combine(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator from several, listed in --help in the order given."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def is_typed(option: str) -> bool:
    source = click.get_current_context().get_parameter_source(option)
    return source is click.core.ParameterSource.COMMANDLINE


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "stallwatch"


data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_dir,
    show_default="~/.local/share/stallwatch",
    help="Folder for the spool and the SQLite database.",
)
db_option = click.option(
    "--db", metavar="URL", help="postgresql://… or sqlite:///…, instead of the file in --data-dir."
)
threshold_option = click.option(
    "--threshold", metavar="NAME=VALUE", multiple=True, help="Override a rule's threshold."
)
since_option = click.option("--since", type=TIME, help="A duration ago (7d), or an ISO 8601 time.")
until_option = click.option("--until", type=TIME, help="The period's end, written the same way.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print what the API returns.")
insecure_option = click.option(
    "--insecure", is_flag=True, help="Allow listening beyond loopback without tokens."
)


def token_options(kind: str, purpose: str) -> Callable[[F], F]:
    """--KIND-token and --KIND-token-file; pass both values to `token_source` or `resolve_token`."""
    return combine(
        click.option(f"--{kind}-token", metavar="TOKEN", help=f"Token for {purpose}."),
        click.option(f"--{kind}-token-file", type=FILE, help=f"File of {kind} tokens, one a line."),
    )


def token_source(token: str | None, file: Path | None) -> Callable[[], tuple[str, ...]] | None:
    """For a command that runs for long, and so must follow the file."""
    if token and file:
        raise StallwatchError("give a token or a token file, not both")
    if file:
        return TokenFile(file)
    given = (token or "").strip()
    if not is_token(given):
        raise StallwatchError("a token must be one line of printable ASCII")
    return (lambda: (given,)) if given else None


def resolve_token(token: str | None, file: Path | None) -> str | None:
    """The first, where the file holds several."""
    source = token_source(token, file)
    return next(iter(source()), None) if source else None
