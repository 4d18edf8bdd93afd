import csv

import pytest

from tests.support import needs
from tests.support.prices import answer, rental, server


def published(unit):
    with open(needs.public_data() / "prices" / "lenovo_breakeven.csv") as file:
        return [row for row in csv.DictReader(file) if row["unit"] == unit]


def always_on(row):
    running = {"running": float(row["own_opex_usd_per_h"]) * 8760}
    own = server(price=float(row["capex_usd"]), life_years=5, yearly_costs=running)
    return answer([8], [own], [rental(float(row["rent_usd_per_h"]) / 8)])


def test_lenovos_published_break_even_hours_are_reproduced():
    rows = published("breakeven_hours")
    assert len(rows) == 7
    for row in rows:
        assert always_on(row).payback_hours == pytest.approx(
            float(row["published_result"]), rel=1e-3
        )


def test_lenovos_five_year_cost_and_daily_hours_are_reproduced():
    (cost,), (daily,) = published("own_5y_usd"), published("breakeven_hours_per_day")
    assert always_on(cost).own_all.yearly_cost * 5 == pytest.approx(float(cost["published_result"]))
    assert round(always_on(daily).break_even_utilization * 24, 1) == float(
        daily["published_result"]
    )


def test_break_even_and_payback_count_capital_upkeep_and_power():
    power = {"idle_watts": 2000, "busy_watts": 10_000, "pue": 1.5, "price_per_kwh": 0.1}
    own = server(price=100_000, discount_rate=0.1, yearly_costs={"rack": 8760}, power=power)
    found = answer([8], [own], [rental(2.15)])
    # Annuity tables: 100,000 over four years at 10% is 31,547.08 a year.
    assert found.best.breakdown.capital == pytest.approx(31_547.08)
    assert found.break_even_utilization == pytest.approx((31_547.08 / 8760 + 1 + 0.3) / 8 / 2)
    assert found.payback_hours == pytest.approx(100_000 / (17.2 - 1 - 1.5))


def test_the_discounted_payback_is_when_the_present_value_of_the_savings_reaches_the_price():
    # 10,000 a year for three years at 10% is worth 24,868.52 today.
    own = server(price=24_868.52, gpus_per_server=1, discount_rate=0.1)
    found = answer([1, 0], [own], [rental(20_000 / 8760)])
    assert found.discounted_payback_hours == pytest.approx(3 * 8760)


def test_a_server_that_never_pays_has_nulls_with_reasons():
    power = {"idle_watts": 0, "busy_watts": 8000, "pue": 1, "price_per_kwh": 1}
    found = answer([8], [server(power=power)], [rental(1)])
    figures = ("break_even_utilization", "payback_hours", "discounted_payback_hours")
    assert [getattr(found, name) for name in figures] == [None] * 3
    assert set(found.null_reasons) == set(figures)
