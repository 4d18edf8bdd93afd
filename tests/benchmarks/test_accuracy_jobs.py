"""Replays recordings of real PyTorch jobs through today's rules. No test here needs PyTorch."""

import ast
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.accuracy import recording
from benchmarks.accuracy.jobs import fixes, lab
from benchmarks.accuracy.jobs.job import CPU, SCRIPTS, Job
from benchmarks.accuracy.jobs.overhead import Slowdown
from benchmarks.accuracy.jobs.scoring import FUNCTION, RIGHT, WRONG_AT_HIGH, JobReport
from benchmarks.accuracy.jobs.sets import ALL_JOBS, JOB_SETS
from stallwatch_collector.model.causes import Fix
from stallwatch_collector.model.thresholds import Thresholds
from stallwatch_proto import ingest_pb2 as pb

RECORDINGS = Path(__file__).with_name("recordings")
MANUAL = Path(__file__).parents[2] / "docs/accuracy.md"


@pytest.fixture(scope="module", params=JOB_SETS)
def recorded(request):
    return JOB_SETS[request.param], recording.load(RECORDINGS / f"{request.param}.jsonl.xz")


def measures(jobs, cases):
    report = JobReport(jobs, cases, Thresholds())
    return report.measures(report.outcomes["With GPM"])


def test_the_manual_shows_what_the_jobs_score_today(recorded):
    """After a change to the rules, paste in the table that `--replay` prints."""
    assert JobReport(*recorded, Thresholds()).summary_table() in MANUAL.read_text()


def test_no_verdict_is_wrong_at_high_confidence(recorded):
    assert not any(measures(*recorded)[WRONG_AT_HIGH])


def test_without_inspection_the_targets_are_missed_and_no_wrong_verdict_is_sure(recorded):
    jobs, cases = recorded
    blind = [c._replace(window=pb.Window.FromString(c.window.SerializeToString())) for c in cases]
    for case in blind:
        for device in case.window.devices:
            for allocation in device.allocations:
                allocation.ClearField("inspection")
    missed = " ".join(JobReport(jobs, blind, Thresholds()).missed_targets())
    assert RIGHT in missed
    assert FUNCTION in missed
    assert WRONG_AT_HIGH not in missed


def test_a_function_counts_only_if_it_is_the_faulty_one(recorded):
    jobs, cases = recorded
    others = [replace(job, functions=("elsewhere",)) if job.functions else job for job in jobs]
    assert any(measures(jobs, cases)[FUNCTION])
    assert not any(measures(others, cases)[FUNCTION])


def test_a_download_whose_thread_is_mostly_caught_awake_is_still_the_network():
    cases = recording.load(RECORDINGS / "often-woken.jsonl.xz")
    assert measures(ALL_JOBS, cases)[RIGHT] == [True] * 4


def test_a_recording_holds_four_windows_of_every_job(recorded):
    jobs, cases = recorded
    assert len(jobs) >= 20
    assert Counter(case.scenario for case in cases) == {job.name: 4 for job in jobs}


def test_a_recording_shows_no_path_of_the_machine_that_made_it(recorded):
    for case in recorded[1]:
        text = case.target.encode() + case.window.SerializeToString()
        assert not re.search(rb"/(tmp|root|home|work)/", text)


def test_each_job_has_a_script_of_its_own_that_defines_its_faulty_functions():
    assert sorted(job.script for job in ALL_JOBS) == sorted(SCRIPTS.glob("*/*.py"))
    for job in ALL_JOBS:
        defined = {
            getattr(node, "name", "") for node in ast.walk(ast.parse(job.script.read_text()))
        }
        assert set(job.functions) <= defined


def test_jobs_share_the_machine_only_while_it_has_cores_for_them(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    jobs = [Job(str(cores), CPU, (), cores) for cores in (0.1, 1, 3, 0.5, 0.9)]
    groups = [[job.cores for job in group] for group in lab.side_by_side(jobs)]
    assert groups == [[3], [1, 0.1], [0.9, 0.5]]


def test_a_fix_changes_only_its_own_lever_and_no_further_than_the_node_allows():
    job = Job("train", CPU, (), 0.5, parallel=2, limits={"cpu_limit_cores": 0.5})
    workers = fixes.applied(job, Fix("loader_workers", 2, 9, 3, available=4))
    assert (workers.parallel, workers.limits) == (4, {"cpu_limit_cores": 0.5})
    limit = fixes.applied(job, Fix("cpu_limit_cores", 0.5, 1.5, 3))
    assert (limit.parallel, limit.limits) == (2, {"cpu_limit_cores": 1.5})
    assert fixes.applied(job, Fix("network_bytes_per_second", 1e6, 4e6, 4)) is None


def test_a_prediction_is_held_to_a_quarter_of_the_measured_speedup():
    job, fix = Job("train", CPU, (), 1), Fix("loader_workers", 2, 6, 3)
    proofs = [fixes.Proof(job, fix, measured) for measured in (2.3, 2.5, 3.9, 4.1, None)]
    assert fixes.within_tolerance(proofs) == [False, True, True, False]


@pytest.mark.parametrize(
    ("watched", "result"),
    [
        ([99.9, 100, 99.8, 99.9], "under 0.5%"),
        ([97, 102, 98, 101], "inside the noise"),
        ([98, 98.2, 97.9, 98.1], "MISSED"),
    ],
)
def test_a_slowdown_is_stated_against_its_noise(watched, result):
    assert Slowdown.of([(100, speed) for speed in watched]).result() == result
