"""`stallwatch demo`"""

import asyncio
import contextlib
import importlib
import logging
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stallwatch_cli.options.collector import collector_options, collector_settings
from stallwatch_cli.options.logs import say
from stallwatch_cli.options.shared import is_typed
from stallwatch_collector.app.collector import Running, serve
from stallwatch_collector.demo.feed import WINDOW_MS, Feed, refuse_real_data
from stallwatch_collector.model.errors import StoreUnavailableError
from stallwatch_collector.model.links import CONSOLE
from stallwatch_collector.queries.question import Context
from stallwatch_proto.clock import now_ms

log = logging.getLogger(__name__)

_FOR_THE_FIRST_PAGE = ("app.http", "render.page")  # They take seconds to load.


@click.command("demo")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    show_default="a temporary folder",
    help="Keep the synthetic data in this folder.",
)
@collector_options
def command(data_dir: Path | None, **options: Any) -> None:
    """Serve a synthetic fleet, with a month of history and live windows, to see the product.

    It keeps apart from real data: --data-dir and --db count only when typed, not from the
    environment, and unless --grpc is given it listens where no real agent will find it.
    """
    if not is_typed("db"):
        options["db"] = None
    if click.get_current_context().get_parameter_source("grpc") is ParameterSource.DEFAULT:
        options["grpc"] = options["grpc"]._replace(port=0)
    # Until the collector takes over, a signal must still unwind, or the folder would stay.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))

    with contextlib.ExitStack() as stack:
        if data_dir is None or not is_typed("data_dir"):
            folder = tempfile.TemporaryDirectory(prefix="stallwatch-demo-")
            data_dir = Path(stack.enter_context(folder))
        settings = collector_settings(options, data_dir)
        feed = Feed(settings.thresholds, now_ms())

        def write_history(context: Context) -> None:
            refuse_real_data(context.database)
            say("Generating a month of synthetic history...")
            with feed.writing_history(context.database, now_ms()):
                for module in _FOR_THE_FIRST_PAGE:
                    importlib.import_module(f"stallwatch_collector.{module}")

        async def stay_live(running: Running) -> None:
            click.echo(_WELCOME.format(url=running.url, console=CONSOLE))
            while not running.stop.is_set():
                try:
                    await asyncio.to_thread(feed.catch_up, running.context.database, now_ms())
                except StoreUnavailableError as error:
                    log.warning("%s; trying again", error)
                with contextlib.suppress(TimeoutError):
                    due_ms = WINDOW_MS - now_ms() % WINDOW_MS
                    await asyncio.wait_for(running.stop.wait(), due_ms / 1000)

        serve(settings, stay_live, write_history)


_WELCOME = """\
A synthetic fleet is live.
  Console: {url}{console}
  Report:  {url}
Or, in another terminal:
  stallwatch report --by workload --url {url}
  stallwatch rent-vs-buy --url {url}
  stallwatch jobs tts-train --url {url}
  stallwatch explain --workload llm-pretrain --url {url}
Stop it with Ctrl-C."""
