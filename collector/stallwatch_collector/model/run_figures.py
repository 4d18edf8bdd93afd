"""A run's figures as people read them. They range too widely for fixed decimals."""

import math

from stallwatch_collector.model.figures import money
from stallwatch_proto.units import JOULES_PER_KWH


def significant(value: float) -> str:
    """Three digits, never in scientific notation."""
    decimals = max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0
    text = f"{value:,.{min(decimals, 12)}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text


def format_latency(seconds: float) -> str:
    return f"{significant(seconds * 1000)} ms" if seconds < 1 else f"{significant(seconds)} s"


def format_energy(joules: float) -> str:
    if joules >= JOULES_PER_KWH:
        return f"{significant(joules / JOULES_PER_KWH)} kWh"
    return f"{significant(joules / 3600)} Wh" if joules >= 36 else f"{significant(joules)} J"


def format_cost(amount: float, currency: str) -> str:
    if amount >= 1 or amount == 0:
        return money(amount, currency)
    whole, _, decimals = significant(amount).partition(".")
    return money(1, currency).replace("1.00", f"{whole}.{decimals:0<2}", 1)
