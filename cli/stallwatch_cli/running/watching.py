"""Watches one command with the agent's sampler, and judges it with the collector's rules."""

import logging
import math
import threading
import time
from dataclasses import replace

from stallwatch_agent.app.diagnosis import BROKEN
from stallwatch_agent.app.sampler import Sampler
from stallwatch_agent.app.settings import SamplingSettings, WorkloadSettings
from stallwatch_agent.app.tracker import Tracker
from stallwatch_cli.running.command import Command, Ending
from stallwatch_collector.app.runs import JudgedRun
from stallwatch_collector.model.answers.run import Run
from stallwatch_proto import __version__
from stallwatch_proto.units import format_time
from stallwatch_proto.waits import Inspect

# From this many seconds into the run: the interval and the window. It ends at the agent's own.
_PACES = ((0, 0.125, 1.0), (20, 0.25, 2.0), (120, 1.0, 10.0))
_LAST_SAMPLE_SECONDS = 30


class CannotExecuteError(OSError):
    pass


def watch(
    command: Command, sampling: SamplingSettings, inspect: Inspect, *, reads_servers: bool
) -> tuple[Run, Ending]:
    logging.disable()  # Standard error is the command's.
    _, interval, window = _PACES[0]
    sampling = replace(sampling, interval_seconds=interval, window_seconds=window)
    workloads = WorkloadSettings(
        sampling.procfs,
        sampling.sysfs,
        inspect=inspect,
        reads_servers=reads_servers,
        root_pid=command.pid,
    )
    tracker = Tracker(workloads, patience_seconds=2)
    with Sampler(sampling, tracker) as sampler:
        # The first look at /proc is slow, and shows which GPU processes are not the command's.
        tracker.prime(sampler.gpus, time.monotonic())
        recorder = _Recorder(sampler, JudgedRun(command.pid))
        if failure := command.start():
            command.reap()
            raise CannotExecuteError(*failure.args)
        recorder.start()
        ending = command.wait()
        recorder.seconds = ending.at - recorder.started_at
        sampler.stop()
        recorder.join(_LAST_SAMPLE_SECONDS)
        health = sampler.health()
    run = recorder.judged.account.run(recorder.seconds)
    run.stallwatch_version, run.node = __version__, sampling.node
    run.start, run.exit_status = format_time(recorder.start_ms), ending.shell_status
    # The kernel's total is exact, but lacks workers that nobody waited for.
    run.cpu_seconds = round(max(command.reap(), run.cpu_seconds or 0), 3)
    run.notes += recorder.notes + [
        f"The {source.name} source is {source.state}: {source.detail}"
        for source in health
        if source.state in BROKEN
    ]
    return run, ending


class _Recorder(threading.Thread):
    def __init__(self, sampler: Sampler, judged: JudgedRun) -> None:
        super().__init__(daemon=True)
        self.judged = judged
        self.notes: list[str] = []
        self.seconds = math.inf
        self.started_at = time.monotonic()
        self.start_ms = round(time.time() * 1000)
        self._sampler = sampler

    def run(self) -> None:
        try:
            self._record()
        except Exception as error:  # The command matters more than its measurement.
            self.notes.append(f"Watching stopped early ({type(error).__name__}: {error}).")

    def _record(self) -> None:
        pace, end, next_start_ms = _PACES[0], 0.0, None
        for window in self._sampler.windows():
            length = window.duration_ms / 1000
            # After a suspension, or when the clock was set.
            if next_start_ms not in (None, window.start_unix_ms):
                end = max(end, time.monotonic() - self.started_at - length)
            start, end = end, end + length
            next_start_ms = window.start_unix_ms + window.duration_ms
            self.judged.add(
                window, start, self.seconds if window.leaving else min(end, self.seconds)
            )
            # The windows' ends tell when a server's load began and ended, so they stay short.
            paces = _PACES[:-1] if any(each.servers for each in window.workloads) else _PACES
            if (due := max(each for each in paces if each[0] <= end)) != pace:
                pace = due
                self._sampler.set_pace(*pace[1:])
