"""The headline figures of the bottleneck report, as gauges."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from stallwatch_collector.metrics.gauges import gauge
from stallwatch_collector.model.pricing import Pricing
from stallwatch_collector.queries.bottlenecks import costliest_groups
from stallwatch_collector.queries.question import Question
from stallwatch_proto.units import DAY_MS, JOULES_PER_KWH

PERIOD_DAYS = 30
MAX_GROUPS = 50

_TOTALS = {
    "held_gpu_seconds": ("held_gpu_hours", 3600, "GPU time with a workload on it"),
    "busy_gpu_seconds": ("busy_gpu_hours", 3600, "Held GPU time in which the GPU computed"),
    "lost_gpu_seconds": ("lost_gpu_hours", 3600, "Held GPU time in which the GPU waited"),
    "energy_joules": ("kwh", JOULES_PER_KWH, "Energy drawn by the cards"),
    "lost_energy_joules": ("lost_kwh", JOULES_PER_KWH, "Energy drawn in lost time"),
    "cost": ("cost", 1, "Price of the observed GPU time"),
    "held_cost": ("held_cost", 1, "Price of the held GPU time"),
    "lost_cost": ("lost_cost", 1, "Price of the lost GPU time"),
}
_OBSERVED = {"observed_gpu_seconds": ("observed_gpu_hours", 3600, "GPU time with data")}
_SCOPES = {
    "usage": ("cluster", "gpu_model"),
    "owner": ("cluster", "owner"),
    "workload": ("cluster", "owner", "workload"),
}


def families(question: Question, pricing: Pricing) -> Iterator[Metric]:
    recent, period = (
        question.by_default_the_last(PERIOD_DAYS * DAY_MS),
        f"over the last {PERIOD_DAYS} days.",
    )
    answer = costliest_groups(recent, pricing, list(_SCOPES.values()), MAX_GROUPS)
    basis = [((pricing.currency, str(pricing.example).lower()), 1)]
    yield gauge("pricing_info", "The currency of all money.", ("currency", "example"), basis)
    prices = (((price.gpu_model,), price.per_gpu_hour) for price in answer.prices)
    yield gauge("gpu_hourly_price", "Price of a GPU-hour in the costs.", ("gpu_model",), prices)
    for scope, labels in _SCOPES.items():
        for name, (field, scale, text) in (
            _TOTALS | _OBSERVED if scope == "usage" else _TOTALS
        ).items():
            series = (
                (key, getattr(totals, field)) for key, totals in answer.totals[labels].items()
            )
            yield gauge(
                f"{scope}_{name}", f"{text}, {period}", (*labels, "category"), series, scale
            )
    labels, lost = ("category", "advice"), f"lost for want of this fix, {period}"
    costs = (((fix.category, fix.advice), fix.lost_cost) for fix in answer.fixes)
    yield gauge("fix_lost_cost", f"Price of the GPU time {lost}", labels, costs)
    hours = (((fix.category, fix.advice), fix.lost_gpu_hours) for fix in answer.fixes)
    yield gauge("fix_lost_gpu_seconds", f"GPU time {lost}", labels, hours, 3600)
