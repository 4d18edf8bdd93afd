"""`stallwatch doctor`"""

import json
import logging
import os
import shutil
import textwrap
import threading
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

import click

from stallwatch_agent.app.diagnosis import BROKEN, Diagnosis, GpuDiagnosis, SignalsFound, diagnose
from stallwatch_agent.app.sampler import Sampler
from stallwatch_agent.app.tracker import Tracker
from stallwatch_cli.options.agent import sampling_settings, source_options
from stallwatch_cli.options.workloads import inspect_option, workload_options, workload_settings
from stallwatch_proto.text import printable
from stallwatch_proto.waits import Inspect

_LOOK_SECONDS = 1.5
_COLOURS = {"ok": "green", "degraded": "yellow", **dict.fromkeys(BROKEN, "red")}


@click.command("doctor")
@source_options
@workload_options
@inspect_option(Inspect.CODE)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool, **options: Any) -> None:
    """List the signals this node can give, and how to get the rest.

    Exits with 1 if a source fails or stalls, or a GPU cannot be read.
    """
    sampling = replace(sampling_settings(options), interval_seconds=0.25, window_seconds=60)
    workloads = workload_settings(options, sampling)
    logging.getLogger("stallwatch_agent").setLevel(logging.ERROR)  # The report says it all.
    # This process stands in as a workload, for a node on which none is running.
    with Sampler(sampling, Tracker(replace(workloads, root_pid=os.getpid()))) as sampler:
        timer = threading.Timer(_LOOK_SECONDS, sampler.stop)
        timer.daemon = True
        timer.start()
        diagnosis = diagnose(list(sampler.windows()))
    click.echo(json.dumps(asdict(diagnosis), indent=2) if as_json else "\n".join(_lines(diagnosis)))
    if not diagnosis.healthy:
        raise SystemExit(1)


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield click.style(f"Sources on {diagnosis.node}", bold=True)
    for source in diagnosis.sources:
        state = click.style(f"{source.state:<9}", fg=_COLOURS.get(source.state))
        yield f"  {source.name:<16}{state}{_wrap(source.detail, 27).lstrip()}".rstrip()
        if source.advice:
            yield _wrap(source.advice, 27)
    yield from _section("Host", diagnosis.host)
    for _, alike in groupby(diagnosis.gpus, key=lambda gpu: (gpu.model, gpu.state, gpu.signals)):
        gpus = list(alike)
        title = f"GPU {', '.join(str(gpu.index) for gpu in gpus)} ({gpus[0].model or 'unknown'})"
        yield from _section(title, gpus[0].signals)
        yield from (_wrap(f"GPU {gpu.index}: {_use(gpu)}", 2) for gpu in gpus)
    yield from _section("Workloads", diagnosis.workloads)


def _section(title: str, coverage: SignalsFound) -> Iterator[str]:
    given = len(coverage.available)
    total = given + sum(len(missing.signals) for missing in coverage.missing)
    yield ""
    yield click.style(_wrap(f"{title}: {given} of {total} signals", 0), bold=True)
    for missing in coverage.missing:
        yield _wrap(f"Missing: {', '.join(missing.signals) if given else 'all'}", 2)
        yield _wrap(missing.advice, 4)


def _use(gpu: GpuDiagnosis) -> str:
    if gpu.state != "ok":
        return gpu.state.replace("_", " ")
    parts = [f"MIG {' + '.join(gpu.slices)}"] if gpu.slices else []
    if gpu.holders:
        parts.append(f"held by {', '.join(gpu.holders)}")
    if gpu.holders_unknown:
        parts.append(f"holders not known: {gpu.holders_unknown}")
    return "; ".join(parts) or "free"


def _wrap(text: str, indent: int) -> str:
    width = min(max(shutil.get_terminal_size().columns, 60), 100)
    return textwrap.indent(
        textwrap.fill(printable(text), width - indent, break_on_hyphens=False), " " * indent
    )
