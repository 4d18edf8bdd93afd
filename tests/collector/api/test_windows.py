"""Windows, samples and timelines through the API."""

import math

import pytest

from tests.support.api import api
from tests.support.databases import ingest
from tests.support.windows import H100, START_MS, gpu, window, workload

NOW_MS = START_MS + 600_000
STARVED = workload(workload_cpu_throttled=0.97, workload_cpu_limit_cores=2, workload_cpu_cores=2)


def test_a_window_has_the_documented_shape_and_missing_is_null(database):
    card = gpu(STARVED, gpu_utilization=0.23, gpu_power_watts=251, gpu_memory_used_bytes=3.2e10)
    ingest(database, window(card, host={"host_cpu_utilization": 0.08}))
    page = api(database, NOW_MS)("/api/v1/windows").json()
    host, item = page["items"]
    assert (page["next"], host["gpu"], host["signals"]["host_cpu_utilization"]) == (
        None,
        None,
        0.08,
    )
    expected = {"start": "2026-01-01T00:00:00Z", "seconds": 10, "cluster": "default", "node": "n1"}
    expected |= {"gpu": "GPU-n1-0", "gpu_model": H100, "category": "cpu", "confidence": "high"}
    assert item.items() >= expected.items()
    holder = {
        "kind": "pod",
        "owner": "vision",
        "name": "resnet",
        "instance": "resnet-0",
        "share": 1,
    }
    assert item["workloads"][0].items() >= (holder | {"category": "cpu"}).items()
    signals = {"gpu_utilization": 0.23, "gpu_memory_used_bytes": 3.2e10, "gpu_sm_activity": None}
    assert item["signals"].items() >= signals.items()
    assert "97%" in " ".join(item["evidence"])


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_of_any_size_give_every_item_once(database, order):
    starts = [START_MS + n * 10_000 for n in range(3)]
    ingest(database, *(window(gpu(), gpu(), node=n, start_ms=s) for s in starts for n in "ab"))
    get = api(database, NOW_MS)
    whole = get("/api/v1/windows", params={"order": order}).json()["items"]
    assert len(whole) == 18
    assert [i["start"] for i in whole] == sorted(
        (i["start"] for i in whole), reverse=order == "newest"
    )
    for limit in (1, 3, 4):
        items, cursor = [], ""
        while cursor is not None:
            page = get(
                "/api/v1/windows", params={"order": order, "limit": limit, "cursor": cursor}
            ).json()
            items, cursor = items + page["items"], page["next"]
        assert items == whole


def test_samples_come_back_as_sent(database):
    card = gpu(gpu_utilization=[0.1, math.nan], gpu_clock_event_reasons=[4, 64])
    ingest(database, window(card, samples=2), window(card, samples=2, start_ms=START_MS + 10_000))
    get = api(database, NOW_MS)
    page = get("/api/v1/samples?limit=1").json()
    assert page["items"][0]["offsets_seconds"] == [5, 10]
    signals = page["items"][0]["gpus"][0]["signals"]
    assert signals == {"gpu_utilization": [0.1, None], "gpu_clock_event_reasons": [4, 64]}
    rest = get("/api/v1/samples", params={"cursor": page["next"]}).json()
    assert ([item["start"] for item in rest["items"]], rest["next"]) == (
        ["2026-01-01T00:00:10Z"],
        None,
    )


def test_a_timeline_shows_episodes_gaps_and_a_lasting_hang(database):
    def at(second, seconds, **signals):
        card = gpu(STARVED, gpu_power_limit_watts=700, **signals)
        return window(card, start_ms=START_MS + second * 1000, seconds=seconds)

    spinning = {"gpu_utilization": 1, "gpu_memory_utilization": 0, "gpu_power_watts": 75}
    ingest(database, at(0, 10, gpu_utilization=0.2), at(10, 10, gpu_utilization=0.4))
    ingest(database, *(at(60 * n, 60, **spinning) for n in range(1, 21)))
    [timeline] = api(database, NOW_MS + 10**9)("/api/v1/timelines?gpu=0").json()["items"]
    episodes = [(e["category"], e["seconds"]) for e in timeline["episodes"]]
    assert episodes == [("cpu", 20), ("unobserved", 40), ("interconnect", 1200)]
    assert timeline["episodes"][0]["busy"] == 0.3
    assert (timeline["findings"][0]["kind"], timeline["findings"][0]["seconds"]) == (
        "suspected_hang",
        1200,
    )


def test_bad_parameters_are_named(database):
    get = api(database, NOW_MS)
    for query, cause in {
        "since=yesterday": "since: 'yesterday' is neither a duration",
        "since=1h&until=2h": "must be before until",
        "until=9999-01-01": "years into the future",
        "limit=1000000": "limit:",
        "cursor=zz": "cursor:",
        "node=a%00b": "node:",
    }.items():
        response = get(f"/api/v1/windows?{query}")
        assert response.status_code in (400, 422)
        assert cause in response.json()["detail"]
