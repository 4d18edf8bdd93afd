"""Verdicts, lines and fixes from made-up inspections. The figures are worked out by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallwatch_collector.attribution.judge import judge, judge_workload
from stallwatch_collector.ingest.decode import summarise
from stallwatch_collector.model.cause_wording import describe_fix
from stallwatch_collector.model.causes import Fix
from stallwatch_collector.model.thresholds import Thresholds
from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.waits import Through, WaitKind
from tests.support.windows import gpu, window, workload

PEER = "10.2.0.7:443"
CALM = {
    "workload_cpu_cores": 0.1,
    "workload_cpu_allowed_cores": 32,
    "workload_io_pressure": 0,
    "workload_memory_pressure": 0,
}


def wait(kind, share, through="", parallel=1, **fields):
    return pb.Wait(kind=kind, share=share, through=through, parallel=parallel, **fields)


def line(function, kind, share, through="", **fields):
    fields = {"file": "train.py", "line": 7} | fields
    return pb.CodeLine(function=function, kind=kind, share=share, through=through, **fields)


def verdict(busy, *waits, code=(), host=None, seen=None, **own):
    built = window(gpu(workload(**CALM | own), gpu_utilization=busy, gpu_power_watts=75), host=host)
    if waits or seen:
        seen = seen or pb.Inspection(looks=100, waits=waits, code=code)
        built.devices[0].allocations[0].inspection.CopyFrom(seen)
    return judge(summarise(built), Thresholds()).devices[0].allocations[0].verdict


def said(found):
    return found.category, found.confidence, found.rule


def test_workers_that_await_replies_get_the_peer_the_line_and_a_number():
    found = verdict(
        0.2,
        wait("reply", 0.8, "workers", 2, target=PEER),
        wait("running", 0.2),
        code=[line("fetch_image", "reply", 0.8, "workers"), line("main", "running", 0.2)],
    )
    assert said(found) == ("network", "high", "loader_awaits_replies")
    assert found.evidence[1] == (
        f"its 2 loader workers were waiting for replies from {PEER} for 80% of the time"
    )
    assert [(w.kind, w.target, w.share) for w in found.cause.waits] == [("reply", PEER, 0.8)]
    assert [each.function for each in found.cause.code] == ["fetch_image"]
    assert found.cause.fix == Fix("loader_workers", 2, 10, 5.0)
    assert describe_fix(found.cause.fix) == (
        "Use about 10 loader workers instead of 2. Up to 5.0 times as fast."
    )


@pytest.mark.parametrize("blind", [None, "the agent lacks SYS_PTRACE"])
def test_blind_is_not_calm(blind):
    found = verdict(0.2, seen=blind and pb.Inspection(blind=blind))
    assert said(found) == ("underused", "low", "waits_not_read")
    assert found.evidence[-1].endswith(blind or "would not show")
    assert "--inspect" in found.advice


@pytest.mark.parametrize(
    ("stall", "expected"),
    [
        (wait("request", 0.7), ("underused", "high", "awaits_requests")),
        (wait("sleep", 0.7), ("underused", "high", "sleeps")),
        (wait("lock", 0.7), ("underused", "low", "wait_not_followed")),
        (wait("from_a_newer_agent", 0.7), ("underused", "low", "wait_not_followed")),
        (wait("reply", 0.7), ("network", "medium", "feeder_awaits_replies")),
        (wait("reply", 0.7, target="10.0.0.1:5672"), ("underused", "low", "polls_a_queue")),
        (wait("file", 0.7, "workers", 4), ("storage", "high", "loader_awaits_files")),
        (wait("file", 0.7), ("storage", "high", "feeder_awaits_reads")),
        (wait("file", 0.7, writes=True), ("storage", "high", "awaits_writes")),
        (wait("running", 0.7, "workers"), ("cpu", "high", "awaits_running_workers")),
        (wait("running", 0.7, "child"), ("cpu", "high", "awaits_running_child")),
        (wait("running", 0.7, "threads", 2), ("cpu", "medium", "awaits_running_threads")),
        (wait("peer", 0.7, "threads"), ("interconnect", "medium", "awaits_ranks")),
    ],
)
def test_each_kind_of_wait_has_its_verdict(stall, expected):
    assert said(verdict(0.3, stall, wait("running", 0.3))) == expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [("log_metrics", ("network", "high")), ("next_job", ("underused", "low"))],
)
def test_a_consumer_of_a_queue_is_told_from_a_slow_call_by_its_name(function, expected):
    code = [line(function, "reply", 0.7)]
    assert said(verdict(0.3, wait("reply", 0.7), wait("sleep", 0.3), code=code))[:2] == expected


def test_a_chatty_thread_seen_during_the_step_is_not_the_cause():
    found = verdict(0.6, wait("reply", 0.6, "threads", target=PEER), wait("sleep", 0.4))
    assert (found.rule, [each.kind for each in found.cause.waits]) == ("sleeps", ["sleep"])
    assert verdict(0, wait("reply", 1, "threads")).category == "idle"
    assert verdict(0.97, wait("reply", 1, "threads")).cause is None


def test_a_thread_that_polls_does_not_outrank_a_stall_that_the_kernel_timed():
    slow = {"workload_io_pressure": 0.75, "workload_read_bytes_per_second": 5e7}
    found = verdict(0.25, wait("running", 1), code=[line("poll", "running", 1)], **slow)
    assert (found.category, found.confidence, found.cause.code) == ("storage", "medium", ())


def test_a_few_looks_do_not_outrank_exact_counters():
    spun = {"workload_feeder_thread_utilization": 0.7, "workload_cpu_cores": 0.7}
    assert verdict(0.7, wait("running", 1), **spun).category == "underused"
    thrashing = {"workload_memory_pressure": 0.25}
    assert verdict(0.6, wait("sleep", 1), **thrashing).category == "host_memory"


def test_a_loop_in_another_thread_has_its_step_taken_out_too():
    found = verdict(0.6, wait("running", 0.6, "threads"), wait("reply", 0.4, "threads"))
    assert (found.category, [each.kind for each in found.cause.waits]) == ("network", ["reply"])


def test_a_gpu_that_stands_still_for_a_reply_is_not_to_be_released():
    found = verdict(0, wait("reply", 1, "workers", 2))
    assert (found.category, found.confidence, found.cause.fix) == ("network", "medium", None)


@pytest.mark.parametrize(
    ("busy", "step"),
    [
        (0.6, line("main", "running", 0.6, line=30)),
        (0.5, line("main", "running", 0.6, call="synchronize")),
    ],
)
def test_the_step_is_not_the_stall_even_where_it_takes_longer(busy, step):
    code = [step, line("augment", "running", 0.25), line("augment", "running", 0.15, line=8)]
    found = verdict(busy, wait("running", 1), code=code)
    assert [(each.function, each.line) for each in found.cause.code] == [("augment", 7)]


def test_a_fix_says_when_the_node_lacks_the_cores():
    own = {"workload_cpu_cores": 2.25, "workload_worker_cpu_cores": 2}
    waits = wait("running", 0.75, "workers", 2), wait("running", 0.25)
    assert verdict(0.25, *waits, **own).cause.fix == Fix("loader_workers", 2, 8, 4.0)
    fix = verdict(0.25, *waits, **own, workload_cpu_allowed_cores=5).cause.fix
    assert fix == Fix("loader_workers", 2, 8, 2.22, available=5)
    assert "though this node can give 5" in describe_fix(fix)


@pytest.mark.parametrize(("prefetches", "speedup"), [(True, 4.0), (False, 2.29)])
def test_threads_that_rest_during_the_step_gain_less(prefetches, speedup):
    loading = wait("reply", 0.75, "threads", 3, prefetches=prefetches)
    fix = verdict(0.25, loading, wait("running", 0.25)).cause.fix
    assert fix == Fix("requests_in_flight", 3, 12, speedup)


def test_a_second_stall_limits_the_gain():
    waits = wait("reply", 0.55, "workers", 2), wait("file", 0.25), wait("running", 0.2)
    assert verdict(0.2, *waits).cause.fix.speedup == 2.5


def test_a_limit_gets_its_number_with_no_inspection():
    throttled = {"workload_cpu_throttled": 0.9, "workload_cpu_limit_cores": 2}
    assert verdict(0.25, **throttled, workload_cpu_cores=2).cause.fix == Fix(
        "cpu_limit_cores", 2, 8, 4.0
    )
    crowded = {"workload_cpu_cores": 2, "workload_cpu_wait_cores": 4, "workload_cpu_pressure": 0.7}
    assert verdict(0.25, **crowded).cause.fix == Fix("cpu_cores", 2, 6, 3.0)
    slow = {"workload_io_pressure": 0.75, "workload_read_bytes_per_second": 5e7}
    assert verdict(0.25, **slow).cause.fix == Fix("storage_bytes_per_second", 5e7, 2e8, 4.0)
    trickle = slow | {"workload_read_bytes_per_second": 5e5}
    assert verdict(0.25, **trickle).cause.fix.lever == "storage_bytes_per_second"
    thrashing = {
        "workload_memory_pressure": 0.7,
        "workload_memory_limit_bytes": 2**30,
        "workload_refaults_per_second": 2**18 / 10,
    }
    fix = verdict(0.25, **thrashing).cause.fix
    assert (fix.lever, fix.needed) == ("memory_limit_bytes", pytest.approx(2**31))


@pytest.mark.parametrize(
    ("awaits_status", "lever"), [(True, "loader_workers"), (False, "network_bytes_per_second")]
)
def test_a_steady_download_needs_bandwidth_only_if_it_waits_for_bodies(awaits_status, lever):
    code = [line("fetch", "reply", 0.75, "workers", awaits_status=awaits_status)]
    waits = wait("reply", 0.75, "workers", 2), wait("running", 0.25)
    found = verdict(0.25, *waits, code=code, workload_network_rx_bytes_per_second=2e7)
    assert (found.category, found.cause.fix.lever) == ("network", lever)


def test_a_command_with_no_gpu_gets_its_wait_too():
    built = window(gpu(workload(**CALM)))
    built.workloads[0].inspection.CopyFrom(
        pb.Inspection(looks=50, waits=[wait("reply", 0.9, "workers", 2, target=PEER)])
    )
    summary = summarise(built)
    assert judge_workload(summary.workloads[0], summary, Thresholds()).category == "network"


SEEN = {
    "kind": st.sampled_from([*WaitKind, "\x1b[2J"]),
    "through": st.sampled_from(list(Through)),
    "share": st.floats(width=32),
}


@given(
    st.floats(0, 1),
    st.lists(
        st.builds(pb.Wait, target=st.text(), parallel=st.floats(width=32), **SEEN), min_size=1
    ),
    st.lists(st.builds(pb.CodeLine, function=st.text(), in_loader=st.booleans(), **SEEN)),
)
def test_any_inspection_is_judged_and_its_figures_make_sense(busy, waits, code):
    found = verdict(busy, *waits, code=code)
    assert "\x1b" not in "".join(found.evidence)
    if found.cause:
        assert sum(each.share for each in found.cause.waits) <= 1 - busy + 0.01
        assert all(0 < each.share <= 1 for each in found.cause.code)
        assert found.cause.fix is None or 1 <= found.cause.fix.speedup <= 20


def downloading(through, stolen=0, **own):
    """Seen running for twice as long as waiting, with the CPU time of a thread that only wakes."""
    own = {"workload_cpu_cores": 0.08, "workload_cpu_wait_cores": 0.02} | own
    waits = wait("running", 0.5, through), wait("reply", 0.2, through, target=PEER)
    return verdict(0.3, *waits, wait("gpu", 0.3), host={"host_cpu_steal": stolen}, **own)


@pytest.mark.parametrize("through", ["", "threads", "workers", "child"])
def test_running_that_the_cpu_time_does_not_bear_out_belongs_to_the_transfer(through):
    found = downloading(through)
    assert found.category == "network"
    assert [(w.kind, w.share) for w in found.cause.waits] == [("reply", 0.5), ("running", 0.2)]


@pytest.mark.parametrize(
    "counters",
    [
        {"workload_cpu_cores": 0.5},
        {"workload_cpu_wait_cores": 0.4},
        {"workload_cpu_throttled": 0.1},
        {"stolen": 0.7},
    ],
)
def test_running_stands_where_the_thread_ran_queued_or_was_stopped(counters):
    found = downloading("threads", **counters)
    assert {w.kind: w.share for w in found.cause.waits} == {"running": 0.5, "reply": 0.2}


def test_a_transfer_that_was_hardly_seen_does_not_inherit_the_whole_stall():
    waits = wait("running", 0.69, "workers"), wait("file", 0.01, "workers"), wait("gpu", 0.3)
    found = verdict(0.3, *waits, host={"host_cpu_steal": 0}, workload_cpu_wait_cores=0.02)
    assert found.category != "storage"
    assert [(w.kind, w.share) for w in found.cause.waits] == [("running", 0.67)]
