"""Means from public recordings of real GPUs, credited by GitHub repository.

The cause is the experiment's design, unless a comment says that it is the author's reading or
model-labelled. Limits that a recording leaves out are the card's rated ones.
"""

import pytest

from tests.support.judging import job, verdict_of
from tests.support.windows import H100, gpu, workload

_NAMES = {
    "util": "gpu_utilization",
    "memory": "gpu_memory_utilization",
    "sm": "gpu_sm_activity",
    "tensor": "gpu_tensor_activity",
    "fp64": "gpu_fp64_activity",
    "dram": "gpu_dram_activity",
    "watts": "gpu_power_watts",
    "limit": "gpu_power_limit_watts",
    "reasons": "gpu_clock_event_reasons",
    "nvlink": "gpu_nvlink_rx_bytes_per_second",
    "pcie": "gpu_pcie_rx_bytes_per_second",
    "generation": "gpu_pcie_generation",
    "lanes": "gpu_pcie_lanes",
}
A100, B300, V100 = "NVIDIA A100-SXM4-80GB", "NVIDIA B300 SXM6 AC", "Tesla V100-PCIE-32GB"


def card(model, holder=None, **figures):
    return gpu(holder or workload(), model=model, **{_NAMES[k]: v for k, v in figures.items()})


RECORDINGS = {
    # atharvanihalani/gpu-telemetry-exploration
    "model loaded, no work": (
        card(H100, util=0, memory=0, sm=0, tensor=0, dram=0, watts=120, limit=700),
        "idle",
    ),
    "large-batch training at the power cap": (  # Model-labelled.
        card(H100, util=1, memory=0.48, sm=0.88, tensor=0.58, dram=0.37, watts=689, reasons=0x4),
        "gpu_compute",
    ),
    "pipeline-parallel bubble": (  # The author's reading.
        card(H100, util=0.99, memory=0.41, sm=0.45, tensor=0.11, dram=0.32, watts=418, nvlink=50e9),
        "interconnect",
    ),
    # utkuozdemir/nvidia_gpu_exporter
    "gpu-burn": (card(H100, util=1, memory=0.11, watts=632), "gpu_compute"),
    "gpu-burn under MIG": (card(H100, watts=434), "unknown"),
    # sinkers/gpu-power-lab, which gives power as a share of the limit.
    "FMA only": (card(B300, util=1, memory=0, watts=380, limit=1000), "gpu_compute"),
    "LLM prefill": (card(B300, util=1, memory=0.25, watts=980, limit=1000), "gpu_compute"),
    "LLM decode": (card(B300, util=1, memory=0.87, watts=970, limit=1000), "gpu_memory_bandwidth"),
    # nsfcac/gpupowermodel
    "DGEMM": (card(V100, util=0.99, memory=0.93, dram=0.63, fp64=0.97, watts=247), "gpu_compute"),
    "STREAM": (card(V100, util=0.93, memory=0.94, dram=0.85, fp64=0.01), "gpu_memory_bandwidth"),
    # Resource-Aware-Data-systems-RAD/PMDLT
    "one-thread kernel": (card(A100, util=0.91, memory=0, sm=0.002), "underused"),
    # NVIDIA/nccl issue 968; the author's reading.
    "hung collective": (card(A100, util=1, watts=70), "interconnect"),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gets_its_known_cause(name):
    recorded, cause = RECORDINGS[name]
    assert verdict_of(recorded).category == cause


def test_a_pipeline_bubble_is_busy_only_while_its_multiprocessors_are():
    assert verdict_of(RECORDINGS["pipeline-parallel bubble"][0]).busy == pytest.approx(0.45)


def test_dgemm_without_pipe_counters_looks_like_stream_so_neither_is_sure():
    dgemm = verdict_of(card(V100, util=0.99, memory=0.93, watts=247))
    stream = verdict_of(card(V100, util=0.93, memory=0.94))
    assert (dgemm.confidence, stream.confidence) == ("medium", "medium")


def test_cpu_offload_is_not_blamed_on_a_link_that_is_nearly_empty():
    """From atharvanihalani/gpu-telemetry-exploration. The CPU figures are ours."""
    figures = {"util": 0.14, "memory": 0.05, "sm": 0.09, "tensor": 0.06, "dram": 0.04}
    figures |= {"watts": 186, "pcie": 1.4e9, "generation": 5, "lanes": 16}
    as_recorded = verdict_of(card(H100, **figures))
    assert (as_recorded.category, as_recorded.confidence) == ("underused", "low")
    optimizer = job(workload_feeder_thread_utilization=0.99, workload_cpu_cores=8)
    assert verdict_of(card(H100, optimizer, **figures)).category == "cpu"


def test_direct_reads_into_the_gpu_are_storage_though_nothing_shows_iowait():
    """From wesolowskip/mgr. The disk's rate is ours: a busy disk alone proves nothing."""
    host = {
        "host_disk_utilization": 1,
        "host_cpu_iowait": 0,
        "host_disk_read_bytes_per_second": 3e9,
    }
    figures = {"util": 0.44, "memory": 0.01, "watts": 81}
    for holder in (workload(), job(workload_read_bytes_per_second=3e9)):
        assert verdict_of(card(A100, holder, **figures), host=host).category == "storage"
