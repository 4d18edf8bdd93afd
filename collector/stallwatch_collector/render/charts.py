"""The page's charts, as inline SVG."""

import functools
import io
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from datetime import UTC
from typing import Concatenate, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup, escape
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from stallwatch_collector.model.answers.report_page import CategoryHistory, CategorySteps
from stallwatch_collector.model.vocabulary import CATEGORY_COLOURS
from stallwatch_proto.text import printable
from stallwatch_proto.units import DAY_MS

P = ParamSpec("P")

INK, MUTED, RULE = "#1c2430", "#5b6675", "#dfe3e8"
_WIDE, _HALF = 9.6, 4.7  # Inches.
_LABEL_LENGTH = 28
# matplotlib's settings and font cache belong to the whole process.
_DRAWING = threading.Lock()


def chart(draw: Callable[Concatenate[Axes, P], str]) -> Callable[P, Markup]:
    """`draw` returns what a screen reader should say."""

    @functools.wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> Markup:
        svg = io.StringIO()
        with _DRAWING, matplotlib.rc_context(), warnings.catch_warnings():
            # The browser draws the text, so it does not matter which glyphs matplotlib lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            matplotlib.rcdefaults()
            matplotlib.rc("svg", fonttype="none")
            matplotlib.rc("text", parse_math=False, color=INK)
            matplotlib.rc("font", size=8.5)
            # With no height given, each drawing measures the axes again to place a title.
            matplotlib.rc("axes", edgecolor=RULE, labelcolor=MUTED, axisbelow=True, titley=1)
            figure = Figure(figsize=(_HALF, 2.7), dpi=72)
            FigureCanvasSVG(figure)
            axes = figure.subplots()
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(color=RULE, labelcolor=MUTED)
            description = draw(axes, *args, **kwargs)
            TightLayoutEngine().execute(figure)  # As the figure's own, it would be drawn twice.
            unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(svg, format="svg", transparent=True, metadata=unstamped)
        text = svg.getvalue()
        # Inline, the style would apply to the whole page, and the groups' ids would repeat.
        text = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", text[text.index("<svg") :])
        return Markup(
            text.replace(
                "<svg", f'<svg role="img" aria-label="{escape(printable(description))}"', 1
            )
        )

    return render


def _time_axis(axes: Axes, timeline: CategoryHistory, height: float) -> None:
    axes.figure.set_size_inches(_WIDE, height)  # type: ignore[union-attr]
    starts = [start for steps in timeline.lanes.values() for start in steps]
    axes.set_xlim(timeline.span(min(starts))[0] / DAY_MS, timeline.span(max(starts))[1] / DAY_MS)
    locator = dates.AutoDateLocator(tz=UTC, minticks=3, maxticks=10)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=UTC))  # type: ignore[no-untyped-call]


@chart
def time_by_category(axes: Axes, timeline: CategoryHistory, unit: str) -> str:
    steps, step = timeline.lanes[""], timeline.step_ms
    starts = range(min(steps), max(steps) + step, step)
    edges = np.array([*(timeline.span(start)[0] for start in starts), timeline.span(starts[-1])[1]])
    top = np.zeros(len(starts))
    for category, colour in CATEGORY_COLOURS.items():
        mean = np.array([steps[start][category] if start in steps else 0 for start in starts])
        mean = mean / np.maximum(np.diff(edges), 1)
        if mean.any():
            axes.stairs(
                top + mean, edges / DAY_MS, baseline=top, fill=True, color=colour, linewidth=0
            )
            top = top + mean
    axes.set_ylabel(f"{unit}, on average")
    _time_axis(axes, timeline, 2.8)
    return f"{unit} in each category over time"


@chart
def verdicts_by_node(axes: Axes, timeline: CategoryHistory) -> str:
    """Each lane is filled in proportion to its categories, so that one stalled GPU still shows."""
    boxes: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in CATEGORY_COLOURS}
    for lane, steps in enumerate(timeline.lanes.values()):
        for start_ms, end_ms, times in _runs(steps, timeline.step_ms):
            left, right, bottom = start_ms / DAY_MS, end_ms / DAY_MS, lane + 0.42
            for category in filter(times.get, CATEGORY_COLOURS):
                top = bottom - 0.84 * times[category] / times.total()
                boxes[category].append([(left, bottom), (right, bottom), (right, top), (left, top)])
                bottom = top
    for category, corners in boxes.items():
        if corners:
            shape = Path.make_compound_path_from_polys(np.array(corners))
            axes.add_artist(PathPatch(shape, color=CATEGORY_COLOURS[category], linewidth=0))
    axes.set_yticks(range(len(timeline.lanes)), [_label(node) for node in timeline.lanes])
    axes.set_ylim(len(timeline.lanes) - 0.5, -0.5)
    _time_axis(axes, timeline, 0.7 + 0.28 * len(timeline.lanes))
    return "Each node's verdicts over time"


def _runs(steps: CategorySteps, step_ms: int) -> list[tuple[int, int, Counter[str]]]:
    """Joins neighbouring steps that are alike, which keeps the page small."""
    runs: list[tuple[int, int, Counter[str]]] = []
    for start, times in steps.items():
        first = runs.pop()[0] if runs and runs[-1][1:] == (start, times) else start
        runs.append((first, start + step_ms, times))
    return runs


def _label(name: str) -> str:
    half = _LABEL_LENGTH // 2
    name = name if len(name) <= _LABEL_LENGTH else f"{name[:half]}…{name[-half:]}"
    return printable(name)
