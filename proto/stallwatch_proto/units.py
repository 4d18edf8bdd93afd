"""Durations, sizes, times and addresses, as people type and read them."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from stallwatch_proto.errors import StallwatchError

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
JOULES_PER_KWH = 3.6e6
LAST_TIME_MS = 253_402_214_400_000  # The last day that datetime can hold.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_DURATION_PART = r"([0-9]{1,12}(?:\.[0-9]+)?|\.[0-9]+) ?(ms|[smhdwy])"
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


class UnitError(StallwatchError, ValueError):
    """Text that is not the quantity it should be."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        import ipaddress

        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


def parse_duration_seconds(text: str) -> float:
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", spelled):
        raise UnitError(f"{text!r} is not a duration; write it like 0.25s, 10s, 5m or 7d")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, spelled))


def parse_size_bytes(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise UnitError(f"{text!r} is not a size; write it like 500MB or 2GiB")
    number, prefix, binary = match.groups()
    power = " kmgt".index(prefix.lower()) if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def parse_time_ms(text: str, now_ms: int) -> int:
    """Reads a duration before now, or an ISO 8601 time, which is UTC unless it says otherwise."""
    if text.strip().lower() == "now":
        return now_ms
    try:
        return max(0, now_ms - round(parse_duration_seconds(text) * 1000))
    except UnitError:
        pass
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UnitError(
            f"{text!r} is neither a duration (1h, 7d) nor an ISO 8601 time (2026-01-31T09:00:00Z)"
        ) from None
    since_epoch = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return min(max(0, since_epoch // timedelta(milliseconds=1)), LAST_TIME_MS)


def parse_address(text: str) -> Address:
    host, colon, port = text.strip().rpartition(":")
    if not colon or "/" in host or not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
        raise UnitError(f"{text!r} is not an address; write it as HOST:PORT, like 127.0.0.1:7410")
    return Address(host.strip("[]") or "0.0.0.0", int(port))


def format_time(unix_ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=unix_ms)
    precision = "milliseconds" if unix_ms % 1000 else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def format_duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.3g} s"


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"
