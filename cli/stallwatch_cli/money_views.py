"""Prints the answers of `report` and `rent-vs-buy`. Text from users is never read as markup."""

import io
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from stallwatch_collector.analysis.bottlenecks.answer import Bottlenecks
from stallwatch_collector.analysis.figures import quantity
from stallwatch_collector.analysis.rent_vs_buy.answer import RentVsBuy
from stallwatch_collector.report import loss_tables, plan_tables
from stallwatch_collector.report.table import CategoryName, Table
from stallwatch_collector.vocabulary import CATEGORY_COLOURS

_FIXES_SHOWN = 8
_PIPE_WIDTH = 160


def print_bottlenecks(answer: Bottlenecks) -> None:
    console = _console()
    if answer.items:
        _say(console, [loss_tables.headline(answer)], "bold")
        _draw(console, loss_tables.items_table(answer))
        _draw(console, loss_tables.fixes_table(answer, _FIXES_SHOWN))
    else:
        _draw(console, loss_tables.hosts_table(answer))
    if answer.origins:
        console.print()
    _say(console, loss_tables.basis(answer), "dim")
    _say(console, answer.notes, "yellow")


def print_rent_vs_buy(answer: RentVsBuy) -> None:
    console, currency = _console(), answer.currency
    _say(console, (model.summary for model in answer.models), "bold")
    _say(
        console,
        (
            f"No answer for {other.gpu_model} ({quantity(other.held_gpu_hours)} GPU-hours held): "
            f"{other.reason}."
            for other in answer.unanswered
        ),
    )
    _say(console, answer.notes, "yellow")
    for model in answer.models:
        console.print()
        _say(console, [f"{model.gpu}: {model.recommendation}"], "bold underline")
        _say(console, [plan_tables.basis(model)])
        _draw(console, plan_tables.options_table(model, currency))
        console.print()
        _say(console, plan_tables.findings(model, currency))
        _draw(console, plan_tables.readings_table(model, currency))
        _draw(console, plan_tables.sensitivity_table(model, currency))
        console.print()
        _say(console, model.caveats, "yellow")
        _say(console, plan_tables.price_lines(model, currency), "dim")


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no € or ë.
    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)


def _text(cell: str, style: str = "") -> Text:
    plain = "".join(character if character.isprintable() else "?" for character in cell)
    if isinstance(cell, CategoryName) and sys.stdout.isatty():
        return Text.assemble(("■ ", CATEGORY_COLOURS.get(cell, "")), plain)
    return Text(plain, style)


def _say(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        console.print(_text(line, style), soft_wrap=not console.is_terminal)


def _draw(console: Console, table: Table) -> None:
    if not table.rows:
        return
    columns = (
        Column(_text(name), overflow="fold")
        if index in table.text_columns
        else Column(_text(name), justify="right", no_wrap=True)
        for index, name in enumerate(table.columns)
    )
    grid = Grid(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index, row in enumerate(table.rows):
        grid.add_row(*map(_text, row), style="bold" if index in table.strong_rows else None)
    console.print()
    _say(console, [table.title], "bold")
    console.print(grid)
    _say(console, [table.caption] if table.caption else [], "dim")
