"""Options that several `import` commands take."""

from contextlib import suppress
from datetime import datetime, tzinfo
from typing import get_args

import click

from stallwatch_cli.options.shared import Parsed, combine
from stallwatch_collector.importers.tally import ASSUMED_UTC, Tally
from stallwatch_collector.importers.textfiles.times import parse_zone
from stallwatch_collector.model.demand_records import FIRST_TIME_MS, Gap
from stallwatch_proto import clock, units, wire
from stallwatch_proto.errors import StallwatchError


def _name(text: str) -> str:
    if not wire.is_name(text.strip(" ")):
        raise StallwatchError(f"give 1 to {wire.MAX_NAME_LENGTH} printable characters")
    return text.strip()


def _milliseconds(text: str) -> int:
    if not 0.001 <= (seconds := units.parse_duration_seconds(text)) <= 366 * 86_400:
        raise StallwatchError("it must be from 1ms to 1y")
    return round(seconds * 1000)


def _part_of_an_hour(text: str) -> int:
    if units.HOUR_MS % (length_ms := _milliseconds(text)) or length_ms % 1000:
        raise StallwatchError("it must be whole seconds that divide an hour, like 10s or 5m")
    return length_ms


NAME = Parsed("text", _name)
MILLISECONDS = Parsed("duration", _milliseconds)
PART_OF_AN_HOUR = Parsed("duration", _part_of_an_hour)


def time_ms(text: str, zone: tzinfo | None, tally: Tally) -> int:
    with suppress(ValueError):  # Then it is a duration.
        moment = datetime.fromisoformat(text.strip())
        if not (moment.tzinfo or zone):
            tally.note(ASSUMED_UTC)
        text = moment.replace(tzinfo=moment.tzinfo or zone).isoformat()
    now_ms = clock.now_ms()
    return min(now_ms, units.parse_time_ms(text, now_ms))


def named_period(since: str | None, until: str | None, zone: tzinfo | None, tally: Tally) -> None:
    """Notes in `tally` the ends of the period that the user gave."""
    tally.since_ms = time_ms(since, zone, tally) if since else None
    tally.until_ms = time_ms(until, zone, tally) if until else None
    if tally.since_ms and tally.until_ms and tally.since_ms >= tally.until_ms:
        raise click.UsageError("--since must be before --until, and in the past")
    if any(end is not None and end < FIRST_TIME_MS for end in (tally.since_ms, tally.until_ms)):
        raise click.UsageError("--since and --until must be in the year 2000 or later")


def _gpu_types(ctx: click.Context, param: click.Parameter, pairs: list[str]) -> dict[str, str]:
    types = {}
    for pair in (each for given in pairs for each in given.split(",")):
        kind, _, model = pair.partition("=")
        if not (kind.strip() and model.strip()):
            raise click.BadParameter(f"{pair!r} is not TYPE=MODEL, like a100l=A100")
        types[kind.strip().lower()] = NAME(model, param, ctx)
    return types


source_options = combine(
    click.option("--cluster", type=NAME, default="default", help="Cluster to import into."),
    click.option(
        "--timezone",
        "zone",
        type=Parsed("zone", lambda name: parse_zone(name) if name else None),
        help="Zone of times that name none, like Europe/Berlin or +02:00.  [default: UTC]",
    ),
)
file_options = combine(
    click.argument("file", type=click.Path(allow_dash=True, dir_okay=False)),
    source_options,
    click.option(
        "--time-format",
        metavar="FORMAT",
        help="For ambiguous times: day-first, month-first, spreadsheet or a strptime pattern.",
    ),
)
decimal_mark_option = click.option(
    "--decimal-mark",
    type=click.Choice([".", ","]),
    help="Where the file does not show whether 1.234 is above a thousand.",
)
window_option = click.option(
    "--window",
    "window_ms",
    type=PART_OF_AN_HOUR,
    help="Length of a window, up to 1h.  [default: about 15 samples, and at least 1m]",
)
gap_option = click.option(
    "--gap",
    type=click.Choice(get_args(Gap)),
    help="What time without rows or series means: no GPU was wanted, or nobody looked.",
)
gpu_type_option = click.option(
    "--gpu-type",
    "gpu_types",
    metavar="TYPE=MODEL",
    multiple=True,
    callback=_gpu_types,
    help="The model that a site's own name for a GPU stands for, like a100l=A100. Repeatable.",
)
