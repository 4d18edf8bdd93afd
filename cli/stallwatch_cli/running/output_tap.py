"""Passes the command's output on unchanged, and notes the last match of a pattern in it."""

import contextlib
import os
import re
import select
import subprocess
import termios
import threading
import time
import tty

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_LINE_BYTES = 2**16
_DRAIN_SECONDS = 1.0


class OutputTap:
    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.last_match: str | None = None
        self.redirections: dict[int, int] = {}
        self._pattern = pattern
        self._sources: dict[int, int] = {}
        """Where to write, by where to read."""
        self._threads: list[threading.Thread] = []
        self._ended_at: float | None = None
        for standard in filter(_is_open, (1, 2)):
            # One channel for both keeps their order where they go to one place.
            if standard == 2 and 1 in self.redirections and os.path.sameopenfile(1, 2):
                self.redirections[2] = self.redirections[1]
            else:
                source, self.redirections[standard] = _channel_like(standard)
                self._sources[source] = standard

    def start(self) -> None:
        """Call it once the command has its ends of the channels."""
        for descriptor in set(self.redirections.values()):
            os.close(descriptor)
        for source, target in self._sources.items():
            self._threads.append(threading.Thread(target=self._relay, args=(source, target)))
            self._threads[-1].start()

    def finish(self) -> None:
        self._ended_at = time.monotonic()
        for thread in self._threads:
            thread.join()

    def _relay(self, source: int, target: int) -> None:
        rest = b""
        # A terminal says EIO for the end. If our reader has gone, closing tells the command so.
        with contextlib.suppress(OSError):
            while True:
                is_late = self._ended_at and time.monotonic() > self._ended_at + _DRAIN_SECONDS
                if select.select([source], [], [], 0.25)[0]:
                    if not (data := os.read(source, _LONGEST_LINE_BYTES)):
                        break
                    _write_all(target, data)
                    lines, _, rest = (rest + data).replace(b"\r", b"\n").rpartition(b"\n")
                    rest = rest[-_LONGEST_LINE_BYTES:]
                    self._search(lines)
                if is_late:  # It left a process behind, whose output must outlive us.
                    subprocess.Popen(
                        ["cat"], stdin=source, stdout=target, stderr=subprocess.DEVNULL
                    )
                    break
                if os.isatty(source):
                    termios.tcsetwinsize(source, termios.tcgetwinsize(target))
        self._search(rest)
        os.close(source)

    def _search(self, lines: bytes) -> None:
        for line in reversed(_ESCAPE.sub("", lines.decode(errors="replace")).split("\n")):
            if found := [match[match.re.groups and 1] for match in self._pattern.finditer(line)]:
                self.last_match = found[-1]
                return


def _is_open(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _channel_like(descriptor: int) -> tuple[int, int]:
    """Programs buffer, colour and draw by whether they write to a terminal."""
    if not os.isatty(descriptor):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)  # The real terminal translates line ends; twice would be wrong.
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(descriptor))
    return ours, theirs


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
