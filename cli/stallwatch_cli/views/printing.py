"""Sentences and tables on a terminal. Text from users is never read as markup."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from stallwatch_collector.model.causes import CodeLine, Fix
from stallwatch_collector.model.verdict_wording import remedy, where
from stallwatch_collector.model.vocabulary import CATEGORY_COLOURS
from stallwatch_collector.render.table import CategoryName, Table
from stallwatch_proto.text import printable

_PIPE_WIDTH = 160
_WRAPPED_WIDTH = 18
_LONGEST_WHOLE_NAME = 30


def new_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")  # An ASCII locale has no € or ë.
    width = None if stream.isatty() or "COLUMNS" in os.environ else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, highlight=False, markup=False, emoji=False)


def text(cell: str, style: str = "") -> Text:
    plain = printable(cell)
    if isinstance(cell, CategoryName) and sys.stdout.isatty():
        return Text.assemble(("■ ", CATEGORY_COLOURS.get(cell, "")), plain)
    return Text(plain, style)


def say(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        console.print(text(line, style), soft_wrap=not console.is_terminal)


def indented(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        console.print(Padding(line, (0, 0, 0, 2), expand=False))


def places(gpus: Iterable[tuple[str, int | None]]) -> list[str]:
    """Of nodes and indexes in order, such as `node-7 GPU 0,1`."""
    return [
        f"{node} GPU {','.join(str(index) for _, index in its)}"
        for node, its in groupby(gpus, itemgetter(0))
    ]


def verdict_lines(
    evidence: Iterable[str], code: Sequence[CodeLine], advice: str | None, fix: Fix | None
) -> list[Text]:
    """What follows a verdict's heading."""
    lines = [*map(text, evidence), *(text(f"  {line}", "bold") for line in where(code))]
    return [*lines, text(f"-> {remedy(advice, fix)}", "italic")] if advice or fix else lines


def draw(console: Console, table: Table) -> None:
    if not table.rows:
        return
    console.print()
    say(console, [table.title], "bold")
    for number, part in enumerate(_fitted(table, console.width)):
        console.line(min(number, 1))
        console.print(_grid(part))
    say(console, [table.caption] if table.caption else [], "dim")


def _fitted(table: Table, width: int) -> Iterator[Table]:
    """No figure is cut. Spare columns go first, and then the rest continue below the names."""
    for name in table.spare:
        if sum(_least_widths(table)) > width:
            table = table.without(name)
    widths, part = _least_widths(table), [0]
    for index in range(1, len(widths)):
        if len(part) > 1 and sum(widths[at] for at in (*part, index)) > width:
            yield table.only(part)
            part = [0]
        part.append(index)
    yield table.only(part)


def _least_widths(table: Table) -> list[int]:
    """With the gap before each column. Text wraps at its spaces; only a very long name is split."""

    def least(index: int, cell: str) -> int:
        if index in table.text_columns and not isinstance(cell, CategoryName):
            word = min(max(map(cell_len, cell.split()), default=0), _LONGEST_WHOLE_NAME)
            return max(word, min(cell_len(cell), _WRAPPED_WIDTH))
        return text(cell).cell_len

    columns = enumerate(zip(table.columns, *table.rows, strict=True))
    return [2 * bool(index) + max(least(index, c) for c in cells) for index, cells in columns]


def _is_all_words(table: Table, index: int) -> bool:
    """Rich narrows the widest columns first, and would split names while sentences had room."""
    cells = (row[index] for row in table.rows)
    return all(
        cell_len(cell) <= (_WRAPPED_WIDTH if " " in cell else _LONGEST_WHOLE_NAME) for cell in cells
    )


def _grid(table: Table) -> Grid:
    columns = (
        Column(text(name), overflow="fold", no_wrap=_is_all_words(table, index))
        if index in table.text_columns
        else Column(text(name), justify="right", no_wrap=True)
        for index, name in enumerate(table.columns)
    )
    grid = Grid(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index, row in enumerate(table.rows):
        grid.add_row(*map(text, row), style="bold" if index in table.strong_rows else None)
    return grid
